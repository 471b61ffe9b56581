"""How far a stage has got, and the pool of workers that moves it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

from evalake.errors import Stopped

REPORT_EVERY_S = 0.1
_ITEMS_PER_YIELD = 64


@dataclass
class Progress:
    """Counts are of trials (in diagnosis, of cases). `done` includes the `reused` ones."""

    run_id: str
    stage: Literal["trials", "grades", "confirmation", "diagnosis"]
    total: int
    done: int = 0
    reused: int = 0
    errors: int = 0
    cost_usd: float = 0.0
    started: float = field(default_factory=time.monotonic)

    @property
    def per_second(self) -> float:
        return (self.done - self.reused) / max(time.monotonic() - self.started, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        if self.stage == "diagnosis":  # one search may explain every case that is left
            return None
        return (self.total - self.done) / self.per_second if self.done > self.reused else None


OnProgress = Callable[[Progress], None] | None


class Meter:
    """Counts finished trials and passes the progress on, a few times a second."""

    def __init__(
        self, progress: Progress, on_progress: OnProgress, spent: Callable[[], float]
    ) -> None:
        self.progress, self._on_progress, self._spent = progress, on_progress, spent
        self._next_report = 0.0
        self.report()

    def count(self, errored: bool, trials: int = 1) -> None:
        self.progress.done += trials
        self.progress.errors += errored
        if self.progress.done == self.progress.total or time.monotonic() >= self._next_report:
            self.report()

    def report(self) -> None:
        self._next_report = time.monotonic() + REPORT_EVERY_S
        if self._on_progress:
            self.progress.cost_usd = self._spent()
            self._on_progress(self.progress)


async def for_each[T](
    items: Iterable[T], work: Callable[[T], Awaitable[None]], concurrency: int
) -> None:
    """Work through the items in order, `concurrency` at a time.

    After a `Stopped`, the work in flight is let finish, because it is already paid for.
    """
    remaining = enumerate(items)
    stops: list[Stopped] = []

    async def worker() -> None:
        while not stops and (found := next(remaining, None)):
            try:
                await work(found[1])
            except Stopped as stop:
                stops.append(stop)
            if found[0] % _ITEMS_PER_YIELD == 0:
                await asyncio.sleep(0)  # work that never waits must still let Ctrl-C through

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(concurrency):
                group.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    if stops:
        raise stops[0]
