"""Running one case again, in a process that outlives the page."""

from typing import Any

import streamlit as st

from evalake.api.change_tests import get_change_test
from evalake.api.jobs import Job, get_job, start_job
from evalake.dashboards import context, links, widgets
from evalake.dashboards.sides import Side
from evalake.errors import InputError
from evalake.records.change_tests import ChangeTest


def offer(shown: Side, test: ChangeTest | None) -> None:
    """A case of a change test is tested again on both sides; any other is run again."""
    run, result = shown.run, shown.detail.result
    name = test.candidate_name if test else result.variant
    # A new key closes the menu, so that a second click does not pay again.
    with st.popover(
        "Re-run this case",
        icon=":material/replay:",
        disabled=context.read_only(),
        width="stretch",
        key=f"rerun-{st.session_state.get('rerun-job')}",
        on_change="rerun",
    ):
        against = " It is set against production, in a test that never ships." if test else ""
        widgets.text(f"Calls {name} as its file has it now.{against}")
        allowed = widgets.allow_production(run.production_environment)
        if not st.button("Run it", type="primary"):
            return
        options: dict[str, Any] = {"variants": [name]}
        if test:
            options = {key: test.candidate.settings.get(key) for key in test.overrides}
            options["candidate"] = name
        with widgets.errors():
            job = start_job(
                "test" if test else "run",
                file=run.path or run.evaluation,
                case_ids=[result.case_id],
                trials=run.trials,
                environment=run.environment,
                allow_production=allowed,
                workspace=context.writable_workspace(),
                **options,
            )
            links.update(case=result.case_id, variant=result.variant, job=job.job_id)
            st.session_state["rerun-job"] = job.job_id
            st.rerun()


def follow(shown: Side) -> None:
    """Show how the job in the address is doing, and open its result once it has one."""
    if (job_id := links.param("job")) is None:
        return
    job = get_job(job_id, workspace=context.workspace())
    if job.active:
        _wait(job_id)
    elif job.status != "finished":
        widgets.notice(f"The re-run is {job.status}. {job.error or ''}", "bad")
    elif st.session_state.pop("rerun-job", None) == job_id:
        links.go("case", **_outcome(job, shown))
    else:
        # Reached by Back, or from a link: opening the result unasked would trap the Back button.
        widgets.link("The re-run has finished: open its result", "case", **_outcome(job, shown))


@st.fragment(run_every=1)
def _wait(job_id: str) -> None:
    job = get_job(job_id, workspace=context.workspace())
    if not job.active:
        st.rerun()
    widgets.notice(f"Under way: {job.progress.stage}. It goes on if you leave this page.")


def _outcome(job: Job, shown: Side) -> dict[str, object]:
    result = shown.detail.result
    if job.test_id:
        test = get_change_test(job.test_id, workspace=context.workspace())
        if test.run_id is None:
            raise InputError(test.summary)
        return links.tested_case_params(test, result.case_id)
    return {
        "run": job.run_id,
        "variant": result.variant,
        "case": result.case_id,
        "baseline": shown.name,
    }
