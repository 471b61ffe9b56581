"""Evaluations: the workspace's files by folder, and one of them to run and edit."""

from collections.abc import Callable
from pathlib import PurePosixPath

import streamlit as st

from evalake.api.editing import Opened, files
from evalake.api.editing.folders import create_folder, delete_folder, list_folders, rename_folder
from evalake.api.history import list_runs
from evalake.dashboards import context, jobs, links, runs, widgets
from evalake.dashboards.views.evaluations import cases, edits, settings
from evalake.evaluations.workspace import evaluation_name
from evalake.reports.text import plural

TABS = {
    "runs": "Runs",
    "cases": "Cases",
    "variants": "Variants",
    "graders": "Graders",
    "gate": "Gate",
    "file": "File",
}
_EDITORS = {
    "cases": cases.cases,
    "variants": settings.variants,
    "graders": settings.graders,
    "gate": settings.gate,
}
RUNS_PER_PAGE = 20

Folders = dict[str, list[tuple[str, str]]]
"""The path and name of each evaluation, by folder."""


def page() -> None:
    workspace = context.workspace()
    folders: Folders = {name: [] for name in list_folders(workspace=workspace)}
    for path in workspace.evaluation_files():
        shown = workspace.relative(path)
        folders.setdefault(_folder_of(shown), []).append((shown, evaluation_name(path)))
    paths = [path for listed in folders.values() for path, _ in listed]
    folder = links.param("folder")
    file = None if folder else links.param("file") or next(iter(paths), None)
    left, right = st.columns([2, 9], gap="medium")
    with left:
        widgets.heading("Evaluations")
        widgets.draw("evaluations", "tree", folders, file, folder, edits.unsaved_paths())
        if not context.read_only():
            _new()
            _deleted()
    with right, widgets.errors():
        with st.container():
            _undo()
        if folder:
            _folder(folder, folders)
        elif file:
            _evaluation(edits.opened(file), folders)
        else:
            hint = "An evaluation is one file: your cases, what answers them, and the gate."
            widgets.empty("No evaluations yet", hint, "evalake init", setup=True)


def _evaluation(opened: Opened, folders: Folders) -> None:
    links.pin(file=opened.path)
    form = edits.Form(opened)
    with st.container(horizontal=True, vertical_alignment="center"):
        place = " › ".join(["Evaluations", *PurePosixPath(opened.path).parent.parts, opened.name])
        widgets.header(opened.name, opened.path, plural(len(opened.cases), "case"), eyebrow=place)
        saving, discarding = form.buttons()
        act = _menu(opened, folders, form.changed)
    jobs.launcher(opened, unsaved=form.changed)
    with st.container(gap="xsmall"):  # always there, so that the fields below keep their place
        if act:
            with widgets.errors():
                act()
        form.status(saving, discarding)
        if opened.problem and not form.changed:
            widgets.notice(opened.problem, "bad")
        jobs.latest(opened.name)
    tab = widgets.tabs(TABS)
    if tab == "runs":
        _runs(opened.name)
    elif tab == "file":
        settings.file(form)
    elif not opened.prompts:
        widgets.empty("This file cannot be read", "Repair it on the File tab.")
    else:
        _EDITORS[tab](form)


def _runs(name: str) -> None:
    listed = list_runs(name, workspace=context.workspace())
    if listed.is_empty():
        return widgets.empty("No runs yet", "Press Run to answer and grade every case.")
    return runs.table(listed, RUNS_PER_PAGE)


