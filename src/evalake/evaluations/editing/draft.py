"""An evaluation's files as they would be after an edit, held in memory until they are saved."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from evalake.datasets import DatasetSpec, read_rows
from evalake.datasets.appending import locked
from evalake.errors import InputError, KeyPath
from evalake.evaluations.editing.cases import EDITABLE, format_for
from evalake.evaluations.editing.paths import inside, named_files
from evalake.evaluations.editing.text import parsed, rewrite_yaml
from evalake.evaluations.editing.values import value_at, with_value
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.load import load_evaluation, read_spec
from evalake.evaluations.source import EvaluationSource
from evalake.evaluations.workspace import Workspace
from evalake.parsing.files import drafting, read_text, write_to_disk
from evalake.parsing.secrets import REFERENCE
from evalake.records import content_hash

_BOM = "\ufeff"


class EditConflict(InputError):
    """The files were changed after the version that the edit was made on."""


@dataclass
class Draft:
    workspace: Workspace
    path: Path
    text: str
    others: dict[Path, str] = field(default_factory=dict)
    """The new texts of its dataset and prompt files."""

    @classmethod
    def read(cls, workspace: Workspace, path: Path) -> Self:
        return cls(workspace, path, read_exactly(path))

    @property
    def name(self) -> str:
        return self.workspace.relative(self.path)

    @property
    def document(self) -> Any:
        """None while the text is not YAML."""
        with suppress(InputError):
            return parsed(self.text, self.name)
        return None

    def change(self, values: dict[KeyPath, Any]) -> None:
        new = parsed(self.text, self.name)
        for at, value in values.items():
            new = with_value(new, at, value)
        self.hold(new)

    def hold(self, document: Any) -> None:
        self.text = rewrite_yaml(self.text, parsed(self.text, self.name), document, self.name)

    def files(self) -> dict[KeyPath, Path]:
        """Its dataset and prompt files in the workspace, by the setting that names them."""
        found = {}
        for at, text in named_files(self.document):
            if (at[0] == "dataset" or at[-1] == "system_file") and "://" not in text:
                with suppress(InputError):
                    found[at] = inside(self.workspace, self.path.parent / text)
        return found

    def version(self) -> str:
        """Of the files as they are on disk."""
        paths = [self.path, *self.files().values()]
        return content_hash([path.read_bytes() if path.is_file() else None for path in paths])

    def dataset(self) -> tuple[DatasetSpec, Path | None]:
        """The dataset, and its file unless it is inline. Refused when it is read-only."""
        setting = value_at(self.document, ("dataset",))
        if setting is None:
            raise InputError(f"{self.name} has no dataset: it is its own one case. Edit its text.")
        spec = DatasetSpec.of(setting)
        if spec.records is not None:
            return spec, None
        if spec.path is None or REFERENCE.search(spec.path):
            source = "a URL" if spec.path is None else "a file that a variable names"
            raise InputError(f"The cases come from {source}, so they are read-only here.")
        if format_for(spec) not in EDITABLE or spec.path.lower().endswith(".gz"):
            raise InputError(
                f"{spec.path} is read-only here. Edit it in its own program, or save it as JSONL,"
                " JSON, CSV, TSV or YAML."
            )
        return spec, inside(self.workspace, self.path.parent / Path(spec.path).expanduser())

    def load(self, environment: str | None = None, *, check: bool = True) -> Evaluation:
        """Loaded as a run would, with no call and none of the user's code. It may have no cases.

        A file that needs an environment's variables is loaded in the first that has them.
        """
        with self._staged() as text:
            try:
                return self._load(text, environment, check)
            except InputError:
                spec = read_spec(EvaluationSource(self.path, self.name, text))
                for name in () if environment else spec.environments:
                    with suppress(InputError):
                        return self._load(text, name, check)
                raise

    def save(self) -> None:
        """Every file is written in full beside its place before any is replaced."""
        try:
            with ExitStack() as drafts:  # the first is replaced last
                for path, text in reversed({**self.others, self.path: self.text}.items()):
                    before = path.read_bytes() if path.exists() else None
                    marked = before is not None and before.startswith(_BOM.encode())
                    if (content := (_BOM * marked + text).encode()) != before:
                        write_to_disk(drafts.enter_context(drafting(path)), content)
        except OSError as error:
            raise InputError(f"Cannot write {self.name}: {error.strerror}.") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Against other saves, and against rows being appended to the dataset."""
        with ExitStack() as stack:
            for path in [self.workspace.root, *sorted(set(self.files().values()))]:
                stack.enter_context(locked(path))
            yield

    def _load(self, text: str, environment: str | None, check: bool) -> Evaluation:
        def load(text: str) -> Evaluation:
            return load_evaluation(
                self.path, environment=environment, workspace=self.workspace, text=text
            )

        try:
            evaluation = load(text)
        except InputError:
            staged = replace(self, text=text)
            if not staged._is_empty():
                raise
            staged.change({("dataset",): [{"input": "none"}]})
            return replace(load(staged.text), cases=[])
        if check:
            evaluation.check(list(evaluation.variants.values()), evaluation.cases, calls=False)
        return evaluation

    def _is_empty(self) -> bool:
        with suppress(InputError):
            spec = DatasetSpec.of(value_at(self.document, ("dataset",)))
            return spec.url is None and not any(read_rows(spec, self.path.parent))
        return False

    @contextmanager
    def _staged(self) -> Iterator[str]:
        """Its text, naming temporary copies of the files that change."""
        with TemporaryDirectory() as folder:
            staged, shown = replace(self), {}
            for number, (at, path) in enumerate(self.files().items()):
                if path in self.others:
                    written = value_at(self.document, at)
                    copy = Path(folder, f"{number}-{Path(written).name}")
                    copy.write_bytes(self.others[path].encode())
                    staged.change({at: str(copy)})
                    shown[str(copy)] = written
            try:
                yield staged.text
            except InputError as error:
                message = str(error)
                for temporary, written in shown.items():
                    message = message.replace(temporary, written)
                raise InputError(message) from None


def read_exactly(path: Path) -> str:
    """With its own line endings."""
    return read_text(path, newline="")
