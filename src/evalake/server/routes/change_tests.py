"""Change tests: starting, reading, diagnosing and promoting them."""

from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse

from evalake.api import change_tests, diagnoses, fixes
from evalake.api.jobs import list_jobs, wait_for_job
from evalake.api.projects import Project, changes, open_project
from evalake.api.projects.jobs import find_test
from evalake.errors import InputError
from evalake.records.change_tests import ChangeTest
from evalake.server import bodies, replies
from evalake.server.ids import id_of, name_of
from evalake.server.replies import Limit, Offset
from evalake.server.routes.versions import change_of
from evalake.server.verdicts import verdict_reply
from evalake.server.work import Served, Work, job_reply

router = APIRouter(tags=["Change tests"])

PROMOTION_WAIT_S = 30


class Markdown(PlainTextResponse):
    media_type = "text/markdown"


class Csv(PlainTextResponse):
    media_type = "text/csv"


@router.post("/change-tests", status_code=202)
def start_change_test(body: bodies.NewChangeTest, work: Served) -> replies.StartedTest:
    """Test a version against production."""
    if body.project_id is not None:
        project = work.project(body.project_id)
    elif body.version_id is not None:
        project, _ = work.version(body.version_id)
    else:
        raise InputError("Give a version_id or a project_id.")
    return _start(work, project, work.label_in(project, body.version_id), body, {})


@router.post("/projects/{id}/test-change", status_code=202)
def test_a_change(
    id: str, work: Served, body: bodies.TestChange | None = None
) -> replies.StartedTest:
    """For CI: copy production, apply the overrides, and start the change test."""
    project, body = work.project(id), body or bodies.TestChange()
    label = project.variant_name(None)
    overrides = changes.overrides(project, label, change_of(body, bodies.Change))
    return _start(work, project, label, body, overrides)


@router.get("/change-tests")
def list_change_tests(
    work: Served, project_id: str | None = None, offset: Offset = 0, limit: Limit = 100
) -> replies.ChangeTests:
    """Newest first, with those that are under way."""
    name = None if project_id is None else work.project(project_id).name
    listed = {
        str(job.test_id): (
            job.evaluation,
            job.created_at,
            "pending" if job.active else "undecided",
            job.error,
        )
        for job in list_jobs(name, workspace=work.workspace)
        if job.kind == "test"
    }
    stored = change_tests.list_change_tests(name, workspace=work.workspace)
    for test_id, *row in stored.select(
        "test_id", "evaluation", "created_at", "verdict", "summary"
    ).rows():
        if test_id not in listed or listed[test_id][2] != "pending":
            listed[test_id] = tuple(row)
    tests = [
        replies.ListedTest(
            test_id=test_id,
            project_id=id_of(owner or ""),
            created_at=at,
            verdict=verdict,
            summary=why,
        )
        for test_id, (owner, at, verdict, why) in listed.items()
    ]
    tests.sort(key=lambda each: each.created_at, reverse=True)
    return replies.ChangeTests(change_tests=tests[offset:][:limit], total=len(tests))


@router.get("/change-tests/{id}")
def get_change_test(
    id: str, work: Served, offset: Offset = 0, limit: Limit = 500
) -> replies.ChangeTest:
    """Poll until `progress.done` equals `progress.total`. Only a `ready` verdict passes."""
    job, test = find_test(work.workspace, id)
    return verdict_reply(work.workspace, job and work.revived(job), test, offset, limit)


@router.get("/change-tests/{id}/report.md", response_class=Markdown)
def get_report(id: str, work: Served) -> str:
    """The report as Markdown."""
    return _report(work, id, "markdown")


@router.get("/change-tests/{id}/export.csv", response_class=Csv)
def export_csv(id: str, work: Served) -> str:
    """One row per case."""
    return _report(work, id, "csv")


@router.get("/change-tests/{id}/export.json", response_model=replies.Object)
def export_json(id: str, work: Served) -> Response:
    """The whole test."""
    return Response(_report(work, id, "json"), media_type="application/json")


@router.post("/change-tests/{id}/analyze", status_code=202)
def diagnose_cases(id: str, work: Served, body: bodies.Analysis | None = None) -> replies.Job:
    """When the job has ended, each case's row of the test has its `rca`."""
    test = _ended(work, id)
    project = open_project(work.workspace, test.evaluation)
    case_ids = _case_ids(project, body.item_ids if body else [])
    job = work.start("diagnose", project, test.environment, target=test.test_id, case_ids=case_ids)
    return job_reply(job)


@router.post("/rca/{id}/apply-test-fix")
def apply_test_fix(id: str, work: Served) -> replies.AppliedFix:
    """Write a diagnosis's corrected test to the dataset."""
    diagnosis = diagnoses.get_diagnosis(id, workspace=work.workspace)
    if diagnosis.fix.kind != "test":
        raise InputError(f"This is no fix to a test: {diagnosis.fix.summary}")
    with work.lock:
        project = open_project(work.workspace, diagnosis.evaluation)
        applied = fixes.apply_fix(id, workspace=work.workspace)
    item_id = id_of(project.name, applied.case_id)
    return replies.AppliedFix(item_id=item_id, files=applied.files, summary=applied.fix.summary)


@router.post("/change-tests/{id}/promote", responses={202: {"model": replies.Job}})
def promote(
    id: str, work: Served, response: Response, body: bodies.Promotion | None = None
) -> replies.Job:
    """Make the candidate production. An endpoint first gets more trials, so it may answer 202."""
    test = _ended(work, id)
    project = open_project(work.workspace, test.evaluation)
    reason = body.reason if body else None
    job = work.start("promote", project, test.environment, test_id=test.test_id, reason=reason)
    job = wait_for_job(job.job_id, PROMOTION_WAIT_S, workspace=work.workspace)
    if job.active:
        response.status_code = 202
    elif job.status != "finished":
        raise HTTPException(409, f"The promotion did not finish: {job.error or job.status}")
    return job_reply(job)


def _start(
    work: Work, project: Project, label: str, scope: bodies.Scope, overrides: dict[str, Any]
) -> replies.StartedTest:
    job = work.start(
        "test",
        project,
        scope.environment,
        candidate=label,
        stage=scope.stage,
        case_ids=_case_ids(project, scope.item_ids),
        trials=scope.trials,
        **overrides,
    )
    changed = any(overrides.get(key) is not None for key in ("system", "model", "params", "tools"))
    return replies.StartedTest(
        test_id=str(job.test_id),
        job_id=job.job_id,
        label=f"{label}+override" if changed else label,
        baseline_label=project.production,
    )


def _case_ids(project: Project, item_ids: list[str]) -> list[str]:
    """A case's own id is taken too."""
    prefix = f"{id_of(project.name)}:"
    return [name_of(i.removeprefix(prefix)) if i.startswith(prefix) else i for i in item_ids]


def _ended(work: Work, test_id: str) -> ChangeTest:
    job, test = find_test(work.workspace, test_id)
    if job and job.active:
        raise HTTPException(409, f"Test {test_id} is still under way.")
    if test is None:
        raise HTTPException(409, f"Test {test_id} ended with no verdict.")
    return test


def _report(work: Work, test_id: str, format: str) -> str:
    return change_tests.change_test_report(_ended(work, test_id), format, workspace=work.workspace)
