"""A job's small file in the store, and the lock that says whether its process lives."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct

from evalake.errors import NotFoundError, StoreError
from evalake.records import now
from evalake.storage.files import write_atomically

JobStatus = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]

_TIME_TO_START = timedelta(minutes=2)


class JobProgress(Struct, kw_only=True):
    """Of the stage under way. A later stage counts from 0 again."""

    stage: str = "starting"
    done: int = 0
    total: int = 0
    errors: int = 0
    cost_usd: float = 0.0
    seconds_left: float | None = None


class Job(Struct, kw_only=True):
    """Work that goes on in a process of its own. `finished` says nothing of its verdict."""

    job_id: str
    kind: str
    options: dict[str, Any]
    status: JobStatus = "queued"
    evaluation: str | None = None
    path: str | None = None
    environment: str | None = None
    production_environment: bool = False
    run_id: str | None = None
    test_id: str | None = None
    """Like `run_id`, known from the start; the test is stored once it has a verdict."""
    created_at: datetime
    updated_at: datetime
    attempts: int = 1
    pid: int | None = None
    progress: JobProgress = msgspec.field(default_factory=JobProgress)
    outcome: dict[str, Any] = {}
    """Of a finished job: a `summary`, and what else its kind reports."""
    error: str | None = None
    """Why it failed or stopped."""

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


@dataclass(frozen=True)
class JobFiles:
    store_path: Path
    job_id: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"job-[\w-]{1,60}", self.job_id, re.ASCII):
            raise NotFoundError(f'"{self.job_id}" is not a job id.')

    def file(self, suffix: Literal["json", "lock", "cancel", "log"]) -> Path:
        return self.store_path / "jobs" / f"{self.job_id}.{suffix}"

    def lock(self, timeout: float) -> FileLock:
        """Held by the job's process, and freed by the system however that ends."""
        return FileLock(self.file("lock"), timeout=timeout)

    def write(self, job: Job) -> None:
        job.updated_at = now()
        write_atomically(self.file("json"), msgspec.json.encode(job))

    def read(self) -> Job:
        try:
            return msgspec.json.decode(self.file("json").read_bytes(), type=Job)
        except FileNotFoundError:
            raise NotFoundError(f'No job "{self.job_id}".') from None
        except msgspec.DecodeError as error:
            raise StoreError(f"{self.file('json')} is damaged: {error}") from None

    def current(self) -> Job:
        """The job, as interrupted if its process is gone."""
        job = self.read()
        if not job.active or _is_starting(job):
            return job
        try:
            with self.lock(0):
                return self.settled()  # read again: it may have ended just now
        except Timeout:
            return job

    def settled(self) -> Job:
        """`current`, for whoever holds the lock."""
        job = self.read()
        if job.active and not _is_starting(job):
            job.status, job.error = "interrupted", "Its process ended before the work did."
            if self.file("cancel").exists():
                job.status, job.error = "cancelled", None
        return job


def _is_starting(job: Job) -> bool:
    return job.status == "queued" and now() - job.updated_at < _TIME_TO_START
