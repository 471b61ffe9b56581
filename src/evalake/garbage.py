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


@contextmanager
def collector_paused() -> Iterator[None]:
    """While making many cases or results, where looking for cycles would double the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            if not gc.get_freeze_count():
                # Marks what was made as old, or the next allocation would walk through all of it.
                gc.freeze()
                gc.unfreeze()
            gc.enable()
