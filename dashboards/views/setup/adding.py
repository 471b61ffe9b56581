"""Ticking draft cases, and adding them to a dataset."""

from collections.abc import Sequence
from typing import Any

import streamlit as st

from evalake.api.datasets import add_to_dataset, list_datasets
from evalake.api.editing import Edit, Opened, save_edit
from evalake.dashboards import context, links, widgets
from evalake.dashboards.views.evaluations import edits
from evalake.evaluations.workspace import evaluation_name
from evalake.reports.text import plural


def ticked(key: str, title: str, body: object, notes: Sequence[str], value: bool) -> bool:
    with st.container(horizontal=True, wrap=False, border=True, key=f"card-{key}"):
        shown = widgets.label(f"Keep {title[:80]}")
        is_ticked = st.checkbox(shown, value, key=f"tick-{key}", label_visibility="collapsed")
        widgets.draw("setup", "draft", title, body, notes)
    return is_ticked


def choose_evaluation() -> Opened | None:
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
    return edits.opened(str(path))


def offer_to_add(records: list[dict[str, Any]], opened: Opened | None, usual: str) -> bool:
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
    widgets.notice(f"Added {plural(added, 'case')} to {chosen}.{skipped}", "good")
    return True
