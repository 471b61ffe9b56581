"""Overview: where each evaluation stands, and how it got there."""

import polars as pl
import streamlit as st

from evalake.api import insights
from evalake.api.common import open_store
from evalake.api.history import list_runs, score_trend
from evalake.api.promotions import list_promotions
from evalake.dashboards import context, links, runs, widgets
from evalake.dashboards.charts import Trends
from evalake.records import Run
from evalake.records.change_tests import PRODUCTION

_SPANS = {"30": "Last 30 runs", "90": "Last 90 runs", "365": "Last 365 runs"}
_GRADERS_SHOWN = 8
_RUNS_SHOWN = 10


def page() -> None:
    if not runs.listed("Overview"):
        return _run_list(None)
    found = insights.standings(workspace=context.workspace())
    asked = links.param("evaluation"), links.param("environment")
    latest = [each.run for each in found]
    chosen = next((run for run in latest if (run.evaluation, run.environment) == asked), latest[0])
    widgets.header("Overview")
    widgets.draw("overview", "standings", found, chosen)
    if history := insights.trend_runs(chosen, workspace=context.workspace()):
        _trends(history)
    return _run_list(chosen.evaluation)


def _trends(history: list[Run]) -> None:
    latest = history[0]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        widgets.heading(
            f"Pass rate of {latest.evaluation}", "with its 95% interval; a point opens its run"
        )
        variant = links.choose(
            "Variant",
            "variant",
            list({each.variant: None for run in history for each in run.variants}),
            placeholder="Every variant",
            label_visibility="collapsed",
            width=160,
        )
        span = links.choose(
            "Runs",
            "span",
            list(_SPANS),
            default="30",
            describe=_SPANS.__getitem__,
            label_visibility="collapsed",
            width=160,
        )
    of_variant = [r for r in history if variant in (None, *(v.variant for v in r.variants))]
    shown = tuple(run.run_id for run in of_variant[: int(span or 0)])
    trend = _trend(latest.evaluation, shown, variant, by_grader=False)
    charts = Trends(trend)
    left, right = st.columns([2, 1])
    with left, st.container(border=True, key="card-rate"):
        charts.pass_rate(trend, _marks(trend, latest))
    with right:
        answered = [run for run in history if run.kind != "regrade"]
        recent = answered[: insights.RECENT_RUNS] or [latest]
        widgets.draw("overview", "movers", _movers(tuple(r.run_id for r in recent)), len(recent))

    duration, cost, latency = st.columns(3)
    with duration, st.container(border=True, key="card-duration"):
        widgets.draw("overview", "caption", "Duration", "seconds per run")
        charts.duration(trend)
    for place, title, unit, column, number_format in (
        (cost, "Cost", "of each variant's answers", "cost_usd", "$.3~r"),
        (latency, "Latency", "median, in ms", "latency_p50_ms", ",.3~r"),
    ):
        with place, st.container(border=True, key=f"card-{column}", height="stretch"):
            widgets.draw("overview", "caption", title, unit)
            if trend[column].count():
                charts.measure(trend, column, number_format)
            else:
                widgets.draw("overview", "unknown", f"These runs have no known {title.lower()}.")
    _graders(charts, _trend(latest.evaluation, shown, variant, by_grader=True))


@st.cache_resource(max_entries=16, show_spinner=False)
def _trend(
    evaluation: str, shown: tuple[str, ...], variant: str | None, by_grader: bool
) -> pl.DataFrame:
    trend = score_trend(evaluation, by_grader=by_grader, workspace=context.workspace())
    # A change test carries a copy of production, whose own runs are in the trend already.
    is_copy = (pl.col("kind") == "test") & (pl.col("variant") == PRODUCTION)
    wanted = pl.col("variant") == pl.lit(variant) if variant else ~is_copy
    return trend.filter(pl.col("run_id").is_in(shown), wanted)


def _marks(trend: pl.DataFrame, like: Run) -> list[tuple[str, str]]:
    """Each promotion at the run that it shipped, and each run where the yardstick moved."""
    marks = []
    stored = open_store(context.workspace()).runs(like.evaluation)
    topped_up = {run.run_id: run.parent_run_id for run in stored if run.kind == "baseline"}
    for each in list_promotions(like.evaluation, workspace=context.workspace()):
        if each.environment == like.environment:
            marks.append((topped_up.get(each.run_id) or each.run_id, f"{each.variant} promoted"))
    for what in ("graders", "dataset"):
        marks += [(id, f"{what} changed") for id in trend.filter(f"{what}_changed")["run_id"]]
    return list(dict.fromkeys(marks))


@st.cache_resource(max_entries=16, show_spinner=False)
def _movers(run_ids: tuple[str, ...]) -> insights.Movers:
    return insights.movers(list(map(runs.named, run_ids)), workspace=context.workspace())


def _graders(charts: Trends, trend: pl.DataFrame) -> None:
    """Those that grade the most trials come first, then those that score lowest."""
    ranked = (
        trend.group_by("grader")
        .agg(pl.col("mean_score").mean(), trials=(pl.col("passed") + pl.col("failed")).sum())
        .sort(-pl.col("trials"), "mean_score", "grader")["grader"]
    )
    if ranked.is_empty():
        return
    widgets.heading("Mean score by grader", "green from 0.7")
    paging = links.paging("graders", len(ranked), _GRADERS_SHOWN)
    with st.grid(4):
        for place, grader in enumerate(ranked[paging.rows], paging.offset):
            with st.container(border=True, key=f"card-grader-{place}", height="stretch"):
                widgets.draw("overview", "caption", grader, "")
                charts.grader(trend.filter(pl.col("grader") == pl.lit(grader)), f"grader-{place}")
    widgets.draw("shell", "pager", paging, "graders")


def _run_list(evaluation: str | None) -> None:
    listed = list_runs(evaluation, workspace=context.workspace())
    if listed.height:
        widgets.heading("Runs")
        runs.table(listed, _RUNS_SHOWN)
