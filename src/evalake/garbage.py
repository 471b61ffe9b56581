"""Looking for garbage less often. A run makes millions of records, and almost no cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


def collect_rarely() -> None:
    """For the rest of a process that is evalake's own."""
    gc.set_threshold(50_000, 20, 100)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For a while, in a process that may be the user's."""
    before = gc.get_threshold()
    collect_rarely()
    try:
        yield
    finally:
        gc.set_threshold(*before)
