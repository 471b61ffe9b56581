"""A project's dataset, which has the project's id, and its cases."""

from typing import Any

from fastapi import APIRouter

from evalake.api.editing import Edit
from evalake.api.projects import Project, open_project
from evalake.records import Case
from evalake.server import bodies, replies
from evalake.server.ids import id_of, names_of
from evalake.server.replies import Limit, Offset
from evalake.server.work import Served

router = APIRouter(tags=["Cases"])


@router.post("/projects/{id}/datasets", status_code=201)
def import_cases(id: str, body: bodies.NewDataset, work: Served) -> replies.Dataset:
    """Add all of these cases to the project's one dataset, or none of them."""
    project = work.project(id)
    saved = project.save(Edit(add_cases=list(map(_given, body.cases))))
    item_ids = [id_of(project.name, case_id) for case_id in saved.added_ids]
    return replies.Dataset(
        id=id_of(project.name), item_ids=item_ids, grading_warnings=saved.grading_warnings
    )


@router.get("/datasets/{id}/cases")
def list_cases(id: str, work: Served, offset: Offset = 0, limit: Limit = 500) -> replies.Cases:
    """In the dataset's order, each with its checks."""
    project = work.project(id)
    cases = project.evaluation.cases
    page = [replies.StoredCase(**_shown(project, case)) for case in cases[offset:][:limit]]
    return replies.Cases(cases=page, total=len(cases))


@router.post("/datasets/{id}/cases", status_code=201)
def add_case(id: str, body: bodies.Case, work: Served) -> replies.SavedCase:
    """A case with no `id` is given a hash of its input."""
    with work.lock:
        project = work.project(id)
        return _saved_case(project, Edit(add_cases=[_given(body)]), -1)


@router.put("/cases/{item_id}")
def update_case(item_id: str, body: bodies.Case, work: Served) -> replies.SavedCase:
    """Replace the fields that are given. A null removes one."""
    name, case_id = names_of(item_id, "case")
    with work.lock:
        project = open_project(work.workspace, name)
        [case] = project.evaluation.select_cases(case_ids=[case_id])
        edit = Edit(update_cases={case_id: _given(body)})
        return _saved_case(project, edit, project.evaluation.cases.index(case))


@router.delete("/cases/{item_id}")
def delete_case(item_id: str, work: Served) -> replies.Deleted:
    """Tests that ran it keep their results."""
    name, case_id = names_of(item_id, "case")
    with work.lock:
        open_project(work.workspace, name).save(Edit(delete_cases=[case_id]))
    return replies.Deleted(deleted=item_id)


def _given(body: bodies.Case) -> dict[str, Any]:
    # A case can be sent back as it was received. In any other, `impact` is the user's own field.
    added = {"item_id", "impact", "grading_warnings"} if hasattr(body, "item_id") else None
    return body.model_dump(exclude_unset=True, exclude=added)


def _saved_case(project: Project, edit: Edit, position: int) -> replies.SavedCase:
    """By position, since editing the input of a case with no id of its own changes its id."""
    saved = project.save(edit)
    case = open_project(project.draft.workspace, project.file).evaluation.cases[position]
    notes: dict[str, Any] = {
        "impact": saved.impact.summary,
        "grading_warnings": saved.grading_warnings,
    }
    return replies.SavedCase(**_shown(project, case) | notes)


def _shown(project: Project, case: Case) -> dict[str, Any]:
    return case.fields | {"item_id": id_of(project.name, case.id)}
