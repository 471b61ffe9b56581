"""Trends by run. Runs are evenly spaced, so that a busy afternoon is as legible as a quiet week."""

from collections.abc import Sequence
from typing import Any

import altair as alt

# Streamlit loads it on first use, when Altair, drawing in another thread, can find it half loaded.
import pandas  # noqa: F401
import polars as pl
import streamlit as st

from evalake.dashboards import links, theme

GOOD_FROM = 0.7
# Between the light and the dark theme's own, so that they show on both.
_GOOD, _BAD, _GREY = "#2e9e5b", "#e0524a", "#8a94a6"
_PICKED = "picked"
_LEGEND = alt.Legend(title=None, orient="top", symbolOpacity=1, labelFontSize=13)
_RATES = (("pass_rate", "pass rate"), ("pass_rate_low", "95% from"), ("pass_rate_high", "95% to"))


class Trends:
    """Charts that share their runs, and each variant's colour and shape."""

    def __init__(self, trend: pl.DataFrame) -> None:
        self.runs = (
            trend.select("run_id", "started_at")
            .unique("run_id", maintain_order=True)
            .with_row_index("place")
            .select("run_id", "place", started=pl.col("started_at").dt.strftime("%d %b %H:%M"))
        )
        self.variants = trend["variant"].unique(maintain_order=True).to_list()

    def pass_rate(self, trend: pl.DataFrame, marks: Sequence[tuple[str, str]]) -> None:
        """With its 95% interval, and a labelled line at each marked run."""
        columns = ("pass_rate", "pass_rate_low", "pass_rate_high", "passed", "failed", "errored")
        base = self._base(trend, columns, ticks=5).encode(color=self._colour(_LEGEND))
        y = alt.Y("pass_rate:Q", title=None, axis=alt.Axis(format="%", tickCount=5))
        ends = {"y": "pass_rate_low:Q", "y2": "pass_rate_high:Q"}
        tips = [alt.Tooltip(f"{name}:Q", format=".1%", title=title) for name, title in _RATES]
        if len(self.runs) > 40:
            interval = base.mark_area(opacity=0.12).encode(**ends)
        else:
            interval = base.mark_rule(opacity=0.22, strokeWidth=7).encode(**ends)
        y = y.scale(zero=False)
        points = self._points(base, [*tips, "passed:Q", "failed:Q", "errored:Q"]).encode(
            y=y, shape=self._shape(_LEGEND)
        )
        layers = [interval, base.mark_line().encode(y=y), points]
        self._show(alt.layer(*self._marks(marks), *layers), "pass_rate", 300)

    def measure(self, trend: pl.DataFrame, column: str, number_format: str) -> None:
        """One figure per variant."""
        base = self._base(trend, [column]).encode(
            y=alt.Y(f"{column}:Q", title=None, axis=alt.Axis(format=number_format, tickCount=3)),
            color=self._colour(),
        )
        tip = alt.Tooltip(f"{column}:Q", format=number_format)
        points = self._points(base, [tip]).encode(shape=self._shape())
        self._show(base.mark_line() + points, column, 150)

    def duration(self, trend: pl.DataFrame) -> None:
        whole = trend.unique("run_id").with_columns(
            variant=pl.lit("all"), seconds=pl.col("duration_ms") / 1000
        )
        base = self._base(whole, ["seconds"]).encode(
            y=alt.Y("seconds:Q", title=None, axis=alt.Axis(tickCount=3)), color=alt.value(_GREY)
        )
        points = self._points(base, [alt.Tooltip("seconds:Q", format=".2f")])
        self._show(base.mark_line() + points, "duration", 150)

    def grader(self, trend: pl.DataFrame, key: str) -> None:
        """Its mean score: green above the dashed line, red under it."""
        y = alt.Y("mean_score:Q", title=None, axis=alt.Axis(values=[0, GOOD_FROM, 1], format=".1f"))
        base = self._base(trend, ["mean_score"], ticks=0).encode(y=y.scale(domain=[0, 1]))
        good = alt.when(alt.datum.mean_score >= GOOD_FROM).then(alt.value(_GOOD))
        points = self._points(base, [alt.Tooltip("mean_score:Q", format=".2f")]).encode(
            color=good.otherwise(alt.value(_BAD)), shape=self._shape()
        )
        mark = alt.Chart().mark_rule(color=_GREY, strokeDash=[3, 3]).encode(y=alt.datum(GOOD_FROM))
        lines = base.mark_line(strokeWidth=1.5).encode(color=self._colour())
        self._show(mark + lines + points, key, 110)

    def _marks(self, marks: Sequence[tuple[str, str]]) -> list[alt.Chart]:
        """Words run up their line. One too near the line before it shows only on hovering."""
        frame = pl.DataFrame(marks, dict.fromkeys(("run_id", "mark"), pl.String), orient="row")
        joined = frame.group_by("run_id").agg(pl.col("mark").str.join(", "))
        placed = joined.join(self.runs, on="run_id").sort("place")
        has_room = (pl.col("place").diff() > len(self.runs) / 30).fill_null(True)
        marked = alt.Chart(
            placed.with_columns(words=pl.when(has_room).then("mark").otherwise(pl.lit("")))
        )
        marked = marked.encode(x="place:Q", tooltip=["mark:N", "started:N"])
        words = marked.mark_text(color=_GREY, angle=270, align="left", dx=4, dy=-11, limit=200)
        return [
            marked.mark_rule(color=_GREY, strokeDash=[4, 3]),
            words.encode(text="words:N", y=alt.value("height")),
        ]

    def _base(self, trend: pl.DataFrame, columns: Sequence[str], ticks: int = 2) -> alt.Chart:
        last = len(self.runs) - 1
        spread = (round(last * n / (ticks - 1)) for n in range(ticks))
        # Runs of the same minute are named once.
        places = {self.runs["started"][place]: place for place in spread}
        names = {str(place): started for started, place in places.items()}
        axis = alt.Axis(values=list(places.values()), labelExpr=f"{names}[datum.value]", grid=False)
        scale = alt.Scale(domain=[-0.3, last + 0.3], nice=False)
        rows = trend.select("run_id", "variant", *columns).join(self.runs, on="run_id")
        # The variants of a run stand a little apart, so that none hides another.
        order = pl.col("variant").rank("dense")
        apart = (order - order.mean()).over("run_id") * min(0.1, 0.5 / len(self.variants))
        rows = rows.with_columns(pl.col("place") + apart)
        return alt.Chart(rows).encode(
            x=alt.X("place:Q", title=None, scale=scale, axis=axis if ticks else None)
        )

    def _points(self, base: alt.Chart, tips: list[Any]) -> Any:
        size = 80 if len(self.runs) <= 40 else 20
        return (
            base.mark_point(filled=True, size=size, opacity=1, cursor="pointer")
            .encode(tooltip=["variant:N", *tips, "started:N", "run_id:N"])
            .add_params(alt.selection_point(_PICKED, fields=["run_id"]))
        )

    def _colour(self, legend: alt.Legend | None = None) -> alt.Color:
        scale = alt.Scale(domain=self.variants, range=theme.SERIES)
        return alt.Color("variant:N", scale=scale, legend=legend)

    def _shape(self, legend: alt.Legend | None = None) -> alt.Shape:
        return alt.Shape("variant:N", scale=alt.Scale(domain=self.variants), legend=legend)

    def _show(self, chart: Any, key: str, height: int) -> None:
        chart = chart.properties(
            height=height,
            background="transparent",
            padding={"left": 4, "top": 6, "right": 6, "bottom": 0},
        )
        chart = chart.configure_axisY(labelFlush=False)
        event = st.altair_chart(chart, on_select="rerun", key=f"chart-{key}")
        for point in event["selection"].get(_PICKED) or ():
            links.go("run", run=point["run_id"])
