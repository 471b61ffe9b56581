"""Reading columns from the store as compared cells, some thousands of cases at a time."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import polars as pl

from evalake.comparison.changes import CHANGES, ENGINE, TOOL_ERROR, Detail, plan_comparison
from evalake.comparison.columns import Column, runs_of, with_baselines
from evalake.records import Label
from evalake.storage.files import collect
from evalake.storage.store import Store

BATCH_CELLS = 50_000

TALLIED = (
    *("column", "case_id", "tags", "label", "score", "change", "detail", "delta", "pass_delta"),
    *("baseline_label", "baseline_score", "case_changed"),
)
"""The fields that summaries read."""

_LABELS = pl.Enum(get_args(Label))
_COMPACT = {
    "label": _LABELS,
    "baseline_label": _LABELS,
    "change": pl.Enum(CHANGES),
    "detail": pl.Enum(get_args(Detail)),
    "tags": pl.List(pl.Categorical),
}


def read_cells(
    store: Store, columns: Sequence[Column], threshold: float, fields: Sequence[str]
) -> Iterator[pl.DataFrame]:
    """The rows of `compare_results` for every column, with its name in `column`.

    Each batch holds whole cases. In a column that is compared with nothing, `change` is null.
    """
    sides = with_baselines(columns)
    cases = {
        run.run_id: collect(
            store.scan("cases", run).select("case_id", "title", "content_hash"),
            store.folder(run.run_id),
        )
        for run in runs_of(sides)
    }
    case_ids = pl.concat(each["case_id"] for each in cases.values()).unique(maintain_order=True)
    # Parts hold every variant, so even one column costs the memory of reading them all.
    size = max(BATCH_CELLS // max(len(columns), *(len(c.run.variants) for c in sides)), 1)
    for start in range(0, len(case_ids) or 1, size):
        batch = case_ids.slice(start, size) if len(case_ids) > size else None
        by_variant: dict[tuple[Any, ...], pl.DataFrame] = {}
        for run in runs_of(sides):
            variants = [side.variant for side in sides if side.run.run_id == run.run_id]
            plan = (
                store.scan("results", run, batch)
                .filter(pl.col("variant").is_in(variants))
                .join(cases[run.run_id].lazy(), on="case_id", how="left", maintain_order="left")
            )
            results = collect(plan, store.folder(run.run_id))
            by_variant |= results.partition_by("run_id", "variant", as_dict=True)
        plans = (_plan(column, by_variant, results.clear(), threshold) for column in columns)
        yield pl.concat(plan.select(fields) for plan in plans).collect(engine=ENGINE)


def compact(cells: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    """The cells with each word as a small number, to be kept. `column` sorts by its place."""
    types: dict[Any, Any] = _COMPACT | {"column": pl.Enum([column.name for column in columns])}
    return cells.lazy().cast(types).collect(engine=ENGINE)


def as_text(frame: pl.DataFrame) -> pl.DataFrame:
    """With plain text where `compact` put numbers, as callers expect."""
    return frame.cast({pl.selectors.enum() | pl.selectors.categorical(): pl.String})


def _plan(
    column: Column,
    by_variant: dict[tuple[Any, ...], pl.DataFrame],
    nothing: pl.DataFrame,
    threshold: float,
) -> pl.LazyFrame:
    baseline = by_variant.get(column.baseline.key, nothing) if column.baseline else nothing
    candidate = by_variant.get(column.key, nothing)
    return plan_comparison(baseline.lazy(), candidate.lazy(), threshold).with_columns(
        column=pl.lit(column.name),
        run_id=pl.lit(column.run.run_id),
        variant=pl.lit(column.variant),
        title=pl.coalesce("title", "baseline_title"),
        tags=pl.coalesce("tags", "baseline_tags"),
        change=pl.col("change") if column.baseline else pl.lit(None, pl.String),
    )


def with_reasons(store: Store, columns: Sequence[Column], cells: pl.DataFrame) -> pl.DataFrame:
    """The cells with a `reason`: the first thing that went wrong in each, when something did."""
    keys = ["run_id", "variant", "case_id"]
    judged = pl.when(pl.col("source") == "judge").then(pl.lit(" (AI judge)")).otherwise(pl.lit(""))
    status = pl.col("status")
    # A new failure is explained by the grader that is new, and an error by what could not score.
    rank = (
        pl.when(
            pl.col("grader").is_in("new_failures") | pl.col("grader").is_in("unchecked_graders")
        )
        .then(1)
        .when(status.is_in(["failed", "errored"]))
        .then(2)
        .when((status == "skipped") & (pl.col("label") == "not_evaluated"))
        .then(3)
    )
    wanted = cells.lazy().select(*keys, "label", "new_failures", "unchecked_graders")
    failing, errored = pl.col("label") == "fail", pl.col("label") == "errored"
    found = []
    for run in runs_of(columns):
        grades = (
            store.scan("grades", run, cells["case_id"])
            .filter(status != "passed")
            .join(wanted, on=keys, maintain_order="left")
            .filter(failing == (status == "failed"))
            .select(*keys, rank=rank, reason=pl.format("{}{}: {}", "grader", judged, "reason"))
        )
        errors = (
            store.scan("trials", run, cells.filter(errored)["case_id"])
            .filter(pl.col("error").is_not_null())
            .join(wanted.filter(errored), on=keys, how="semi")
            .select(*keys, rank=0, reason="error")
        )
        found.append(collect(pl.concat([errors, grades]), store.folder(run.run_id)))
    reasons = pl.concat(found).drop_nulls("rank").sort("rank", maintain_order=True)
    first = reasons.unique(keys, keep="first").drop("rank")
    new = pl.col("new_failures").list.first()
    only_a_tool = (pl.col("detail") == "new_failure") & new.str.starts_with(TOOL_ERROR)
    return cells.join(first, on=keys, how="left", maintain_order="left").with_columns(
        reason=pl.when(only_a_tool).then(new).otherwise("reason")
    )
