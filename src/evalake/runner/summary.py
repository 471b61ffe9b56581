"""Each variant's figures, worked out once when a run is committed."""

from collections import defaultdict
from typing import Any

import polars as pl
from msgspec.structs import replace

from evalake.records import PASSING, GraderSummary, Run, VariantSummary
from evalake.stats import pass_at_k, pass_hat_k
from evalake.storage.store import Store

# Cases' own checks can number thousands. The `grades` table has them all.
MAX_GRADERS = 50


def summarise(store: Store, run: Run) -> list[VariantSummary]:
    results = store.scan("results", run)
    counts, usage, judging, graders, tallies = pl.collect_all(
        [
            _counts(results),
            _usage(store.scan("trials", run)),
            _judging(store.scan("calls", run)),
            _graders(store.scan("grades", run)),
            _tallies(results),
        ],
        engine="streaming",
    )
    figures: dict[str, dict[str, Any]] = defaultdict(lambda: {"graders": []})
    for row in (*counts.to_dicts(), *usage.to_dicts(), *judging.to_dicts()):
        figures[row.pop("variant")].update(row)
    uses = pl.sum_horizontal("passed", "failed", "errored", "skipped")
    common = uses.rank("ordinal", descending=True).over("variant") <= MAX_GRADERS
    for row in graders.filter(common).to_dicts():
        figures[row.pop("variant")]["graders"].append(GraderSummary(**row))
    for variant, found in figures.items():
        cases = tallies.filter(pl.col("variant") == pl.lit(variant)).drop("variant").rows()
        found.update(_by_k(cases, found.pop("most_trials", 0)))
    return [replace(summary, **figures[summary.variant]) for summary in run.variants]


def _counts(results: pl.LazyFrame) -> pl.LazyFrame:
    label = pl.col("label")
    passed, failed = label.is_in(PASSING).sum(), (label == "fail").sum()
    return results.group_by("variant").agg(
        cases=pl.len(),
        passed=passed,
        failed=failed,
        errored=(label == "errored").sum(),
        not_evaluated=(label == "not_evaluated").sum(),
        flaky=pl.col("flaky").sum(),
        pass_rate=pl.when(passed + failed > 0).then(passed / (passed + failed)),
        mean_score=pl.col("score").mean().round(12),
        most_trials=pl.col("trials").max(),
    )


def _usage(trials: pl.LazyFrame) -> pl.LazyFrame:
    def total(name: str) -> pl.Expr:
        # A sum over only the answers that reported a figure would look like the whole.
        unknown = (pl.col(name).is_null() & pl.col("answered")).any() | pl.col(name).is_null().all()
        return pl.when(~unknown).then(pl.col(name).sum()).alias(name)

    answered = pl.col("error").is_null()
    return (
        trials.with_columns(answered=answered, latency_ms=pl.when(answered).then("latency_ms"))
        .group_by("variant")
        .agg(
            *map(total, ("input_tokens", "output_tokens", "cost_usd")),
            latency_p50_ms=pl.col("latency_ms").quantile(0.5, "linear"),
            latency_p95_ms=pl.col("latency_ms").quantile(0.95, "linear"),
        )
    )


def _judging(calls: pl.LazyFrame) -> pl.LazyFrame:
    cost = pl.col("cost_usd")
    return (
        calls.filter(pl.col("role").is_in(["judge", "embedding"]))
        .group_by("variant")
        .agg(judge_cost_usd=pl.when(cost.null_count() == 0).then(cost.sum()))
    )


def _graders(grades: pl.LazyFrame) -> pl.LazyFrame:
    statuses = ("passed", "failed", "skipped", "errored")
    return grades.group_by("variant", "grader", maintain_order=True).agg(
        *((pl.col("status") == status).sum().alias(status) for status in statuses),
        grader_hash=pl.col("grader_hash").min(),
        source=pl.col("source").min(),
        mean_score=pl.col("score").mean().round(12),
    )


def _tallies(results: pl.LazyFrame) -> pl.LazyFrame:
    """How many scored cases had each number of scored trials and of passes."""
    return (
        results.filter(pl.col("label") != "errored")
        .group_by(
            "variant",
            (pl.col("passed_trials") + pl.col("failed_trials")).alias("n"),
            "passed_trials",
        )
        .len()
        .sort("n", "passed_trials")
    )


def _by_k(tallies: list[tuple[Any, ...]], most_trials: int) -> dict[str, dict[int, Any]]:
    figures: dict[str, dict[int, Any]] = {"pass_at_k": {}, "pass_hat_k": {}, "cases_at_k": {}}
    for k in range(1, most_trials + 1):
        enough = [(n, c, cases) for n, c, cases in tallies if n >= k]
        covered = figures["cases_at_k"][k] = sum(cases for *_, cases in enough)
        for name, chance in (("pass_at_k", pass_at_k), ("pass_hat_k", pass_hat_k)):
            weighted = sum(chance(n, c, k) * cases for n, c, cases in enough)
            figures[name][k] = weighted / covered if covered else None
    return figures
