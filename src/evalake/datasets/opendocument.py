"""What calamine does not tell of an .ods sheet: how its numbers look, and its merged cells."""

import re
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse

from evalake.datasets.tables import Line

Merged = list[tuple[tuple[int, int], tuple[int, int]]]
"""The first and the last cell of each range, as row and column."""

_OFFICE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "table", "text")
)
_SCALES = {"float": 0, "currency": 0, "percentage": 2}


def apply_ods_cells(path: Path, sheet: str, lines: list[Line]) -> Merged:
    """Rewrite the numbers among the cells of `lines`, and return the merged ranges."""
    merged: Merged = []
    for row, column, cell in _cells(path, sheet, lines):
        lines[row][1][column] = _shown(cell) or lines[row][1][column]
        if (rows := _count(cell, "number-rows-spanned")) > 1:
            merged.append(((row, column), (row + rows - 1, column)))
    return merged


def _cells(path: Path, sheet: str, lines: list[Line]) -> Iterator[tuple[int, int, Element]]:
    """Those of `lines` only: an empty row or cell is written once, and repeated a million times."""
    top, current = 0, None
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                current = element.get(f"{_TABLE}name")
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                end = top + _count(element, "number-rows-repeated") if current == sheet else top
                for row in range(top, min(end, len(lines))):
                    cells = (
                        cell
                        for cell in element
                        for _ in range(_count(cell, "number-columns-repeated"))
                    )
                    for column, cell in zip(range(len(lines[row][1])), cells, strict=False):
                        yield row, column, cell
                top = end
                element.clear()


def _count(element: Element, name: str) -> int:
    return int(element.get(f"{_TABLE}{name}", 1))


def _shown(cell: Element) -> str | None:
    """A number's text, unless that is rounded, has an exponent or a decimal comma, or no sign."""
    scale, paragraph = _SCALES.get(cell.get(f"{_OFFICE}value-type", "")), cell.find(f"{_TEXT}p")
    if scale is None or paragraph is None:
        return None
    text, stored = "".join(paragraph.itertext()).strip(), cell.attrib[f"{_OFFICE}value"]
    if text in ("TRUE", "FALSE"):  # LibreOffice may store these as numbers
        return text
    if text == stored:  # it has no format, as in pandas' `1.0`
        return None
    value = Decimal(f"{float(stored):.15g}").scaleb(scale)
    digits = re.sub(r"[^0-9.E]|(?<![0-9])E", "", text)
    is_whole = re.fullmatch(r"[0-9]*\.?[0-9]+", digits) and Decimal(digits) == abs(value)
    return text if is_whole and (value >= 0 or re.search(r"[-(]", text)) else None
