"""Writing a report so that a reader sees the old file or the whole new one."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import msgspec

from evalake.errors import InputError
from evalake.parsing.files import drafting
from evalake.reports.text import csv_cell


@contextmanager
def replacing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """An open file, text or with "wb" bytes, that takes the place of `path` if all goes well."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with drafting(path) as draft, draft.open(mode, **text) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_csv(file: IO[str], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """CSV whose text cells no spreadsheet runs as formulas."""
    writer = csv.writer(file)
    writer.writerow(map(csv_cell, header))
    writer.writerows(map(csv_cell, row) for row in rows)


def write_json(file: IO[str], head: dict[str, Any], key: str, rows: Iterable[object]) -> None:
    """One JSON object: the entries of `head`, then `rows` under `key`, streamed a line each."""
    encode = msgspec.json.Encoder().encode
    file.write(encode({**head, key: []}).decode().removesuffix("]}"))
    for number, row in enumerate(rows):
        file.write((",\n" if number else "\n") + encode(row).decode())
    file.write("\n]}\n")
