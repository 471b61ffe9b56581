"""Keeping a run under its cap on cost, with many calls in flight."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from evalake.errors import Stopped

_ROUNDING_USD = 1e-12


@dataclass
class _Costs:
    total: float = 0.0
    count: int = 0
    highest: float = 0.0


@dataclass
class Hold:
    """Money set aside for a call in flight."""

    payer: Hashable
    usd: float
    blind: bool
    """No call of this payer has finished yet."""
    paid_usd: float | None = None
    """Set once the call is answered."""


class Budget:
    """Each call in flight holds the highest cost seen from its payer, such as a model.

    A call that does not fit waits for those in flight, which may turn out cheaper. The run stops
    only when none is left, so stopping never abandons a call that was paid for.
    """

    def __init__(self, max_cost: float | None, spent_usd: float) -> None:
        self.max_cost, self.spent_usd = max_cost, spent_usd
        self._costs: defaultdict[Hashable, _Costs] = defaultdict(_Costs)
        self._held_usd = 0.0
        self._holds = 0
        self._blind = False
        self._released = asyncio.Event()

    async def reserve(self, payer: Hashable, least_usd: float = 0.0) -> Hold:
        """Wait for room for one call that costs `least_usd` or more, or raise Stopped."""
        costs = self._costs[payer]
        while self._holds and (
            (self._blind and not costs.count)
            or not self._fits(self._held_usd + max(costs.highest, least_usd))
        ):
            await self._released.wait()
        self.check(max(costs.total / (costs.count or 1), least_usd))
        hold = Hold(payer, max(costs.highest, least_usd), blind=not costs.count)
        self._holds += 1
        self._held_usd += hold.usd
        self._blind |= hold.blind
        return hold

    def release(self, hold: Hold) -> None:
        if hold.paid_usd is not None:
            costs = self._costs[hold.payer]
            costs.total += hold.paid_usd
            costs.count += 1
            costs.highest = max(costs.highest, hold.paid_usd)
        self._holds -= 1
        self._held_usd -= hold.usd
        self._blind &= not hold.blind
        self._released.set()
        self._released.clear()

    def check(self, next_usd: float = 0.0) -> None:
        """Raise Stopped if that much more would pass `max_cost`."""
        if not self._fits(next_usd):
            raise Stopped(
                f"the cost limit of ${self.max_cost:g} is reached: ${self.spent_usd:.4g} is spent"
                + (f", and the next call would cost about ${next_usd:.2g}" if next_usd else "")
            )

    def _fits(self, usd: float) -> bool:
        return self.max_cost is None or self.spent_usd + usd <= self.max_cost + _ROUNDING_USD
