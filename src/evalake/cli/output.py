"""What commands print, and how they exit. Users' and models' text is never read as markup."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import msgspec
import typer

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

PASSED, FAILED, BAD_INPUT, UNDECIDED = 0, 1, 2, 3

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

# A cell is a value, or a value with a Rich style such as "red".
Cell = object | tuple[object, str]

# Labels, statuses, changes, ratings and verdicts. Any other is yellow.
_STYLES = {
    **dict.fromkeys(("pass", "passed", "improved", "good", "ready"), "green"),
    **dict.fromkeys(("fail", "failed", "regressed", "bad", "blocked"), "red"),
    **dict.fromkeys(("errored", "broken"), "magenta"),
    **dict.fromkeys(("not_evaluated", "skipped"), "dim"),
}
# The widest column that never wraps: room for a run's id, so that it can be copied.
_UNWRAPPED = 30

# These would move the cursor or retitle the window.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def print_json(document: Any) -> None:
    """Print records, frames and plain values as one JSON document."""
    typer.echo(msgspec.json.format(_encode(document)))


def print_json_rows(head: dict[str, Any], rows: Iterable[object]) -> None:
    """One document whose last entry, `rows`, is printed as it comes, a line each."""
    typer.echo(msgspec.json.format(_encode(head | {"rows": []})).removesuffix(b"]\n}"), nl=False)
    for number, row in enumerate(rows):
        typer.echo((b",\n    " if number else b"\n    ") + _encode(row), nl=False)
    typer.echo(b"\n  ]\n}")


def say(text: str = "", style: str | None = None, *, err: bool = False) -> None:
    """Print a line, with an optional Rich style. Notes and progress go to standard error."""
    stream = sys.stderr if err else sys.stdout
    if style and stream.isatty():
        console(err).print(_text((text, style)), soft_wrap=True)
    else:
        typer.echo(printable(text), err=err)


def warn(warnings: Iterable[str], *, err: bool = False) -> None:
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", err=err)


def say_more(left_out: int) -> None:
    if left_out > 0:
        say(f"... and {left_out:,} more. Raise --limit to see them.", "dim")


def style_of(word: str) -> str:
    return _STYLES.get(word, "yellow")


def styled(word: str | None) -> Cell:
    return word and (word, style_of(word))


def brief(text: str | None, limit: int = 50) -> str:
    """A text as one short line of a table."""
    line = " ".join((text or "")[: 10 * limit].split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def exit_with(finished: Sequence[tuple[Any, int]], as_json: bool, name: str = "runs") -> NoReturn:
    """End a command that had a document and an exit code for each evaluation."""
    documents, codes = zip(*finished, strict=True)
    if as_json:
        print_json(documents[0] if len(documents) == 1 else {name: documents})
    raise typer.Exit(FAILED if FAILED in codes else max(codes))


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], *, right: Iterable[str] = ()
) -> None:
    """Print aligned columns. `right` names those that hold numbers; None prints as a dash.

    Only long texts wrap. Columns that do not fit go below, beside the first one again.
    """
    from rich.table import Table

    cells = [[*map(_text, row)] for row in (headers, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    numeric = set(right)
    for number, part in enumerate(_fitting([min(w, _UNWRAPPED) for w in widths], console().width)):
        grid = Table(box=None, pad_edge=False, header_style="bold")
        for i in part:
            grid.add_column(
                cells[0][i],
                justify="right" if headers[i] in numeric else "left",
                overflow="fold",
                no_wrap=widths[i] <= _UNWRAPPED,
            )
        for row in cells[1:]:
            grid.add_row(*(row[i] for i in part))
        if number:
            say()
        console().print(grid)


def _fitting(widths: Sequence[int], room: int) -> list[list[int]]:
    parts = [[0]]
    for i in range(1, len(widths)):
        if len(parts[-1]) > 1 and sum(widths[j] + 2 for j in parts[-1]) + widths[i] > room:
            parts.append([0])
        parts[-1].append(i)
    return parts


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def console(err: bool = False) -> Console:
    return _console(err, (sys.stderr if err else sys.stdout).isatty())


@cache
def _console(err: bool, terminal: bool) -> Console:
    from rich.console import Console

    # A pipe or a CI log has no width to fit.
    return Console(
        stderr=err, highlight=False, markup=False, emoji=False, width=None if terminal else 200
    )


def _text(cell: Cell) -> Text:
    from rich.text import Text

    from evalake.reports.text import UNKNOWN

    value, style = cell if isinstance(cell, tuple) else (cell, "")
    return Text(UNKNOWN if value is None else printable(str(value)), style=style)


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_encode_other)


def _encode_other(value: Any) -> Any:
    return value.to_dicts() if hasattr(value, "to_dicts") else str(value)
