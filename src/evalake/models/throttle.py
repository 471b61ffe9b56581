"""Backing off from a service that says it is getting too many calls."""

import asyncio
from collections import deque


class Throttle:
    """Admits `width` calls to one service. A call that waits to retry keeps its place.

    A refusal narrows it by two and an answer widens it by one. So it settles where at most a
    third of the requests are refused, and stray refusals do not slow a run to a crawl, as
    halving would.
    """

    def __init__(self, widest: int) -> None:
        self.width = self._widest = widest
        self.answers = 0
        self.stop_reason: str | None = None
        self._admitted = 0
        self._queue: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> None:
        if self._admitted < self.width and not self._queue:
            self._admitted += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._queue.append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self._admitted -= 1
        while self._queue and self._admitted < self.width:
            turn = self._queue.popleft()
            if not turn.cancelled():
                self._admitted += 1
                turn.set_result(None)

    @property
    def crowded(self) -> bool:
        return self._admitted > self.width

    def answered(self) -> None:
        self.answers += 1
        if self.width < self._widest:
            self.width += 1

    def refused(self) -> None:
        self.width = max(self.width - 2, 1)
