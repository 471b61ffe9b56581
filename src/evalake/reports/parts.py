"""The parts of a report, which every format lays out in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from evalake.reports import text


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


def markdown_part(part: str | Table | Card) -> str:
    """One part, with the blank line after it. No text in it is live markup."""
    inert = text.markdown
    if isinstance(part, str):
        return f"{inert(part)}\n\n"
    if isinstance(part, Table):
        rows = (text.markdown_row(*(inert(str(cell)) for cell in row)) for row in part.rows)
        return f"{text.markdown_header(*part.headers)}{''.join(rows)}\n"
    blocks = [f"### {inert(part.title)}{f' ({part.status})' if part.status else ''}"]
    for name, value, block in part.fields:
        body = f"\n\n{text.markdown_block(value, block)}" if block else f" {inert(value)}"
        blocks.append(f"{f'**{name}:**' if name else ''}{body}".lstrip())
    return "\n\n".join(blocks) + "\n\n"
