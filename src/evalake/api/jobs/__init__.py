"""Background work, in processes that outlive whatever started them."""

import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import islice
from typing import Any

from filelock import Timeout

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.jobs.files import Job as Job, JobFiles, JobProgress as JobProgress
from evalake.api.jobs.kinds import prepare_job
from evalake.errors import EvalakeError, InputError, StoreError
from evalake.evaluations.workspace import Workspace
from evalake.records import new_id, now
from evalake.storage.writer import create_store

_POLL_S = 0.1


def start_job(kind: str, *, workspace: WorkspaceLike = None, **options: Any) -> Job:
    """Check the options, start the work, and return at once. `jobs.kinds` has the kinds.

    Bad input raises `InputError`, and leaves no job behind.
    """
    found = Workspace.find(workspace)
    job = Job(job_id=new_id("job"), kind=kind, options=options, created_at=now(), updated_at=now())
    prepare_job(job, found)
    create_store(open_store(found))
    files = JobFiles(found.store_path, job.job_id)
    files.write(job)
    _spawn(job, files, found)
    return job


def get_job(job_id: str, *, workspace: WorkspaceLike = None) -> Job:
    return JobFiles(Workspace.find(workspace).store_path, job_id).current()


def list_jobs(
    evaluation: str | None = None, *, limit: int | None = None, workspace: WorkspaceLike = None
) -> list[Job]:
    """Newest first: all, or those of the evaluation with this name."""
    store_path = Workspace.find(workspace).store_path
    paths = sorted((store_path / "jobs").glob("job-*.json"), reverse=True)
    jobs = filter(None, (_readable(JobFiles(store_path, path.stem)) for path in paths))
    name = evaluation and evaluation.casefold()
    wanted = (job for job in jobs if name in (None, (job.evaluation or "").casefold()))
    return sorted(islice(wanted, limit), key=lambda job: job.created_at, reverse=True)


def _readable(files: JobFiles) -> Job | None:
    try:
        return files.current()
    except StoreError as error:
        logging.getLogger("evalake").warning("A job is left out: %s", error)
        return None


def wait_for_job(
    job_id: str, timeout_s: float | None = None, *, workspace: WorkspaceLike = None
) -> Job:
    """The job once it has ended, or as it stands after `timeout_s`."""
    started = time.monotonic()
    while (job := get_job(job_id, workspace=workspace)).active:
        if timeout_s is not None and time.monotonic() - started >= timeout_s:
            break
        time.sleep(_POLL_S)
    return job


def cancel_job(job_id: str, *, workspace: WorkspaceLike = None) -> Job:
    """Ask a job to stop, which takes a moment. What it has paid for is kept for `resume_job`."""
    files = JobFiles(Workspace.find(workspace).store_path, job_id)
    # A file and not a signal: a stored process id may by now be another program's.
    if (job := files.current()).active:
        files.file("cancel").touch()
    return job


def resume_job(
    job_id: str, *, max_cost: float | None = None, workspace: WorkspaceLike = None
) -> Job:
    """Carry on a job that was interrupted, cancelled or failed. No stored call is made again."""
    found = Workspace.find(workspace)
    files = JobFiles(found.store_path, job_id)
    _require_stopped(files.current())
    try:
        with files.lock(10):
            job = _require_stopped(files.settled())
            if max_cost is not None:
                job.options["max_cost"] = max_cost
            job.status, job.error, job.pid, job.attempts = "queued", None, None, job.attempts + 1
            prepare_job(job, found)
            files.file("cancel").unlink(missing_ok=True)
            files.write(job)
    except Timeout:
        raise InputError(f"Job {job_id} is still going.") from None
    _spawn(job, files, found)
    return job


def _require_stopped(job: Job) -> Job:
    if job.active or job.status == "finished":
        raise InputError(f"Job {job.job_id} is {job.status}, so there is nothing to resume.")
    return job


def _spawn(job: Job, files: JobFiles, workspace: Workspace) -> None:
    # -P keeps a workspace's own `yaml.py` or `json.py` from shadowing a library.
    command = [sys.executable, "-P", "-m", "evalake.api.jobs.worker", job.job_id]
    process = subprocess.Popen(
        command,
        cwd=workspace.root,
        env=os.environ | {"EVALAKE_STORE": str(files.store_path)},
        stdin=subprocess.DEVNULL,
        # What the user's own code prints may hold a secret, and must not reach the store.
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )

    def reap(attempt: int) -> None:
        code = process.wait()
        with suppress(EvalakeError):  # the workspace may be gone
            left = files.read()
            if (left.status, left.attempts) == ("queued", attempt):
                left.status, left.error = "interrupted", f"Its process ended at once, with {code}."
                files.write(left)

    threading.Thread(target=reap, args=[job.attempts], daemon=True).start()
