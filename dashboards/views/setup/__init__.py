"""Set-up and playground: from nothing to a first baseline, and ways to grow a dataset."""

import json
from dataclasses import dataclass, field
from typing import Any

import streamlit as st

from evalake.api import jobs, setup
from evalake.api.probe import Probe
from evalake.api.setup import RELEASE_RULES, Connection
from evalake.dashboards import context, links, widgets
from evalake.dashboards.jobs import watch
from evalake.dashboards.views.setup import connect, langfuse, playground
from evalake.dashboards.views.setup.adding import ticked
from evalake.errors import InputError

TABS = {"setup": "Set-up", "playground": "Playground", "langfuse": "Cases from Langfuse"}
STEPS = {
    "connect": "Connect",
    "cases": "Cases",
    "rule": "Release rule",
    "baseline": "First baseline",
}


@dataclass
class Wizard:
    """What has been entered so far. Nothing is written before the last step."""

    connection: Connection = field(default_factory=Connection)
    probe: Probe | None = None
    judge: Connection = field(default_factory=lambda: Connection(target="model"))
    drafted_by: Connection | None = None
    rules: str = ""
    cases: list[dict[str, Any]] = field(default_factory=list)
    unticked: set[str] = field(default_factory=set)
    rule: str = "standard"
    reached: int = 1

    @property
    def kept(self) -> list[dict[str, Any]]:
        return [case for case in self.cases if case["id"] not in self.unticked]


def page() -> None:
    widgets.header("Set-up and playground")
    tab = widgets.tabs(TABS)
    if context.read_only():
        widgets.empty("Nothing can be set up or tried from here", context.READ_ONLY)
    elif tab == "playground":
        playground.playground()
    elif tab == "langfuse":
        langfuse.langfuse()
    elif job_id := links.param("job"):
        _baseline(jobs.get_job(job_id, workspace=context.workspace()))
    else:
        wizard: Wizard = st.session_state.setdefault("wizard", Wizard())
        reached = list(STEPS)[: wizard.reached]
        step = next((name for name in reached if name == links.param("step")), reached[0])
        widgets.draw("setup", "steps", STEPS, step, reached)
        with st.container(key=f"step-{step}"):
            {"connect": _connect, "cases": _cases, "rule": _rule, "baseline": _finish}[step](wizard)


def _next(wizard: Wizard, step: str, *, ready: bool = True) -> None:
    def go() -> None:
        wizard.reached = max(wizard.reached, list(STEPS).index(step) + 1)
        links.update(step=step)

    st.button(f"Next: {STEPS[step].lower()}", type="primary", on_click=go, disabled=not ready)


def _connect(wizard: Wizard) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        widgets.heading("What are you testing?")
        connection = connect.product(wizard.connection)
        if connection != wizard.connection:  # it must be tried again
            wizard.connection, wizard.probe, wizard.reached = connection, None, 1
    with right:
        widgets.heading("Try a message", "It is really sent")
        wizard.probe = connect.trial(wizard.connection, wizard.probe)
        _next(wizard, "cases", ready=bool(wizard.probe and not wizard.probe.error))


def _cases(wizard: Wizard) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        widgets.heading("Have cases suggested", "The model also becomes your judge")
        hint = "A support bot for a shoe shop. Returns take 30 days. It never promises a refund."
        shown = "What does it do, and what must it never do?"
        wizard.rules = st.text_area(shown, wizard.rules, 90, key="rules", placeholder=hint) or ""
        wizard.judge = connect.judge(wizard.judge)
        if st.button("Suggest cases", icon=":material/lightbulb:"):
            with widgets.errors(), st.spinner("Drafting cases…"):
                workspace = context.writable_workspace()
                drafted = setup.draft_starter_cases(
                    wizard.connection, wizard.judge, wizard.rules, workspace=workspace
                )
                known = {case["id"] for case in wizard.cases}
                wizard.cases += [d.row for d in drafted.drafts if d.row["id"] not in known]
                wizard.drafted_by = wizard.judge
        with st.container(), widgets.errors():
            _own_case(wizard)
    with right:
        heading = st.empty()
        for case in wizard.cases:
            notes = [case.get("metadata", {}).get("behaviour"), *case["checks"]]
            notes += [f"tag: {tag}" for tag in case.get("tags", ())]
            shown_notes = [note for note in notes if note and isinstance(note, str)]
            title, was = case.get("title") or "Your own", case["id"] not in wizard.unticked
            is_kept = ticked(case["id"], title, case.get("input", ""), shown_notes, was)
            (wizard.unticked.discard if is_kept else wizard.unticked.add)(case["id"])
        with heading:
            widgets.heading("Your cases", f"{len(wizard.kept)} ticked")
        if not wizard.cases:
            widgets.empty(
                "No cases yet", "Have some suggested, or write one. You can add more later."
            )
        _next(wizard, "rule", ready=bool(wizard.kept))


def _own_case(wizard: Wizard) -> None:
    widgets.heading("Or write one", "No model needed")
    with st.form("own-case", border=False, clear_on_submit=True):
        asked, wanted = st.columns(2)
        message = asked.text_input("The customer says").strip()
        phrase = wanted.text_input("A good answer contains").strip()
        if not st.form_submit_button("Add case", icon=":material/add:"):
            return
    if not (message and phrase):
        raise InputError("Give both the message and what a good answer contains.")
    check = f"says: {json.dumps(phrase, ensure_ascii=False)}"
    wizard.cases.append(
        {"id": f"case-{len(wizard.cases) + 1}", "input": message, "checks": [check]}
    )


def _rule(wizard: Wizard) -> None:
    widgets.heading("When should a change be blocked?", "You can tune this later")
    wizard.rule = st.radio(
        "Release rule",
        list(RELEASE_RULES),
        list(RELEASE_RULES).index(wizard.rule),
        lambda name: RELEASE_RULES[name].title,
        key="rule",
        captions=[rule.meaning for rule in RELEASE_RULES.values()],
        label_visibility="collapsed",
    )
    _next(wizard, "baseline")


def _finish(wizard: Wizard) -> None:
    connection, cases = wizard.connection, wizard.kept
    judge = wizard.drafted_by if any("metadata" in case for case in cases) else None
    is_model = connection.target == "model"
    facts = {
        "Tests": connection.model if is_model else connection.url or connection.function,
        "Cases": f"{len(cases)}"
        + ("" if is_model else ", three times each, to tell noise from a break"),
        "Judge": judge.model if judge else "None: checks only",
        "Release rule": RELEASE_RULES[wizard.rule].meaning,
    }
    with st.container(width=720):
        widgets.heading("Run your first baseline", "Later changes are compared with it")
        widgets.draw("setup", "summary", facts)
        name = st.text_input("Name of the evaluation", "my-product")
        if not st.button("Save and run the baseline", type="primary", disabled=not cases):
            return
        with widgets.errors():
            workspace = context.writable_workspace()
            made = setup.set_up(
                name, connection, cases, rule=wizard.rule, judge=judge, workspace=workspace
            )
            del st.session_state["wizard"]
            try:
                job = jobs.start_job("baseline", file=made.path, workspace=workspace)
            except InputError as error:
                raise InputError(f"{made.path} is saved, but cannot run yet. {error}") from None
            links.go("setup", job=job.job_id)


def _baseline(job: jobs.Job) -> None:
    widgets.draw("setup", "steps", STEPS, None, ())
    watch(job)
    if job.status == "finished":
        widgets.draw("setup", "done", job)
    elif not job.active:
        widgets.link("Open the evaluation to change it", "evaluations", file=job.path)
