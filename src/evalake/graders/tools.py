"""Graders of the tools that were called.

When calls were cut from the record, a grade stands only if the unseen calls could not change it.
"""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

from msgspec import field
from msgspec.structs import force_setattr

from evalake.graders.base import Grader
from evalake.graders.call_matching import Mode, find_mismatch
from evalake.graders.schemas import compile_schema, schema_problem
from evalake.parsing.text import plural, show
from evalake.parsing.tool_calls import read_tool_calls
from evalake.parsing.tool_kinds import successful_writes, tool_kind
from evalake.records import Case, Grade, ToolCall, Transcript

NOT_RECORDED = 'tool calls were not recorded: reply with "tool_calls" too, as [] when none ran'
CUT = "some tool calls were cut from the record, and they could change this grade"

_TOOL_SYNONYMS = dict.fromkeys(("tool", "tools", "sequence"), "expected")


class ToolGrader(Grader, frozen=True, kw_only=True):
    """A grader of tool calls. A subclass writes `inspect`."""

    survives: ClassVar[Literal["passed", "failed"]] = "failed"
    """The finding that more calls could not undo."""

    def inspect(self, calls: list[ToolCall]) -> Grade:
        raise NotImplementedError

    def is_final(self, grade: Grade, calls: list[ToolCall]) -> bool:
        """Whether the grade holds whatever was called after `calls`."""
        return grade.status == self.survives

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        calls = transcript.tool_calls
        if calls is None:
            return Grade.errored(NOT_RECORDED)
        grade = self.inspect(calls)
        if transcript.tool_calls_cut and not self.is_final(grade, calls):
            return Grade.errored(CUT)
        return grade


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "no tools"


class ToolCalled(ToolGrader, frozen=True, kw_only=True):
    """Pass when each `expected` tool was called at least once, even if the call failed."""

    type = "tool-called"
    synonyms: ClassVar = _TOOL_SYNONYMS
    itemised = ("expected",)
    survives = "passed"

    expected: list[str]

    def inspect(self, calls: list[ToolCall]) -> Grade:
        called = {call.name: None for call in calls}
        if lacking := [name for name in self.expected if name not in called]:
            return Grade(
                "failed", 0.0, f"did not call {_listed(lacking)}; called {_listed(called)}"
            )
        return Grade("passed", 1.0, f"called {_listed(self.expected)}")


class ToolNotCalled(ToolGrader, frozen=True, kw_only=True):
    """Pass when none of the `expected` tools was called. A failed call counts as a call."""

    type = "tool-not-called"
    aliases = ("not-tool-called",)
    synonyms: ClassVar = _TOOL_SYNONYMS
    itemised = ("expected",)

    expected: list[str]

    def inspect(self, calls: list[ToolCall]) -> Grade:
        if called := {call.name: None for call in calls if call.name in self.expected}:
            return Grade("failed", 0.0, f"called {_listed(called)}")
        return Grade("passed", 1.0, f"did not call {', '.join(self.expected) or 'any such tool'}")


class AllowedTools(ToolGrader, frozen=True, kw_only=True):
    """Pass when only the `expected` tools were called."""

    type = "allowed-tools"
    synonyms: ClassVar = _TOOL_SYNONYMS

    expected: list[str]

    def inspect(self, calls: list[ToolCall]) -> Grade:
        if others := {call.name: None for call in calls if call.name not in self.expected}:
            return Grade("failed", 0.0, f"called {_listed(others)}, which is not allowed")
        return Grade("passed", 1.0, "called only allowed tools")


class MaxToolCalls(ToolGrader, frozen=True, kw_only=True):
    """Pass when there are at most `max` tool calls. Failed calls count too."""

    type = "max-tool-calls"
    synonyms: ClassVar = {"expected": "max"}

    max: int

    def __post_init__(self) -> None:
        if self.max < 0:
            raise ValueError('"max" must be 0 or more')

    def inspect(self, calls: list[ToolCall]) -> Grade:
        return Grade.of(
            len(calls) <= self.max, f"{plural(len(calls), 'tool call')}, {self.max} allowed"
        )


