"""The playground: a message to a variant, whose good answer can become a case."""

from typing import Any

import streamlit as st

from evalake.api.probe import try_evaluation
from evalake.dashboards import context, jobs, links, widgets
from evalake.dashboards.views.setup.adding import choose_evaluation, offer_to_add
from evalake.parsing.text import as_text


def playground() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        opened = choose_evaluation()
        if opened is None:
            hint = "The playground sends a message to a variant of one of your evaluations."
            return widgets.empty("No evaluations yet", hint, setup=True)
        names = list(opened.prompts)
        default = opened.settings.get("production")
        default = default if default in names else next(iter(names), None)
        hidden: dict[str, Any] = {"label_visibility": "collapsed", "width": 220}
        variant = links.choose("Variant", "variant", names, default=default, **hidden)
        where, allowed = jobs.choose_environment(opened)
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
                    workspace=context.writable_workspace(),
                    **where,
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
            if offer_to_add([inputs | {"expected": probe.reply}], opened, "playground-cases"):
                del st.session_state[key]
    return None
