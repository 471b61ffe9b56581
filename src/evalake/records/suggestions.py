"""Starter cases that a model drafted, kept so that picking from them costs nothing more."""

from typing import Any

from msgspec import Struct

from evalake.records.entries import Entry


class Draft(Struct, kw_only=True):
    number: int
    title: str
    inputs: dict[str, str]
    behaviour: str
    """What the assistant should do."""
    checks: list[str]
    dropped_checks: list[str]
    """Why each drafted check that is not valid was left out."""
    row: dict[str, Any]
    """The case as it would be added to a dataset."""


class Suggestions(Entry, kw_only=True):
    """One list of drafts. Numbers are picked from the newest list of an evaluation."""

    table = "suggestions"

    path: str | None = None
    """The evaluation's file, from the workspace."""
    model: str
    calls: int
    cost_usd: float | None
    drafts: list[Draft]
