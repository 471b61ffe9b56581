"""Rows that are appended beside finished runs, and never changed."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct, field

from evalake.records.runs import now


class Entry(Struct, kw_only=True):
    """A row of an appended table. Its fields are the columns; nested values are stored as JSON."""

    table: ClassVar[str]
    created_at: datetime = field(default_factory=now)


class Baseline(Entry, kw_only=True):
    """A name for a finished run, or one of its variants. The newest entry of a name holds."""

    table = "baselines"

    name: str
    evaluation: str
    environment: str | None = None
    run_id: str
    variant: str | None = None
    test_id: str | None = None
    """The change test that was promoted."""
    reason: str | None = None

    @property
    def full_name(self) -> str:
        return "/".join(filter(None, (self.evaluation, self.environment, self.name)))
