"""Writing a report so that a reader sees the old file or the whole new one."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from io import BufferedWriter, RawIOBase, TextIOWrapper
from pathlib import Path
from time import localtime
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import msgspec

from evalake.errors import InputError
from evalake.parsing.files import drafting
from evalake.reports.text import csv_cell

_BUFFER_BYTES = 1 << 22


@contextmanager
def replacing(path: Path, mode: str = "w") -> Iterator[IO[Any]]:
    """An open file, text or with "wb" bytes, that takes the place of `path` if all goes well."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        with drafting(path) as draft, draft.open(mode, _BUFFER_BYTES, **text) as file:
            yield file
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


@contextmanager
def zipping(archive: ZipFile, name: str) -> Iterator[IO[str]]:
    """A new text file in the archive. A second thread compresses it while more is written."""
    entry = ZipInfo(name, localtime()[:6])
    entry.compress_type = ZIP_DEFLATED
    with archive.open(entry, "w", force_zip64=True) as member, ThreadPoolExecutor(1) as thread:
        behind = BufferedWriter(_WriteBehind(member, thread), _BUFFER_BYTES)
        with TextIOWrapper(behind, encoding="utf-8", newline="") as file:
            yield file


class _WriteBehind(RawIOBase):
    """At most one write is under way. Its error is raised by the next, or on closing."""

    def __init__(self, file: IO[bytes], thread: ThreadPoolExecutor) -> None:
        self._file, self._thread = file, thread
        self._last = thread.submit(file.write, b"")

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._last.result()
        self._last = self._thread.submit(self._file.write, bytes(data))
        return len(data)

    def close(self) -> None:
        super().close()
        self._last.result()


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
