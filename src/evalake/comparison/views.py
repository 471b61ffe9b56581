"""Which cases of a matrix are shown, and in what order."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl
from msgspec import Struct

from evalake.comparison.changes import ENGINE
from evalake.errors import InputError, suggest

_label, _change = pl.col("label"), pl.col("change")

# A case is in a filter when any of its cells is.
_OF_RESULTS = {
    "all": pl.col("column").is_not_null(),
    "failed": _label == "fail",
    "errored": (_label == "errored") | (_change == "errored"),
    "flaky": pl.col("flaky"),
}
_OF_CHANGES = {
    "regressed": _change == "regressed",
    "improved": _change == "improved",
    "new_failure": pl.col("detail") == "new_failure",
    "missing": _change == "missing",
    "new": _change == "new",
    "changed": _change != "same",
}
FILTERS = _OF_RESULTS | _OF_CHANGES


class Sort(NamedTuple):
    key: pl.Expr
    """Over the cells of one case."""
    descending: bool = False
    needs_baseline: bool = False


SORTS = {
    "case": None,
    "score": Sort(pl.col("score").min()),
    "highest": Sort(pl.col("score").max(), descending=True),
    "delta": Sort(pl.col("delta").min(), needs_baseline=True),
    "gain": Sort(pl.col("delta").max(), descending=True, needs_baseline=True),
    "failures": Sort((_label == "fail").sum(), descending=True),
}

# Numbers are padded to one width, so that text order puts case-2 before case-10.
_NATURAL = (
    pl.col("case_id")
    .str.to_lowercase()
    .str.replace_all("[0-9]+", "0" * 24 + "$0")
    .str.replace_all("0*([0-9]{24,})", "$1")
)


class View(Struct, frozen=True, kw_only=True):
    filter: str = "all"
    tag: str | None = None
    search: str | None = None
    sort: str = "case"
    column: str | None = None
    """Sort by this column's cell, and not by all the cells of a case."""
    descending: bool | None = None
    """None takes the sort's own direction."""
    offset: int = 0
    limit: int | None = None

    def check(self, columns: Collection[str], tags: Collection[str], has_baseline: bool) -> None:
        for kind, name, valid in (
            ("filter", self.filter, FILTERS),
            ("sort", self.sort, SORTS),
            ("column", self.column, columns),
            ("tag", self.tag, tags),
        ):
            if name is not None and name not in valid:
                raise InputError(f'The matrix has no {kind} "{name}". {suggest(name, valid)}')
        if self.offset < 0 or (self.limit or 0) < 0:
            raise InputError("The offset and the limit cannot be negative.")
        sort = SORTS[self.sort]
        if not has_baseline and self.filter in _OF_CHANGES:
            raise InputError(f'The filter "{self.filter}" needs a baseline: add --baseline RUN.')
        if not has_baseline and sort and sort.needs_baseline:
            raise InputError(f'The sort "{self.sort}" needs a baseline: add --baseline RUN.')
        if self.column and not sort:
            raise InputError("A column is only used to sort by: add --sort score or --sort delta.")


def cases_of(cells: pl.DataFrame) -> pl.DataFrame:
    """Each case of these cells with its title and tags, and a Boolean column per filter."""
    flags = cells.lazy().group_by("case_id").agg(**{name: f.any() for name, f in FILTERS.items()})
    first = cells.lazy().select("case_id", "title", "tags").unique("case_id", keep="first")
    return first.join(flags, on="case_id").collect(engine=ENGINE)


def ranked(cases: pl.DataFrame) -> pl.DataFrame:
    """In the natural order of their ids. `rank` is each one's place, which settles ties."""
    return cases.lazy().sort(_NATURAL, "case_id").with_row_index("rank").collect(engine=ENGINE)


def arrange(cases: pl.DataFrame, cells: pl.DataFrame, view: View) -> pl.DataFrame:
    """Those of the `ranked` cases that have the view's tag and text, sorted."""
    rows = cases.lazy()
    if view.tag is not None:
        rows = rows.filter(pl.col("tags").list.contains(pl.lit(view.tag)))
    if view.search:
        wanted = pl.lit(view.search).str.to_lowercase()
        texts = pl.col("case_id", "title").str.to_lowercase()
        rows = rows.filter(pl.any_horizontal(texts.str.contains(wanted, literal=True)))
    sort = SORTS[view.sort]
    if sort is None:
        return (rows.reverse() if view.descending else rows).collect(engine=ENGINE)
    counted = cells.lazy()
    if view.column is not None:
        counted = counted.filter(pl.col("column") == pl.lit(view.column))
    keys = counted.group_by("case_id").agg(key=sort.key).collect(engine="streaming")
    descending = sort.descending if view.descending is None else view.descending
    return (
        rows.join(keys.lazy(), on="case_id", how="left")
        .sort("key", "rank", descending=[descending, False], nulls_last=True)
        .drop("key")
        .collect(engine=ENGINE)
    )
