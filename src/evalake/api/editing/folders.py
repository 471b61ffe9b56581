"""Folders of evaluations."""

from contextlib import suppress
from pathlib import Path

from evalake.api.common import WorkspaceLike
from evalake.datasets.appending import locked
from evalake.errors import InputError, NotFoundError
from evalake.evaluations.editing.draft import Draft
from evalake.evaluations.editing.paths import folder_path, move, relinked, writing
from evalake.evaluations.workspace import Workspace


def list_folders(*, workspace: WorkspaceLike = None) -> list[str]:
    """The folders that hold an evaluation, and the empty ones. The top is ""."""
    found = Workspace.find(workspace)
    folders = {found.root, *(path.parent for path in found.evaluation_files())}
    for folder in list(folders):
        with suppress(OSError):
            shown = (each for each in folder.iterdir() if not each.name.startswith("."))
            folders |= {each for each in shown if each.is_dir() and not any(each.iterdir())}
    return sorted("" if each == found.root else found.relative(each) for each in folders)


def create_folder(folder: str, *, workspace: WorkspaceLike = None) -> str:
    found = Workspace.find(workspace)
    path = folder_path(found, folder)
    with writing(folder or "The folder"):
        path.mkdir(parents=True)
    return found.relative(path)


def rename_folder(folder: str, to: str, *, workspace: WorkspaceLike = None) -> str:
    """Rename or move it with all that it holds. Every evaluation's paths are kept valid."""
    found = Workspace.find(workspace)
    old, new = folder_path(found, folder), folder_path(found, to)
    if not folder or folder not in list_folders(workspace=found):
        raise NotFoundError(f'"{folder}" is not a folder of evaluations.')
    if new.exists() or new.is_relative_to(old):
        raise InputError(f'"{to}" is there already, or inside "{folder}".')

    def moved(path: Path) -> Path:
        return new / path.relative_to(old) if path.is_relative_to(old) else path

    with locked(found.root):
        paths = [path for path in found.evaluation_files() if not path.is_symlink()]
        drafts = [Draft.read(found, path) for path in paths]
        for draft in drafts:
            before, draft.path = draft.path.parent, moved(draft.path)
            if draft.document is not None:
                draft.hold(relinked(draft.document, before, draft.path.parent, moved))
        move(old, new)
        for draft in drafts:
            draft.save()
    return found.relative(new)


def delete_folder(folder: str, *, workspace: WorkspaceLike = None) -> None:
    """Only an empty one."""
    found = Workspace.find(workspace)
    if not folder or folder not in list_folders(workspace=found):
        raise NotFoundError(f'"{folder}" is not a folder of evaluations.')
    with writing(folder):
        folder_path(found, folder).rmdir()
