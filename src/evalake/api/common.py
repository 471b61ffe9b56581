"""What the functions of the API share."""

from functools import lru_cache
from pathlib import Path

import polars as pl

from evalake.evaluations.workspace import Workspace
from evalake.records import Entry, Run
from evalake.records.change_tests import ChangeTest
from evalake.records.diagnoses import Diagnosis
from evalake.storage.files import collect
from evalake.storage.store import Store

WorkspaceLike = Workspace | Path | str | None


def open_store(workspace: WorkspaceLike = None) -> Store:
    return _store(Workspace.find(workspace).store_path)


def file_of(made: Run | ChangeTest | Diagnosis, workspace: WorkspaceLike = None) -> Path:
    """The file of the evaluation that made it, found by its name once it has moved."""
    found = Workspace.find(workspace)
    own = found.root / (made.path or "")
    return own if own.is_file() else found.locate_one(made.evaluation)


def newest_entries(
    kind: type[Entry],
    key: str,
    evaluation: str | None,
    workspace: WorkspaceLike,
    *columns: str | pl.Expr,
) -> pl.DataFrame:
    """The entry that holds for each value of `key`, newest first: all, or one evaluation's."""
    store = open_store(workspace)
    entries = store.scan_entries(kind).select(columns or pl.all())
    if evaluation is not None:
        entries = entries.filter(
            pl.col("evaluation").str.to_lowercase() == pl.lit(evaluation.lower())
        )
    newest = entries.unique(key, keep="last").sort("created_at", descending=True)
    return collect(newest, store.root / kind.table)


@lru_cache(maxsize=8)
def _store(path: Path) -> Store:
    return Store(path)
