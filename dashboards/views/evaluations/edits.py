"""Unsaved changes: each browser tab keeps its own, for each evaluation, until they are saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import streamlit as st
from msgspec.structs import asdict, replace

from evalake.api import editing
from evalake.api.editing import Edit, Opened
from evalake.dashboards import context, links, widgets
from evalake.errors import InputError, KeyPath
from evalake.evaluations.editing.edit import by_path
from evalake.evaluations.editing.values import fingerprint, value_at, with_value


@dataclass
class Pending:
    version: str = ""
    """Of the files that the changes were made on."""
    edit: Edit = field(default_factory=Edit)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why a field, by its name, could not be understood."""
    round: int = 0
    """Counts saves and discards, after which fields start afresh."""
    previewed: tuple[str, str] = ("", "")

    @property
    def complete(self) -> Edit:
        """Without new cases that are still blank."""
        return replace(self.edit, add_cases=list(filter(None, self.edit.add_cases)))

    @property
    def changed(self) -> bool:
        return self.complete != Edit() or bool(self.unreadable)


def opened(file: str) -> Opened:
    workspace = context.workspace()
    return _opened(file, editing.evaluation_version(file, workspace=workspace))


# The version does not cover the code that an evaluation names, so this is kept only briefly.
@st.cache_resource(show_spinner=False, max_entries=8, ttl=30)
def _opened(file: str, version: str) -> Opened:
    return editing.open_evaluation(file, workspace=context.workspace())


def unsaved_paths() -> set[str]:
    return {path for path, each in st.session_state.get("edits", {}).items() if each.changed}


def tell(path: str, message: str) -> None:
    """Shown once, when the evaluation is next drawn."""
    st.session_state[f"told-{path}"] = message


class Form:
    """The fields of one evaluation. What is typed goes into its `Pending` at once."""

    def __init__(self, opened: Opened) -> None:
        self.opened = opened
        self.pending: Pending = st.session_state.setdefault("edits", {}).setdefault(
            opened.path, Pending()
        )
        self.edit, self.changed = self.pending.edit, self.pending.changed
        if not self.changed:
            self.pending.version = opened.version
        self.locked = context.read_only() or self.edit.text is not None
        self.settings = opened.settings
        for at, value in by_path(self.edit.keys).items():
            self.settings = with_value(self.settings, at, value)

    def field(self, name: str, put: Callable[[Any], None]) -> dict[str, Any]:
        """Keywords for a widget whose new value goes to `put`, which may raise `InputError`."""
        key = f"mono-{name}" if name.startswith(("file", "graders")) else f"edit-{name}"
        key += f"-{self.opened.path}-{self.pending.version}-{self.pending.round}"

        def changed() -> None:
            self.pending.unreadable.pop(name, None)
            try:
                put(st.session_state[key])
            except InputError as error:
                self.pending.unreadable[name] = str(error)

        return {"key": key, "on_change": changed, "disabled": self.locked}

    def setting(
        self, at: KeyPath, read: Callable[[Any], Any] = lambda same: same
    ) -> dict[str, Any]:
        return self.field("/".join(map(str, at)), lambda value: self.set(at, read(value)))

    def get(self, at: KeyPath, default: Any = None) -> Any:
        value = value_at(self.settings, at)
        return default if value is None else value

    def set(self, at: KeyPath, value: Any) -> None:
        """An empty value removes the key."""
        value, keys = None if value == "" else value, self.edit.keys
        for key in [key for key in keys if key[: len(at)] == at]:
            del keys[key]
        within = any(at[: len(key)] == key for key in keys)
        if within or fingerprint(value) != fingerprint(value_at(self.opened.settings, at)):
            keys[at] = value

    def refresh(self) -> None:
        self.pending.round += 1

    def buttons(self) -> tuple[bool, bool]:
        """Whether Save and Discard were pressed."""
        discarding = st.button("Discard", disabled=not self.changed)
        # Never disabled for want of changes: pressing it is what ends the typing of one.
        saving = st.button(
            "Save\\*" if self.changed else "Save",
            key="save",
            type="primary" if self.changed else "secondary",
            disabled=context.read_only(),
        )
        return saving, discarding

    def status(self, saving: bool, discarding: bool) -> None:
        """Save or discard; else say what the changes will cost, or what is wrong with them."""
        if told := st.session_state.pop(f"told-{self.opened.path}", None):
            widgets.notice(told, "good")
        if discarding:
            self._start_afresh()
        if not self.changed:
            return
        with widgets.errors():
            for cause in self.pending.unreadable.values():
                raise InputError(cause)
            if self.pending.version != self.opened.version:
                self._conflict()
            elif saving:
                self._save()
            else:
                widgets.draw("evaluations", "pending", self._preview())

    def _conflict(self) -> None:
        is_text = self.edit.text is not None
        widgets.notice(
            "This evaluation was changed elsewhere, so your changes have not been saved. "
            + ("Copy what you need, then press Discard." if is_text else "Discard them, or:"),
            "warn",
        )
        if not is_text and st.button("Keep my changes on top of the new version"):
            self.pending.version = self.opened.version
            st.rerun()

    def _preview(self) -> str:
        edit = self.pending.complete
        state = str((self.opened.version, asdict(edit)))
        if self.pending.previewed[0] != state:
            impact = editing.preview_edit(
                self.opened.path, edit, trusted=edit.text is not None, workspace=context.workspace()
            )
            self.pending.previewed = state, impact.summary
        return self.pending.previewed[1]

    def _save(self) -> None:
        edit = self.pending.complete
        saved = editing.save_edit(
            self.opened.path,
            edit,
            version=self.pending.version,
            trusted=edit.text is not None,
            workspace=context.writable_workspace(),
        )
        tell(saved.path, " ".join(["Saved.", saved.impact.summary, *saved.grading_warnings]))
        if saved.added_ids:
            links.update(case=saved.added_ids[-1], new=None)
        self._start_afresh()

    def _start_afresh(self) -> None:
        st.session_state["edits"][self.opened.path] = Pending(round=self.pending.round + 1)
        st.rerun()
