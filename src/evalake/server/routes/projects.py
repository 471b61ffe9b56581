"""Projects: the evaluations of the workspace."""

import re
from typing import Any

from fastapi import APIRouter, Depends, HTTPException

from evalake.api import projects
from evalake.api.editing.files import create_evaluation
from evalake.api.jobs import list_jobs
from evalake.api.projects.changes import save_headers
from evalake.api.projects.deletion import delete_project as delete_everything
from evalake.api.projects.guard import check_graders, check_model
from evalake.errors import InputError, NotFoundError
from evalake.evaluations.editing.edit import Edit, Key
from evalake.server import bodies, replies
from evalake.server.access import Caller, require_owner
from evalake.server.ids import id_of
from evalake.server.replies import Limit, Offset
from evalake.server.work import Served, job_reply

router = APIRouter(tags=["Projects"])

_ABILITIES = {
    "read-only": ["read"],
    "member": ["read", "edit", "test", "promote"],
    "owner": ["read", "edit", "test", "promote", "delete"],
}


@router.get("/me")
def get_my_role(key: Caller, work: Served) -> replies.Me:
    """Who you are, and what you may do in this workspace."""
    return replies.Me(
        key_id=key.key_id,
        name=key.name,
        role=key.role,
        workspace=work.workspace.root.name,
        can=_ABILITIES[key.role],
    )


@router.get("/projects")
def list_projects(work: Served, offset: Offset = 0, limit: Limit = 100) -> replies.Projects:
    """One for each evaluation file."""
    found = projects.list_projects(work.workspace)
    rows = [projects.describe_project(work.workspace, *each) for each in found[offset:][:limit]]
    listed = [replies.ListedProject(id=id_of(row["name"]), **row) for row in rows]
    return replies.Projects(projects=listed, total=len(found))


@router.post("/projects", status_code=201)
def create_project(body: bodies.NewProject, work: Served) -> replies.Project:
    """Write an evaluation file, with no versions and an empty dataset."""
    settings = {key: value for key, value in _settings(None, body).items() if value is not None}
    with work.lock:
        taken = {name.casefold() for name, _ in projects.list_projects(work.workspace)}
        if body.id.casefold() in taken:
            raise HTTPException(409, f'There is a project "{body.id}" already.')
        create_evaluation(body.id, settings, workspace=work.workspace)
    return get_project(body.id, work)


@router.get("/projects/{id}")
def get_project(id: str, work: Served) -> replies.Project:
    """Its versions, graders and gate."""
    project = work.project(id)
    baseline = project.baseline
    return replies.Project(
        id=id_of(project.name),
        name=project.name,
        path=project.file,
        production=project.production,
        dataset_id=id_of(project.name),
        version_ids=[id_of(project.name, label) for label in project.variants],
        production_run_id=baseline.run_id if baseline else None,
        **project.settings(),
    )


@router.put("/projects/{id}")
def update_project(id: str, body: bodies.ProjectSettings, work: Served) -> replies.Project:
    """Replace the settings that are given, or create the project. The file keeps its comments."""
    with work.lock:
        try:
            project = work.project(id)
        except NotFoundError:
            if not re.fullmatch(bodies.NAME, id):
                raise
            new = bodies.NewProject(id=id, **body.model_dump(exclude_unset=True))
            return create_project(new, work)
        keys: dict[Key, Any] = {(key,): value for key, value in _settings(project, body).items()}
        if ("graders",) in keys:
            keys |= {"evaluators": None, "assertions": None}
        project.save(Edit(keys=keys))
    return get_project(id, work)


@router.delete("/projects/{id}", dependencies=[Depends(require_owner)])
def delete_project(id: str, body: bodies.Confirmation, work: Served) -> replies.Deleted:
    """Delete its file, its own dataset, its saved headers and its history. For owners."""
    with work.lock:
        project = work.project(id)
        if body.confirm not in (project.name, id_of(project.name)):
            raise InputError(f'To delete it, send {{"confirm": "{id_of(project.name)}"}}.')
        if any(job.active for job in list_jobs(project.name, workspace=work.workspace)):
            raise HTTPException(409, "It has a job under way. Cancel that, or wait for it.")
        delete_everything(project)
    return replies.Deleted(deleted=id_of(project.name))


@router.put("/projects/{id}/endpoint-headers")
def save_endpoint_headers(
    id: str, body: bodies.EndpointHeaders, work: Served
) -> replies.SavedHeaders:
    """Write-only. They go to every version with the same URL, and only to its origin."""
    with work.lock:
        project = work.project(id)
        labels = save_headers(project, work.label_in(project, body.version_id), body.headers)
    return replies.SavedHeaders(
        names=list(body.headers), version_ids=[id_of(project.name, name) for name in labels]
    )


@router.post("/projects/{id}/baseline", status_code=202)
def run_baseline(id: str, work: Served, body: bodies.NewBaseline | None = None) -> replies.Job:
    """Run every case on the production version, and store its answers as production's."""
    project = work.project(id)
    return job_reply(work.start("baseline", project, body.environment if body else None))


def _settings(project: projects.Project | None, body: bodies.ProjectSettings) -> dict[str, Any]:
    settings = body.model_dump(exclude_unset=True, exclude={"id"})
    check_graders(project, body.graders or [])
    judge = body.judge.model_dump(exclude_none=True) if body.judge else {}
    for model in filter(None, [body.customer_model, *judge.values()]):
        check_model(model)
    return settings | ({"judge": judge} if judge else {})
