"""How a suite calls a grader, and how a grade becomes its result."""

import inspect
from copy import copy
from typing import Any, Protocol, Self

import msgspec

from evalake.errors import InputError
from evalake.graders.base import Grader as Rule, Services
from evalake.graders.grading import Bound, crashed, finish
from evalake.graders.judges import standalone
from evalake.graders.judges.panel import Panel
from evalake.graders.outcomes import grade_of
from evalake.graders.views import EvalCase, EvalRun
from evalake.loops import run_sync
from evalake.northstar.results import GradeResult, GradeStatus
from evalake.northstar.runs import Subject
from evalake.parsing.secrets import redact
from evalake.records import Grade

_STATUSES = {status.value: status for status in GradeStatus}
_LABELS = {"passed": "pass", "failed": "fail"}
_OWN_FIELDS = ("feedback", "threshold", "label", "confidence", "evidence")


class Grader(Protocol):
    """Any object with these two is a grader."""

    @property
    def name(self) -> str: ...

    def grade(self, case: EvalCase, run: EvalRun) -> Any:
        """A `GradeResult`, a boolean or `{"passed": ..., "reason": ...}`. It may be async."""


class SuiteGrader:
    """One of evalake's graders, under NorthStar's calling convention."""

    name: str
    waits = False
    """Whether it calls a model or a program, so that cases are worth grading side by side."""

    def __init__(self, rule: Rule) -> None:
        self.rule, self.name, self.waits = rule, rule.name or rule.type, rule.waits

    def grade(self, case: EvalCase, run: EvalRun) -> GradeResult:
        """Grade one run, outside a suite."""
        subject, ready = Subject.with_run(case, run), self.with_judges(Panel(None), False)

        async def later() -> GradeResult:
            async with standalone() as services:
                return await ready.result_later(subject, services)

        return run_sync(later()) if self.waits else ready.result(subject)

    def with_judges(self, panel: Panel, has_default: bool) -> Self:
        """A copy that knows its model, when it needs one."""
        if not hasattr(getattr(self, "rule", None), "with_model"):
            return self
        ready = copy(self)
        ready.rule = panel.bind(self.rule)
        return ready

    def result(self, subject: Subject) -> GradeResult:
        """Never raises: what goes wrong errors this grade alone."""
        if subject.transcript.error is not None:
            return self.report(Grade.errored(subject.transcript.error))
        try:
            return self.assess(subject)
        except Exception as error:
            return self.report_crash(error)

    async def result_later(self, subject: Subject, services: Services) -> GradeResult:
        if not self.waits or subject.transcript.error is not None:
            return self.result(subject)
        try:
            return await self.assess_later(subject, services)
        except Exception as error:  # Stopped too: a suite cannot be resumed, so it keeps the rest
            return self.report_crash(error)

    def assess(self, subject: Subject) -> GradeResult:
        return self._finished(self.rule.grade(subject.case, subject.transcript))

    async def assess_later(self, subject: Subject, services: Services) -> GradeResult:
        grade = await self.rule.grade_later(subject.case, subject.transcript, services)
        return self._finished(grade)

    def _finished(self, grade: Grade) -> GradeResult:
        return self.report(finish(grade, Bound(self.rule, self.name, "", self.rule.source)))

    def report(self, grade: Grade, threshold: float = 1.0) -> GradeResult:
        result = GradeResult(
            name=self.name,
            status=_STATUSES[grade.status],
            reason=grade.reason,
            score=grade.score,
            threshold=None if grade.score is None else threshold,
            label=_LABELS.get(grade.status),
            source=grade.source,
        )
        if not grade.details:
            return result
        details = dict(grade.details)
        own = {key: value for key in _OWN_FIELDS if (value := details.pop(key, None)) is not None}
        given = details.pop("metadata", {})
        metadata = details | (given if isinstance(given, dict) else {"metadata": given})
        return msgspec.structs.replace(result, metadata=metadata, **own)

    def report_crash(self, error: Exception) -> GradeResult:
        grade = crashed(error)
        grade.details = {"error_type": type(error).__name__, "error_message": redact(str(error))}
        return self.report(grade)


class UserGrader(SuiteGrader):
    """Any object with `name` and `grade(case, run)`."""

    def __init__(self, grader: Grader) -> None:
        self._grade = grader.grade
        self.name = str(getattr(grader, "name", None) or type(grader).__name__)
        self.waits = inspect.iscoroutinefunction(grader.grade)

    def assess(self, subject: Subject) -> GradeResult:
        return self._read(self._grade(subject.recorded, subject.run()))

    async def assess_later(self, subject: Subject, services: Services) -> GradeResult:
        return self._read(await self._grade(subject.recorded, subject.run()))

    def _read(self, returned: Any) -> GradeResult:
        grade = grade_of(returned)
        if not isinstance(returned, GradeResult) or grade.status != returned.status:
            return self.report(grade)
        status, label = _STATUSES[grade.status], returned.label or _LABELS.get(grade.status)
        return msgspec.structs.replace(returned, status=status, score=grade.score, label=label)


def suite_grader(grader: Any) -> SuiteGrader:
    if isinstance(grader, type):
        raise InputError(f"{grader.__name__} is a class. Give an instance: {grader.__name__}()")
    if isinstance(grader, SuiteGrader) and type(grader).grade is SuiteGrader.grade:
        return grader
    if isinstance(grader, Rule):
        return SuiteGrader(grader)
    if not callable(getattr(grader, "grade", None)):
        raise InputError(f"{grader!r} is not a grader: it needs a name and grade(case, run).")
    return UserGrader(grader)
