"""The process that runs a `python` grader, so that a hang, crash or print harms nothing else.

It reads a line of settings, then answers each line, a list of arguments, with a line for each.
"""

import faulthandler
import inspect
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from evalake.errors import SettingError
from evalake.graders.outcomes import grade_of, with_views
from evalake.parsing.functions import describe_error, load_function, signature_of
from evalake.records import Grade

START_TIMEOUT_S = 120.0
# Setting the watchdog starts a thread, so one setting serves for this share of the time limit.
_SLACK = 0.02


def main() -> None:
    # The pipes move aside: what the user's code prints goes to standard error.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch(timeout_s: float) -> None:
        # This watchdog needs no interpreter lock, and works when evalake itself has been killed.
        faulthandler.dump_traceback_later(timeout_s * (1 + _SLACK), file=nowhere, exit=True)

    def answer(value: Any) -> None:
        answers.write(msgspec.json.encode(value) + b"\n")
        answers.flush()

    settings = msgspec.json.decode(requests.readline())
    sys.path[:], timeout_s = settings["path"], settings["timeout_s"]
    validator = Validator(settings["function"], settings["code"])
    watch(START_TIMEOUT_S)
    answer(validator.load())
    faulthandler.cancel_dump_traceback_later()
    for line in requests:
        watched_until = 0.0
        for arguments in msgspec.json.decode(line):
            if time.monotonic() >= watched_until:
                watched_until = time.monotonic() + timeout_s * _SLACK
                watch(timeout_s)
            answer(validator.grade(arguments))
        faulthandler.cancel_dump_traceback_later()


class Validator:
    def __init__(self, reference: str | None, code: str | None) -> None:
        self.reference, self.code = reference, code
        self.runner: Any = None

    def load(self) -> str | None:
        """What is wrong, if anything."""
        try:
            if self.reference:
                self.function = _load(self.reference)
            else:
                sys.path.append(str(Path.cwd()))
                names: dict[str, Any] = {"__name__": "code_grader"}
                exec(compile(self.code or "", "code", "exec"), names)
                if not callable(names.get("validate")):
                    return "the code must define validate(output, case, run)"
                self.function = names["validate"]
            self.arity = _arity(self.function)
        except SettingError as error:
            return error.cause
        except (Exception, SystemExit) as error:
            return f"cannot load the code: {describe_error(error)}"
        return None

    def grade(self, arguments: dict[str, Any]) -> Grade:
        try:
            result = self.function(*list(arguments.values())[: self.arity])
            if inspect.iscoroutine(result):
                import asyncio

                self.runner = self.runner or asyncio.Runner()
                result = self.runner.run(result)
            return grade_of(result)
        except (Exception, SystemExit) as error:
            return Grade.errored(f"the grader crashed: {describe_error(error)}")


def _load(reference: str) -> Callable[..., Any]:
    """The function, or the `grade` of the object or class that is named."""
    try:
        found = load_function(reference, Path.cwd())
    except SettingError as error:
        try:
            found = load_function(f"{reference}.grade", Path.cwd())
        except SettingError:
            raise error from None
    if isinstance(found, type) and hasattr(found, "grade"):
        found = found().grade
    return with_views(found) if inspect.ismethod(found) and found.__name__ == "grade" else found


def _arity(function: Callable[..., Any]) -> int:
    """How many of `output`, `case` and `run` the function takes."""
    signature = signature_of(function)
    for count in (3, 2, 1):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count
    raise SettingError(f"the function takes {signature}, but must take (output, case, run)")


if __name__ == "__main__":
    main()
