"""Copying a shipped workspace into a folder of the user's."""

from pathlib import Path
from typing import Literal

from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace

SAMPLE_FOLDER = "evalake-demo"
SAMPLE_FILE = "support.yaml"
STARTER_FILE = "evaluation.yaml"


def sample_workspace(folder: Path | None = None) -> Workspace:
    """In `folder`; else here when here is empty or already the sample; else in a new folder."""
    here = Path.cwd()
    if folder is None:
        is_free = all(path.name.startswith(".") for path in here.iterdir())
        folder = here if is_free or _is_sample(here) else here / SAMPLE_FOLDER
    _copy("sample", folder, keep_existing=_is_sample(folder))
    return Workspace.find(folder)


def starter_workspace(folder: Path) -> list[Path]:
    """The files that were made."""
    return _copy("starter", folder, keep_existing=False)


def _is_sample(folder: Path) -> bool:
    bot = folder / "bot.py"
    return bot.is_file() and b"ships with evalake" in bot.read_bytes()


def _copy(name: Literal["sample", "starter"], folder: Path, keep_existing: bool) -> list[Path]:
    shipped = Path(__file__).parent / name
    sources = [p for p in sorted(shipped.rglob("*")) if p.is_file() and p.suffix != ".pyc"]
    copies = {folder / source.relative_to(shipped): source for source in sources}
    taken = [path for path in copies if path.exists()]
    if taken and not keep_existing:
        raise InputError(f"{taken[0]} already exists, and is left as it is. Name an empty folder.")
    made = [path for path in copies if path not in taken]
    try:
        for path in made:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(copies[path].read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    return made
