"""Case: one result beside its baseline's, and why it failed."""

import polars as pl
import streamlit as st

from evalake.api import insights
from evalake.api.change_tests import get_change_test, list_change_tests
from evalake.api.common import open_store
from evalake.api.diagnoses import diagnose, list_diagnoses
from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.comparison.columns import choose_columns
from evalake.dashboards import context, links, reruns, runs, widgets
from evalake.dashboards.conversations import mark_differences
from evalake.dashboards.sides import Side, read_case, side_of
from evalake.errors import NotFoundError
from evalake.records import Run
from evalake.records.change_tests import ChangeTest
from evalake.reports.change_test import evidence
from evalake.reports.diagnoses import cause_field, diagnosis_fields
from evalake.reports.parts import Field
from evalake.storage.names import Selection

_TABS = {
    "conversation": "Conversation and grades",
    "trace": "Trace",
    "trials": "Every trial",
    "history": "History",
    "fields": "The case",
}
_HISTORY_RUNS = 30


def page() -> None:
    if not (listed := runs.listed("Case")):
        return
    run = runs.named(links.param("run") or listed[0].run_id)
    links.pin(run=run.run_id)
    title = st.container()
    case_box, variant_box, baseline_box, rerun_box = st.columns(
        [3, 2, 4, 2], vertical_alignment="bottom"
    )
    case_id = links.param("case") or _first_failure(run)
    case_box.text_input(
        "Case id", **links.bound("case", case_id, resets=["trial", "baseline_trial"])
    )
    results = [each.result for each in read_case(run.run_id, case_id).results]
    worst = next((each for each in results if each.label == "fail"), results[-1])
    with variant_box:
        names = [each.variant for each in results]
        variant = links.choose("Variant", "variant", names, default=worst.variant, resets=["trial"])
    shown = side_of("result", run, variant or worst.variant, case_id)
    with baseline_box:
        name = _choose_baseline(shown, [r for r in listed if r.evaluation == run.evaluation])
    baseline = _baseline(shown, name) if name else None
    change = None
    if baseline:
        threshold = links.number("threshold", DEFAULT_THRESHOLD, 0, 1)
        change = insights.case_change(baseline.found, shown.found, threshold)
        mark_differences(baseline.steps, shown.steps)
    with title:
        widgets.draw("case", "title", shown.found.case, run, change)
    test = _test_of(shown)
    with rerun_box:
        reruns.offer(shown, test)
    with widgets.errors():
        reruns.follow(shown)
    _finding(shown, baseline, test)
    tab = widgets.tabs(_TABS)
    if tab == "history":
        _history(run, case_id)
    elif tab == "fields":
        widgets.draw("case", "fields", shown.found.case)
    else:
        widgets.draw("case", "sides", [side for side in (baseline, shown) if side], tab)
    if tab == "trials" and test and test.production:
        fresh = {
            name: insights.fresh_trials(test, side.variant, case_id, workspace=context.workspace())
            for name, side in (("production", test.production), ("candidate", test.candidate))
        }
        if any(fresh.values()):
            widgets.draw("case", "fresh", fresh)


def _first_failure(run: Run) -> str:
    queue = insights.review_queue(run, workspace=context.workspace())
    return str(queue.sort(~pl.col("failed"), maintain_order=True)["case_id"][0])


def _choose_baseline(shown: Side, related: list[Run]) -> str | None:
    """By default a saved baseline; else another variant of this run; else the run before."""
    run, variant = shown.run, shown.detail.result.variant
    options = runs.baselines([run])
    options.pop(f"{run.run_id}:{variant}", None)
    for each in run.variants:
        if each.variant != variant:
            options.setdefault(f"{run.run_id}:{each.variant}", f"{each.variant} of this run")
    earlier = [r for r in related if r.started_at < run.started_at and r.full_suite]
    default = next(iter(options | runs.choices(earlier[:1])), None)
    return runs.choose_baseline(
        "Beside", options | runs.choices(related), default, ["baseline_trial"]
    )


def _baseline(shown: Side, name: str) -> Side | None:
    store, result = open_store(context.workspace()), shown.detail.result
    column = choose_columns(store, [Selection(shown.run, result.variant)], runs.selected(name))[0]
    if (match := column.baseline) is None:
        return None
    try:
        return side_of("baseline", match.run, match.variant, result.case_id, "baseline_trial")
    except NotFoundError:
        widgets.notice("This case is new: the baseline does not have it.")
        return None


def _test_of(shown: Side) -> ChangeTest | None:
    """The change test whose candidate this result is. Of several, the one that led here."""
    test_id = links.param("test")
    if test_id is None and shown.run.kind in ("test", "night"):
        tests = list_change_tests(shown.run.evaluation, workspace=context.workspace())
        test_id = next(iter(tests.filter(run_id=pl.lit(shown.run.run_id))["test_id"]), None)
    if test_id is None:
        return None
    test = get_change_test(test_id, workspace=context.workspace())
    candidate = shown.run.run_id, shown.detail.result.variant
    return test if (test.run_id, test.candidate.variant) == candidate else None


def _finding(shown: Side, baseline: Side | None, test: ChangeTest | None) -> None:
    """What the change test made of this case, and its diagnosis or the offer of one."""
    result = shown.detail.result
    suspects = (*test.regressions, *test.noise) if test else ()
    suspect = next((each for each in suspects if each.case_id == result.case_id), None)
    fields = [Field("Evidence", evidence(suspect))] if suspect else []
    diagnoses = list_diagnoses(
        run_id=shown.run.run_id,
        variant=result.variant,
        case_id=result.case_id,
        workspace=context.workspace(),
    )
    for diagnosis in diagnoses:
        fields += [cause_field(diagnosis), *diagnosis_fields(diagnosis)]
    if fields:
        widgets.draw("test", "finding", test, suspect, fields)
    if result.label in ("fail", "errored") and not any(each.finished for each in diagnoses):
        _offer_diagnosis(shown, baseline)


def _offer_diagnosis(shown: Side, baseline: Side | None) -> None:
    with st.popover("Find out why", icon=":material/troubleshoot:", disabled=context.read_only()):
        widgets.text("Runs the case with one difference at a time, and may ask the judge.")
        allowed = widgets.allow_production(shown.run.production_environment, "diagnosis")
        if st.button("Diagnose it", type="primary"):
            with widgets.errors(), st.spinner("Diagnosing"):
                diagnose(
                    shown.name,
                    case_ids=[shown.found.case.id],
                    baseline=baseline.name if baseline else None,
                    allow_production=allowed,
                    workspace=context.writable_workspace(),
                )
                st.rerun()


def _history(run: Run, case_id: str) -> None:
    history = insights.trend_runs(run, workspace=context.workspace()) or [run]
    paging = links.paging("page", len(history), _HISTORY_RUNS)
    shown = history[paging.rows]
    results = insights.case_history(shown, case_id, workspace=context.workspace())
    by_cell = results.rows_by_key(["run_id", "variant"], named=True, unique=True)
    variants = results["variant"].unique(maintain_order=True).to_list()
    widgets.draw("case", "history", shown, variants, by_cell, case_id, run.run_id)
    widgets.draw("shell", "pager", paging, "runs")
