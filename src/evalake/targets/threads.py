"""Running the user's blocking code on daemon threads, so that a hang never blocks exit.

`ThreadPoolExecutor` will not do: the interpreter waits for its threads when it ends.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any

Outcome = tuple[Any, BaseException | None]
"""What a function returned, and what it raised."""
_Inbox = SimpleQueue[Callable[[], None]]

_idle: list[_Inbox] = []


def in_thread(function: Callable[[], Any]) -> asyncio.Future[Outcome]:
    """Call `function` in the current context, on a thread that is idle or else on a new one."""
    loop, context = asyncio.get_running_loop(), copy_context()
    future: asyncio.Future[Outcome] = loop.create_future()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=_serve, args=(inbox,), name="evalake-target", daemon=True).start()

    def settle(outcome: Outcome) -> None:
        if not future.done():
            future.set_result(outcome)

    def job() -> None:
        outcome: Outcome
        try:
            outcome = context.run(function), None
        except BaseException as error:
            outcome = None, error
        _idle.append(inbox)
        with suppress(RuntimeError):  # the run has ended, and its loop with it
            loop.call_soon_threadsafe(settle, outcome)

    inbox.put(job)
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        inbox.get()()


# A forked process has none of the threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
