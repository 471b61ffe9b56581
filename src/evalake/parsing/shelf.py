"""Rows set aside by key, so that memory does not grow with their size."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress

from evalake.errors import StoreError

_IN_MEMORY_BYTES = 2**20


class Shelf[Key: Hashable, Row]:
    """Beyond a megabyte, they lie in a temporary file that has no name and ends with this."""

    def __init__(self, rows: Iterable[tuple[Key, Row]], noun: str) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._noun, self._lock = noun, threading.Lock()
        self._starts: dict[Key, list[int]] = {}
        end = 0
        for key, row in rows:
            if key in self._starts:
                self._starts[key].append(end)
            else:
                self._starts[key] = [end]  # an append would reserve room for four
            end += self._write(self._file.write, pickle.dumps(row))
        self._write(self._file.flush)

    def __iter__(self) -> Iterator[Key]:
        """The keys, in the order that they first came."""
        return iter(self._starts)

    def count(self, key: Key) -> int:
        return len(self._starts.get(key, ()))

    def read(self, key: Key, number: int) -> Row:
        with self._lock:
            self._file.seek(self._starts[key][number])
            row: Row = pickle.load(self._file)
        return row

    def read_all(self, key: Key) -> list[Row]:
        return [self.read(key, number) for number in range(self.count(key))]

    def _write[T](self, step: Callable[..., T], *content: bytes) -> T:
        try:
            return step(*content)
        except OSError as error:
            with suppress(OSError):  # closing tries the same write again
                self._file.close()
            place = tempfile.gettempdir()
            raise StoreError(f"Cannot set {self._noun} aside in {place}: {error}.") from None
