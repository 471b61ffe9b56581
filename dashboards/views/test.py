"""Change test: the verdict, what it rests on, and shipping."""

import streamlit as st

from evalake.api.change_tests import export_change_test, get_change_test, list_change_tests
from evalake.api.promotions import list_promotions, promote
from evalake.dashboards import context, links, runs, widgets
from evalake.records.behaviour import MovedCase
from evalake.records.change_tests import CaseChange, ChangeTest, Suspect
from evalake.reports import change_test as report
from evalake.reports.change_test_files import SUFFIXES


def page() -> None:
    workspace = context.workspace()
    listed = list_change_tests(workspace=workspace)
    if listed.is_empty():
        widgets.header("Change test")
        return widgets.empty(
            "No change has been tested yet",
            "A change test runs a candidate against production, re-runs the cases that lost their"
            " pass to tell a regression from noise, and says whether it is ready to ship.",
            "evalake test FILE --candidate VARIANT",
        )
    test = get_change_test(links.param("test") or listed["test_id"][0], workspace=workspace)
    options = {
        row["test_id"]: f"{row['evaluation']}: {row['candidate']} · {row['verdict']} · "
        f"{row['created_at']:%d %b %H:%M} · {widgets.short_id(row['test_id'])}"
        for row in listed.iter_rows(named=True)
    }
    promotions = list_promotions(test.evaluation, workspace=workspace)
    promotions = [each for each in promotions if each.environment == test.environment]
    in_production = runs.is_production(test.evaluation, test.environment)
    with st.container(horizontal=True, vertical_alignment="center", key="title"):
        widgets.draw("test", "title", test, report.stamp(test), in_production)
        links.choose(
            "Change test",
            "test",
            list(options),
            default=test.test_id,
            describe=options.__getitem__,
            label_visibility="collapsed",
            width=320,
        )
        widgets.exports(
            test.test_id,
            SUFFIXES.values(),
            lambda to: export_change_test(test, to, workspace=workspace),
        )
        if test.full_suite and not (promotions and promotions[0].test_id == test.test_id):
            _promote(test, in_production)
    for warning in st.session_state.pop("promoted", ()):
        widgets.notice(warning, "warn")
    widgets.draw("test", "verdict", test, report.headline(test), promotions)
    sections = report.sections(test, cards=20, rows=100, every_line=True)
    return widgets.draw("test", "report", test, sections, _case_ids(test))


def _promote(test: ChangeTest, in_production: bool) -> None:
    ready = test.verdict == "ready"
    with (
        st.popover(
            "Promote" if ready else "Promote anyway",
            icon=":material/rocket_launch:",
            type="primary" if ready else "secondary",
            disabled=context.read_only(),
        ),
        st.form(f"promote-{test.test_id}", border=False, width=360),
    ):
        widgets.text(f"{test.candidate.variant} becomes production, for every later test.")
        why = "Reason (optional)" if ready else f"Reason, since this test is {test.verdict}"
        reason = st.text_area(why)
        allowed = widgets.allow_production(in_production)
        if not st.form_submit_button("Make it production", type="primary"):
            return
        if not ready and not reason.strip():
            widgets.notice("Say why it should ship all the same.", "bad")
            return
        with widgets.errors(), st.spinner("Promoting"):
            saved = promote(
                test.test_id,
                reason=reason,
                allow_production=allowed,
                workspace=context.writable_workspace(),
            )
            st.session_state["promoted"] = saved.warnings
            st.rerun()


def _case_ids(test: ChangeTest) -> dict[str, str]:
    """The id of each case that the report names, by the name that it has there."""
    lines = (*test.behaviour.lines, *test.behaviour.actions) if test.behaviour else ()
    cases: list[Suspect | CaseChange | MovedCase] = [
        *test.regressions,
        *test.noise,
        *(case for case in test.changes if case.kind != "deleted"),
        *(case for line in lines for case in line.moved),
    ]
    titled = {f"{case.case_id}: {case.title}": case.case_id for case in cases}
    return titled | {case.case_id: case.case_id for case in cases}