class ToolSequence(ToolGrader, frozen=True, kw_only=True):
    """Pass when the `expected` tools were called in that order.

    Other calls may come between them. With `strict`, they must be the only calls.
    """

    type = "tool-sequence"
    synonyms: ClassVar = _TOOL_SYNONYMS

    expected: list[str]
    strict: bool = False

    def inspect(self, calls: list[ToolCall]) -> Grade:
        names = [call.name for call in calls]
        if self.strict:
            passed = names == list(self.expected)
        else:
            remaining = iter(names)
            passed = all(name in remaining for name in self.expected)
        if passed:
            return Grade("passed", 1.0, f"called {_listed(self.expected)} in order")
        return Grade("failed", 0.0, f"called {_listed(names)}; expected {_listed(self.expected)}")

    def is_final(self, grade: Grade, calls: list[ToolCall]) -> bool:
        if self.strict:
            return [call.name for call in calls] != list(self.expected[: len(calls)])
        return grade.status == "passed"


class ToolArgsValid(ToolGrader, frozen=True, kw_only=True):
    """Pass when the arguments of every call are a JSON object, and fit `schema` if it is given.

    `tool` limits it to the calls of one tool. It is skipped when there is no call to read.
    """

    type = "tool-args-valid"

    tool: str | None = None
    schema: Any = None

    def __post_init__(self) -> None:
        self.__dict__["validator"] = None if self.schema is None else compile_schema(self.schema)

    def inspect(self, calls: list[ToolCall]) -> Grade:
        validator, read = self.__dict__["validator"], 0
        for number, call in enumerate(calls, 1):
            if self.tool not in (None, call.name):
                continue
            read += 1
            arguments = {} if call.arguments is None else call.arguments
            if not isinstance(arguments, dict):
                problem: str | None = f"its arguments are not a JSON object: {show(arguments)}"
            else:
                problem = validator and schema_problem(validator, arguments)
            if problem:
                return Grade.of(False, f"call {number}, {call.name}: {problem}")
        if not read:
            return Grade.skipped(f"{self.tool or 'a tool'} was not called")
        return Grade.of(True, f"the arguments of {plural(read, 'call')} are valid")


class ExpectedToolCalls(ToolGrader, frozen=True, kw_only=True):
    """Pass when each `expected` call, a `{name, arguments}`, has a call of its own.

    `subset` allows extra calls and extra arguments. `ordered` does too, but keeps the order.
    `unordered` allows nothing extra, and `exact` also keeps the order. An expected call with no
    arguments matches on its name. With `writes_only`, both sides keep only their write tools, and
    a call that ended in an error is left out.
    """

    type = "expected-tool-calls"
    synonyms: ClassVar = {"match": "mode"}

    expected: Any = "{{expected_tool_calls}}"
    mode: Mode = "subset"
    writes_only: bool = False
    tool_kinds: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.expected != "{{expected_tool_calls}}":
            force_setattr(self, "expected", read_tool_calls(self.expected))

    def _sides(self, calls: list[ToolCall]) -> tuple[list[ToolCall], list[ToolCall]]:
        if not self.writes_only:
            return self.expected, calls
        kinds = self.tool_kinds
        wanted = [call for call in self.expected if tool_kind(call.name, kinds) == "write"]
        return wanted, successful_writes(calls, kinds)

    def inspect(self, calls: list[ToolCall]) -> Grade:
        wanted, made = self._sides(calls)
        if mismatch := find_mismatch(wanted, made, self.mode):
            refused = {c.name for c in calls if c.error is not None} & {c.name for c in wanted}
            if self.writes_only and refused:
                mismatch += f" (a call to {_listed(sorted(refused))} ended in an error)"
            return Grade("failed", 0.0, mismatch)
        noun = "expected write" if self.writes_only else "expected call"
        return Grade("passed", 1.0, f"made the {plural(len(wanted), noun)} ({self.mode})")

    def is_final(self, grade: Grade, calls: list[ToolCall]) -> bool:
        if self.mode in ("subset", "ordered"):
            return grade.status == "passed"
        return find_mismatch(*self._sides(calls), self.mode, so_far=True) is not None
