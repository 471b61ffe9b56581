"""Reading columns from the store as one frame of compared cells."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from evalake.comparison.changes import ENGINE, TOOL_ERROR, plan_comparison
from evalake.comparison.columns import Column
from evalake.records import Run
from evalake.storage.files import collect
from evalake.storage.store import Store


def read_cells(
    store: Store, columns: Sequence[Column], threshold: float, fields: Sequence[str] = ("*",)
) -> pl.DataFrame:
    """The rows of `compare_results` for every column, with its name in `column`.

    In a column that is compared with nothing, `change` is null. Fewer `fields` save memory.
    """
    sides = [side for column in columns for side in (column, column.baseline) if side]
    by_variant: dict[tuple[Any, ...], pl.DataFrame] = {}
    for run_id, run in {side.run.run_id: side.run for side in sides}.items():
        results = _results(store, run, [s.variant for s in sides if s.run.run_id == run_id])
        by_variant |= results.partition_by("run_id", "variant", as_dict=True)
        nothing = results = results.clear()

    def plan(column: Column) -> pl.LazyFrame:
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

    return pl.concat(plan(column).select(fields) for column in columns).collect(engine=ENGINE)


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
    failing = pl.col("label") == "fail"
    found = []
    for run in {column.run.run_id: column.run for column in columns}.values():
        grades = (
            store.scan("grades", run)
            .filter(status != "passed")
            .join(wanted, on=keys, maintain_order="left")
            .filter(failing == (status == "failed"))
            .select(*keys, rank=rank, reason=pl.format("{}{}: {}", "grader", judged, "reason"))
        )
        errors = (
            store.scan("trials", run)
            .filter(pl.col("error").is_not_null())
            .join(wanted.filter(pl.col("label") == "errored"), on=keys, how="semi")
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


def _results(store: Store, run: Run, variants: list[str]) -> pl.DataFrame:
    cases = store.scan("cases", run).select("case_id", "title", "content_hash")
    results = store.scan("results", run)
    if len(set(variants)) < len(run.variants):
        results = results.filter(pl.col("variant").is_in(variants))
    joined = results.join(cases, on="case_id", how="left", maintain_order="left")
    return collect(joined, store.folder(run.run_id))
