"""Rows of a table that are no records: units under the header, and totals under the rest."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

from evalake.errors import InputError

_UNIT = re.compile(r"[(\[]?(?:[-–$€£¥%]|usd|eur|gbp|ms|s|sec|min|h|kg|tokens)?[)\]]?", re.I)
_LABEL = re.compile(r"[\s*]*+(?:(?:grand |sub-?)?totals?|sum|average|mean)[\s*:]*", re.I)
_FIGURE = re.compile(r"[\s*$€£¥-]*+\d[\d\s.,']*+[\s*$€£¥%]*")
# With so many cases of such a name, it is a word of the data, as in a dataset of arithmetic.
_MOST_NAMESAKES = 20


def without_totals(
    lines: Iterable[tuple[int, list[str]]], columns: Sequence[str], place: str
) -> Iterator[tuple[int, list[str]]]:
    """A case may be named "total" too, so a row is passed over only when its figures add up."""
    above: list[list[str]] = []
    section = namesakes = 0
    for number, cells in lines:
        if not above and _is_units(cells):
            continue
        first = next(filter(str.strip, cells))
        if above and namesakes < _MOST_NAMESAKES and _LABEL.fullmatch(first):
            figures = {i: c for i, c in enumerate(cells) if c.strip() and i != cells.index(first)}
            if all(map(_FIGURE.fullmatch, figures.values())):
                if any(_adds_up(figures, rows) for rows in (above[section:], above)):
                    section = len(above)
                    continue
                for i, name in enumerate(columns):
                    if not cells[i].strip() and all(row[i].strip() for row in above):
                        raise InputError(
                            f'{place} {number}: "{first.strip()}" looks like a row of totals. '
                            f'Delete the row or, if it is a case, fill in its "{name}".'
                        )
                namesakes += 1
        above.append(cells)
        yield number, cells


def _is_units(cells: list[str]) -> bool:
    return len(cells) > 2 and not cells[0] and all(_UNIT.fullmatch(c.strip()) for c in cells)


def _adds_up(figures: dict[int, str], rows: list[list[str]]) -> bool:
    if not figures or len(rows) < 2:
        return False
    return all(
        _is_total(figure, [row[i] for row in rows if row[i].strip()])
        for i, figure in figures.items()
    )


def _is_total(figure: str, column: list[str]) -> bool:
    """Spreadsheets sum a column of numbers, and count any other."""
    if not all(map(_FIGURE.fullmatch, column)):
        return figure.strip(" *") == str(len(column))
    return any(
        math.isclose(_value(figure, mark), sum(_value(c, mark) for c in column), abs_tol=0.011)
        for mark in ".,"
    )


def _value(figure: str, decimal_mark: str) -> float:
    try:
        return float(re.sub(rf"[^\d{decimal_mark}-]", "", figure).replace(",", "."))
    except ValueError:
        return math.nan
