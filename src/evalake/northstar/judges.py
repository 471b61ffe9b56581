"""The graders that ask a model."""

from collections.abc import Callable
from typing import Any, Self

from evalake.graders.base import Services
from evalake.graders.judges import rubrics
from evalake.graders.judges.panel import Panel
from evalake.graders.judges.scoring import JudgeScoringConfig
from evalake.northstar.base import SuiteGrader
from evalake.northstar.results import GradeResult
from evalake.northstar.runs import Subject
from evalake.parsing.settings import build
from evalake.records import Grade

CompletionFn = Callable[..., Any]
JudgeModel = str | dict[str, Any]
"""`provider/name`, or a judge's keys, such as `model`, `base_url` and `api_key`."""

_NO_MODEL = (
    "this judge has no model, and none is a default. Name one: "
    'EvalSuite(..., judge_model="provider/name")'
)


class Judge(SuiteGrader):
    rule: Any
    rule_class: Any

    def __init__(
        self,
        name: str | None = None,
        *,
        model: JudgeModel | None = None,
        threshold: float | None = None,
        temperature: float | None = None,
        scoring: JudgeScoringConfig | dict[str, Any] | None = None,
        completion_fn: CompletionFn | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            self.rule_class(
                name=name or self.name,
                threshold=threshold,
                temperature=temperature,
                scoring=build(JudgeScoringConfig, scoring)
                if isinstance(scoring, dict)
                else scoring,
                completion_fn=completion_fn,
                **{"model" if isinstance(model, str) else "judge": model},
                **options,
            )
        )

    def with_judges(self, panel: Panel, has_default: bool) -> Self:
        if has_default or self.rule.model or self.rule.judge or self.rule.completion_fn:
            return super().with_judges(panel, has_default)
        return self

    async def assess_later(self, subject: Subject, services: Services) -> GradeResult:
        # The other graders of a plan still run, and a case with nothing to judge still skips.
        if self.rule.judge is None and not isinstance(
            self.rule.material(subject.case, subject.transcript), Grade
        ):
            return self.report(Grade("errored", None, _NO_MODEL, "judge"))
        return await super().assess_later(subject, services)


class RubricJudge(Judge):
    """A model scores the reply against `rubric=`, else `expected.rubric` or `expected.goal`."""

    name, rule_class = "rubric_judge", rubrics.RubricJudge


class FaithfulnessJudge(Judge):
    """A model scores how far `expected.context` and the tool outputs support the reply."""

    name, rule_class = "faithfulness_judge", rubrics.FaithfulnessJudge


class HallucinatedToolResultJudge(Judge):
    """A model scores whether the trace's tool results back the reply."""

    name, rule_class = "hallucinated_tool_result_judge", rubrics.HallucinatedToolResultJudge


class PlanningActionMismatchJudge(Judge):
    """A model scores whether the actions in the trace follow the stated reasoning."""

    name, rule_class = "planning_action_mismatch_judge", rubrics.PlanningActionMismatchJudge
