"""Rows from CSV and TSV."""

import csv
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from evalake.datasets.source import MAX_ROW_SIZE, Row, Source
from evalake.datasets.tables import (
    SAMPLE_ROWS,
    Line,
    count_known,
    filled,
    find_header,
    table_rows,
    width,
)
from evalake.errors import InputError

_SEPARATORS = ",;\t|"
_SAMPLE_LINES = 2_000
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n?', re.IGNORECASE)


class Layout(NamedTuple):
    """How a file separates its cells."""

    separator: str
    padded: bool = False
    """A space follows each separator, as people type it."""
    quoted: bool = True
    declared: bool = False
    """The first line is `sep=`."""


def delimited_rows(source: Source, separator: str, names: Collection[str]) -> Iterator[Row]:
    layout, lines = open_delimited(source, separator, names)
    hint = f"Put double quotes around a cell that holds {layout.separator!r}."
    return table_rows(parse_lines(lines, layout, source.name), f"{source.name}, line", names, hint)


def open_delimited(
    source: Source, usual: str, names: Collection[str]
) -> tuple[Layout, Iterator[str]]:
    """The file's layout, and its lines. `usual` is the separator that its suffix promises."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
    lines = source.lines()
    head, size = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        head.append(line)
        if (size := size + len(line)) > 1_000_000:
            break
    separators = list(dict.fromkeys([usual, *_SEPARATORS]))
    layouts = [Layout(separator) for separator in separators]
    if head and (declared := _SEP_LINE.fullmatch(head[0])):
        head[0], layouts = "\n", [Layout(declared[1], declared=True)]
    elif usual == "\t":  # many programs write TSV with no quoting at all
        layouts.append(Layout("\t", quoted=False))
    _, layout = max((_try(layout, head, names) for layout in layouts), key=lambda tried: tried[0])
    return layout, chain(head, lines)


def _try(layout: Layout, head: list[str], names: Collection[str]) -> tuple[list[float], Layout]:
    """How well a layout explains the first lines."""
    sample: list[Line] = []
    with suppress(InputError):  # the sample may end inside a cell; a real fault is raised later
        sample.extend(islice(filled(parse_lines(head, layout, "")), SAMPLE_ROWS))
    if not sample:
        return [-1], layout
    at = find_header(sample, names)
    header, body = sample[at][1], sample[at + 1 :]
    columns = width(header)
    if not layout.padded and columns > 1 and all(c.startswith(" ") for c in header[1:columns]):
        return _try(layout._replace(padded=True), head, names)
    fits = sum(len(cells) >= columns >= width(cells) for _, cells in body) / max(len(body), 1)
    known = count_known(header, names)
    splits = columns > 1 and (fits > 0.5 or not body)
    # Quotes are taken for text only where reading them as quotes breaks the file.
    trusted = layout.separator != "\t" or layout.quoted != _breaks(head, layout)
    whole = not any(separator in header[0] for separator in _SEPARATORS)
    return [known, splits, trusted, fits if splits or (whole and columns == 1) else 0], layout


def _breaks(head: list[str], layout: Layout) -> bool:
    try:
        list(csv.reader(head, delimiter=layout.separator, strict=True))
    except csv.Error as error:
        return "end of data" not in str(error)
    return False


def parse_lines(lines: Iterable[str], layout: Layout, name: str) -> Iterator[Line]:
    reader = csv.reader(
        lines,
        delimiter=layout.separator,
        skipinitialspace=layout.padded,
        quoting=csv.QUOTE_MINIMAL if layout.quoted else csv.QUOTE_NONE,
        strict=True,
    )
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than {MAX_ROW_SIZE:,} characters."
        elif "end of data" in str(error):
            cause = "a quote opens a cell and is never closed."
        else:
            cause = 'text follows a closing quote. Quote the whole cell, and write a " in it as "".'
        raise InputError(f"{name}, line {start}: {cause}") from None
