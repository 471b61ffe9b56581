"""What the functions of the API share."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from evalake.evaluations.workspace import Workspace
from evalake.storage.store import Store

T = TypeVar("T")
WorkspaceLike = Workspace | Path | str | None


def open_store(workspace: WorkspaceLike = None) -> Store:
    return _store(Workspace.find(workspace).store_path)


@lru_cache(maxsize=8)
def _store(path: Path) -> Store:
    return Store(path)


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, also where an event loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(work)
    return asyncio.run(work)


def _run_in_thread(work: Coroutine[Any, Any, T]) -> T:
    loop = asyncio.new_event_loop()
    task = loop.create_task(work)

    def drive() -> T:
        async def wait() -> T:
            return await task

        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(wait())

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(drive).result()
        except KeyboardInterrupt:
            loop.call_soon_threadsafe(task.cancel)
            raise
