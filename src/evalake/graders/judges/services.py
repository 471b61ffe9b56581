"""What a judge needs when there is no run around it."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from evalake.models.spec import Limits
from evalake.records import Call

if TYPE_CHECKING:
    from evalake.models.session import Session


class MemoryServices:
    """Keeps verdicts and paid calls in memory."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.calls: list[Call] = []
        self._values: dict[str, Any] = {}
        self._buying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def record(self, call: Call) -> None:
        self.calls.append(call)

    async def remember(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        async with self._buying[key]:
            if key not in self._values:
                self._values[key] = await buy()
        return self._values[key]


@asynccontextmanager
async def standalone(limits: Limits | None = None) -> AsyncIterator[MemoryServices]:
    """Services for grading outside a run. Nothing is written to disk."""
    from evalake.models.session import Session

    async with Session(limits or Limits()) as session:
        yield MemoryServices(session)
