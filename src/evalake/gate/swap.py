"""The summary of a change that touches only the model."""

from collections.abc import Collection

from evalake.gate.findings import mean
from evalake.parsing.text import plural
from evalake.records import Result, Snapshot, VariantSummary
from evalake.records.change_tests import ChangeTest, ModelFigures, ModelSwap

# What comes along with another model, and what only describes a variant.
_WITH_A_MODEL = {"model", "base_url", "api_key", "headers", "price", "version", "commit", "note"}


def is_model_swap(test: ChangeTest) -> bool:
    changed = {change.setting.partition(".")[0] for change in test.diff}
    return "model" in changed and changed <= _WITH_A_MODEL


def figures(
    snapshot: Snapshot, summary: VariantSummary, results: Collection[Result], judged: VariantSummary
) -> ModelFigures:
    """`judged` is the summary of the run that paid to grade these answers."""
    costs = [each.cost_usd for each in results if each.label != "errored"]
    cost = None if None in costs else mean(costs)
    judge_cost = judged.judge_cost_usd
    return ModelFigures(
        model=snapshot.model,
        cases=summary.passed + summary.failed,
        passed=summary.passed,
        mean_score=summary.mean_score,
        cost_per_case_usd=cost,
        cost_per_pass_usd=None
        if cost is None or not summary.pass_rate
        else cost / summary.pass_rate,
        judge_cost_per_case_usd=None if judge_cost is None else judge_cost / judged.cases,
        latency_p50_ms=summary.latency_p50_ms,
        latency_p95_ms=summary.latency_p95_ms,
        tokens_per_case=mean([each.tokens for each in results]),
    )


def model_swap(test: ChangeTest, before: ModelFigures, after: ModelFigures) -> ModelSwap:
    if test.verdict == "blocked":
        rules = ", ".join(rule.rule for rule in test.rules if rule.effect == "blocked")
        opening = f"The gate blocks the switch to {after.model} ({rules})"
    elif test.verdict == "ready" and test.full_suite:
        opening = f"Safe to switch to {after.model}: the gate is ready"
    elif test.full_suite:
        opening = f"Not yet safe to switch to {after.model}: the gate could not decide"
    else:
        opening = f"Run the full suite before switching to {after.model}"
    earlier = before.passed if before.cases == after.cases else f"{before.passed} of {before.cases}"
    facts = [f"it passes {after.passed} of {plural(after.cases, 'case')} against {earlier}"]
    if before.cost_per_pass_usd and after.cost_per_pass_usd is not None:
        change = after.cost_per_pass_usd / before.cost_per_pass_usd - 1
        more = f"{abs(change):.0%} {'more' if change > 0 else 'less'}"
        facts.append(f"a passing case costs {more if round(change, 2) else 'the same'}")
    if new_failures := test.counts.get("new_failure"):
        facts.append(f"it has {plural(new_failures, 'new failure')}")
    return ModelSwap(production=before, candidate=after, sentence=f"{opening}; {', '.join(facts)}.")
