"""An append-only file of records, so that a kill loses only what had not arrived."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from evalake.storage.files import writing


class Journal[T]:
    """One JSON line per record. A line that a crash tore is passed over."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self.path = path
        self._encode = msgspec.json.Encoder(enc_hook=str).encode
        self._decode = msgspec.json.Decoder(kind).decode
        self._file: BinaryIO | None = None
        self._end = 0

    def append(self, record: T) -> int:
        """Hand the record to the operating system, and return where it starts."""
        line = self._encode(record) + b"\n"
        try:
            file = self._file or self._open()
            file.write(line)
            file.flush()
        except OSError:
            # Left open, it would write the rest of the line later, amid other records.
            with suppress(OSError):
                self.close()
            with writing(self.path):
                raise
        start = self._end
        self._end += len(line)
        return start

    def __iter__(self) -> Iterator[tuple[int, T]]:
        """Each record, with where it starts."""
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return
        with file:
            start = 0
            for line in file:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    yield start, self._decode(line)
                start += len(line)

    def read(self, start: int) -> tuple[T, int]:
        """The record that starts there, and its size in bytes."""
        if (file := self._file) is None:
            with writing(self.path):
                file = self._open()
        file.seek(start)
        line = file.readline()
        return self._decode(line), len(line)

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def delete(self) -> None:
        self.close()
        self.path.unlink(missing_ok=True)

    def _open(self) -> BinaryIO:
        self._file = self.path.open("a+b")
        if self._file.tell():
            self._file.write(b"\n")  # ends a torn line, so that it cannot spoil the next
            self._file.flush()
        self._end = self._file.tell()
        return self._file
