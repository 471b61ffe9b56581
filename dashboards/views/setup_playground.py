"""Growing a dataset: from good answers in the playground, and from Langfuse's traces."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from evalake.api.datasets import add_to_dataset, list_datasets
from evalake.api.editing import Edit, Opened, save_edit
from evalake.api.probe import try_evaluation
from evalake.api.traces import Imported, import_langfuse
from evalake.dashboards import context, links, widgets
from evalake.dashboards.views import evaluations_edits, evaluations_jobs
from evalake.errors import InputError
from evalake.evaluations.workspace import evaluation_name
from evalake.parsing.text import as_text

REGIONS = {"eu": "EU", "us": "US", "jp": "Japan", "hipaa": "HIPAA", "": "My own URL"}
TRACES = {"": "All", "flagged": "Flagged", "errors": "With errors", "low_scores": "With low scores"}


def playground() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        opened = _evaluation()
        if opened is None:
            hint = "The playground sends a message to a variant of one of your evaluations."
            return widgets.empty("No evaluations yet", hint, setup=True)
        names = list(opened.prompts)
        default = opened.settings.get("production")
        default = default if default in names else next(iter(names), None)
        hidden: dict[str, Any] = {"label_visibility": "collapsed", "width": 220}
        variant = links.choose("Variant", "variant", names, default=default, **hidden)
        environment, allowed = evaluations_jobs.choose_environment(opened)
    left, right = st.columns(2, gap="large")
    key = f"played-{opened.path}-{variant}"
    with left, st.form(f"playground-{opened.path}", border=False):
        first = opened.cases[0].fields if opened.cases else {}
        inputs = {
            name: st.text_area(widgets.label(name.capitalize()), as_text(first.get(name) or ""))
            for name in opened.inputs
        }
        asked = st.form_submit_button("Send", type="primary", disabled=not allowed)
    with right, widgets.errors():
        if asked:
            st.session_state.pop(key, None)
            with st.spinner("Waiting for the reply…"):
                probe = try_evaluation(
                    opened.path,
                    inputs=inputs,
                    variant=variant,
                    environment=environment,
                    allow_production=allowed,
                    workspace=context.writable_workspace(),
                )
            st.session_state[key] = inputs, probe
        if key not in st.session_state:
            return widgets.empty(
                "No answer yet", "Send a message. A good answer can become a case."
            )
        inputs, probe = st.session_state[key]
        widgets.draw("setup", "probe", probe)
        if not probe.error:
            widgets.heading("A good answer?", "Keep it as a case's expected answer")
            if _add([inputs | {"expected": probe.reply}], opened, "playground-cases"):
                del st.session_state[key]
    return None


def langfuse() -> None:
    left, right = st.columns([2, 3], gap="large")
    with left:
        region = st.selectbox("Region", list(REGIONS), format_func=REGIONS.__getitem__)
        with st.form("langfuse", border=False):
            url = None if region else st.text_input("Langfuse URL")
            hint = "From the environment, if empty" if region else None
            secret: dict[str, Any] = {
                "type": "password",
                "autocomplete": "off",
                "placeholder": hint,
            }
            keys = st.text_input("Public key", **secret), st.text_input("Secret key", **secret)
            which, since = st.columns(2)
            only = which.selectbox("Traces", list(TRACES), format_func=TRACES.__getitem__)
            days = since.number_input("From the last days", 1, 365, 7)
            st.caption("Traces are only read, and the keys are not stored.")
            asked = st.form_submit_button("Find traces", type="primary")
    with right, widgets.errors():
        if asked:
            if not region and not (url and all(keys)):  # the environment's never go to a typed URL
                raise InputError("Give the URL and both keys.")
            with st.spinner("Reading traces…"):
                st.session_state["traces"] = import_langfuse(
                    region=region or None,
                    url=url,
                    keys=keys if any(keys) else None,
                    days=days,
                    only=only or None,
                    workspace=context.writable_workspace(),
                )
        if "traces" not in st.session_state:
            hint = "What your users really asked becomes draft cases, for you to tick."
            return widgets.empty("No traces yet", hint)
        _drafts(st.session_state["traces"])
    return None


def _drafts(found: Imported) -> None:
    traces = [each for each in found.traces if each.trace_id not in found.without_input]
    if not traces:
        hint = "None in that time records what a user asked. Try more days, or all traces."
        return widgets.empty("No traces to draft from", hint)
    widgets.heading("Draft cases", "Tick the ones to keep")
    kept = []
    with st.container(height=400 if len(traces) > 4 else "content", border=False):
        for trace, record in zip(traces, found.records, strict=True):
            notes = [*trace.flags, *(f"calls {name}" for name in trace.tool_calls)]
            if ticked(trace.trace_id, trace.question or "", trace.reply or "", notes, False):
                kept.append(record)
    _add(kept, _evaluation(), "langfuse-cases")
    return None


def ticked(key: str, title: str, body: object, notes: Sequence[str], value: bool) -> bool:
    with st.container(horizontal=True, wrap=False, border=True, key=f"card-{key}"):
        shown = widgets.label(f"Keep {title[:80]}")
        is_ticked = st.checkbox(shown, value, key=f"tick-{key}", label_visibility="collapsed")
        widgets.draw("setup", "draft", title, body, notes)
    return is_ticked


def _evaluation() -> Opened | None:
    workspace = context.workspace()
    names = {workspace.relative(p): evaluation_name(p) for p in workspace.evaluation_files()}
    if not names:
        return None
    path = links.choose(
        "Evaluation",
        "file",
        list(names),
        default=next(iter(names)),
        describe=names.__getitem__,
        resets=["variant", "environment"],
        label_visibility="collapsed",
        width=260,
    )
    return evaluations_edits.opened(str(path))


def _add(records: list[dict[str, Any]], opened: Opened | None, usual: str) -> bool:
    """Offers to add the records to the evaluation's own cases, or to a file of `datasets/`."""
    own = [f'The cases of "{opened.name}"'] if opened and not opened.cases_read_only else []
    others = [f"datasets/{usual}.jsonl", *list_datasets(workspace=context.workspace())]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        options = list(dict.fromkeys(own + others))
        chosen = st.selectbox("Dataset", options, accept_new_options=True)
        asked = st.button("Add to dataset", icon=":material/add:", disabled=not records)
    if not asked or not chosen:
        return False
    workspace = context.writable_workspace()
    if opened and chosen in own:
        known = {case.id for case in opened.cases}
        if len(opened.inputs) == 1:  # a trace's `input` is what its prompt calls something else
            names = {"input": opened.inputs[0]}
            records = [{names.get(k, k): v for k, v in each.items()} for each in records]
        edit = Edit(add_cases=[record for record in records if record.get("id") not in known])
        added = len(save_edit(opened.path, edit, version=None, workspace=workspace).added_ids)
        chosen = f'"{opened.name}"'
    else:
        added = add_to_dataset(chosen, records, workspace=workspace).added
    skipped = f" It had {len(records) - added} already." * (added < len(records))
    widgets.notice(f"Added {added} case{'s' * (added != 1)} to {chosen}.{skipped}", "good")
    return True
