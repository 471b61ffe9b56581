"""Graders that run the user's own code."""

import asyncio
import inspect
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

from msgspec.structs import force_setattr

from evalake.errors import CallError, SettingError
from evalake.graders.base import Grader, Services
from evalake.graders.outcomes import arguments_for, grade_of, with_views
from evalake.graders.processes import Worker, Workers, run_command, threads
from evalake.parsing.functions import definition_hash, source_hash
from evalake.parsing.json import parse_json
from evalake.parsing.secrets import redact
from evalake.parsing.text import show
from evalake.records import Case, Grade, Transcript, content_hash


class _Program(Grader, frozen=True, kw_only=True):
    timeout_ms: int = 5000
    base_dir: str = ""

    def __post_init__(self) -> None:
        if not 1 <= self.timeout_ms <= 3_600_000:
            raise ValueError('"timeout_ms" must be from 1 to 3,600,000')

    @property
    def waits(self) -> bool:
        return True


class Python(_Program, frozen=True, kw_only=True):
    """Call `validate(output, case, run)`: a `function` such as `graders.py:name`, or inline `code`.

    It may be async, and may leave out its later parameters. It returns a boolean, or
    `{passed, reason, score, feedback, metadata}` of which only `passed` is needed. It runs in
    separate processes, which are reused and are no sandbox. A crash, a time-out or any other
    result is an error. `function` may also name an object or class with `grade(case, run)`.
    """

    type = "python"
    literal = ("function", "code")

    function: str | None = None
    code: str | None = None

    def __post_init__(self) -> None:
        _Program.__post_init__(self)
        if (self.function is None) == (self.code is None):
            raise ValueError('give either "function", as in "graders.py:name", or "code"')

    def depends_on(self) -> Any:
        try:
            return self.function and source_hash(self.function, Path(self.base_dir))
        except SettingError as error:
            raise error.under("function") from None

    def check(self) -> None:
        try:
            self._workers.load()
        except SettingError as error:
            raise error.under("function" if self.function else "code") from None

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        return redact(self._workers.grade([arguments_for(case, transcript)])[0])

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        return redact(await self._workers.grade_later(arguments_for(case, transcript)))

    @cached_property
    def _workers(self) -> Workers:
        folder, timeout_s = self.base_dir or ".", self.timeout_ms / 1000
        return Workers(partial(Worker, self.function, self.code, folder, timeout_s))


class Command(_Program, frozen=True, kw_only=True):
    """Run `command` once per trial, with no shell, in the evaluation's folder.

    The program reads `{"output", "case", "run"}` as JSON from standard input. It prints what a
    `python` grader returns, as JSON, alone or on its last line, and exits with 0.
    """

    type = "command"
    literal = ("command",)

    command: str | list[str]
    timeout_ms: int = 30_000

    def __post_init__(self) -> None:
        _Program.__post_init__(self)
        if isinstance(self.command, str):
            force_setattr(self, "command", shlex.split(self.command))
        if not self.command:
            raise ValueError("the command is empty")

    def depends_on(self) -> Any:
        """The contents of the workspace files that the command names."""
        contents = {}
        for word in self.command:
            with suppress(OSError, ValueError):
                if not Path(word).is_absolute():
                    contents[word] = content_hash(Path(self.base_dir, word).read_bytes())
        return contents

    def check(self) -> None:
        program = self.command[0]
        on_path = Path(program).name == program
        if not shutil.which(program if on_path else Path(self.base_dir, program).absolute()):
            raise SettingError(f'cannot find a program "{program}" that may be run', ("command",))

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(threads(), self.grade, case, transcript)

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        arguments, timeout_s = arguments_for(case, transcript), self.timeout_ms / 1000
        try:
            printed = run_command(self.command, arguments, self.base_dir or ".", timeout_s)
        except (CallError, OSError) as error:
            return Grade.errored(redact(str(error)))
        for text in (printed, printed.strip().rpartition("\n")[2]):
            with suppress(ValueError):
                return grade_of(parse_json(text))
        return Grade.errored(
            f"the command printed {show(redact(printed.strip()))}, which is not JSON"
        )


class _Method:
    """An object's `grade`. As text it is the object's code and settings, for hashes."""

    def __init__(self, owner: Any) -> None:
        self.call: Callable[..., Any] = owner.grade
        settings = {
            name: value
            for name, value in getattr(owner, "__dict__", {}).items()
            if not name.startswith("_") and isinstance(value, str | int | float | list | tuple)
        }
        self._identity = content_hash([definition_hash(owner.grade), settings])

    def __str__(self) -> str:
        return self._identity


class Custom(Grader, frozen=True, kw_only=True):
    """Any object with `grade(case, run)`, sync or async. It runs in this process."""

    literal: ClassVar = ("method",)

    method: _Method

    @classmethod
    def of(cls, owner: Any) -> Self:
        name = getattr(owner, "name", None) or owner.__class__.__name__
        return cls(name=str(name), method=_Method(owner))

    @property
    def waits(self) -> bool:
        return inspect.iscoroutinefunction(self.method.call)

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        return grade_of(self._call(case, transcript))

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        result = self._call(case, transcript)
        return grade_of(await result if inspect.isawaitable(result) else result)

    def _call(self, case: Case, transcript: Transcript) -> Any:
        return with_views(self.method.call)(**arguments_for(case, transcript))
