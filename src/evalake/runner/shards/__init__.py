"""Spreading a run's calls over processes, here or on a Dask cluster.

The run hands out one trial for each free place and journals every answer itself. So the limits
hold for the whole run, and a shard that dies takes only its calls in flight with it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import count

import msgspec

from evalake.errors import EvalakeError, InputError, Stopped
from evalake.models.session import Session
from evalake.records import Trial
from evalake.runner.plan import Plan
from evalake.runner.progress import for_each
from evalake.runner.shards.local import Link, OpenLink, local_link
from evalake.runner.shards.messages import Answer, Ask, Ready, Refused, describe, encode_lines
from evalake.runner.slots import Slot
from evalake.runner.trials import Answerer, answer_here, attempt, trial_of

MAX_SHARDS = 256
MAX_DEATHS = 3
"""Of shards that were answering one trial, or in a row while they were starting."""
START_WITHIN_S = 120

_decode_lines = msgspec.json.Decoder(Ready | Refused | Answer).decode_lines


@dataclass(frozen=True)
class Shards:
    """Where a run's calls are made. With neither field, in its own process."""

    count: int | None = None
    """On a cluster, one per worker unless it is given."""
    dask: str | None = None
    """The scheduler's address."""

    def __post_init__(self) -> None:
        if self.count is not None and not 1 <= self.count <= MAX_SHARDS:
            raise InputError(f"Shards go from 1 to {MAX_SHARDS}. Got {self.count}.")
        if self.dask and not find_spec("distributed"):
            raise InputError('A Dask cluster needs the extra: pip install "evalake[dask]"')

    def answerer(self, plan: Plan) -> Answerer:
        called = [variant for variant in plan.variants if variant.spec.target != "recorded"]
        if not called or (not self.dask and (self.count or 1) == 1):
            return answer_here

        async def answer_all(
            slots: Iterator[Slot], session: Session, keep: Callable[[Trial], None]
        ) -> None:
            setup = describe(called, plan.cases, session.limits, remote=bool(self.dask))

            async def answer(slot: Slot) -> None:
                is_called = slot.variant.spec.target != "recorded"
                keep(await (pool.attempt(slot) if is_called else attempt(slot, session)))

            async with self._links() as (open_link, size):
                pool = _Pool(open_link, encode_lines([setup]), session)
                async with pool.running(min(size, session.limits.concurrency)):
                    await for_each(slots, answer, session.limits.concurrency)

        return answer_all

    @asynccontextmanager
    async def _links(self) -> AsyncIterator[tuple[OpenLink, int]]:
        if not self.dask:
            yield local_link, self.count or 1
            return
        from evalake.runner.shards.dask import connect

        async with connect(self.dask) as cluster:
            yield cluster.link, self.count or len(await cluster.workers()) or 1


