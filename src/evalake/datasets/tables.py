"""From a grid of text cells to rows: finding the header, and naming the cells."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from evalake.datasets.source import Row
from evalake.datasets.totals import without_totals
from evalake.errors import InputError
from evalake.parsing.text import fold

# The number of a line or row, and its cells.
Line = tuple[int, list[str]]

SAMPLE_ROWS = 60
MAX_TITLE_ROWS = 20

_NAME = re.compile(r"(?=.*[^\W\d]).{0,79}[^.!:]|[^\W\d]|#")


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(str.strip, line[1])))


def width(cells: Sequence[str]) -> int:
    """How far the filled cells reach."""
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1].strip()), 0)


def count_known(cells: Sequence[str], names: Collection[str]) -> int:
    return sum(len(cell) < 100 and fold(cell) in names for cell in cells)


def find_header(sample: Sequence[Line], names: Collection[str]) -> int:
    """Which of the first filled rows names the columns. Those above it are a title.

    `names` are the folded names that a column is likely to have.
    """
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    candidates = range(min(len(sample), MAX_TITLE_ROWS + 1))
    for i in candidates:
        if not (known := count_known(sample[i][1], names)):
            continue
        if i == 0 or counts[i] > max(counts[:i]):
            return i
        if i == 1 and known == counts[i] > 1:  # under a row that names groups of columns
            return i
        # In one column, only a gap or a phrase tells a title from a header.
        set_apart = sample[i][0] > sample[i - 1][0] + 1 or " " in "".join(sample[0][1]).strip()
        if max(counts) == 1 and set_apart and i <= 3:
            return i
    for i in candidates:
        cells, below = sample[i][1], [cells for _, cells in sample[i + 1 :]]
        if counts[i] < 2 or 2 * sum(width(row) > width(cells) for row in below) > len(below):
            continue
        named = all(_NAME.fullmatch(cell.strip()) for cell in cells if cell.strip())
        shaped = 2 * sum(len(row) >= width(cells) for row in below) > len(below)
        return i if named and shaped and counts[i] > max(counts[:i], default=0) else 0
    return 0


def header_of(lines: Iterable[Line], names: Collection[str]) -> Line:
    """The line that names the columns. It has no cells when the table is empty."""
    sample = list(islice(filled(lines), SAMPLE_ROWS))
    return sample[find_header(sample, names)] if sample else (0, [])


def table_rows(
    lines: Iterable[Line], place: str, names: Collection[str], overflow_hint: str = ""
) -> Iterator[Row]:
    """The rows below the header. `place` takes the number: `cases.csv, line`."""
    rest = filled(lines)
    sample = list(islice(rest, SAMPLE_ROWS))
    if sample:
        at = find_header(sample, names)
        yield from named_rows(sample[at], chain(sample[at + 1 :], rest), place, overflow_hint)


def named_rows(
    header: Line, lines: Iterable[Line], place: str, overflow_hint: str = ""
) -> Iterator[Row]:
    columns = column_names(header[1], f"{place} {header[0]}")
    unnamed = [name for name, cell in zip(columns, header[1], strict=False) if not cell.strip()]

    def even_lines() -> Iterator[Line]:
        size = len(columns)
        for number, cells in lines:
            if len(cells) < size:
                cells = cells + [""] * (size - len(cells))
            elif len(cells) > size and width(cells) > size:
                raise InputError(
                    f"{place} {number}: {width(cells)} cells, but the header names only {size} "
                    f"({', '.join(columns)[:200]}). {overflow_hint}".strip()
                )
            if size == 1 or cells != header[1]:  # joined exports repeat it
                yield number, cells

    for number, cells in without_totals(even_lines(), columns, place):
        fields = dict(zip(columns, cells, strict=False))
        for name in unnamed:
            if not fields[name].strip():
                del fields[name]
        yield Row(fields, f"{place} {number}")


def column_names(header: Sequence[str], place: str) -> list[str]:
    columns = [cell.strip() or f"column_{i}" for i, cell in enumerate(header[: width(header)], 1)]
    seen: dict[str, int] = {}
    for number, name in enumerate(columns, 1):
        if "\0" in name:
            raise InputError(f"{place}: this is not UTF-8 text. Save it again as UTF-8.")
        if (first := seen.setdefault(name.casefold(), number)) != number:
            raise InputError(
                f'{place}: columns {first} and {number} are both named "{name[:80]}". Rename one.'
            )
    return columns
