"""What a plan would cost, without making a call."""

from msgspec import Struct

from evalake.records import Trial, total
from evalake.runner.plan import Plan
from evalake.runner.slots import Slots
from evalake.storage.journal import Journal


class VariantEstimate(Struct):
    variant: str
    trials: int = 0
    calls: int = 0
    judge_calls: int = 0
    cost_usd: float | None = 0.0
    """None when a price is not known."""


class RunEstimate(Struct):
    evaluation: str
    cases: int
    calls: int
    cost_usd: float | None
    variants: list[VariantEstimate]
    warnings: list[str]


def estimate(plan: Plan, journal: Journal[Trial]) -> RunEstimate:
    """The cost of the trials that are neither in the journal nor reused."""
    reused = {(trial.variant, trial.case_id, trial.trial) for trial in plan.reused}
    grading = plan.grading or plan.evaluation.grading
    variants = {variant.name: VariantEstimate(variant.name) for variant in plan.variants}
    for variant, case, number in Slots(plan, journal).open():
        if (variant.name, case.id, number) in reused:
            continue
        answering, (judge_calls, judge_cost) = variant.estimate(case), grading.estimate(case)
        sums = variants[variant.name]
        sums.trials += 1
        sums.calls += answering.calls
        sums.judge_calls += judge_calls
        sums.cost_usd = total(
            (
                sums.cost_usd,
                answering.cost_usd if answering.calls else 0.0,
                judge_cost if judge_calls else 0.0,
            )
        )
    found = list(variants.values())
    return RunEstimate(
        plan.evaluation.name,
        len(plan.cases),
        sum(each.calls + each.judge_calls for each in found),
        total(each.cost_usd for each in found),
        found,
        list(grading.warnings),
    )
