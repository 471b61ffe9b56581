"""Run and review: a run's results one by one, and what a person makes of each."""

from typing import Any

import polars as pl
import streamlit as st

from evalake.api import insights
from evalake.api.baselines import save_baseline
from evalake.api.calibration import calibrate
from evalake.api.common import open_store
from evalake.api.comparisons import compare
from evalake.api.exports import export_run
from evalake.api.reviews import current_reviews, review
from evalake.dashboards import context, links, runs, widgets
from evalake.dashboards.sides import side_of
from evalake.records import Run
from evalake.records.reviews import MAX_NOTE_LENGTH, Rating
from evalake.reports import text, wording

_TABS = {"review": "Results", "graders": "Graders and calibration", "compare": "Compare"}
_SUFFIXES = ("html", "json", "xml", "md", "csv", "zip")
_PLACE = ("case", "variant", "trial")
_LISTED = 60
_LIMITS = (
    ("max_latency_rise_pct", "Latency may rise by (%)", 1e6),
    ("max_tokens_rise_pct", "Tokens may rise by (%)", 1e6),
    ("max_score_drop", "A grader's score may drop by", 1.0),
)
_RATINGS: dict[Rating, tuple[str, str]] = {"good": ("thumb_up", "G"), "bad": ("thumb_down", "B")}


def page() -> None:
    _save_note()
    if not (listed := runs.listed("Run and review")):
        return
    run = runs.named(links.param("run") or listed[0].run_id)
    links.pin(run=run.run_id)
    with st.container(horizontal=True, vertical_alignment="center", key="title"):
        widgets.draw("run", "title", run)
        options = runs.choices(listed) | runs.choices([run])
        links.choose(
            "Run",
            "run",
            list(options),
            default=run.run_id,
            describe=options.__getitem__,
            resets=[*_PLACE, "baseline"],
            label_visibility="collapsed",
            width=320,
        )
        workspace = context.workspace()
        widgets.exports(run.run_id, _SUFFIXES, lambda to: export_run(run, to, workspace=workspace))
        _save_as_baseline(run)
    widgets.draw("run", "summary", run)
    tab = widgets.tabs(_TABS)
    if tab == "graders":
        if any(each.rating for each in current_reviews(open_store(workspace), run).values()):
            widgets.draw("run", "calibration", calibrate(run.run_id, workspace=workspace))
        else:
            widgets.notice("Rate some results, and each grader is measured against your ratings.")
        widgets.draw("run", "graders", run)
    elif tab == "compare":
        _compare(run, listed)
    else:
        _results(run)


