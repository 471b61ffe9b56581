"""Rows from the pipe tables of a Markdown file."""

import re
from collections.abc import Collection, Iterator

from evalake.datasets.source import MAX_DOCUMENT_SIZE, Row, Source
from evalake.datasets.tables import Line, count_known, filled, named_rows
from evalake.errors import InputError
from evalake.parsing.text import fold

_PIPE = re.compile(r"(?<!\\)\|")
_RULE = re.compile(r":?-+:?")


def markdown_rows(source: Source, names: Collection[str]) -> Iterator[Row]:
    """Tables with the same columns are one dataset, such as one table under each heading."""
    tables = _tables(source)
    if not tables:
        raise InputError(
            f"{source.name}: found no table. It needs a header, then a line such as |---|---|."
        )
    tables = [table for table in tables if count_known(table[0][1], names)] or tables
    for header, *body in tables:
        if set(map(fold, header[1])) != set(map(fold, tables[0][0][1])):
            raise InputError(
                f"{source.name}, line {header[0]}: this table has other columns than the one "
                f"at line {tables[0][0][0]}. Keep one kind of table in a dataset."
            )
        hint = r"Write a | inside a cell as \|."
        yield from named_rows(header, filled(body), f"{source.name}, line", hint)


def _tables(source: Source) -> list[list[Line]]:
    """Each table's header and rows. A blank line between rows does not end a table."""
    blocks: list[list[Line]] = [[]]
    barred: set[int] = set()
    lines = source.raw_lines(MAX_DOCUMENT_SIZE)
    fenced = False
    for number, text in enumerate(lines, 1):
        text = text.strip()
        fenced ^= text.startswith(("```", "~~~"))
        if "|" in text and not fenced:
            blocks[-1].append((number, _cells(text)))
        elif blocks[-1]:
            blocks.append([])
        if text.startswith("|") and not fenced and len(blocks[-1]) == 1:
            barred.add(number)
    tables: list[list[Line]] = []
    for block in filter(None, blocks):
        rule = next((i for i in (1, 2) if i < len(block) and _is_rule(block[i][1])), None)
        if rule is not None:
            tables.append([block[rule - 1], *block[rule + 1 :]])
        elif tables and block[0][0] in barred:
            tables[-1] += block
    return tables


def _is_rule(cells: list[str]) -> bool:
    return all(map(_RULE.fullmatch, cells))


def _cells(text: str) -> list[str]:
    cells = _PIPE.split(text.removeprefix("|"))
    if len(cells) > 1 and not cells[-1]:
        cells.pop()
    return [cell.strip().replace("\\|", "|") for cell in cells]
