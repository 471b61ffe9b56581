"""Choosing runs and baselines, the same way on every page."""

from collections.abc import Sequence

import polars as pl
import streamlit as st

from evalake.api.common import open_store
from evalake.api.history import list_baselines
from evalake.api.insights import finished_runs
from evalake.dashboards import context, links, widgets
from evalake.errors import InputError
from evalake.records import Run
from evalake.records.change_tests import PRODUCTION
from evalake.storage.names import Selection

NONE = "none"


def listed(title: str) -> list[Run]:
    """The finished runs. When there are none, the page says so under its title.

    Clicks within the runs that the address names do not list the store again.
    """
    asked = st.query_params.get_all("run")
    runs: list[Run]
    listed_for, runs = st.session_state.get("listed", (None, []))
    if not (runs and asked and asked == listed_for):
        runs = finished_runs(workspace=context.workspace())
        st.session_state["listed"] = asked, runs
    if not runs:
        widgets.header(title)
        widgets.empty(
            "Nothing has run yet",
            "Results appear here after a first run. Try the sample bot, which needs no key,"
            " or run an evaluation of your own.",
            "evalake demo",
            "evalake run FILE",
            setup=True,
        )
    return runs


def selected(name: str) -> Selection:
    return open_store(context.workspace()).resolve(name)


def named(name: str) -> Run:
    run = selected(name).run
    if not run.variants:
        raise InputError(f"Run {run.run_id} is a {run.kind} run: it has trials, and no results.")
    return run


def is_production(evaluation: str, environment: str | None) -> bool:
    """Whether the environment was marked production when it last ran."""
    stored = open_store(context.workspace()).runs(evaluation)
    return next((r.production_environment for r in stored if r.environment == environment), False)


def pinned(name: str) -> str:
    """`RUN:VARIANT` or the run's id, for a name such as `last` that may move."""
    selection = selected(name)
    return ":".join(filter(None, (selection.run.run_id, selection.variant)))


def describe(run: Run) -> str:
    where = f" ({run.environment})" if run.environment else ""
    part = "" if run.full_suite else "partial "
    what = f"{part}{run.kind} {widgets.short_id(run.run_id)}"
    return f"{run.evaluation}{where} · {run.started_at:%d %b %H:%M} · {what}"


def table(listed: pl.DataFrame, per_page: int) -> None:
    """A page of the rows that `list_runs` gives."""
    paging = links.paging("runs", listed.height, per_page)
    widgets.draw("run", "table", listed[paging.rows].to_dicts())
    widgets.draw("shell", "pager", paging, "runs")


def choices(runs: Sequence[Run]) -> dict[str, str]:
    return {run.run_id: describe(run) for run in runs}


def baselines(runs: Sequence[Run]) -> dict[str, str]:
    """The saved baselines of these runs' evaluations and environments, production first.

    They are keyed by `RUN:VARIANT`, so that a link still shows the same after a promotion.
    """
    wanted = {(run.evaluation, run.environment) for run in runs}
    saved = list_baselines(workspace=context.workspace()).to_dicts()
    found: dict[str, str] = {}
    for each in sorted(saved, key=lambda each: each["name"] != PRODUCTION):
        if (each["evaluation"], each["environment"]) in wanted:
            key = ":".join(filter(None, (each["run_id"], each["variant"])))
            name = f"{each['evaluation']}/{each['name']}" if len(wanted) > 1 else each["name"]
            found.setdefault(key, f"{name} ({each['variant'] or 'whole run'})")
    return found


def choose_baseline(
    label: str, options: dict[str, str], default: str | None, resets: Sequence[str] = ()
) -> str | None:
    """A drop-down list held in `baseline`. It also takes any name that a link gives."""
    options = {NONE: "No baseline"} | options
    if asked := links.param("baseline"):
        run_id, _, variant = asked.partition(":")
        options.setdefault(asked, f"{variant} of {options[run_id]}" if run_id in options else asked)
    chosen = links.choose(
        label,
        "baseline",
        list(options),
        default=default or NONE,
        describe=options.__getitem__,
        resets=resets,
    )
    return None if chosen == NONE else chosen
