"""Matrix: cases by variants, each cell set against a baseline."""

import dataclasses
from functools import partial
from typing import Any

import streamlit as st
from msgspec.structs import replace

from evalake.api.comparisons import matrix
from evalake.api.exports import export_matrix
from evalake.api.insights import latest_runs
from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.comparison.columns import MAX_RUNS
from evalake.comparison.matrix import Matrix
from evalake.comparison.views import SORTS, View
from evalake.dashboards import context, links, runs, widgets
from evalake.records import Run

PAGE_SIZE = 50
_FILTERS = ("all", "failed", "errored", "flaky")
_CHANGES = ("regressed", "improved", "new_failure", "missing", "new")
_SORTS = {
    "case": "By case",
    "score": "Lowest score",
    "highest": "Highest score",
    "delta": "Biggest drop",
    "gain": "Biggest gain",
    "failures": "Most failures",
}
_SUFFIXES = ("csv", "json", "md", "html")


def page() -> None:
    if not (listed := runs.listed("Matrix")):
        return
    with (title := st.container(horizontal=True, vertical_alignment="center")):
        widgets.header("Matrix")
    whole = _choose_matrix(listed)
    for warning in whole.warnings:
        widgets.notice(warning, "warn")
    with st.container(horizontal=True, vertical_alignment="center"):
        chips = st.container(key="filters")
        view = _choose_view(whole)
    shown = whole.viewed(view)
    with title:
        widgets.exports("matrix", _SUFFIXES, lambda path: export_matrix(shown, path))
    with chips:
        filters = [(n, n.replace("_", " ").capitalize(), shown.counts[n]) for n in _filters(shown)]
        widgets.draw("shell", "choices", "filter", filters, view.filter, ["page"])
    paging = links.paging("page", shown.total, PAGE_SIZE)
    paged = dataclasses.replace(shown, view=replace(view, offset=paging.offset, limit=paging.size))
    widgets.draw("matrix", "grid", paged, paging, partial(_case_link, links.param("threshold")))


def _choose_matrix(listed: list[Run]) -> Matrix:
    named = [runs.named(name) for name in st.query_params.get_all("run") if name]
    chosen = named or latest_runs(workspace=context.workspace())[:MAX_RUNS]
    run_ids = list(dict.fromkeys(run.run_id for run in chosen))
    links.pin(run=run_ids)
    options = runs.choices(listed) | runs.choices(chosen)
    saved = runs.baselines(chosen)
    columns = {
        f"{run.run_id}:{each.variant}": f"{each.variant} of {runs.describe(run)}"
        for run in chosen
        for each in run.variants
    }
    one_evaluation = len({(run.evaluation, run.environment) for run in chosen}) == 1
    others = [name for name in saved if [name] not in (list(columns), run_ids)]
    left, middle, right = st.columns([5, 3, 1.3])
    left.multiselect(
        "Runs",
        list(options),
        format_func=options.__getitem__,
        max_selections=MAX_RUNS,
        placeholder="Add a run",
        select_all=False,
        **links.bound("run", run_ids, resets=["page", "column"]),
    )
    with middle:
        default = others[0] if others and one_evaluation else None
        baseline = runs.choose_baseline("Baseline", columns | saved | options, default, ["page"])
    threshold = links.number("threshold", DEFAULT_THRESHOLD, 0, 1)
    right.number_input(
        "Threshold",
        0.0,
        1.0,
        step=0.01,
        help="A score must move by more than this to count as a change.",
        **links.bound("threshold", threshold, resets=["page"]),
    )
    return _read(tuple(run_ids), baseline and runs.pinned(baseline), threshold)


@st.cache_resource(max_entries=8, show_spinner=False)
def _read(run_ids: tuple[str, ...], baseline: str | None, threshold: float) -> Matrix:
    """A finished run never changes, so its cells are compared once."""
    return matrix(run_ids, baseline=baseline, threshold=threshold, workspace=context.workspace())


def _choose_view(whole: Matrix) -> View:
    """What the address asks for, less whatever this matrix does not have."""
    small: dict[str, Any] = {"label_visibility": "collapsed", "width": 140}
    search = links.param("search")
    st.text_input(
        "Find a case",
        placeholder="Find a case",
        **small,
        **links.bound("search", search or "", resets=["page"]),
    )
    tag = links.choose(
        "Tag",
        "tag",
        list(whole.tags),
        describe=lambda tag: f"{tag} ({whole.tags[tag]:,})",
        resets=["page"],
        placeholder="Every tag",
        **small,
    )
    sorts = [n for n, sort in SORTS.items() if whole.baseline or not (sort and sort.needs_baseline)]
    sort = links.choose(
        "Sort",
        "sort",
        sorts,
        default="case",
        describe=_SORTS.__getitem__,
        resets=["page", "column"],
        **small,
    )
    filter, column = links.param("filter"), links.param("column")
    sortable = [each.column for each in whole.columns if sort != "case"]
    return View(
        filter=filter if filter in _FILTERS + (_CHANGES if whole.baseline else ()) else "all",
        tag=tag,
        search=search,
        sort=sort or "case",
        column=column if column in sortable else None,
    )


def _filters(shown: Matrix) -> list[str]:
    """The usual ones, and any other that holds a case."""
    usual = ("all", "failed", "regressed", "improved", "missing", shown.view.filter)
    valid = _FILTERS + (_CHANGES if shown.baseline else ())
    return [name for name in valid if name in usual or shown.counts[name]]


def _case_link(threshold: str | None, column: Any, cell: dict[str, Any], case_id: str) -> str:
    """A cell opens its case beside its baseline; a missing one, the baseline's alone."""
    change = column.change
    if cell["label"] is None:
        run, variant, baseline = change.baseline_run_id, change.baseline_variant, runs.NONE
    else:
        run, variant = column.run_id, column.variant
        baseline = f"{change.baseline_run_id}:{change.baseline_variant}" if change else runs.NONE
    return links.href(
        "case", run=run, variant=variant, case=case_id, baseline=baseline, threshold=threshold
    )
