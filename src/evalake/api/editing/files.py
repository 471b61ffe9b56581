"""Evaluation files: create, rename, move, duplicate, delete and undo."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.editing import read_draft, require_version
from evalake.datasets.appending import locked
from evalake.errors import InputError, NotFoundError
from evalake.evaluations.editing.draft import Draft
from evalake.evaluations.editing.edit import Edit, Key, apply_edit, by_path
from evalake.evaluations.editing.paths import folder_path, inside, move, relinked, slug, writing
from evalake.evaluations.editing.secrets import forget_unused, save_secrets
from evalake.evaluations.editing.text import to_yaml
from evalake.evaluations.editing.values import as_data
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.records import Baseline, new_id, now
from evalake.storage.files import write_atomically
from evalake.storage.writer import create_store


class Placed(Struct, kw_only=True):
    """Where an evaluation now is."""

    name: str
    path: str
    version: str
    note: str = ""
    """What became of its history or its files."""


class Deleted(Struct, kw_only=True):
    undo_id: str
    name: str
    path: str
    deleted_at: datetime


def create_evaluation(
    name: str,
    settings: Mapping[str, Any],
    cases: Sequence[Mapping[str, Any]] = (),
    *,
    folder: str = "",
    secrets: Mapping[Key, str] | None = None,
    trusted: bool = False,
    workspace: WorkspaceLike = None,
) -> Placed:
    """Write `NAME.yaml` and, unless the settings name a dataset, `datasets/NAME.jsonl`."""
    found = Workspace.find(workspace)
    with locked(found.root):
        name = _free_name(name, found)
        path = _free_path(folder_path(found, folder) / f"{slug(name)}.yaml")
        document, others = {"name": name}, {}
        if "dataset" not in settings:
            dataset = _free_path(inside(found, path.parent / "datasets" / f"{path.stem}.jsonl"))
            document["dataset"] = Path(os.path.relpath(dataset, path.parent)).as_posix()
            rows = as_data(list(map(dict, cases)))
            others[dataset] = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        elif cases:
            raise InputError("Give cases or a dataset, not both.")
        document = document | as_data(dict(settings)) | {"name": name}
        draft = Draft(found, path, to_yaml(document) + "\n", others)
        edit = Edit(secrets=dict(secrets or {}))
        evaluation, tickets = apply_edit(draft, None, edit, trusted, None)
        save_secrets(evaluation, tickets, by_path(edit.secrets))
        draft.save()
    return _placed(draft, _inherited(name, found))


def rename_evaluation(
    file: str | Path, name: str, *, version: str | None = None, workspace: WorkspaceLike = None
) -> Placed:
    """Give it a new name, and its file too if that was named after it.

    Finished runs never change, so they keep the old name. Its baselines are carried over.
    """
    with _editing(file, version, workspace) as draft:
        old, before = evaluation_name(draft.path), draft.path
        name = _free_name(name, draft.workspace, but=before)
        draft.change({("name",): name})
        if slug(before.stem) == slug(old) != slug(name):
            draft.path = _free_path(before.with_stem(slug(name)))
        _save_from(before, draft)
    if old.casefold() == name.casefold():
        return _placed(draft)
    store = open_store(draft.workspace)
    newest = {
        (each.name, each.environment): each
        for each in store.entries(Baseline)
        if each.evaluation.casefold() == old.casefold()
    }
    notes = [_inherited(name, draft.workspace)]
    if runs := len(store.runs(old)):
        notes.append(f'Its earlier runs ({runs:,}) stay under "{old}", so trends start afresh.')
    if newest:
        store.append(*(replace(b, evaluation=name, created_at=now()) for b in newest.values()))
        notes.append("Its baselines were carried over, so change tests go on as before.")
    return _placed(draft, " ".join(filter(None, notes)))


def move_evaluation(
    file: str | Path, folder: str, *, version: str | None = None, workspace: WorkspaceLike = None
) -> Placed:
    """Move its file. The files that it names stay where they are, and it keeps its history."""
    with _editing(file, version, workspace) as draft:
        before, path = draft.path, folder_path(draft.workspace, folder) / draft.path.name
        if path != before:
            if os.path.lexists(path):
                raise InputError(f"{draft.workspace.relative(path)} is there already.")
            _relocate(draft, path)
            _save_from(before, draft)
    return _placed(draft)


def duplicate_evaluation(
    file: str | Path,
    name: str | None = None,
    *,
    folder: str | None = None,
    workspace: WorkspaceLike = None,
) -> Placed:
    """A copy with no history. It shares the dataset and prompt files, so their cases line up."""
    with _editing(file, None, workspace) as draft:
        found, old = draft.workspace, evaluation_name(draft.path)
        if name is None:
            taken = {evaluation_name(path).casefold() for path in found.evaluation_files()}
            copies = (f"{old[:80]} copy" + f" {n}" * (n > 1) for n in count(1))
            name = next(each for each in copies if each.casefold() not in taken)
        name = _free_name(name, found)
        parent = draft.path.parent if folder is None else folder_path(found, folder)
        _relocate(draft, _free_path(parent / f"{slug(name)}{draft.path.suffix}"))
        draft.change({("name",): name})
        draft.save()
    shared = ", ".join(sorted({found.relative(path) for path in draft.files().values()}))
    return _placed(draft, shared and f'It shares {shared} with "{old}".')


def delete_evaluation(
    file: str | Path,
    *,
    version: str | None = None,
    forget_secrets: bool = False,
    workspace: WorkspaceLike = None,
) -> Deleted:
    """Delete its file, until `undo_delete`. Its dataset, prompt files and runs stay."""
    with _editing(file, version, workspace) as draft:
        deleted = Deleted(
            undo_id=new_id("deleted"),
            name=evaluation_name(draft.path),
            path=draft.name,
            deleted_at=now(),
        )
        create_store(open_store(draft.workspace))
        note, kept = _trash(draft.workspace, deleted.undo_id)
        write_atomically(note, msgspec.json.encode(deleted))
        move(draft.path, kept)
        if forget_secrets:
            forget_unused(draft.text, draft.workspace)
    return deleted


def undo_delete(undo_id: str, *, workspace: WorkspaceLike = None) -> Placed:
    found = Workspace.find(workspace)
    with locked(found.root):
        note, kept = _trash(found, undo_id)
        if not (note.is_file() and kept.is_file()):
            raise NotFoundError(f'There is nothing to undo for "{undo_id}".')
        deleted = msgspec.json.decode(note.read_bytes(), type=Deleted)
        _free_name(deleted.name, found)
        path = _free_path(inside(found, deleted.path))
        move(kept, path)
        note.unlink()
    return _placed(Draft.read(found, path))


def list_deleted(*, workspace: WorkspaceLike = None) -> list[Deleted]:
    """Newest first."""
    notes = _trash(Workspace.find(workspace), "deleted-0")[0].parent.glob("deleted-*.json")
    deleted = [msgspec.json.decode(note.read_bytes(), type=Deleted) for note in notes]
    return sorted(deleted, key=lambda each: each.deleted_at, reverse=True)


@contextmanager
def _editing(file: str | Path, version: str | None, workspace: WorkspaceLike) -> Iterator[Draft]:
    with locked(Workspace.find(workspace).root):
        draft = read_draft(file, workspace)
        require_version(draft, version)
        yield draft


def _relocate(draft: Draft, path: Path) -> None:
    """Refused when it would load no longer, as when a variable holds a path."""
    worked = False
    with suppress(InputError):
        worked = bool(draft.load())
    made = [each for each in (path.parent, *path.parent.parents) if not each.exists()]
    try:
        with writing(draft.name):
            path.parent.mkdir(parents=True, exist_ok=True)  # `..` only leads out of a real folder
        draft.hold(relinked(draft.document, draft.path.parent, path.parent, lambda same: same))
        draft.path = path
        if worked:
            draft.load()
    except InputError as error:
        for folder in filter(Path.is_dir, made):
            folder.rmdir()
        raise InputError(f"It would not work from there, so nothing was done. {error}") from None


def _save_from(before: Path, draft: Draft) -> None:
    if draft.path != before:
        move(before, draft.path)
    draft.save()


def _free_name(name: str, workspace: Workspace, but: Path | None = None) -> str:
    name = name.strip()
    if not 0 < len(name) <= 100 or not name.isprintable() or re.search(r"(?i)[:/\\]|^last$", name):
        raise InputError('A name has 1 to 100 characters, no ":" or slash, and is not "last".')
    for path in workspace.evaluation_files():
        if path != but and evaluation_name(path).casefold() == name.casefold():
            raise InputError(f'{workspace.relative(path)} is named "{name}" already.')
    return name


def _free_path(path: Path) -> Path:
    numbered = (path.with_stem(path.stem + f"-{n}" * (n > 1)) for n in count(1))
    return next(each for each in numbered if not os.path.lexists(each))


def _inherited(name: str, workspace: Workspace) -> str:
    runs = len(open_store(workspace).runs(name))
    return f'It takes over the history stored under "{name}" (runs: {runs:,}).' if runs else ""


def _trash(workspace: Workspace, undo_id: str) -> tuple[Path, Path]:
    """The note of what was deleted, and the file itself."""
    if not re.fullmatch(r"deleted-[\w-]{1,60}", undo_id, re.ASCII):
        raise NotFoundError(f'There is nothing to undo for "{undo_id}".')
    note = workspace.store_path / "trash" / f"{undo_id}.json"
    return note, note.with_suffix(".file")


def _placed(draft: Draft, note: str = "") -> Placed:
    name = evaluation_name(draft.path)
    return Placed(name=name, path=draft.name, version=draft.version(), note=note)
