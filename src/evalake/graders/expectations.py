"""The graders that a case's `expected` object names, and the plans that group them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from evalake.errors import SettingError, suggest
from evalake.graders.base import Grader
from evalake.graders.differences import difference
from evalake.graders.limits import Cost, Latency
from evalake.graders.overlap import ToolOutputReferenced
from evalake.graders.registry import find_grader
from evalake.graders.rules import Skip
from evalake.graders.text import Contains, NotContains
from evalake.graders.tools import MaxToolCalls, ToolCalled, ToolGrader, ToolNotCalled, ToolSequence
from evalake.parsing.expected import ExpectedArguments, expected_of, read_expected
from evalake.parsing.text import plural
from evalake.records import Case, Grade, ToolCall

DEFAULT_PLAN = "deterministic"


class _AllPhrases(Contains, frozen=True, kw_only=True):
    """No credit for some of the phrases."""

    def inspect(self, value: Any, case: Case) -> Grade:
        grade = Contains.inspect(self, value, case)
        grade.score = float(grade.status == "passed")
        return grade


class _GroundTruth(Contains, frozen=True, kw_only=True):
    """Any run of whitespace in the reply counts as one space."""

    def inspect(self, value: Any, case: Case) -> Grade:
        return Contains.inspect(self, " ".join(value.split()), case)


class _Arguments(ToolGrader, frozen=True, kw_only=True):
    """Each entry is part of the arguments of some call. One call may serve several entries."""

    survives = "passed"

    expected: list[ExpectedArguments]

    def inspect(self, calls: list[ToolCall]) -> Grade:
        for wanted in self.expected:
            problem: str | None = "not called"
            for call in calls:
                if problem and call.name == wanted.name:
                    problem = difference(
                        wanted.arguments, call.arguments, extra_keys=True, at="arguments"
                    )
            if problem:
                return Grade("failed", 0.0, f"{wanted.name}: {problem}")
        return Grade("passed", 1.0, f"made the {plural(len(self.expected), 'expected call')}")


class Expectation(NamedTuple):
    """A field of `expected`, and how its value becomes a grader."""

    field: str
    bind: Callable[[str, Any], Grader]

    def skip(self, name: str) -> Skip:
        return Skip(name=name, reason=f"the case has no expected.{self.field}")


# By the name of their grades, in the order of the results.
EXPECTATIONS = {
    "max_tool_calls": Expectation(
        "max_tool_calls", lambda name, limit: MaxToolCalls(name=name, max=limit)
    ),
    "required_tools": Expectation(
        "required_tools", lambda name, tools: ToolCalled(name=name, expected=tools)
    ),
    "forbidden_tools": Expectation(
        "forbidden_tools", lambda name, tools: ToolNotCalled(name=name, expected=tools)
    ),
    "tool_arguments_match": Expectation(
        "tool_arguments", lambda name, calls: _Arguments(name=name, expected=calls)
    ),
    "tool_sequence": Expectation(
        "tool_sequence", lambda name, tools: ToolSequence(name=name, expected=tools, strict=True)
    ),
    "tool_output_referenced": Expectation(
        "require_tool_output_reference", lambda name, _: ToolOutputReferenced(name=name)
    ),
    "contains": Expectation(
        "contains", lambda name, texts: _AllPhrases(name=name, expected=texts, ignore_case=True)
    ),
    "not_contains": Expectation(
        "not_contains",
        lambda name, texts: NotContains(
            name=name, expected=texts, ignore_case=True, replies="last"
        ),
    ),
    "ground_truth_match": Expectation(
        "ground_truth",
        lambda name, text: _GroundTruth(
            name=name, expected=[" ".join(text.split())], ignore_case=True
        ),
    ),
    "latency_under": Expectation(
        "max_latency_ms", lambda name, limit: Latency(name=name, max=limit, if_unknown="fail")
    ),
    "cost_under": Expectation(
        "max_cost_usd", lambda name, limit: Cost(name=name, max=limit, if_unknown="fail")
    ),
}

# Any other name in a plan is that of a registered grader, which reads the case itself.
PLANS = {
    "deterministic": (*EXPECTATIONS,),
    "quality": (*EXPECTATIONS, "rubric_judge"),
    "agentic": (*EXPECTATIONS, "faithfulness_judge"),
    "trace": (
        "bad_tool_failure_recovery",
        "unnecessary_tool_loop",
        "stale_context_usage",
        "invalid_state_transition",
        "retrieval_precision_recall",
        "step_cost_attribution",
        "failure_origin",
        "hallucinated_tool_result_judge",
        "planning_action_mismatch_judge",
    ),
}

_SKIPS = {name: expectation.skip(name) for name, expectation in EXPECTATIONS.items()}


def plan_names(plan: str) -> tuple[str, ...]:
    """The names of a plan's grades, in order."""
    if names := PLANS.get(str(plan).strip().lower()):
        return names
    raise SettingError(f'unknown plan "{plan}". {suggest(str(plan), PLANS)}', ("plan",))


def graders_for(case: Case, plan: str | None = None, *, judged: bool = False) -> list[Grader]:
    """The graders of a case's `expected` object. Raises `SettingError` when that is wrong.

    A named plan gives every one of its graders, and those with no field to check skip. With no
    plan, the deterministic fields that the case has are graded, and if `judged` its rubric or goal.
    """
    raw = case.fields.get("expected")
    expected = read_expected(raw) if plan and isinstance(raw, dict) else expected_of(case)
    graders: list[Grader] = []
    implied = "quality" if judged and (expected.rubric or expected.goal) else DEFAULT_PLAN
    for name in plan_names(plan or implied):
        if name not in EXPECTATIONS:
            graders.append(find_grader(name)[0](name=name))
            continue
        field, bind = EXPECTATIONS[name]
        value = getattr(expected, field)
        if value is not None and value is not False:
            graders.append(bind(name, value))
        elif plan:
            graders.append(_SKIPS[name])
    return graders
