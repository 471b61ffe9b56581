"""The terms that paid calls are made under."""

from collections.abc import Awaitable, Callable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from evalake.evaluations.evaluation import Evaluation
from evalake.loops import run_sync
from evalake.models.session import Session
from evalake.models.spec import Limits


class Terms(Struct, frozen=True, kw_only=True):
    """A limit that is None is the evaluation's own."""

    allow_production: bool = False
    max_cost: float | None = None
    concurrency: int | None = None

    def limits(self, evaluation: Evaluation) -> Limits:
        return evaluation.limits_with(max_cost=self.max_cost, concurrency=self.concurrency)

    def less(self, spent_usd: float | None, evaluation: Evaluation | None = None) -> Self:
        """For the next step under one cap: the one given, or else that of `evaluation`."""
        cap = self.limits(evaluation).max_cost if evaluation else self.max_cost
        return self if cap is None else replace(self, max_cost=max(cap - (spent_usd or 0), 0))


DEFAULT_TERMS = Terms()


def in_session[T](
    limits: Limits, work: Callable[[Session], Awaitable[T]], *, quick: bool = False
) -> T:
    """Do the work with a session of its own, and wait for it."""

    async def opened() -> T:
        async with Session(limits) as session:
            return await work(session)

    return run_sync(opened(), quick=quick)
