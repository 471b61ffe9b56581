"""The process of one job. It is started in the workspace, with the job's id."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from traceback import format_exc

from evalake.api.jobs.files import Job, JobFiles, JobProgress
from evalake.api.jobs.kinds import prepare_job
from evalake.api.projects import jobs as project_jobs  # noqa: F401 (registers its kinds)
from evalake.errors import EvalakeError, Stopped, StoreError
from evalake.evaluations.workspace import Workspace
from evalake.garbage import collect_rarely
from evalake.parsing.secrets import redact
from evalake.runner.progress import Progress

_TICK_S = 0.25
_TIME_TO_STOP_S = 10


def main(job_id: str) -> None:
    collect_rarely()
    # A server started in a shell's background hands down an ignored Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    workspace = Workspace.find(Path.cwd())
    files = JobFiles(workspace.store_path, job_id)
    with files.lock(30):
        job = files.read()
        if job.status != "queued":
            return
        job.status, job.pid = "running", os.getpid()
        files.write(job)
        _work(job, files, workspace)
        files.write(job)


def _work(job: Job, files: JobFiles, workspace: Workspace) -> None:
    ended = threading.Event()
    watcher = threading.Thread(target=_watch, args=(job, files, ended))

    def note(progress: Progress) -> None:
        job.progress = JobProgress(
            stage=progress.stage,
            done=progress.done,
            total=progress.total,
            errors=progress.errors,
            cost_usd=progress.cost_usd,
            seconds_left=progress.seconds_left,
        )

    watcher.start()
    try:
        try:
            if files.file("cancel").exists():
                raise KeyboardInterrupt
            outcome = prepare_job(job, workspace)(note)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            ended.set()
            watcher.join()
        job.status, job.outcome = "finished", redact(outcome)
    except KeyboardInterrupt:
        job.status = "cancelled"
    except EvalakeError as error:
        job.status = "interrupted" if isinstance(error, Stopped) else "failed"
        job.error = redact(str(error))
    except Exception:
        files.file("log").write_text(redact(format_exc()), encoding="utf-8")
        job.status, job.error = "failed", f"It crashed. The details are in {files.file('log')}."


def _watch(job: Job, files: JobFiles, ended: threading.Event) -> None:
    """Write the progress, and turn a request to cancel into Ctrl-C."""
    written, deadline = job.progress, None
    while not ended.wait(_TICK_S):
        if job.progress is not written:
            written = job.progress
            with suppress(StoreError):  # the run itself will report a full disk
                files.write(job)
        if deadline is None and files.file("cancel").exists():
            deadline = time.monotonic() + _TIME_TO_STOP_S
            os.kill(os.getpid(), signal.SIGINT)
        elif deadline is not None and time.monotonic() > deadline:
            os._exit(1)  # the user's code is stuck; every answer so far is journalled


if __name__ == "__main__":
    main(sys.argv[1])
