"""What the functions of the API share."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import polars as pl

from evalake.errors import NotFoundError, suggest
from evalake.evaluations.workspace import Workspace, evaluation_name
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


def known_evaluation(name: str, workspace: WorkspaceLike, stored: Iterable[str] = ()) -> str:
    """The name of an evaluation that is among `stored`, has run, or has this file or name."""
    store = open_store(workspace)
    if name.casefold() in map(str.casefold, stored) or store.runs(name):
        return name
    try:
        return evaluation_name(Workspace.find(workspace).locate_one(name))
    except NotFoundError:
        hint = suggest(name, {run.evaluation for run in store.runs()})
        raise NotFoundError(f'No evaluation is named "{name}". {hint}') from None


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
    newest = entries.unique(key, keep="last").sort("created_at", descending=True)
    found = collect(newest, store.root / kind.table)
    if evaluation is None:
        return found
    name = known_evaluation(evaluation, workspace, found["evaluation"].unique())
    return found.filter(pl.col("evaluation").str.to_lowercase() == pl.lit(name.lower()))


@lru_cache(maxsize=8)
def _store(path: Path) -> Store:
    return Store(path)
