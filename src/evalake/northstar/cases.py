"""Recorded cases, and the files that hold them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec

from evalake.datasets import DatasetSpec, read_rows
from evalake.datasets.spec import Format
from evalake.errors import InputError
from evalake.garbage import collector_paused
from evalake.graders.views import EvalCase

FilePath = str | PathLike[str]


_decode_lines = msgspec.json.Decoder(EvalCase).decode_lines
_CHUNK_BYTES = 1 << 18


class Dataset:
    """Cases in the order of their file. One bad record fails the load, with its place."""

    def __init__(self, cases: Iterable[EvalCase | dict[str, Any]]) -> None:
        self.cases = _read_cases((case, f"record {n}") for n, case in enumerate(cases, 1))

    @classmethod
    def from_path(cls, path: FilePath) -> Self:
        """Read a `.json` or a `.jsonl` file."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".json", ".jsonl"):
            raise InputError(f"{path}: a Dataset is a .json or a .jsonl file.")
        return cls.from_json(path) if suffix == ".json" else cls.from_jsonl(path)

    @classmethod
    def from_json(cls, path: FilePath) -> Self:
        """Read a list of cases, `{"cases": [...]}` or one case."""
        return cls._from_file(path, "json")

    @classmethod
    def from_jsonl(cls, path: FilePath) -> Self:
        """Read one case a line."""
        with suppress(ValueError, OSError, RecursionError), collector_paused():
            # A file as a program writes it. Any other is read again, row by row.
            dataset = cls(())
            with Path(path).open("rb") as file:
                while chunk := file.read(_CHUNK_BYTES) + file.readline():
                    dataset.cases += _decode_lines(chunk)
            if 0 < len({case.id for case in dataset.cases}) == len(dataset.cases):
                return dataset
        return cls._from_file(path, "jsonl")

    @classmethod
    def from_records(cls, records: Iterable[EvalCase | dict[str, Any]]) -> Self:
        return cls(records)

    @classmethod
    def _from_file(cls, path: FilePath, kind: Format) -> Self:
        dataset = cls(())
        rows = read_rows(DatasetSpec(path=str(path), format=kind), Path())
        dataset.cases = _read_cases((row.fields, row.place) for row in rows)
        if not dataset.cases:  # as a failed export leaves it; no case of it would ever fail
            raise InputError(f"{path} has no cases.")
        return dataset

    def __iter__(self) -> Iterator[EvalCase]:
        return iter(self.cases)

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> EvalCase:
        return self.cases[index]


def _read_cases(records: Iterable[tuple[Any, str]]) -> list[EvalCase]:
    cases = []
    places: dict[str, str] = {}
    with collector_paused():
        for record, place in records:
            try:
                case = EvalCase.model_validate(record)
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            if case.id in places:
                raise InputError(f'{place}: the id "{case.id}" is also at {places[case.id]}.')
            places[case.id] = place
            cases.append(case)
    return cases
