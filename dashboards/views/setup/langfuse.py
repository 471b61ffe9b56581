"""Draft cases from Langfuse's traces."""

from typing import Any

import streamlit as st

from evalake.api.traces import Imported, import_langfuse
from evalake.dashboards import context, widgets
from evalake.dashboards.views.setup.adding import choose_evaluation, offer_to_add, ticked
from evalake.errors import InputError

REGIONS = {"eu": "EU", "us": "US", "jp": "Japan", "hipaa": "HIPAA", "": "My own URL"}
TRACES = {"": "All", "flagged": "Flagged", "errors": "With errors", "low_scores": "With low scores"}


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
    offer_to_add(kept, choose_evaluation(), "langfuse-cases")
    return None