def _menu(opened: Opened, folders: Folders, unsaved: bool) -> Callable[[], None] | None:
    """Returns what was asked for."""
    path, version, key = opened.path, opened.version, f"{opened.path}-{opened.version}"
    writable, asked = context.writable_workspace, None
    if context.read_only():
        return None
    with st.popover("More", disabled=unsaved, key=f"more-{key}"):
        with st.form(f"rename-{key}", border=False, width=340):
            name = st.text_input("Name", opened.name)
            st.caption("Its baselines follow it. Earlier runs stay under the old name.")
            if st.form_submit_button("Rename", width="stretch"):
                asked = "rename"
        with st.form(f"move-{key}", border=False):
            names = list(folders)
            here = names.index(_folder_of(path)) if _folder_of(path) in names else 0
            folder = st.selectbox("Folder", names, here, format_func=lambda n: n or "(top)")
            if st.form_submit_button("Move", width="stretch"):
                asked = "move"
        with st.container(horizontal=True):
            if st.button("Duplicate", icon=":material/content_copy:", width="stretch"):
                asked = "duplicate"
            if st.button("Delete", icon=":material/delete:", width="stretch"):
                asked = "delete"

    def act() -> None:
        if asked == "delete":
            deleted = files.delete_evaluation(path, version=version, workspace=writable())
            st.session_state["deleted"] = deleted
            links.go("evaluations")
        elif asked == "rename":
            _show(files.rename_evaluation(path, name, version=version, workspace=writable()))
        elif asked == "move":
            _show(files.move_evaluation(path, folder, version=version, workspace=writable()))
        else:
            _show(files.duplicate_evaluation(path, workspace=writable()))

    return act if asked else None


def _show(placed: files.Placed) -> None:
    edits.tell(placed.path, f'"{placed.name}" is at {placed.path}. {placed.note}')
    links.go("evaluations", file=placed.path)


def _new() -> None:
    if st.button("New evaluation", icon=":material/add:", width="stretch"):
        links.go("setup", tab="setup")
    key = f"new-folder-{links.param('folder')}"
    with st.popover("New folder", width="stretch", key=key):
        with st.form("new-folder", border=False, width=280):
            name = st.text_input("Folder name")
            asked = st.form_submit_button("Create")
        if asked:
            with widgets.errors():
                made = create_folder(name, workspace=context.writable_workspace())
                links.go("evaluations", folder=made)


def _undo() -> None:
    """Offered until something else is opened."""
    if links.param("file") or links.param("folder"):
        st.session_state.pop("deleted", None)
    if deleted := st.session_state.get("deleted"):
        with st.container(horizontal=True, vertical_alignment="top"):
            widgets.notice(f'Deleted "{deleted.name}". Its cases and runs are kept.')
            asked = st.button("Undo", icon=":material/undo:")
        if asked:
            _restore(deleted.undo_id)


def _deleted() -> None:
    if deleted := files.list_deleted(workspace=context.workspace())[:10]:
        key = f"deleted-{len(deleted)}"
        with st.popover("Deleted", width="stretch", key=key):
            for each in deleted:
                if st.button(f"Restore {widgets.label(each.name)}", key=each.undo_id):
                    _restore(each.undo_id)


def _restore(undo_id: str) -> None:
    with widgets.errors():
        _show(files.undo_delete(undo_id, workspace=context.writable_workspace()))


def _folder(folder: str, folders: Folders) -> None:
    if folder not in folders:
        return widgets.empty("No such folder", "It may have been renamed or deleted.")
    count, locked = len(folders[folder]), context.read_only()
    widgets.header(folder, plural(count, "evaluation"), eyebrow="Evaluations › folder")
    if not count:
        widgets.text("To put an evaluation here, open it and choose More, then Move.", muted=True)
    with st.form(f"folder-{folder}", width=480):
        name = st.text_input("Folder name", folder, disabled=locked)
        st.caption("Everything in it moves, and the paths in evaluations are kept valid.")
        with st.container(horizontal=True):
            renaming = st.form_submit_button("Rename folder", disabled=locked)
            deleting = st.form_submit_button("Delete folder", disabled=locked or count > 0)
    if renaming:
        renamed = rename_folder(folder, name, workspace=context.writable_workspace())
        links.go("evaluations", folder=renamed)
    if deleting:
        delete_folder(folder, workspace=context.writable_workspace())
        links.go("evaluations")
    return None


def _folder_of(path: str) -> str:
    return path.rpartition("/")[0]
