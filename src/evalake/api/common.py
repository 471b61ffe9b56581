"""What the functions of the API share."""

from functools import lru_cache
from pathlib import Path

from evalake.evaluations.workspace import Workspace
from evalake.records import Run
from evalake.records.change_tests import ChangeTest
from evalake.records.diagnoses import Diagnosis
from evalake.storage.store import Store

WorkspaceLike = Workspace | Path | str | None


def open_store(workspace: WorkspaceLike = None) -> Store:
    return _store(Workspace.find(workspace).store_path)


def file_of(made: Run | ChangeTest | Diagnosis, workspace: WorkspaceLike = None) -> Path:
    """The file of the evaluation that made it, found by its name once it has moved."""
    found = Workspace.find(workspace)
    own = found.root / (made.path or "")
    return own if own.is_file() else found.locate_one(made.evaluation)


@lru_cache(maxsize=8)
def _store(path: Path) -> Store:
    return Store(path)
