"""Numbers as a workbook shows them, such as `02134`, `1.50`, `15%` and `$1,200`."""

import re
import struct
import warnings
import zipfile
from decimal import Decimal
from io import StringIO
from pathlib import Path

from evalake.datasets.tables import Line

_STYLES = "xl/styles.xml"
# The ids are those of the built-in formats for numbers.
_USES_FORMATS = re.compile(rb'numFmtId="(?:[1-9]|10|3[7-9]|4[0-4])"|formatCode="[^"]*[0#]')
# Quoted text, an escape, a currency, what only colours or aligns, and any other character.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*]|\[[A-Za-z]+\d*]|[_*].|(.)')
# With `x` for text. Fractions, exponents, conditions and scaling by thousands do not match.
_SHAPE = re.compile(r"x*(?P<whole>[0#](?:,?[0#]|x+[0#])*)(?:\.(?P<decimals>[0#]*))?(?P<unit>x*)")


def apply_number_formats(path: Path, sheet: str, lines: list[Line]) -> None:
    """Rewrite the numbers among the cells of `lines`, which are from an .xlsx or .xls file."""
    if not zipfile.is_zipfile(path):
        return _apply_xls(path, sheet, lines)
    with zipfile.ZipFile(path) as archive:
        has_formats = _STYLES in archive.namelist() and _USES_FORMATS.search(archive.read(_STYLES))
    return _apply_xlsx(path, sheet, lines) if has_formats else None


def _apply_xls(path: Path, sheet: str, lines: list[Line]) -> None:
    import xlrd

    try:
        book = xlrd.open_workbook(path, StringIO(), formatting_info=True, ragged_rows=True)
        rows = book.sheet_by_name(sheet).get_rows()
    except (xlrd.XLRDError, xlrd.compdoc.CompDocError, struct.error, AssertionError) as error:
        raise ValueError(error) from None
    for (_, texts), row in zip(lines, rows, strict=False):
        for column, cell in enumerate(row[: len(texts)]):
            if cell.ctype == xlrd.XL_CELL_NUMBER:
                number_format = book.format_map[book.xf_list[cell.xf_index].format_key].format_str
                texts[column] = _shown(cell.value, number_format or "") or texts[column]


def _apply_xlsx(path: Path, sheet: str, lines: list[Line]) -> None:
    import openpyxl  # calamine reads no formats, and this is too slow to use for every workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()  # some programs write them wrong
        for (_, texts), row in zip(lines, cells.iter_rows(), strict=False):
            for column, cell in enumerate(row[: len(texts)]):
                if type(cell.value) in (int, float):
                    texts[column] = _shown(cell.value, cell.number_format) or texts[column]


def _shown(value: float, number_format: str) -> str | None:
    """None for a format that is not understood. No digit is ever rounded away."""
    positive, *others = number_format.split(";")
    section = others[0] if value < 0 and others else positive
    tokens = _TOKEN.findall(section)
    texts = ["".join(token) for token in tokens if any(token)]
    codes = [code if code not in "$€£¥%()+-: " else "x" for *_, code in filter(any, tokens)]
    if not (shape := _SHAPE.fullmatch("".join(codes))):
        return None
    number = Decimal(f"{abs(value):.15g}").scaleb(2 * any(token[3] == "%" for token in tokens))
    whole, _, decimals = f"{number:f}".partition(".")
    decimals = decimals.ljust((shape["decimals"] or "").count("0"), "0")
    digits = list(f"{int(whole):,}" if "," in codes else whole.zfill(shape["whole"].count("0")))
    places = [i for i in range(*shape.span("whole")) if codes[i] != "x"]
    for place in reversed(places):  # the first place takes the digits that are left over
        texts[place] = "".join(digits) if place == places[0] else digits.pop() if digits else ""
    texts[shape.end("whole") : shape.start("unit")] = [f".{decimals}"] if decimals else []
    # A section for negative numbers that tells them only by colour would lose their sign.
    signed = section is not positive and not {"-", "("}.isdisjoint(texts)
    return "-" * (value < 0 and not signed) + "".join(texts).strip()
