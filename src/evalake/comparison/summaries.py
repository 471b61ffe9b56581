"""What compared cells add up to, per column and per tag, and what a reader should know of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import polars as pl
from msgspec import Struct

from evalake.comparison.cells import as_text
from evalake.comparison.changes import CHANGES, SCORED, Change, changed_graders
from evalake.comparison.columns import Column
from evalake.records import PASSING
from evalake.stats import paired_difference

PLAIN_RULE = (
    "Plain rule: stored results are compared as they are. Nothing is run again, so a flaky case"
    " can show as a regression; `evalake test` confirms each one."
)


class ColumnChange(Struct, kw_only=True):
    """A column against its baseline. Rates and means cover the `paired_cases`."""

    baseline: str
    baseline_run_id: str
    baseline_variant: str
    counts: dict[Change, int]
    paired_cases: int
    fixed: int
    """Cases that went from failing to passing."""
    broke: int
    delta: float | None
    """The paired difference in pass rate."""
    interval: tuple[float, float] | None
    p_value: float | None
    score_delta: float | None
    changed_cases: int
    changed_graders: list[str]


class ColumnSummary(Struct, kw_only=True):
    """A whole column, whatever rows are shown. Rates cover the `passed + failed` scored cases."""

    column: str
    run_id: str
    evaluation: str
    environment: str | None
    variant: str
    is_baseline: bool
    cases: int
    passed: int
    failed: int
    errored: int
    not_evaluated: int
    flaky: int
    pass_rate: float | None
    mean_score: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    cost_usd: float | None
    change: ColumnChange | None


_FROM_RUN = (
    *("variant", "cases", "passed", "failed", "errored", "not_evaluated", "flaky", "pass_rate"),
    *("mean_score", "latency_p50_ms", "latency_p95_ms", "cost_usd"),
)


def summarise_columns(columns: Sequence[Column], cells: pl.DataFrame) -> list[ColumnSummary]:
    totals = (
        cells.lazy()
        .group_by("column")
        .agg(
            *((pl.col("change") == change).sum().alias(change) for change in CHANGES),
            fixed=((pl.col("detail") == "fixed") & (pl.col("baseline_label") == "fail")).sum(),
            broke=(pl.col("detail") == "lost_pass").sum(),
            score_delta=_mean("delta"),
            changed_cases=pl.col("case_changed").sum(),
        )
    )
    by_name = totals.collect().rows_by_key("column", named=True, unique=True)
    differences: dict[str, dict[float, int]] = defaultdict(dict)
    tally = cells.lazy().drop_nulls("pass_delta").group_by("column", "pass_delta").len()
    for name, difference, cases in tally.collect().iter_rows():
        differences[name][difference] = cases
    return [
        ColumnSummary(
            column=column.name,
            run_id=column.run.run_id,
            evaluation=column.run.evaluation,
            environment=column.run.environment,
            is_baseline=column.is_baseline,
            change=_change(column, column.baseline, by_name[column.name], differences[column.name])
            if column.baseline
            else None,
            **{name: getattr(column.summary, name) for name in _FROM_RUN},
        )
        for column in columns
    ]


def by_tag(cells: pl.DataFrame) -> pl.DataFrame:
    """One row per tag and column."""

    def side(prefix: str) -> list[pl.Expr]:
        label = pl.col(f"{prefix}label")
        passed, scored = label.is_in(PASSING).sum(), label.is_in(SCORED).sum()
        return [
            scored.alias(f"{prefix}scored"),
            passed.alias(f"{prefix}passed"),
            (passed / scored).fill_nan(None).alias(f"{prefix}pass_rate"),
            _mean(f"{prefix}score").alias(f"{prefix}mean_score"),
        ]

    totals = (
        cells.lazy()
        .rename({"tags": "tag"})
        .explode("tag")
        .drop_nulls("tag")
        .group_by("tag", "column")
        .agg(
            pl.col("label").count().alias("cases"),
            *side(""),
            *side("baseline_"),
            *((pl.col("change") == name).sum().alias(name) for name in ("regressed", "improved")),
        )
        .sort(pl.col("tag").cast(pl.String), "column")
    )
    return as_text(totals.collect())


def comparison_warnings(columns: Sequence[Column], cells: pl.DataFrame) -> list[str]:
    """What, besides the product, differs between the columns and their baselines."""
    pairs = [(column, column.baseline) for column in columns if column.baseline]
    graders = {name: None for c, b in pairs for name in _changed_graders(c, b)}
    warnings = []
    if all(column.is_baseline for column in columns):
        warnings.append(
            "Every column is the baseline itself, so nothing is compared."
            " Name another run, or one column as RUN:VARIANT."
        )
    if graders or any(c.run.graders_hash != b.run.graders_hash for c, b in pairs):
        named = f" ({', '.join(list(graders)[:10])})" if graders else ""
        warnings.append(
            f"The graders differ from the baseline's{named}, so a change may come from the grading."
            " To grade both sides alike, run `evalake regrade` on the baseline."
        )
    if edited := cells["case_id"].filter(cells["case_changed"]).n_unique():
        cases = "1 case has" if edited == 1 else f"{edited:,} cases have"
        warnings.append(f"{cases} another input or expectation than in the baseline.")
    unlike = ((b.run, c.run) for c, b in pairs if b.run.dataset_hash != c.run.dataset_hash)
    warnings += [
        f"The baseline is a run of another evaluation, with other cases: {before}, not {after}."
        for before, after in {(b.evaluation, c.evaluation): None for b, c in unlike}
        if before != after
    ]
    moves = {(b.run.environment, c.run.environment): None for c, b in pairs}
    warnings += [
        f"The environment differs: {before or 'none'} in the baseline, {after or 'none'} here."
        for before, after in moves
        if before != after
    ]
    return warnings


def _mean(field: str) -> pl.Expr:
    """Rounded, or the order in which threads add would show in the last digits."""
    return pl.col(field).mean().round(10) + 0.0


def _changed_graders(column: Column, baseline: Column) -> list[str]:
    after, before = column.run, baseline.run
    same_cases = after.dataset_hash == before.dataset_hash and after.cases == before.cases
    # A case's own checks are graders too, so other cases give other hashes with no grader edited.
    if after.graders_hash == before.graders_hash and not same_cases:
        return []
    return changed_graders(baseline.summary, column.summary)


def _change(
    column: Column, baseline: Column, totals: dict[str, Any], differences: dict[float, int]
) -> ColumnChange:
    paired = paired_difference(differences)
    return ColumnChange(
        baseline=baseline.name,
        baseline_run_id=baseline.run.run_id,
        baseline_variant=baseline.variant,
        counts={change: totals[change] for change in CHANGES},
        paired_cases=paired.cases,
        fixed=totals["fixed"],
        broke=totals["broke"],
        delta=paired.delta,
        interval=paired.interval,
        p_value=paired.p_value,
        score_delta=totals["score_delta"],
        changed_cases=totals["changed_cases"],
        changed_graders=_changed_graders(column, baseline),
    )
