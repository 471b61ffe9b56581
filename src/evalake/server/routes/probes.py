"""Setting a project up: one message, drafted cases, and cases from Langfuse."""

from typing import Annotated

from fastapi import APIRouter, Query
from msgspec.structs import asdict

from evalake.api.projects.guard import check_model
from evalake.api.traces import import_langfuse
from evalake.errors import InputError
from evalake.server import bodies, replies
from evalake.server.routes.versions import change_of
from evalake.server.work import Served, job_reply

router = APIRouter(tags=["Set-up"])


@router.post("/projects/{id}/try", status_code=202)
def try_a_message(id: str, work: Served, body: bodies.Probe | None = None) -> replies.Job:
    """Send one message to a version, or to a draft of one. Nothing is graded."""
    project, body = work.project(id), body or bodies.Probe()
    is_first_draft = body.draft and not project.variants
    job = work.start(
        "probe",
        project,
        body.environment,
        variant=None if is_first_draft else work.label_in(project, body.version_id),
        change=change_of(body.draft, bodies.Draft) if body.draft else {},
        message=body.message,
    )
    return job_reply(job)


@router.post("/projects/{id}/suggest-cases", status_code=202)
def suggest_cases(id: str, work: Served, body: bodies.Suggestion | None = None) -> replies.Job:
    """Draft starter cases from the prompt and description. Post the `cases` that you keep."""
    project, body = work.project(id), body or bodies.Suggestion()
    if body.model:
        check_model(body.model)
    elif not project.spec.judge:
        raise InputError("No model is named to draft the cases. Give `model`, or set a judge.")
    rules = body.description or project.spec.description
    job = work.start("suggest", project, None, rules=rules, count=body.count, model=body.model)
    return job_reply(job)


@router.get("/probes/{id}")
def get_probe(id: str, work: Served) -> replies.Job:
    """Once its `status` is `finished`, `result` has the reply or the drafted cases."""
    return job_reply(work.job(id))


@router.get("/projects/{id}/langfuse/traces")
def list_traces(
    id: str,
    work: Served,
    only: bodies.TraceFilter | None = None,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
) -> replies.Traces:
    """The last week's, from the Langfuse that the server's environment names."""
    work.project(id)
    found = import_langfuse(only=only, limit=limit, workspace=work.workspace)
    return replies.Traces(traces=list(map(asdict, found.traces)))


@router.get("/projects/{id}/langfuse/traces/{trace_id}/case")
def draft_case_from_trace(id: str, trace_id: str, work: Served) -> replies.Object:
    """A draft, which is not saved. Add what it should do, and post it to the dataset."""
    work.project(id)
    found = import_langfuse(trace_ids=[trace_id], workspace=work.workspace)
    if not found.records:
        raise InputError(f"Trace {trace_id} does not record what the user asked.")
    return found.records[0]
