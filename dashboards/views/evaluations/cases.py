"""The case editor."""

import json
from collections.abc import Callable
from typing import Any

import streamlit as st

from evalake.dashboards import links, widgets
from evalake.dashboards.views.evaluations.edits import Form
from evalake.errors import InputError
from evalake.parsing.text import as_text, fold
from evalake.records import Case

CASES_PER_PAGE = 50

_HINTS = {
    "expected": "The right answer, for the graders that use one",
    "checks": 'One a line, such as: says: "30 days"',
    "tags": "Such as: refunds, safety",
    "follow_ups": "The customer's later messages, one a line",
    "expected_tool_calls": '[{"name": "get_order", "arguments": {"id": "B7"}}]',
    "tool_results": '{"get_order": {"status": "delivered"}}',
    "customer": '{"goal": "Cancel order B7", "knows": "Her zip code", "max_messages": 4}',
}
_LINES = ("checks", "follow_ups")
_JSON = ("expected_tool_calls", "tool_results", "customer")


def cases(form: Form) -> None:
    if form.opened.cases_read_only:
        widgets.notice(form.opened.cases_read_only)
        form.locked = True
    left, right = st.columns([2, 3], gap="medium")
    added = form.edit.add_cases
    new = int(links.number("new", 0, 1, len(added)))
    with left:
        with st.container(horizontal=True):
            search = st.text_input(
                "Find a case",
                placeholder="Find a case",
                label_visibility="collapsed",
                **links.bound("search", links.param("search") or "", resets=["cases"]),
            )
            st.button(
                "Add", icon=":material/add:", on_click=_add, args=[form], disabled=form.locked
            )
        wanted = (search or "").casefold()
        found = [c for c in form.opened.cases if not wanted or wanted in str(c.fields).casefold()]
        paging = links.paging("cases", len(found), CASES_PER_PAGE)
        shown = found[paging.rows]
        named = (case for case in form.opened.cases if case.id == links.param("case"))
        current = None if new else next(named, next(iter(shown), None))
        rows = [
            (links.here(new=n, case=None), _name(form, fields) or "New case", "new", n == new)
            for n, fields in enumerate(added, 1)
        ]
        for case in shown:
            state = "deleted" * (case.id in form.edit.delete_cases)
            state = state or "changed" * (case.id in form.edit.update_cases)
            name = _name(form, case.fields | form.edit.update_cases.get(case.id, {})) or case.id
            rows.append((links.here(case=case.id, new=None), name, state, case is current))
        widgets.draw("evaluations", "cases", rows)
        widgets.draw("shell", "pager", paging, "cases")
    with right:
        if new:
            _new_case(form, new)
        elif current:
            _case(form, current)


def _name(form: Form, fields: dict[str, Any]) -> str:
    texts = (fields.get(name) for name in ("title", *form.opened.inputs))
    return as_text(next(filter(None, texts), ""))


def _add(form: Form) -> None:
    form.edit.add_cases.append({})
    links.update(new=len(form.edit.add_cases), case=None)


def _new_case(form: Form, number: int) -> None:
    fields = form.edit.add_cases[number - 1]

    def put(name: str, value: Any) -> None:
        fields[name] = value
        if value is None:
            del fields[name]

    def drop() -> None:
        del form.edit.add_cases[number - 1]
        form.pending.unreadable.clear()
        form.refresh()
        links.update(new=None)

    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.heading("New case")
        st.button("Remove", icon=":material/delete:", on_click=drop)
    known = form.opened.cases[0].fields if form.opened.cases else {}
    _fields(form, f"new/{number}", dict.fromkeys(["id", *known]) | fields, put)


def _case(form: Form, case: Case) -> None:
    updates, deleted = form.edit.update_cases, form.edit.delete_cases

    def put(name: str, value: Any) -> None:
        changes = updates.pop(case.id, {}) | {name: value}
        if value == case.get(name):
            del changes[name]
        if changes:
            updates[case.id] = changes

    with st.container(horizontal=True, vertical_alignment="center"):
        widgets.heading(case.id, case.place)
        if case.id in deleted:
            st.button("Keep", icon=":material/undo:", on_click=deleted.remove, args=[case.id])
        else:
            icon, off = ":material/delete:", form.locked
            st.button(
                "Delete case", icon=icon, on_click=deleted.append, args=[case.id], disabled=off
            )
    if case.id in deleted:
        widgets.text("This case will be deleted when you save.", muted=True)
    else:
        fields = {name: value for name, value in case.fields.items() if name != "id"}
        _fields(form, f"case/{case.id}", fields | updates.get(case.id, {}), put)


def _fields(form: Form, key: str, values: dict[str, Any], put: Callable[[str, Any], None]) -> None:
    spelt = {fold(name): name for name in values}

    def draw(name: str) -> None:
        text, read = _as_typed(name, values.get(name))
        keywords = form.field(f"{key}/{name}", lambda typed: put(name, read(typed)))
        shown = widgets.label(name.replace("_", " ").capitalize())
        if name in ("id", "title", "tags") and "\n" not in text:
            st.text_input(shown, text, placeholder=_HINTS.get(name), **keywords)
        else:
            st.text_area(shown, text, height="content", placeholder=_HINTS.get(name), **keywords)

    short = [name for name in ("id", "title", "tags") if name != "id" or name in values]
    for column, name in zip(st.columns(len(short)), short, strict=True):
        with column:
            draw(name)
    inputs = [spelt.get(fold(name), name) for name in form.opened.inputs]
    own = [name for name in values if name not in _HINTS or values[name]]
    first = [n for n in dict.fromkeys([*inputs, "expected", "checks", *own]) if n not in short]
    first = [n for n in first if n in (*inputs, "expected", "checks") or _is_text(form, n)]
    for name in first:
        draw(name)
    with st.expander("Conversation, tools and other fields"):
        for name in dict.fromkeys([*_HINTS, *values]):
            if name not in (*first, *short):
                draw(name)


def _is_text(form: Form, name: str) -> bool:
    """Whether the dataset has it as a column of text."""
    return any(isinstance(case.get(name), str) for case in form.opened.cases[:20])


def _as_typed(name: str, value: Any) -> tuple[str, Callable[[str], Any]]:
    """A value as text, and how to read that back. Text stays text, such as `007`."""

    def from_json(text: str) -> Any:
        try:
            return json.loads(text) if text.strip() else None
        except (ValueError, RecursionError) as error:
            if isinstance(value, int | float):
                return text
            raise InputError(f"{name}: this is not JSON. {error}") from None

    def split(separator: str) -> Callable[[str], Any]:
        return lambda text: [each.strip() for each in text.split(separator) if each.strip()] or None

    items = value if isinstance(value, list) else []
    is_list = not value or isinstance(value, list)
    for names, separator, gap in ((("tags",), ",", ", "), (_LINES, "\n", "\n")):
        if (
            name in names
            and is_list
            and all(isinstance(i, str) and separator not in i for i in items)
        ):
            return gap.join(items), split(separator)
    if value in (None, ""):
        return "", from_json if name in _JSON else lambda text: text or None
    if isinstance(value, str):
        return value, lambda text: text or None
    return widgets.as_text(value), from_json
