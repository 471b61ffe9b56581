"""A workspace: a folder of evaluation files, with a store."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evalake.errors import InputError, NotFoundError, suggest
from evalake.parsing.files import ENCODING, read_text
from evalake.parsing.text import as_text, fold
from evalake.parsing.yaml import load_yaml, plain

STORE_FOLDER = ".evalake"
SUFFIXES = (".yaml", ".yml", ".json")

SKIPPED_FOLDERS = {"node_modules", "venv", "build", "dist", "site-packages", "__pycache__"}
_KEYS = "dataset|variants|graders|evaluators|assertions"
# Read from the text, so that an evaluation with a syntax error is still found, and reported.
_YAML_KEY = re.compile(rf"""^["']?({_KEYS})["']?\s*:""", re.IGNORECASE | re.MULTILINE)
_JSON_KEY = re.compile(rf'"({_KEYS})"\s*:', re.IGNORECASE)
_OUTER_KEY = re.compile(r'^(?: {2}| {4}|\t)"dataset"\s*:', re.MULTILINE)
_MAX_SNIFFED_BYTES = 1 << 20


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Workspace | Path | str | None = None) -> Workspace | Self:
        """The folder given; else the nearest one, from here upwards, that has a store; else here.

        The search stops at the top of a git repository.
        """
        if isinstance(start, Workspace):
            return start
        if start is not None:
            return cls(Path(start).resolve())
        here = Path.cwd()
        for folder in (here, *here.parents):
            if (folder / STORE_FOLDER).is_dir():
                return cls(folder)
            if (folder / ".git").exists():
                break
        return cls(here)

    @property
    def store_path(self) -> Path:
        chosen = os.environ.get("EVALAKE_STORE")
        return Path(chosen).expanduser().resolve() if chosen else self.root / STORE_FOLDER

    def evaluation_files(self, folder: Path | None = None) -> list[Path]:
        """Every evaluation file under the folder, valid or not."""
        found = []
        for parent, folders, names in os.walk(folder or self.root):
            folders[:] = [f for f in folders if not f.startswith(".") and f not in SKIPPED_FOLDERS]
            found += [Path(parent, name) for name in names if name.lower().endswith(SUFFIXES)]
        return sorted(path for path in found if is_evaluation(path))

    def locate(self, name: str | Path) -> list[Path]:
        """The files that a path, a folder of evaluations or an evaluation's name stands for."""
        paths = (
            [Path(name), self.root / name]
            if Path.cwd().is_relative_to(self.root)
            else [self.root / name, Path(name)]
        )
        if file := next((path for path in paths if os.path.isfile(path)), None):  # noqa: PTH113 (never raises)
            return [file.resolve()]
        folder = next((path for path in paths if os.path.isdir(path)), None)  # noqa: PTH112
        if folder and (found := self.evaluation_files(folder.resolve())):
            return found
        names = {path: evaluation_name(path) for path in self.evaluation_files()}
        wanted = str(name).casefold()
        found = [path for path in names if names[path].casefold() == wanted]
        found = found or [path for path in names if path.stem.casefold() == wanted]
        if len(found) > 1:
            listed = ", ".join(map(self.relative, found))
            raise InputError(f'Several evaluations are named "{name}": {listed}. Give the path.')
        if not found:
            valid = map(self.relative, names) if Path(name).suffix in SUFFIXES else names.values()
            hint = suggest(str(name), valid) if names else "Make one with: evalake init"
            raise NotFoundError(f'No evaluation file, folder of them or name "{name}". {hint}')
        return found

    def locate_one(self, name: str | Path) -> Path:
        first, *others = self.locate(name)
        if others:
            raise InputError(
                f'"{name}" holds several evaluations. Name one, such as {self.relative(first)}.'
            )
        return first

    def relative(self, path: Path) -> str:
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()


def evaluation_name(path: Path) -> str:
    """Its name, even when the file is invalid."""
    try:
        return name_in(load_yaml(read_text(path), str(path)), path)
    except InputError:
        return path.stem


def name_in(document: Any, path: Path) -> str:
    """Its `name`, else the file's."""
    settings = document if isinstance(document, dict) else {}
    name = next((value for key, value in settings.items() if fold(key) == "name"), None)
    return ("" if name is None else as_text(plain(name, as_text=True))).strip() or path.stem


def is_evaluation(path: Path) -> bool:
    try:
        with path.open(encoding=ENCODING, errors="replace") as file:
            # Without its zeros a UTF-16 file is found, and refused by name, not passed over.
            text = file.read(_MAX_SNIFFED_BYTES).replace("\0", "").lstrip("\ufffd")
    except OSError:
        return False
    is_json = path.suffix.lower() == ".json"
    if not is_json and not text.lstrip().startswith("{"):
        return bool(_YAML_KEY.search(text))
    if not _JSON_KEY.search(text) or text.lstrip().startswith("["):
        return False
    try:
        document = load_yaml(text, path.name)
    except InputError:  # it is listed so that its mistake is shown, unless it is only cut short
        return not is_json or (len(text) < _MAX_SNIFFED_BYTES and bool(_OUTER_KEY.search(text)))
    # Exported runs and JSON Schemas mention these keys too, but at other levels.
    keys = set(map(fold, document)) if isinstance(document, dict) else set()
    return bool(keys & {"dataset", "evaluators", "assertions"}) and not keys & {"runid", "testid"}
