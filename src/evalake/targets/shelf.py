"""Rows set aside by id, so that memory does not grow with their size."""

import pickle
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from evalake.errors import StoreError
from evalake.records import content_hash

_IN_MEMORY_BYTES = 2**20


class Shelf:
    """Beyond a megabyte, they lie in a temporary file that has no name and ends with this."""

    def __init__(self, rows: Iterable[tuple[str, dict[str, Any]]]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._starts: dict[str, tuple[int, ...]] = {}
        end = 0
        for key, row in rows:
            self._starts[sys.intern(key)] = (*self._starts.get(key, ()), end)
            end += self._write(self._file.write, pickle.dumps(row))
        self._write(self._file.flush)

    def count(self, key: str) -> int:
        return len(self._starts.get(key, ()))

    def read(self, key: str, number: int) -> dict[str, Any]:
        with self._lock:
            self._file.seek(self._starts[key][number])
            row: dict[str, Any] = pickle.load(self._file)
        return row

    @cached_property
    def hash(self) -> str:
        # One id at a time, so that a large recording is never encoded whole.
        return content_hash({key: content_hash(self._read_all(key)) for key in self._starts})

    def _write[T](self, step: Callable[..., T], *content: bytes) -> T:
        try:
            return step(*content)
        except OSError as error:
            with suppress(OSError):  # closing tries the same write again
                self._file.close()
            place = tempfile.gettempdir()
            raise StoreError(f"Cannot set answers aside in {place}: {error}.") from None

    def _read_all(self, key: str) -> list[dict[str, Any]]:
        return [self.read(key, number) for number in range(self.count(key))]
