"""What the functions of the API share."""

from functools import lru_cache
from pathlib import Path

from evalake.evaluations.workspace import Workspace
from evalake.loops import run_sync as run_sync
from evalake.storage.store import Store

WorkspaceLike = Workspace | Path | str | None


def open_store(workspace: WorkspaceLike = None) -> Store:
    return _store(Workspace.find(workspace).store_path)


@lru_cache(maxsize=8)
def _store(path: Path) -> Store:
    return Store(path)
