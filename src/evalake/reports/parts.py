"""The parts of a report, which every format lays out in its own way."""

from collections.abc import Sequence
from typing import NamedTuple


class Toned(NamedTuple):
    """A word with the colour of a label or verdict."""

    word: str
    tone: str

    def __str__(self) -> str:
        return self.word


class Table(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[str | Toned]]
    numbers: Sequence[str] = ()
    """The headers of the columns that are set to the right."""
    fold: str | None = None
    """A page shows only this caption until it is opened."""


class Field(NamedTuple):
    name: str
    value: str
    block: str | None = None
    """For text that keeps its lines: `text` or `diff`."""


class Card(NamedTuple):
    title: str
    status: Toned | None
    fields: Sequence[Field]


class Section(NamedTuple):
    title: str
    parts: Sequence[str | Table | Card]
