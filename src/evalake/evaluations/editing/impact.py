"""What an edit will cost to re-run."""

from typing import Literal

from msgspec import Struct

from evalake.evaluations.evaluation import Evaluation
from evalake.records import Case, total
from evalake.targets.variant import Variant


class Impact(Struct, kw_only=True):
    """What stored answers of the evaluation as it was would no longer cover."""

    effect: Literal["rerun", "regrade", "nothing"]
    summary: str
    rerun_cases: int = 0
    regrade_cases: int = 0
    """Cases whose stored answers hold, and only need grading again."""
    variants: list[str] = []
    """Those that have cases to re-run."""
    calls: int = 0
    cost_usd: float | None = 0.0
    """An estimate, with judges. None when a price is unknown."""


def impact_of(old: Evaluation | None, new: Evaluation) -> Impact:
    """By the hashes with which a change test finds trials to reuse."""
    earlier = {case.id: case for case in old.cases} if old else {}
    by_hash = {variant.hash: variant for variant in old.variants.values()} if old else {}
    same_graders = old is not None and old.grading.hash == new.grading.hash
    more_trials = max(new.spec.trials - old.spec.trials, 0) if old else 0
    rerun, regrade = set(), set()
    variants: dict[str, None] = {}
    estimates: list[tuple[int, float | None, int]] = []
    for variant in new.variants.values():
        for case in new.cases:
            was = earlier.get(case.id)
            holds = _holds(by_hash.get(variant.hash), was, variant, case)
            asked = (more_trials if holds else new.spec.trials) * variant.rerunnable
            graded = asked
            if not (holds and same_graders and was and was.content_hash == case.content_hash):
                graded = variant.trial_count(case, new.spec.trials)
            if asked:
                answering = variant.estimate(case)
                estimates.append((answering.calls, answering.cost_usd, asked))
                rerun.add(case.id)
                variants[variant.name] = None
            if graded:
                estimates.append((*new.grading.estimate(case), graded))
                regrade.add(case.id)
    impact = Impact(
        effect="rerun" if rerun else "regrade" if regrade else "nothing",
        summary="",
        rerun_cases=len(rerun),
        regrade_cases=len(regrade - rerun),
        variants=list(variants),
        calls=sum(calls * times for calls, _, times in estimates),
        cost_usd=total([0.0, *(cost and cost * times for n, cost, times in estimates if n)]),
    )
    impact.summary = _summary(impact)
    return impact


def _holds(before: Variant | None, was: Case | None, variant: Variant, case: Case) -> bool:
    if before is None or was is None:
        return False
    if (
        was.content_hash == case.content_hash
        and was.fields == case.fields
        and before.context == variant.context
    ):
        return True
    try:
        return before.request_hash(was) == variant.request_hash(case)
    except ValueError:  # it could not be asked at all before
        return False


def _summary(impact: Impact) -> str:
    def cases(count: int) -> str:
        return f"{count:,} case{'s' * (count != 1)}"

    if impact.effect == "nothing":
        return "Nothing needs to run again: stored results still hold."
    if impact.effect == "regrade":
        said = f"Re-grade only: {cases(impact.regrade_cases)}, from stored answers"
    else:
        names = impact.variants
        where = ", ".join(names) if len(names) <= 3 else f"{len(names)} variants"
        said = f"Re-run {cases(impact.rerun_cases)} on {where}"
        said += f", and re-grade {impact.regrade_cases:,} more" if impact.regrade_cases else ""
    if not impact.calls:
        return f"{said}, with no calls."
    price = "" if not impact.cost_usd else f", about ${max(impact.cost_usd, 0.01):,.2f}"
    return f"{said}: {impact.calls:,} call{'s' * (impact.calls != 1)}{price}."
