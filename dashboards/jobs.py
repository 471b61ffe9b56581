"""Starting jobs, and watching them."""

from datetime import timedelta
from typing import Any

import streamlit as st

from evalake.api import jobs
from evalake.api.editing import Opened
from evalake.dashboards import context, links, widgets
from evalake.evaluations.editing.values import value_at
from evalake.records import now

TITLES = {"test": "Change test", "diagnose": "Diagnosis", "promote": "Promotion"}

_FRESH = timedelta(minutes=10)


def choose_environment(opened: Opened) -> tuple[dict[str, Any], bool]:
    """The keywords of a call in the address's environment, and whether one may be made yet."""
    if not opened.environments:
        return {}, True
    name = links.choose(
        "Environment",
        "environment",
        list(opened.environments),
        describe=lambda name: name + " (production)" * opened.environments[name],
        placeholder="No environment",
        label_visibility="collapsed",
        width=220,
    )
    production = bool(name and opened.environments[name])
    allowed = widgets.allow_production(production)
    return {"environment": name, "allow_production": allowed}, allowed or not production


def launcher(opened: Opened, *, unsaved: bool) -> None:
    listed = jobs.list_jobs(opened.name, limit=5, workspace=context.workspace())
    busy = context.read_only() or unsaved or any(job.active for job in listed)
    asked: tuple[str, dict[str, object]] | None = None
    with st.container(horizontal=True, vertical_alignment="center"):
        buttons = st.container(horizontal=True, width="content")
        where, allowed = choose_environment(opened)
        off, why = busy or not allowed, "Save your changes first." if unsaved else None
        icon, names = ":material/play_arrow:", list(opened.prompts)
        if buttons.button("Run", type="primary", icon=icon, disabled=off, help=why):
            asked = "run", {}
        key = f"more-jobs-{opened.path}-{listed and listed[0].job_id}"
        with buttons.popover("Test or save a baseline", disabled=off, key=key):
            default = value_at(opened.settings, ("production",))
            index = names.index(default) if default in names else 0
            variant = st.selectbox("Variant", names, index, width=320)
            stages = value_at(opened.settings, ("gate", "stages"))
            stage = None
            if stages and isinstance(stages, dict):
                stage = st.selectbox("Stage", list(stages), None, placeholder="All cases")
            if st.button("Test against production", width="stretch", disabled=off):
                asked = "test", {"candidate": variant, "stage": stage}
            if st.button("Run and save as production", width="stretch", disabled=off):
                asked = "baseline", {"variant": variant}
    with st.container(gap=None), widgets.errors():
        if asked:
            jobs.start_job(
                asked[0],
                file=opened.path,
                workspace=context.writable_workspace(),
                **where,
                **asked[1],
            )
            st.rerun()


def latest(evaluation: str) -> None:
    """Jobs under way, and the newest if it has just ended or did not finish."""
    for number, job in enumerate(
        jobs.list_jobs(evaluation, limit=5, workspace=context.workspace())
    ):
        is_news = job.status != "finished" or now() - job.updated_at < _FRESH
        if job.active or (number == 0 and is_news):
            watch(job)


def watch(first: jobs.Job) -> None:
    @st.fragment(run_every=1 if first.active else None)
    def draw() -> None:
        with widgets.errors():
            job = jobs.get_job(first.job_id, workspace=context.workspace())
            if job.active != first.active:
                st.rerun()
            _job(job)

    draw()


def _job(job: jobs.Job) -> None:
    locked, key = context.read_only(), f"card-{job.job_id}"
    with st.container(
        border=True, horizontal=True, wrap=False, vertical_alignment="center", key=key
    ):
        widgets.draw("evaluations", "job", job, TITLES.get(job.kind, job.kind.capitalize()))
        cancelling = job.active and st.button("Cancel", key=f"cancel-{key}", disabled=locked)
        stopped = not job.active and job.status != "finished"
        resuming = stopped and st.button("Resume", key=f"resume-{key}", disabled=locked)
    if cancelling:
        jobs.cancel_job(job.job_id, workspace=context.writable_workspace())
    if resuming:
        jobs.resume_job(job.job_id, workspace=context.writable_workspace())
        st.rerun()
