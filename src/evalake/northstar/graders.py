"""The graders that need no model and run no code."""

from collections.abc import Sequence
from typing import Any

from evalake.errors import InputError
from evalake.graders import overlap, trace
from evalake.graders.base import Grader as Rule
from evalake.graders.expectations import EXPECTATIONS
from evalake.graders.outcomes import arguments_for
from evalake.graders.text import Regex
from evalake.northstar.base import SuiteGrader
from evalake.northstar.results import GradeResult
from evalake.northstar.runs import Subject
from evalake.records import Case, Grade, Transcript


class FieldGrader(SuiteGrader):
    """Grades one field of `expected`, and skips a case that lacks it."""

    threshold = 1.0

    def __init__(self, name: str | None = None) -> None:
        expectation = EXPECTATIONS[self.name]
        self._field, self._bind = expectation
        self.name = name or self.name
        self._skipped = self.report(Grade.skipped(expectation.skip(self.name).reason))

    def result(self, subject: Subject) -> GradeResult:
        return self.results([subject])[0]

    def results(self, subjects: Sequence[Subject]) -> list[GradeResult]:
        """For many cases at once: most are skipped, and a call for each would cost the most."""
        name, field, bind, found = self.name, self._field, self._bind, []
        for subject in subjects:
            value, transcript = getattr(subject.recorded.expected, field), subject.transcript
            if transcript.error is not None:
                found.append(SuiteGrader.result(self, subject))
            elif value is None or value is False:
                found.append(self._skipped)
            else:
                try:
                    grade = bind(name, value).grade(subject.bare, transcript)
                    found.append(self.report(grade, self.threshold))
                except Exception as error:
                    found.append(self.report_crash(error))
        return found


class MaxToolCalls(FieldGrader):
    """At most `expected.max_tool_calls` calls were made."""

    name = "max_tool_calls"


class RequiredTools(FieldGrader):
    """Each of `expected.required_tools` was called."""

    name = "required_tools"


class ForbiddenTools(FieldGrader):
    """None of `expected.forbidden_tools` was called."""

    name = "forbidden_tools"


class ToolArgumentsMatch(FieldGrader):
    """Each of `expected.tool_arguments` is part of the arguments of some call."""

    name = "tool_arguments_match"


class ToolSequence(FieldGrader):
    """The names of all calls are exactly `expected.tool_sequence`."""

    name = "tool_sequence"


class ToolOutputReferenced(FieldGrader):
    """The reply uses a tool's output, when `expected.require_tool_output_reference` is true."""

    name = "tool_output_referenced"
    threshold = overlap.ToolOutputReferenced().threshold


class Contains(FieldGrader):
    """The reply has every phrase of `expected.contains`, in any letter case."""

    name = "contains"


class NotContains(FieldGrader):
    """The reply has no phrase of `expected.not_contains`, in any letter case."""

    name = "not_contains"


class GroundTruthMatch(FieldGrader):
    """The reply has `expected.ground_truth`, in any letter case and spacing."""

    name = "ground_truth_match"


class LatencyUnder(FieldGrader):
    """`metrics.latency_ms` is known, and at most `expected.max_latency_ms`."""

    name = "latency_under"


class CostUnder(FieldGrader):
    """`metrics.cost_usd` is known, and at most `expected.max_cost_usd`."""

    name = "cost_under"


class _Trace(SuiteGrader):
    rule_class: type[Rule]

    def __init__(self, name: str | None = None) -> None:
        super().__init__(self.rule_class(name=name or self.name))


class BadToolFailureRecovery(_Trace):
    """The agent reasons or replies after each failed tool span."""

    name, rule_class = "bad_tool_failure_recovery", trace.BadToolFailureRecovery


class UnnecessaryToolLoop(_Trace):
    """No call is repeated more than `expected.trace.max_repeated_tool_calls` times, or 3."""

    name, rule_class = "unnecessary_tool_loop", trace.UnnecessaryToolLoop


class StaleContextUsage(_Trace):
    """No event is marked as using stale context."""

    name, rule_class = "stale_context_usage", trace.StaleContextUsage


class InvalidStateTransition(_Trace):
    """Every change of state is among `expected.trace.allowed_state_transitions`."""

    name, rule_class = "invalid_state_transition", trace.InvalidStateTransition


class RetrievalPrecisionRecall(_Trace):
    """The retrieved ids reach the minimums of `expected.trace`."""

    name, rule_class = "retrieval_precision_recall", trace.RetrievalPrecisionRecall


class StepCostAttribution(_Trace):
    """No span costs more than `expected.trace.max_step_cost_usd`."""

    name, rule_class = "step_cost_attribution", trace.StepCostAttribution


class FailureOrigin(_Trace):
    """Fails when anything in the trace failed, and names the earliest failed span."""

    name, rule_class = "failure_origin", trace.FailureOrigin


class _RegexAt(Regex, frozen=True, kw_only=True):
    """Searches what `target` leads to among the arguments of a code grader."""

    target: str

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        value: Any = arguments_for(case, transcript)
        for key in self.target.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        if value is None:
            return Grade.of(False, f"there is no {self.target}")
        grade = self.inspect(value, case)
        grade.reason = f"{self.target}: {grade.reason}"
        return grade


class RegexGrader(SuiteGrader):
    """Pass when `pattern` matches anywhere in the reply, or in `case.<key>` or `run.<key>`.

    `flags` holds `ignorecase`, `multiline` or `dotall`. A missing target fails.
    """

    def __init__(
        self,
        name: str,
        pattern: str,
        *,
        target: str = "final_response",
        flags: Sequence[str] | None = None,
    ) -> None:
        chosen = (flags,) if isinstance(flags, str) else tuple(flags or ())
        if target in ("final_response", "output"):
            super().__init__(Regex(name=name, pattern=pattern, flags=chosen))
        elif target.startswith(("case.", "run.")):
            super().__init__(_RegexAt(name=name, pattern=pattern, flags=chosen, target=target))
        else:
            raise InputError(
                f'unknown target "{target}". Use final_response, case.<key> or run.<key>.'
            )
