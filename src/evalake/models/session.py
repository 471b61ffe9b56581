"""The calls of one run: bounded, timed, retried, throttled and kept within the budget."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from evalake.errors import CallError, Stopped
from evalake.loops import keep_in_step, keep_in_step_once_paid
from evalake.models.budget import Budget, Hold
from evalake.models.failures import Failure
from evalake.models.retries import DOWN_AFTER_CALLS, Attempts, Health, IsSafe
from evalake.models.spec import Limits
from evalake.models.throttle import Throttle

if TYPE_CHECKING:
    from evalake.models.transport import Address, Connections, Reply


class Session:
    """Use it with `async with`. `spent_usd` is what a resumed run has already paid."""

    def __init__(self, limits: Limits, spent_usd: float = 0.0) -> None:
        self.limits = limits
        self.budget = Budget(limits.max_cost, spent_usd)
        self._in_flight = asyncio.Semaphore(limits.concurrency)
        self._throttles: dict[Hashable, Throttle] = defaultdict(
            partial(Throttle, limits.concurrency)
        )
        self._health: dict[Hashable, Health] = defaultdict(Health)
        self._answered: Hold | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if "connections" in vars(self):
            await self.connections.close()

    @cached_property
    def connections(self) -> Connections:
        # Imported late: a run of Python functions needs no HTTP library.
        from evalake.models.transport import Connections

        return Connections()

    @property
    def spent_usd(self) -> float:
        return self.budget.spent_usd

    def charge(self, cost_usd: float | None) -> None:
        """Count money that was not spent through a Model."""
        self.budget.spent_usd += cost_usd or 0.0
        if self._answered:
            self._answered.paid_usd = (self._answered.paid_usd or 0.0) + (cost_usd or 0.0)

    @asynccontextmanager
    async def budgeted(self, payer: Hashable) -> AsyncIterator[None]:
        """Hold money for one call whose cost is only known from its answer, or raise Stopped.

        Its cost is what is charged after the block, before the next `await`.
        """
        if self.limits.max_cost is None:
            yield
            return
        hold = await self.budget.reserve(payer)
        try:
            yield
            hold.paid_usd, self._answered = 0.0, hold
        finally:
            asyncio.get_running_loop().call_soon(self._settle, hold)

    def _settle(self, hold: Hold) -> None:
        self._answered = None
        self.budget.release(hold)

    async def post(
        self,
        address: Address,
        body: bytes,
        headers: Mapping[str, str] | None = None,
        *,
        is_safe: IsSafe = None,
    ) -> Reply:
        """A 2xx reply, or CallError. The call is `budgeted`."""
        send = partial(self.connections.post, address, body, headers)
        call = partial(self.call, send, address.label, address, is_safe=is_safe)
        if self.limits.max_cost is None:
            return await call()
        async with self.budgeted(address):
            return await call()

    async def call[T](
        self,
        send: Callable[[], Awaitable[T]],
        service: str,
        caller: Hashable,
        *,
        is_safe: IsSafe = None,
    ) -> T:
        """Run `send`, which raises Failure, until it works or must be given up.

        Callers of one `service` share its rate limit, but one's bad key never stops another.
        """
        throttle, health = self._throttles[service], self._health[caller]
        attempts = None
        while True:
            await throttle.enter()
            try:
                started = health.now() if attempts is None else attempts.started
                # A call keeps its place through its retries, unless the throttle has narrowed.
                while True:
                    try:
                        result = await self._attempt(send, service, throttle, health)
                    except Failure as failure:
                        retries = self.limits.retries
                        attempts = attempts or Attempts(retries, health, started, is_safe)
                        await asyncio.sleep(
                            self._wait_or_raise(failure, attempts, throttle, health)
                        )
                        if throttle.crowded:
                            break
                    else:
                        throttle.answered()
                        health.answered()
                        return result
            finally:
                throttle.leave()

    async def _attempt[T](
        self, send: Callable[[], Awaitable[T]], service: str, throttle: Throttle, health: Health
    ) -> T:
        await keep_in_step()
        async with self._in_flight:
            if throttle.stop_reason:
                raise Stopped(throttle.stop_reason)
            if health.hopeless:
                raise CallError(f"not sent, as {health.lost} calls in a row failed: {health.cause}")
            try:
                async with asyncio.timeout(self.limits.timeout_s):
                    result = await send()
            except TimeoutError:
                message = f"{service} timed out after {self.limits.timeout_s:g} s"
                raise Failure("timeout", message) from None
        await keep_in_step_once_paid()
        return result

    def _wait_or_raise(
        self, failure: Failure, attempts: Attempts, throttle: Throttle, health: Health
    ) -> float:
        if failure.kind == "exhausted":
            throttle.stop_reason = str(failure)
            raise Stopped(throttle.stop_reason) from None
        if failure.kind == "throttled":
            throttle.refused()
        wait_s = attempts.wait_after(failure, throttle.answers)
        if wait_s is not None:
            return wait_s
        if failure.kind != "rejected":
            health.failed(str(failure), attempts.started)
        if failure.kind == "throttled" and self.limits.retries and health.lost >= DOWN_AFTER_CALLS:
            throttle.stop_reason = f"{failure} (the limit is not lifting)"
            raise Stopped(throttle.stop_reason) from None
        raise failure.noting(f"tried {attempts.count} times") if attempts.count > 1 else failure
