"""Looking at a dataset, and adding to it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evalake.api.common import WorkspaceLike
from evalake.datasets import Added, DatasetSpec, append_row, append_rows, load_cases
from evalake.errors import InputError
from evalake.evaluations.editing.paths import inside
from evalake.evaluations.workspace import Workspace
from evalake.records import Case


def read_dataset(
    dataset: str | Path, *, workspace: WorkspaceLike = None, **options: Any
) -> list[Case]:
    """The cases of a file or URL. `options` are those of `dataset`, such as `sheet`."""
    spec = DatasetSpec.of(str(dataset))
    where = {"url": spec.url} if spec.url else {"path": str(dataset_path(dataset, workspace))}
    return load_cases(DatasetSpec.of(where | options), Path())


def add_case(
    dataset: str | Path, case: Mapping[str, Any], *, workspace: WorkspaceLike = None
) -> Added:
    """Append a case to a JSONL, CSV or TSV file, which is made when missing."""
    return append_row(dataset_path(dataset, workspace), case)


def list_datasets(*, workspace: WorkspaceLike = None) -> list[str]:
    """The files of `datasets/` that cases can be appended to."""
    found = Workspace.find(workspace)
    paths = sorted(Path(found.root, "datasets").glob("*"))
    return [found.relative(path) for path in paths if path.suffix in (".jsonl", ".csv", ".tsv")]


def add_to_dataset(
    dataset: str, cases: Sequence[Mapping[str, Any]], *, workspace: WorkspaceLike = None
) -> Added:
    """Append to a file of the workspace, or by its bare name to one of `datasets/`."""
    return append_rows(writable_dataset(dataset, Workspace.find(workspace)), cases, skip_known=True)


def writable_dataset(dataset: str, workspace: Workspace) -> Path:
    """`dataset_path` for a name from a form or a request, which may be no hidden file either."""
    inside(workspace, dataset)
    return inside(workspace, dataset_path(dataset, workspace))


def dataset_path(dataset: str | Path, workspace: WorkspaceLike = None) -> Path:
    """The file that a path or a bare name (`refunds`: `datasets/refunds.jsonl`) stands for.

    When a workspace is given, as servers do, the file must be inside it.
    """
    root = Workspace.find(workspace).root
    base = Path() if workspace is None else root
    path = base / dataset
    if not path.suffix and len(Path(dataset).parts) == 1 and not path.is_file():
        named = [root / "datasets" / f"{dataset}.{end}" for end in ("jsonl", "csv", "tsv")]
        path = next((each for each in named if each.exists()), named[0])
    if workspace is not None and not path.resolve().is_relative_to(root.resolve()):
        raise InputError(f"{dataset} is outside the workspace.")
    return path
