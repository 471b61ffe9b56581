"""The workspace that is served, and the jobs that the server started in it."""

from contextlib import suppress
from pathlib import Path
from threading import RLock
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from evalake.api import jobs
from evalake.api.jobs.files import Job, JobFiles
from evalake.api.projects import Project, open_project
from evalake.api.projects.jobs import start_project_job
from evalake.errors import EvalakeError
from evalake.evaluations.workspace import Workspace
from evalake.server import replies
from evalake.server.ids import name_of, names_of

MAX_JOBS = 8
MAX_RESUMES = 3


class Work:
    def __init__(self, workspace: Workspace, allow_production: bool) -> None:
        self.workspace, self.allow_production = workspace, allow_production
        self.lock = RLock()
        """Held from reading a project to saving a change that was checked against it."""
        self._starting = RLock()

    def project(self, project_id: str) -> Project:
        return open_project(self.workspace, name_of(project_id))

    def version(self, version_id: str) -> tuple[Project, str]:
        name, label = names_of(version_id, "version")
        project = open_project(self.workspace, name)
        return project, project.variant_name(label)

    def label_in(self, project: Project, version_id: str | None) -> str:
        """The label of one of the project's versions, by default production."""
        if version_id is None or ":" not in version_id:
            return project.variant_name(version_id)
        owner, label = self.version(version_id)
        if owner.file != project.file:
            raise HTTPException(422, f'"{version_id}" is a version of another project.')
        return label

    def start(self, kind: str, project: Project, environment: str | None, **options: Any) -> Job:
        with self._starting:
            self._require_room()
            job = start_project_job(kind, project, environment, self.allow_production, **options)
            return self._watch(job)

    def resume(self, job: Job) -> Job:
        project = open_project(self.workspace, job.evaluation)
        project.check_environment(job.environment, self.allow_production)
        with self._starting:
            self._require_room()
            return self._watch(jobs.resume_job(job.job_id, workspace=self.workspace))

    def job(self, job_id: str) -> Job:
        return self.revived(jobs.get_job(job_id, workspace=self.workspace))

    def revived(self, job: Job) -> Job:
        """The job, going again if it is the server's and its process was killed."""
        if job.status != "interrupted":
            return job
        self.recover()
        return jobs.get_job(job.job_id, workspace=self.workspace)

    def recover(self) -> None:
        """Resume the jobs whose process was killed, and stop watching those that have ended."""
        with self._starting:
            for mark in self._marks.glob("job-*"):
                with suppress(EvalakeError):
                    if self._keeps_going(mark.name):
                        continue
                mark.unlink(missing_ok=True)

    def _keeps_going(self, job_id: str) -> bool:
        files = JobFiles(self.workspace.store_path, job_id)
        job = files.current()
        # A job that a budget stopped has written that down itself.
        was_killed = job.status == "interrupted" and files.read().active
        permitted = self.allow_production or not job.production_environment
        if was_killed and permitted and job.attempts <= MAX_RESUMES:
            job = jobs.resume_job(job_id, workspace=self.workspace)
        return job.active

    def _require_room(self) -> None:
        self.recover()
        if len(list(self._marks.glob("job-*"))) >= MAX_JOBS:
            detail = f"{MAX_JOBS} jobs are under way. Try again when one has ended."
            raise HTTPException(429, detail, {"Retry-After": "10"})

    def _watch(self, job: Job) -> Job:
        self._marks.mkdir(exist_ok=True)
        (self._marks / job.job_id).touch()
        return job

    @property
    def _marks(self) -> Path:
        return self.workspace.store_path / "served_jobs"


async def _work(request: Request) -> Work:
    work: Work = request.app.state.work
    return work


Served = Annotated[Work, Depends(_work)]


def progress_of(job: Job) -> replies.Progress:
    # One step more than the stage has, so that a caller never takes a stage's end for the job's.
    total = job.progress.total + 1
    done = job.progress.done if job.active else total
    return replies.Progress(
        done=done, total=total, stage=job.progress.stage if job.active else "ended"
    )


def job_reply(job: Job) -> replies.Job:
    return replies.Job(
        id=job.job_id,
        kind=job.kind,
        status=job.status,
        progress=progress_of(job),
        result=job.outcome or None,
        error=job.error,
    )
