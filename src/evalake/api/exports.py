"""Saving runs and matrices as files."""

from collections.abc import Collection
from pathlib import Path

from evalake.api.common import WorkspaceLike, open_store
from evalake.api.comparisons import RunLike, select
from evalake.comparison.columns import require_results
from evalake.comparison.matrix import Matrix
from evalake.errors import InputError
from evalake.reports import matrices, runs
from evalake.reports.files import replacing

_OTHER_SPELLINGS = {".htm": ".html", ".markdown": ".md"}


def export_run(run: RunLike, path: Path | str, *, workspace: WorkspaceLike = None) -> Path:
    """Save a run, or `RUN:VARIANT`, as .html, .json, .jsonl, .xml (JUnit), .md, .csv or .zip."""
    path = Path(path)
    suffix = _suffix(path, [*runs.WRITERS, ".zip"])
    store = open_store(workspace)
    selection = select(store, run)
    require_results(selection.run)
    with replacing(path, "wb" if suffix == ".zip" else "w") as file:
        runs.WRITERS.get(suffix, runs.write_zip)(file, store, selection)
    return path


def export_matrix(matrix: Matrix, path: Path | str) -> Path:
    """Save every case that the matrix matches, on any page, as .csv, .json, .md or .html."""
    path = Path(path)
    write = matrices.WRITERS[_suffix(path, matrices.WRITERS)]
    with replacing(path) as file:
        write(file, matrix)
    return path


def _suffix(path: Path, valid: Collection[str]) -> str:
    suffix = _OTHER_SPELLINGS.get(path.suffix.lower(), path.suffix.lower())
    if suffix not in valid:
        raise InputError(f"{path}: the suffix picks the format. Use one of: {', '.join(valid)}")
    return suffix
