"""Judges' verdicts, stored by their content so that none is bought twice."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from evalake.models.session import Session
from evalake.parsing.secrets import redact
from evalake.records import Call, Trial, content_hash
from evalake.storage.frames import to_json
from evalake.storage.store import Store
from evalake.storage.tables import CallRow, VerdictRow
from evalake.storage.writer import RunWriter


class Verdicts:
    """The verdicts on one page of trials."""

    def __init__(
        self, store: Store, writer: RunWriter, session: Session, trials: Iterable[Trial]
    ) -> None:
        self.writer, self.session = writer, session
        self.known = store.verdicts({_output_hash(trial) for trial in trials})
        self.buying: dict[str, asyncio.Event] = {}

    def services(self, trial: Trial, salt: str | None = None) -> "TrialServices":
        """With a `salt`, the trial shares verdicts with no other, and so is judged afresh."""
        return TrialServices(self, self.session, trial, salt)


@dataclass(frozen=True)
class TrialServices:
    verdicts: Verdicts
    session: Session
    trial: Trial
    salt: str | None

    def record(self, call: Call) -> None:
        self.verdicts.writer.calls.append(CallRow.of(call, self.trial))

    async def remember(self, key: str, buy: Callable[[], Awaitable[Any]]) -> Any:
        known, buying = self.verdicts.known, self.verdicts.buying
        key = f"{key}:{self.salt}" if self.salt else key
        while key in buying:
            await buying[key].wait()
        if key not in known:
            buying[key] = asyncio.Event()
            try:
                known[key] = redact(await buy())
                row = VerdictRow(key, _output_hash(self.trial), to_json(known[key]) or "null")
                self.verdicts.writer.verdicts.append(row)
            finally:
                buying.pop(key).set()
        return known[key]


def _output_hash(trial: Trial) -> str:
    return content_hash(trial.transcript.output)
