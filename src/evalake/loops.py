"""The event loop: running it from ordinary code, and taking turns on it."""

import asyncio
import sys
from collections.abc import Awaitable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from evalake.garbage import collecting_rarely


def run_sync[T](work: Coroutine[Any, Any, T], *, quick: bool = False) -> T:
    """Run a coroutine to its end, also where an event loop is already running, as in a notebook.

    A `quick` loop is for our own code only: a user's may need asyncio's, as nest_asyncio does.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(work)
    if quick and sys.platform != "win32":
        import uvloop

        with collecting_rarely():
            return uvloop.run(work)
    return asyncio.run(work)


def keep_in_step() -> Awaitable[None]:
    """Let the other trials in flight reach this point too.

    When they all take one step before any takes the next, its code stays in the processor's
    cache. That saves a quarter of the time of a run whose service is quick.
    """
    return asyncio.sleep(0)


async def keep_in_step_once_paid() -> None:
    """The same, for a task that holds a reply which is not stored yet.

    A cancellation, as by Ctrl-C, is put off until the task's next `await`.
    """
    try:
        await asyncio.sleep(0)
    except asyncio.CancelledError:
        task = asyncio.current_task()
        assert task
        task.uncancel()
        task.cancel()


def _run_in_thread[T](work: Coroutine[Any, Any, T]) -> T:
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
