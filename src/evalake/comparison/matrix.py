"""Cases by variants: filtered, counted, sorted and paged."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
import polars as pl

from evalake.comparison.cells import TALLIED, as_text, compact, read_cells
from evalake.comparison.columns import Column, runs_of
from evalake.comparison.summaries import (
    PLAIN_RULE,
    ColumnSummary,
    by_tag,
    comparison_warnings,
    summarise_columns,
)
from evalake.comparison.views import FILTERS, View, arrange, cases_of, ranked
from evalake.storage.store import Store

CELL_FIELDS = (
    *("column", "variant", "label", "score", "lowest_score", "flaky", "change", "detail"),
    *("delta", "baseline_label", "baseline_score", "case_changed"),
)
_KEPT_FIELDS = (*TALLIED, "lowest_score", "flaky", "trials")


@dataclass(frozen=True, kw_only=True)
class Matrix:
    """A page of cases by variants. Counts respect the tag and the search, and not the paging."""

    columns: list[ColumnSummary]
    counts: dict[str, int]
    """How many cases each filter holds."""
    tags: dict[str, int]
    """How many cases have each tag, before any filter."""
    warnings: list[str]
    baseline: str | None
    """The id of the baseline's run."""
    threshold: float
    view: View
    matching: pl.DataFrame = field(repr=False)
    """Every case that the view matches, in order, with a Boolean column per filter."""
    all_cells: pl.DataFrame = field(repr=False)
    """The rows of `compare_results` for every column, in a few fields, whatever the view."""
    all_cases: pl.DataFrame = field(repr=False)
    """As `matching`, whatever the view."""
    store: Store = field(repr=False)

    @property
    def total(self) -> int:
        return self.matching.height

    @cached_property
    def cases(self) -> pl.DataFrame:
        """The page's cases: `case_id`, `title` and `tags`."""
        page = self.matching.slice(self.view.offset, self.view.limit)
        return page.select("case_id", "title", "tags")

    @cached_property
    def cells(self) -> pl.DataFrame:
        """The page's cells, one to a row. A case that a column never had has no cell there."""
        return self._cells_of(self.cases)

    @cached_property
    def rows(self) -> pl.DataFrame:
        """The page as a table: `<column> label`, `score` and `change` beside each case."""
        rows = self.cases
        shown = ("label", "score", "change") if self.baseline else ("label", "score")
        for name in (column.column for column in self.columns):
            cells = self.cells.filter(pl.col("column") == pl.lit(name))
            named = cells.select("case_id", *shown).rename({f: f"{name} {f}" for f in shown})
            rows = rows.join(named, on="case_id", how="left", maintain_order="left")
        return rows

    @cached_property
    def by_tag(self) -> pl.DataFrame:
        """One row per tag and column, whatever the view."""
        return by_tag(self.all_cells)

    def viewed(self, view: View) -> Matrix:
        """The same cells under another view, without reading the store again."""
        names = [column.column for column in self.columns]
        view.check(names, self.tags, has_baseline=self.baseline is not None)
        return replace(self, **_arranged(self.all_cases, self.all_cells, view))

    def iter_rows(self, *, paged: bool = True) -> Iterator[dict[str, Any]]:
        """Each case with its `cells`, one per column or None. Unpaged, every matching case."""
        places = {column.column: place for place, column in enumerate(self.columns)}
        cases = self.cases if paged else self.matching.select("case_id", "title", "tags")
        for page in cases.iter_slices(1_000):
            rows = {
                case["case_id"]: {**case, "cells": [None] * len(places)} for case in page.to_dicts()
            }
            for cell in self._cells_of(page).to_dicts():
                rows[cell.pop("case_id")]["cells"][places[cell["column"]]] = cell
            yield from rows.values()

    def head(self) -> dict[str, Any]:
        """The JSON form, without its rows."""
        return {
            "baseline": self.baseline,
            "threshold": self.threshold,
            "rule": PLAIN_RULE if self.baseline else None,
            "warnings": self.warnings,
            "columns": msgspec.to_builtins(self.columns),
            "counts": self.counts,
            "tags": self.tags,
            "view": msgspec.to_builtins(self.view),
            "total": self.total,
        }

    def to_json(self) -> dict[str, Any]:
        """What `evalake matrix --json` prints."""
        return {**self.head(), "rows": list(self.iter_rows())}

    def _cells_of(self, cases: pl.DataFrame) -> pl.DataFrame:
        variants = {column.column: column.variant for column in self.columns}
        wanted = self.all_cells.filter(pl.col("case_id").is_in(cases["case_id"].implode()))
        cells = (
            as_text(wanted.sort("column"))
            .with_columns(variant=pl.col("column").replace_strict(variants, return_dtype=pl.String))
            .select("case_id", *CELL_FIELDS)
        )
        return cases.select("case_id").join(cells, on="case_id", maintain_order="left_right")


def build_matrix(store: Store, columns: list[Column], view: View, threshold: float) -> Matrix:
    baseline = next((c.baseline or c for c in columns if c.baseline or c.is_baseline), None)
    of_cases, of_cells = [], []
    for batch in read_cells(store, columns, threshold, (*_KEPT_FIELDS, "title")):
        of_cases.append(cases_of(batch))
        of_cells.append(compact(batch.drop("title"), columns))
    cases, cells = ranked(pl.concat(of_cases)), pl.concat(of_cells)
    tags = dict(sorted(cases["tags"].explode().drop_nulls().value_counts().iter_rows()))
    view.check([column.name for column in columns], tags, has_baseline=baseline is not None)
    of_runs = dict.fromkeys(warning for run in runs_of(columns) for warning in run.warnings)
    return Matrix(
        columns=summarise_columns(columns, cells),
        tags=tags,
        warnings=[*comparison_warnings(columns, cells), *of_runs],
        baseline=baseline.run.run_id if baseline else None,
        threshold=threshold,
        all_cells=cells,
        all_cases=cases,
        store=store,
        **_arranged(cases, cells, view),
    )


def _arranged(cases: pl.DataFrame, cells: pl.DataFrame, view: View) -> dict[str, Any]:
    """The fields of a matrix that its view decides."""
    arranged = arrange(cases, cells, view)
    counts = arranged.select(pl.col(list(FILTERS)).sum()).row(0, named=True)
    return {"view": view, "counts": counts, "matching": arranged.filter(view.filter)}
