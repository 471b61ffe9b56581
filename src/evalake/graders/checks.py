"""Checks outside a run: in a unit test, or on a live reply."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from evalake.errors import InputError
from evalake.graders.grading import Grading
from evalake.loops import run_sync
from evalake.parsing.secrets import redact
from evalake.parsing.tool_calls import read_tool_calls
from evalake.records import Case, Grade, Status, Transcript

Checks = str | Iterable[Any]
"""Check lines, graders' settings, or objects with `grade(case, run)`."""


class CheckResult(TypedDict):
    label: str
    passed: bool
    detail: str
    status: Status
    """Tells a failure from a check that could not be made, which is not `passed` either."""


def run_checks(
    checks: Checks,
    reply: str | None,
    tool_calls: Any = None,
    *,
    tool_kinds: Mapping[str, str] | None = None,
) -> list[CheckResult]:
    """One result per check, the same as a run gives a case with these `checks`.

    `tool_calls` may have any common shape. Pass `[]` when no tool was called: None means that
    they were not recorded, and then no check of them passes.
    """
    if not isinstance(reply, str | None):
        raise InputError(f"the reply must be text, not {type(reply).__name__}")
    calls = None if tool_calls is None else read_tool_calls(tool_calls)
    case = Case(id="", fields={"checks": _listed(checks)})
    transcript = redact(Transcript(output=reply, tool_calls=calls))
    grading = Grading([], base_dir=Path(), tool_kinds=tool_kinds)
    try:
        grading.check([case])
    except UnicodeEncodeError:
        raise InputError("a check holds half of a character (a lone surrogate)") from None
    grades = _wait(grading, case, transcript) if grading.waits else grading.grade(case, transcript)
    return [
        CheckResult(label=g.grader, passed=g.status == "passed", detail=g.reason, status=g.status)
        for g in grades
    ]


def check(
    checks: Checks,
    reply: str | None,
    tool_calls: Any = None,
    *,
    tool_kinds: Mapping[str, str] | None = None,
) -> bool:
    """Whether no check failed or errored."""
    return not _problems(run_checks(checks, reply, tool_calls, tool_kinds=tool_kinds))


def assert_checks(
    checks: Checks,
    reply: str | None,
    tool_calls: Any = None,
    *,
    tool_kinds: Mapping[str, str] | None = None,
) -> None:
    """Raise `AssertionError`, naming each check that failed or errored, and why."""
    __tracebackhide__ = True  # pytest then shows the caller's line
    results = run_checks(checks, reply, tool_calls, tool_kinds=tool_kinds)
    if problems := _problems(results):
        lines = "".join(f"\n  {each['label']} -> {each['detail']}" for each in problems)
        raise AssertionError(f"{len(problems)} of {len(results)} checks did not pass:{lines}")


def _listed(checks: Checks) -> list[Any]:
    if isinstance(checks, str):
        return [line for line in checks.splitlines() if line.strip()] or [checks]
    return [checks] if isinstance(checks, dict) or hasattr(checks, "grade") else [*checks]


def _wait(grading: Grading, case: Case, transcript: Transcript) -> list[Grade]:
    from evalake.graders.judges import standalone

    async def later() -> list[Grade]:
        async with standalone() as services:
            return await grading.grade_later(case, transcript, services)

    return run_sync(later())


def _problems(results: list[CheckResult]) -> list[CheckResult]:
    return [each for each in results if each["status"] in ("failed", "errored")]
