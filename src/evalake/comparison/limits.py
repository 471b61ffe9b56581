"""Rises in latency and tokens, and drops in a grader's mean, beyond their limits."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import polars as pl
from msgspec import Struct

from evalake.comparison.cells import as_text
from evalake.comparison.changes import ENGINE
from evalake.comparison.columns import Column, runs_of, with_baselines
from evalake.errors import InputError
from evalake.storage.files import collect
from evalake.storage.store import Store

LATENCY_PCT, TOKENS_PCT = 25.0, 20.0
# Below this, a rise that nobody asked about is the machine's jitter.
_NOTICEABLE_MS = 10
MEASURED = ("latency_ms", "baseline_latency_ms", "tokens", "baseline_tokens")

Metric = Literal["latency_p50_ms", "latency_p95_ms", "tokens", "pass_rate", "grader_score"]


class Limits(Struct, frozen=True, kw_only=True):
    """A limit that is given fails a comparison. One that is None only reports, at its default."""

    latency_pct: float | None = None
    tokens_pct: float | None = None
    score_drop: float | None = None

    def __post_init__(self) -> None:
        for limit in (self.latency_pct, self.tokens_pct):
            if limit is not None and not limit >= 0:
                raise InputError(f"A limit on a rise is a percentage, 0 or more. Got {limit}.")
        if self.score_drop is not None and not 0 <= self.score_drop <= 1:
            raise InputError(f"A limit on a drop in score is from 0 to 1. Got {self.score_drop}.")


class Finding(Struct, kw_only=True):
    """A measure of a whole column that is beyond its limit, over the cases of both sides."""

    column: str
    metric: Metric
    grader: str | None = None
    baseline: float
    candidate: float
    limit: float
    """A percentage for latency and tokens, else a difference."""
    blocking: bool

    def __str__(self) -> str:
        before, after = self.baseline, self.candidate
        if self.metric == "pass_rate":
            return f"{self.column}: the pass rate fell from {before:.1%} to {after:.1%}."
        if self.metric == "grader_score":
            fall = f"fell from {before:.3f} to {after:.3f} (limit {self.limit:g})"
            return f"{self.column}: the mean score of {self.grader} {fall}."
        name = "tokens" if self.metric == "tokens" else f"{self.metric.split('_')[1]} latency"
        unit = "" if self.metric == "tokens" else " ms"
        rise = f"rose from {before:,.0f} to {after:,.0f}{unit} (limit +{self.limit:g}%)"
        return f"{self.column}: {name} {rise}."


def grader_scores(store: Store, columns: Sequence[Column], cells: pl.DataFrame) -> pl.DataFrame:
    """Per column and grader, the `cases` that both sides scored and their sums of scores."""
    sides, keys = with_baselines(columns), ["case_id", "grader"]
    scores: dict[tuple[Any, ...], pl.DataFrame] = {}
    for run in runs_of(sides):
        plan = (
            store.scan("grades", run, cells["case_id"].unique())
            .filter(pl.col("variant").is_in([side.variant for side in sides]))
            .drop_nulls("score")
            .group_by("run_id", "variant", *keys)
            .agg(pl.col("score").mean())
        )
        means = collect(plan, store.folder(run.run_id))
        scores |= means.partition_by("run_id", "variant", as_dict=True)

    def of(side: Column | None, name: str) -> pl.LazyFrame:
        assert side
        return scores.get(side.key, means.clear()).lazy().select(*keys, pl.col("score").alias(name))

    paired = cells.lazy().drop_nulls("pass_delta").select("column", "case_id")
    both = pl.concat(
        of(column.baseline, "before")
        .join(of(column, "after"), on=keys)
        .join(paired.filter(pl.col("column") == pl.lit(column.name)), on="case_id")
        .group_by("column", "grader")
        .agg(pl.col("before", "after").sum(), cases=pl.len())
        for column in columns
    )
    return both.collect(engine=ENGINE)


def find_over_limits(
    columns: Sequence[Column],
    cells: pl.DataFrame,
    scores: pl.DataFrame,
    limits: Limits,
    threshold: float,
) -> list[Finding]:
    """`scores` holds the `grader_scores` of the cells, in any number of pieces."""
    findings: list[Finding] = []
    for name in (column.name for column in columns):
        is_own = pl.col("column") == pl.lit(name)
        own = cells.filter(is_own)
        findings += _rises(name, own, limits)
        findings += _pass_rate_drop(name, own.drop_nulls("pass_delta"))
        findings += _grader_drops(name, scores.filter(is_own), limits.score_drop, threshold)
    return findings


def unmeasured(cells: pl.DataFrame, limits: Limits) -> list[str]:
    """The limits that were given, and that some column has no figures to check."""
    return [
        name
        for name, measure, limit in (
            ("latency", "latency_ms", limits.latency_pct),
            ("tokens", "tokens", limits.tokens_pct),
        )
        if limit is not None
        and _on_both(cells, measure)["column"].n_unique() < cells["column"].n_unique()
    ]


def case_rises(cells: pl.DataFrame, limits: Limits) -> pl.DataFrame:
    """The cells whose own latency or tokens are beyond the limit, biggest rise first."""
    found = []
    for measure in ("latency_ms", "tokens"):
        before, after = pl.col(f"baseline_{measure}"), pl.col(measure)
        found.append(
            cells.lazy()
            .filter(_is_over(before, after, measure, limits))
            .select("column", "case_id", metric=pl.lit(measure), baseline=before, candidate=after)
        )
    ratio = pl.col("candidate") / pl.col("baseline")
    rises = pl.concat(found).sort(-ratio, "column", maintain_order=True)
    return as_text(rises.collect(engine=ENGINE))


def _limit(measure: str, limits: Limits) -> tuple[float, bool]:
    """The percentage that applies, and whether the user gave it."""
    tokens = measure == "tokens"
    given = limits.tokens_pct if tokens else limits.latency_pct
    return (TOKENS_PCT if tokens else LATENCY_PCT, False) if given is None else (given, True)


def _is_over(before: pl.Expr, after: pl.Expr, measure: str, limits: Limits) -> pl.Expr:
    limit, given = _limit(measure, limits)
    floor = 0 if given or measure == "tokens" else _NOTICEABLE_MS
    return (after - before > floor) & (((after / before - 1) * 100).round(6) > limit)


def _on_both(cells: pl.DataFrame, measure: str) -> pl.DataFrame:
    return cells.select("column", before=f"baseline_{measure}", after=measure).drop_nulls()


def _rises(name: str, cells: pl.DataFrame, limits: Limits) -> Iterator[Finding]:
    sides = pl.col("before", "after")
    totals: list[tuple[Metric, str, pl.Expr]] = [
        ("latency_p50_ms", "latency_ms", sides.median()),
        ("latency_p95_ms", "latency_ms", sides.quantile(0.95, "linear")),
        ("tokens", "tokens", sides.sum()),
    ]
    for metric, measure, total in totals:
        limit, given = _limit(measure, limits)
        over = _is_over(pl.col("before"), pl.col("after"), measure, limits)
        for before, after in _on_both(cells, measure).select(total).filter(over).iter_rows():
            yield Finding(
                column=name,
                metric=metric,
                baseline=before,
                candidate=after,
                limit=limit,
                blocking=given,
            )


def _pass_rate_drop(name: str, paired: pl.DataFrame) -> Iterator[Finding]:
    before, after = paired.select((pl.col("baseline_label", "label") != "fail").mean()).row(0)
    if paired.height and after < before:
        yield Finding(
            column=name,
            metric="pass_rate",
            baseline=before,
            candidate=after,
            limit=0,
            blocking=False,
        )


def _grader_drops(
    name: str, scores: pl.DataFrame, given: float | None, threshold: float
) -> Iterator[Finding]:
    limit = threshold if given is None else given
    means = (
        scores.group_by("grader")
        # Rounded, or where the batches end would show in the last digits.
        .agg((pl.col("before", "after").sum() / pl.col("cases").sum()).round(10))
        .filter((pl.col("before") - pl.col("after")).round(4) > limit)
        .sort((pl.col("after") - pl.col("before")).round(9), "grader")
    )
    for grader, before, after in means.iter_rows():
        yield Finding(
            column=name,
            metric="grader_score",
            grader=grader,
            baseline=before,
            candidate=after,
            limit=limit,
            blocking=given is not None,
        )