def _results(run: Run) -> None:
    queue = insights.review_queue(run, workspace=context.workspace()).with_row_index("place")
    counts = queue.select(pl.col(list(insights.REVIEW_FILTERS)).sum()).row(0, named=True)
    filter = next((name for name in counts if name == links.param("filter")), "all")
    chips = [(n, wording.words(n).capitalize(), count) for n, count in counts.items()]
    widgets.draw("shell", "choices", "filter", chips, filter, _PLACE)
    rows = queue.filter(filter)
    if rows.is_empty():
        if filter == "to_review":
            hint = (
                "Every result has a rating. Graders and calibration shows where graders disagree."
            )
            return widgets.empty("Reviewed to the end", hint)
        return widgets.empty("No such result", "Choose another filter above.")
    at = _open_row(queue, rows)
    start = max(min(at - _LISTED // 2, rows.height - _LISTED), 0)
    current = rows.row(at, named=True)
    left, right = st.columns([2, 5])
    with left:
        window = rows.slice(start, _LISTED).to_dicts()
        widgets.draw("run", "queue", run, window, at - start, at, rows.height)
    with right:
        _rate(run, current)
        shown = side_of("result", run, current["variant"], current["case_id"])
        widgets.draw("run", "result", shown)
    return None


def _open_row(queue: pl.DataFrame, rows: pl.DataFrame) -> int:
    """The row that the address names, or the next if it has left the filter; else first failure."""
    named = queue.filter(pl.col("case_id") == pl.lit(links.param("case") or ""))
    if variant := links.param("variant"):
        named = named.filter(pl.col("variant") == pl.lit(variant))
    wanted = rows["place"] >= named["place"][0] if named.height else rows["failed"]
    return wanted.arg_max() or 0 if wanted.any() else 0


def _rate(run: Run, row: dict[str, Any]) -> None:
    variant, case_id = row["variant"], row["case_id"]
    stored = current_reviews(open_store(context.workspace()), run).get((variant, case_id))
    key = f"{run.run_id}-{row['place']}"

    def rate(rating: Rating | None) -> None:
        with widgets.errors():
            workspace = context.writable_workspace()
            review(run.run_id, case_id, variant=variant, rating=rating, workspace=workspace)
            links.update(case=case_id, variant=variant)

    with st.container(horizontal=True, vertical_alignment="center"):
        for rating, (icon, shortcut) in _RATINGS.items():
            given = row["rating"] == rating
            st.button(
                rating.capitalize(),
                key=f"{rating}-{key}",
                icon=f":material/{icon}:",
                type="primary" if given else "secondary",
                shortcut=shortcut,
                disabled=context.read_only(),
                on_click=rate,
                args=[None if given else rating],
            )
        note = st.text_input(
            "Note",
            stored.note or "" if stored else "",
            key=f"note-{key}",
            max_chars=MAX_NOTE_LENGTH,
            placeholder="Note: say why",
            label_visibility="collapsed",
            disabled=context.read_only(),
        )
    st.session_state["open-note"] = f"note-{key}", note, run.run_id, variant, case_id
    if stored:
        widgets.draw("run", "reviewed", stored, row["label"])


def _save_note() -> None:
    """Not in a callback, which the click that leaves the field could cut short."""
    if open_note := st.session_state.get("open-note"):
        key, shown, run_id, variant, case_id = open_note
        if (typed := st.session_state.get(key, shown)) != shown:
            workspace = context.writable_workspace()
            review(run_id, case_id, variant=variant, note=typed, workspace=workspace)
        del st.session_state["open-note"]


def _save_as_baseline(run: Run) -> None:
    disabled = context.read_only() or not run.full_suite
    with (
        st.popover("Save as baseline", icon=":material/bookmark:", disabled=disabled),
        st.form("baseline", border=False, width=320),
    ):
        name = st.text_input("Name", placeholder="main")
        names = [each.variant for each in run.variants]
        variant = st.selectbox("Variant", names, index=None, placeholder="Every variant")
        st.caption("An endpoint or function is first topped up to three trials a case.")
        allowed = widgets.allow_production(run.production_environment)
        if st.form_submit_button("Save", type="primary"):
            with widgets.errors(), st.spinner("Saving"):
                saved = save_baseline(
                    name.strip(),
                    ":".join(filter(None, (run.run_id, variant))),
                    allow_production=allowed,
                    workspace=context.writable_workspace(),
                )
                calls = f", after {text.plural(saved.calls, 'more call')}" if saved.calls else ""
                widgets.notice(f'Saved as "{saved.baseline.name}"{calls}.', "good")
                for warning in saved.warnings:
                    widgets.notice(warning, "warn")


def _compare(run: Run, listed: list[Run]) -> None:
    earlier = [
        r for r in listed if r.evaluation == run.evaluation and r.started_at < run.started_at
    ]
    saved = {k: v for k, v in runs.baselines([run]).items() if not k.startswith(run.run_id)}
    options = saved | runs.choices(earlier)
    choice, *boxes = st.columns([2, 1, 1, 1])
    with choice:
        baseline = runs.choose_baseline("Compare with", options, next(iter(options), None))
    limits: dict[str, Any] = {}
    for box, (name, label, highest) in zip(boxes, _LIMITS, strict=True):
        given = links.number(name, -1, 0, highest)
        limits[name] = given if given >= 0 else None
        box.number_input(
            label, 0.0, highest, None, placeholder="No limit", **links.bound(name, limits[name])
        )
    if baseline is None:
        return widgets.empty("Nothing to compare with", "Choose a baseline or an earlier run.")
    found = compare(run, baseline, workspace=context.workspace(), **limits)
    return widgets.draw("run", "comparison", found, baseline)
