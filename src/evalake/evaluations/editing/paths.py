"""Paths: keeping edits inside the workspace, and the files that an evaluation names."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evalake.errors import InputError, KeyPath, NotFoundError, suggest
from evalake.evaluations.editing.values import value_at, with_value
from evalake.evaluations.workspace import SKIPPED_FOLDERS, Workspace, evaluation_name

GRADER_KEYS = ("graders", "evaluators", "assertions")

_MAX_NAME_BYTES = 200
_NOT_RELATIVE = re.compile(r"(?i)https?://|[/~]|\$\{")


def inside(workspace: Workspace, path: str | Path) -> Path:
    """The real path, which must be in the workspace, and in no hidden folder such as `.git`."""
    too_long = any(
        len(part.encode(errors="replace")) > _MAX_NAME_BYTES for part in Path(path).parts
    )
    if too_long or len(str(path)) > 1_000 or not str(path).isprintable() or "\\" in str(path):
        raise InputError(f"{str(path)[:100]!r} cannot be a file's name.")
    real = Path(os.path.realpath(workspace.root / path))
    if not real.is_relative_to(workspace.root):
        raise InputError(f"{workspace.relative(Path(path))} is outside the workspace.")
    hidden = any(part.startswith(".") for part in real.relative_to(workspace.root).parts)
    if hidden or real.is_relative_to(workspace.store_path):
        raise InputError(f"{workspace.relative(real)} is hidden, and no part of an evaluation.")
    return real


def locate(workspace: Workspace, name: str | Path) -> Path:
    """The evaluation with this path from the workspace, or this name. It is never outside."""
    files = [p for p in workspace.evaluation_files() if p.resolve().is_relative_to(workspace.root)]
    found = [path for path in files if Path(name) in (path, path.relative_to(workspace.root))]
    if not found:
        names = {path: evaluation_name(path) for path in files}
        wanted = str(name).casefold()
        found = [path for path in files if names[path].casefold() == wanted]
        found = found or [path for path in files if path.stem.casefold() == wanted]
        if not found:
            hint = suggest(str(name), names.values())
            raise NotFoundError(f'The workspace has no evaluation "{name}". {hint}')
    if len(found) > 1:
        listed = ", ".join(map(workspace.relative, found))
        raise InputError(f'Several evaluations are named "{name}": {listed}. Give the path.')
    return inside(workspace, found[0])


@contextmanager
def writing(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name}: {error.strerror}.") from None


def move(source: Path, target: Path) -> None:
    with writing(source.name):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)


def folder_path(workspace: Workspace, folder: str) -> Path:
    path = inside(workspace, folder.strip())
    if not SKIPPED_FOLDERS.isdisjoint(path.relative_to(workspace.root).parts):
        raise InputError(f'Evaluations are not looked for in "{folder}". Choose another name.')
    return path


def slug(name: str) -> str:
    """A name as part of a file's."""
    return "-".join(re.findall(r"\w+", name.lower()))[:40].strip("-") or "evaluation"


def named_files(document: Any) -> Iterator[tuple[KeyPath, str]]:
    """Each setting that holds a path from the evaluation's folder, with its text."""
    places: list[KeyPath] = [("dataset",), ("dataset", "path")]
    variants = value_at(document, ("variants",))
    for name in variants if isinstance(variants, dict) else ():
        for keys in (["system_file"], ["python"], ["recorded"], ["recorded", "path"]):
            places.append(("variants", name, *keys))
    for key in GRADER_KEYS:
        graders = value_at(document, (key,))
        indexes = [(i,) for i in range(len(graders))] if isinstance(graders, list) else [()]
        places += [(key, *index, "function") for index in indexes]
    for at in places:
        if isinstance(text := value_at(document, at), str):
            yield at, text


def relinked(document: Any, before: Path, after: Path, moved: Callable[[Path], Path]) -> Any:
    """The settings of an evaluation that goes from one folder to another.

    `moved` says where each file that it names will be.
    """

    def relink(text: str) -> str:
        target = moved(Path(os.path.normpath(before / text)))
        if _NOT_RELATIVE.match(text) or target == Path(os.path.normpath(after / text)):
            return text
        return Path(os.path.relpath(target, after)).as_posix()

    for at, text in named_files(document):
        if at[-1] in ("python", "function"):
            file, colon, function = text.rpartition(":") if ":" in text else (text, "", "")
            module = f"{file.replace('.', '/')}.py"
            if not file.endswith(".py") and (before / module).is_file():
                file = module if relink(module) != module else file
            if file.endswith(".py"):
                document = with_value(document, at, f"{relink(file)}{colon}{function}")
        else:
            document = with_value(document, at, relink(text))
    for key in GRADER_KEYS:
        graders = value_at(document, (key,))
        for index in range(len(graders)) if isinstance(graders, list) else ():
            if command := value_at(graders, (index, "command")):
                command = _relinked_command(command, before, relink)
                document = with_value(document, (key, index, "command"), command)
    return document


def _relinked_command(command: Any, before: Path, relink: Callable[[str], str]) -> Any:
    def word(text: Any) -> Any:
        if not isinstance(text, str) or not os.path.isfile(before / text):  # noqa: PTH113 (never raises)
            return text
        new = relink(text)
        return f"./{new}" if "/" in text and "/" not in new else new  # else the PATH is searched

    if isinstance(command, list):
        return list(map(word, command))
    return re.sub(r"""[^\s"']+""", lambda found: word(found[0]), str(command))
