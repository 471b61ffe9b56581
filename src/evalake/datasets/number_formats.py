"""The zeros that a workbook shows around a number, as in `02134` and `1.50`."""

import re
import warnings
import zipfile
from pathlib import Path

from evalake.datasets.source import Source
from evalake.datasets.tables import Line
from evalake.errors import InputError

_STYLES = "xl/styles.xml"
# 2 is the built-in format `0.00`.
_USES_PADDING = re.compile(rb'numFmtId="2"|formatCode="0[0.]+"')
_PADDING = re.compile(r"(0+)(?:\.(0+))?")
_NUMBER = re.compile(r"(-?)(\d+)\.?(\d*)")


def pad_numbers(source: Source, sheet: str, lines: list[Line]) -> None:
    """Add those zeros to the cells of `lines`. No digit is ever rounded away."""
    if not zipfile.is_zipfile(source.path):
        return
    with zipfile.ZipFile(source.path) as archive:
        if _STYLES not in archive.namelist() or not _USES_PADDING.search(archive.read(_STYLES)):
            return
    try:
        _pad(source.path, sheet, lines)
    except (LookupError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(
            f"{source.name}: cannot read the workbook's number formats ({error}). Save it as CSV."
        ) from None


def _pad(path: Path, sheet: str, lines: list[Line]) -> None:
    import openpyxl  # calamine reads no formats, and this is too slow to use for every workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        cells = openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet]
        cells.reset_dimensions()  # some programs write them wrong
        for (_, texts), row in zip(lines, cells.iter_rows(), strict=False):
            for column, cell in enumerate(row[: len(texts)]):
                shown = cell.data_type == "n" and _PADDING.fullmatch(cell.number_format or "")
                if shown and (number := _NUMBER.fullmatch(texts[column])):
                    decimals = number[3].ljust(len(shown[2] or ""), "0")
                    whole = number[1] + number[2].zfill(len(shown[1]))
                    texts[column] = f"{whole}.{decimals}" if decimals else whole
