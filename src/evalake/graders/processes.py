"""The processes in which the user's grading code runs."""

import os
import signal
import subprocess
import sys
import time
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from subprocess import PIPE, Popen
from typing import Any

import msgspec

from evalake.errors import CallError, SettingError
from evalake.records import Grade

_MAX_PROCESSES = 8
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
        ready = self._ask(
            {"function": function, "code": code, "timeout_s": timeout_s, "path": path}
        )
        if not ready:
            raise SettingError("the grader's code crashed or hung while it was being imported")
        if problem := msgspec.json.decode(ready):
            raise SettingError(problem)

    def grade(self, arguments: dict[str, Any]) -> Grade:
        """Raises `CallError` when the process has ended, after which it is of no use."""
        started = time.monotonic()
        if answer := self._ask(arguments):
            return msgspec.json.decode(answer, type=Grade)
        if time.monotonic() - started >= self._timeout_s:
            raise _timed_out(self._timeout_s)
        raise CallError(f"the grader's process ended with code {self._process.wait()}")

    def _ask(self, request: dict[str, Any]) -> bytes:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(_encode(request) + b"\n")
            self._process.stdin.flush()
        return self._process.stdout.readline()


def run_command(
    command: Sequence[str], arguments: dict[str, Any], base_dir: str, timeout_s: float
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


def _stop(process: "Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:
        pass  # leaving it closes the pipes and waits
