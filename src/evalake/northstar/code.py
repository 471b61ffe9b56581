"""The graders that run `validate(output, case, run)` in another process."""

from pathlib import Path

from evalake.errors import InputError
from evalake.graders.code import Command, Python
from evalake.northstar.base import SuiteGrader

MAX_TIMEOUT_MS = 5000
# On top of the timeout, which the script keeps itself, so that starting Node does not use it up.
_START_UP_MS = 10_000


class PythonCodeGrader(SuiteGrader):
    """`code` defines `validate`, which returns a boolean or `{"passed": ..., "reason": ...}`.

    It runs in a separate process, which is no sandbox. A crash or a time-out is an error.
    """

    def __init__(self, name: str, code: str, *, timeout_ms: int = 1000) -> None:
        super().__init__(Python(name=name, code=code, timeout_ms=_checked(timeout_ms)))


class TypeScriptCodeGrader(SuiteGrader):
    """The same for a module that exports `validate`, run by the Node.js 26 on the path."""

    def __init__(self, name: str, code: str, *, timeout_ms: int = 1000) -> None:
        script = Path(__file__).with_name("validate.js").read_text(encoding="utf-8")
        command = ["node", "--no-warnings", "--input-type=module", "--eval", script]
        command += ["--", str(_checked(timeout_ms)), code]
        super().__init__(Command(name=name, command=command, timeout_ms=timeout_ms + _START_UP_MS))


def _checked(timeout_ms: int) -> int:
    if type(timeout_ms) is not int or not 1 <= timeout_ms <= MAX_TIMEOUT_MS:
        raise InputError(f"timeout_ms must be a whole number from 1 to {MAX_TIMEOUT_MS}.")
    return timeout_ms
