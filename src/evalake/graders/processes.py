"""The processes in which the user's grading code runs."""

import asyncio
import os
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from typing import Any

import msgspec

from evalake.errors import CallError, SettingError
from evalake.records import Grade

Arguments = dict[str, Any]

_MAX_PROCESSES = 8
_BATCH_S = 0.02
_decode_grade = msgspec.json.Decoder(Grade).decode
_encode = msgspec.json.Encoder(enc_hook=str).encode


@cache
def threads() -> ThreadPoolExecutor:
    """Their own, so that slow graders never hold up the event loop's name look-ups."""
    return ThreadPoolExecutor(min(_MAX_PROCESSES, 2 * (os.cpu_count() or 1)), "grader")


class Worker:
    """A Python process that has loaded one grader. It ends when it is dropped."""

    def __init__(
        self, function: str | None, code: str | None, base_dir: str, timeout_s: float
    ) -> None:
        self._timeout_s = timeout_s
        command = [sys.executable, "-P", "-m", "evalake.graders.worker"]
        self._process = Popen(command, stdin=PIPE, stdout=PIPE, cwd=base_dir)
        weakref.finalize(self, _stop, self._process)
        path = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
        self._send({"function": function, "code": code, "timeout_s": timeout_s, "path": path})
        assert self._process.stdout
        if not (ready := self._process.stdout.readline()):
            raise SettingError("the grader's code crashed or hung while it was being imported")
        if problem := msgspec.json.decode(ready):
            raise SettingError(problem)

    def grade(self, batch: Sequence[Arguments]) -> list[Grade]:
        """The grades in order. Should the process end, the last is the error that says why."""
        assert self._process.stdout
        self._send(batch)
        grades: list[Grade] = []
        started = time.monotonic()
        for _ in batch:
            if not (answer := self._process.stdout.readline()):
                hung = time.monotonic() - started >= self._timeout_s
                ended = f"the grader's process ended with code {self._process.wait()}"
                return [*grades, Grade.errored(str(_timed_out(self._timeout_s)) if hung else ended)]
            grades.append(_decode_grade(answer))
        return grades

    @property
    def ended(self) -> bool:
        return self._process.returncode is not None

    def _send(self, request: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(_encode(request) + b"\n")
            self._process.stdin.flush()


class Workers:
    """The processes of one grader.

    Waking a process costs more than a quick grader's work, so trials that wait together share
    one message. Those of a slow grader go one to a process, side by side.
    """

    def __init__(self, start: Callable[[], Worker]) -> None:
        self._start = start
        self._idle: list[Worker] = []
        self._batch_size = 1
        self._open: dict[object, tuple[list[Arguments], asyncio.Task[list[Grade]]]] = {}

    def load(self) -> None:
        """Raises `SettingError` when the grader's code cannot be loaded."""
        self._idle.append(self._take())

    def grade(self, batch: Sequence[Arguments]) -> list[Grade]:
        grades: list[Grade] = []
        while rest := batch[len(grades) :]:
            try:
                worker = self._take()
            except (SettingError, OSError) as error:
                return grades + [Grade.errored(str(error)) for _ in rest]
            started = time.perf_counter()
            grades += worker.grade(rest)
            self._batch_size = int(_BATCH_S * len(rest) / (time.perf_counter() - started))
            if not worker.ended:
                self._idle.append(worker)
        return grades

    async def grade_later(self, arguments: Arguments) -> Grade:
        loop = asyncio.get_running_loop()
        if loop not in self._open or len(self._open[loop][0]) >= self._batch_size:
            fresh: list[Arguments] = []
            self._open[loop] = fresh, loop.create_task(self._send(fresh))
        batch, task = self._open[loop]
        place = len(batch)
        batch.append(arguments)
        return (await task)[place]

    async def _send(self, batch: list[Arguments]) -> list[Grade]:
        """It starts once the trials that were ready in the same turn of the loop have joined."""
        loop = asyncio.get_running_loop()
        self._open.pop(loop, None)
        return await loop.run_in_executor(threads(), self.grade, batch)

    def _take(self) -> Worker:
        try:
            return self._idle.pop()
        except IndexError:
            return self._start()


def run_command(
    command: Sequence[str], arguments: Arguments, base_dir: str, timeout_s: float
) -> str:
    """What the program prints when given the arguments as JSON. Raises `CallError`."""
    pipes: dict[str, Any] = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
    with Popen(command, cwd=base_dir, start_new_session=True, **pipes) as process:
        try:
            printed, complaint = process.communicate(_encode(arguments) + b"\n", timeout_s)
        except subprocess.TimeoutExpired:
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)  # also what a launcher such as npx started
            raise _timed_out(timeout_s) from None
    if process.returncode:
        said = complaint.decode(errors="replace").strip()[-500:]
        raise CallError(f"{command[0]} exited with code {process.returncode}: {said}".rstrip(": "))
    return str(printed.decode(errors="replace"))


def _timed_out(timeout_s: float) -> CallError:
    return CallError(f"the grader timed out after {timeout_s:g} s. Raise its timeout_ms if need be")


def _stop(process: Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:
        pass  # leaving it closes the pipes and waits
