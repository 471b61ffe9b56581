"""Judges' verdicts, stored by their content so that none is bought twice."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from evalake.loops import keep_in_step
from evalake.models.session import Session
from evalake.parsing.secrets import redact
from evalake.records import Call, Trial, content_hash
from evalake.storage.frames import from_json, to_json
from evalake.storage.store import Store
from evalake.storage.tables import CallRow, VerdictRow
from evalake.storage.verdicts import StoredVerdicts
from evalake.storage.writer import RunWriter


class Verdicts:
    """Those that one run can use: the store's, and those that it buys."""

    def __init__(self, store: Store, writer: RunWriter, session: Session) -> None:
        self.writer, self.session = writer, session
        self._stored = StoredVerdicts(store)
        self._bought: dict[str, int] = {}
        self._buying: dict[str, asyncio.Event] = {}

    async def remember(self, key: str, trial: Trial, buy: Callable[[], Awaitable[Any]]) -> Any:
        while key in self._buying:
            await self._buying[key].wait()
        if key in self._bought:
            return from_json(self.writer.verdicts.read(self._bought[key])[0].verdict)
        if (stored := self._stored.get(key)) is not None:
            return from_json(stored)
        self._buying[key] = asyncio.Event()
        try:
            verdict = redact(await buy())
            row = VerdictRow(key, content_hash(trial.transcript.output), to_json(verdict) or "null")
            self._bought[key] = self.writer.verdicts.append(row)
            await keep_in_step()
            return verdict
        finally:
            self._buying.pop(key).set()


@dataclass(frozen=True)
class TrialServices:
    """With a `salt`, the trial shares verdicts with no other, and so is judged afresh."""

    verdicts: Verdicts
    trial: Trial
    salt: str | None = None

    @property
    def session(self) -> Session:
        return self.verdicts.session

    def record(self, call: Call) -> None:
        self.verdicts.writer.calls.append(CallRow.of(call, self.trial))

    async def remember(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        return await self.verdicts.remember(content_hash([key, self.salt], 16), self.trial, buy)