class _Shard:
    """One process, for as long as it lives."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.spent_usd = 0.0
        self.waiting: dict[int, asyncio.Future[Answer | None]] = {}
        self._unsent: list[Ask] = []

    def ask(self, ask: Ask) -> asyncio.Future[Answer | None]:
        """The answer, or None if the shard dies first."""
        loop = asyncio.get_running_loop()
        if not self._unsent:
            loop.call_soon(self._send)
        self._unsent.append(ask)
        self.waiting[ask.number] = loop.create_future()
        return self.waiting[ask.number]

    def settle(self, number: int, answer: Answer | None) -> None:
        if not (future := self.waiting.pop(number)).cancelled():
            future.set_result(answer)

    async def messages(self) -> AsyncIterator[Ready | Refused | Answer]:
        unread = bytearray()
        async for chunk in self.link.received:
            unread += chunk
            if b"\n" in chunk:
                lines, _, unread = unread.rpartition(b"\n")
                for message in _decode_lines(lines):
                    yield message

    def _send(self) -> None:
        self.link.send(encode_lines(self._unsent))
        self._unsent.clear()


class _Pool:
    """Shards that are replaced when they die."""

    def __init__(self, open_link: OpenLink, setup: bytes, session: Session) -> None:
        self._open_link, self._setup, self._session = open_link, setup, session
        self._ready: list[_Shard] = []
        self._changed = asyncio.Event()
        self._failure: Exception | None = None
        self._numbers = count()

    @asynccontextmanager
    async def running(self, size: int) -> AsyncIterator[None]:
        keepers = [asyncio.create_task(self._keep_one()) for _ in range(size)]
        try:
            # A shard that cannot work says so before any call is paid for.
            await self._wait_for(size)
            yield
        finally:
            for keeper in keepers:
                keeper.cancel()
            await asyncio.gather(*keepers, return_exceptions=True)

    async def attempt(self, slot: Slot) -> Trial:
        for _ in range(MAX_DEATHS):
            if answer := await self._ask(slot):
                if answer.transcript is None:
                    raise Stopped(answer.stop_reason)
                return trial_of(slot, answer.transcript)
        raise Stopped(
            f'{MAX_DEATHS} shards died while "{slot.variant.name}" was answering "{slot.case.id}".'
            " To find a case that crashes its process, run with --concurrency 2 --shards 2."
        )

    async def _ask(self, slot: Slot) -> Answer | None:
        session, budget = self._session, self._session.budget
        hold = None if budget.max_cost is None else await budget.reserve(slot.variant.name)
        try:
            if self._failure or not self._ready:
                await self._wait_to_go_on()
            shard = min(self._ready, key=lambda each: len(each.waiting))
            elsewhere_usd = session.spent_usd - shard.spent_usd
            answer = await shard.ask(
                Ask(next(self._numbers), slot.variant.name, slot.case, slot.trial, elsewhere_usd)
            )
            if answer:
                shard.spent_usd += answer.spent_usd
                budget.spent_usd += answer.spent_usd
            if hold and answer is None:
                budget.spent_usd += hold.usd  # the lost call may well have been billed
            elif hold and answer and answer.transcript:
                priced = sum(call.cost_usd or 0.0 for call in answer.transcript.calls)
                hold.paid_usd = priced or answer.spent_usd
            return answer
        finally:
            if hold:
                budget.release(hold)

    async def _wait_to_go_on(self) -> None:
        """Once calls are in flight, a failure stops the run gently, so that they are kept."""
        try:
            await self._wait_for(1)
        except EvalakeError as error:
            raise Stopped(str(error)) from None

    async def _wait_for(self, shards: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(START_WITHIN_S):
                while len(self._ready) < shards and not self._failure:
                    await self._changed.wait()
        if self._failure:
            raise self._failure
        if not self._ready:
            raise Stopped(f"no worker took a shard within {START_WITHIN_S} seconds")

    async def _keep_one(self) -> None:
        try:
            false_starts = 0
            while false_starts < MAX_DEATHS:
                false_starts = 0 if await self._live() else false_starts + 1
            self._failure = Stopped(f"{MAX_DEATHS} shards in a row died while starting")
        except OSError as error:
            self._failure = Stopped(f"the shards cannot be reached: {error}")
        except Exception as error:
            self._failure = error
        self._announce()

    async def _live(self) -> bool:
        """Serve one shard until it dies. Returns whether it ever got ready."""
        async with self._open_link() as link:
            shard, got_ready = _Shard(link), False
            link.send(self._setup)
            try:
                async for message in shard.messages():
                    if isinstance(message, Answer):
                        shard.settle(message.number, message)
                    elif isinstance(message, Refused):
                        raise InputError(f"A shard cannot work: {message.reason}")
                    else:
                        got_ready = True
                        self._ready.append(shard)
                        self._announce()
            finally:
                if got_ready:
                    self._ready.remove(shard)
                for number in list(shard.waiting):
                    shard.settle(number, None)
        return got_ready

    def _announce(self) -> None:
        self._changed.set()
        self._changed.clear()
