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
    for rows, columns, cell in _cells(path, sheet, lines):
        if text := _shown(cell):
            for row in rows:
                lines[row][1][columns.start : columns.stop] = [text] * len(columns)
        if (span := _count(cell, "number-rows-spanned")) > 1:
            merged += (((rows[-1], column), (rows[-1] + span - 1, column)) for column in columns)
    return merged


def _cells(path: Path, sheet: str, lines: list[Line]) -> Iterator[tuple[range, range, Element]]:
    """Each with the rows and columns of `lines` that it fills. It may repeat far beyond them."""
    top, current = 0, None
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for event, element in iterparse(content, ("start", "end")):
            if (event, element.tag) == ("start", f"{_TABLE}table"):
                current = element.get(f"{_TABLE}name")
            elif (event, element.tag) == ("end", f"{_TABLE}table-row"):
                end = top + _count(element, "number-rows-repeated") if current == sheet else top
                rows, left = range(top, min(end, len(lines))), 0
                for cell in element if rows else ():
                    right = left + _count(cell, "number-columns-repeated")
                    if columns := range(left, min(right, len(lines[top][1]))):
                        yield rows, columns, cell
                    left = right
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
    if not value and "," in text:  # in any other number, a decimal comma changes the digits' worth
        return None
    digits = re.sub(r"[^0-9.E]|(?<![0-9])E", "", text)
    is_whole = re.fullmatch(r"[0-9]*\.?[0-9]+", digits) and Decimal(digits) == abs(value)
    return text if is_whole and (value >= 0 or re.search(r"[-(]", text)) else None
