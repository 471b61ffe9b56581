"""Stored runs, and the work that is under way."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from evalake.api.comparisons import matrix
from evalake.api.jobs import cancel_job as cancel
from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.server import replies
from evalake.server.replies import Limit, Offset
from evalake.server.work import Served, job_reply

router = APIRouter(tags=["Results and jobs"])


class MatrixView(BaseModel):
    run: list[str] = Field(
        ["last"], description="A run id, `last`, a project or a baseline. Repeat it for more runs."
    )
    baseline: str | None = None
    threshold: float = Field(DEFAULT_THRESHOLD, ge=0, le=1)
    filter: str = "all"
    tag: str | None = None
    search: str | None = None
    sort: str = "case"
    column: str | None = None
    descending: bool | None = None
    offset: Offset = 0
    limit: Limit = 100


@router.get("/matrix", response_model=replies.Object)
def get_matrix_page(work: Served, view: Annotated[MatrixView, Query()]) -> Response:
    """A page of cases by variants, as `evalake matrix --json` prints it."""
    page = matrix(view.run, workspace=work.workspace, **view.model_dump(exclude={"run"}))
    return Response(msgspec.json.encode(page.to_json()), media_type="application/json")


@router.get("/jobs/{id}")
def get_job(id: str, work: Served) -> replies.Job:
    """Its progress, and at the end its `result` or `error`."""
    return job_reply(work.job(id))


@router.post("/jobs/{id}/cancel", status_code=202)
def cancel_job(id: str, work: Served) -> replies.Job:
    """What it has paid for is kept."""
    return job_reply(cancel(id, workspace=work.workspace))


@router.post("/jobs/{id}/resume", status_code=202)
def resume_job(id: str, work: Served) -> replies.Job:
    """Carry on one that was cancelled, interrupted or failed. No stored call is made again."""
    return job_reply(work.resume(work.job(id)))
