"""Rows from a sheet of a workbook."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from datetime import datetime, time
from decimal import Decimal

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from evalake.datasets.number_formats import apply_number_formats
from evalake.datasets.opendocument import Merged, apply_ods_cells
from evalake.datasets.source import MAX_DOCUMENT_SIZE, Row, Source
from evalake.datasets.tables import Line, count_known, header_of, table_rows
from evalake.errors import InputError, suggest
from evalake.parsing.text import fold

_UNREADABLE = (CalamineError, zipfile.BadZipFile, zlib.error, NotImplementedError, OSError)


def workbook_rows(source: Source, sheet: str | None, names: Collection[str]) -> Iterator[Row]:
    try:
        if not source.path.stat().st_size:
            raise InputError(f"{source.name} is empty: it has 0 bytes.")
        if zipfile.is_zipfile(source.path):
            with zipfile.ZipFile(source.path) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_DOCUMENT_SIZE:
                    raise source.too_large(MAX_DOCUMENT_SIZE)
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _choose(workbook, sheet, source.name, names)
            lines, merged = _lines(workbook, sheet)
        _as_shown(source, sheet, lines, merged)
    except BaseException as error:
        # Some damage makes calamine panic, and the class of that cannot be imported.
        if not isinstance(error, _UNREADABLE) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"{source.name}: cannot read the workbook: {error}.") from None
    place = f'{source.name}, sheet "{sheet}", row'
    return table_rows(lines, place, names, "Give that column a name, or clear the cell.")


def _choose(
    workbook: CalamineWorkbook, wanted: str | None, name: str, names: Collection[str]
) -> str:
    if not (titles := workbook.sheet_names):
        raise InputError(f"{name} has no sheets. It may be damaged: save it again.")
    if wanted is not None:
        for title in sorted(titles, key=lambda title: title != wanted):
            if fold(title) == fold(wanted):
                return title
        raise InputError(f'{name}: there is no sheet "{wanted}". {suggest(wanted, titles)}')
    shown = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if len(shown) < 2:
        return (shown or titles)[0]
    headers = {title: header_of(_lines(workbook, title)[0], names)[1] for title in shown}
    likely = [title for title in shown if count_known(headers[title], names)]
    likely = likely or [title for title in shown if headers[title]]
    if len(likely) > 1:
        raise InputError(
            f"{name}: several sheets could hold the cases ({', '.join(likely)}). "
            f"Name one, such as sheet: {likely[0]}"
        )
    return (likely or shown)[0]


def _lines(workbook: CalamineWorkbook, title: str) -> tuple[list[Line], Merged | None]:
    """Also the merged ranges, which calamine cannot tell of an .ods sheet."""
    try:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        merged: Merged | None = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = workbook.get_sheet_by_name(title, load_merged_cells=False), None
    margin = [""] * (sheet.start or (0, 0))[1]  # the empty columns that `iter_rows` leaves out
    grid = [
        [*margin, *map(_text, row)] if row.count("") < len(row) else []  # a cell may be far down
        for row in sheet.iter_rows(preserve_errors=True)
    ]
    return list(enumerate(grid, 1)), merged


def _as_shown(source: Source, sheet: str, lines: list[Line], merged: Merged | None) -> None:
    try:
        if merged is None:
            merged = apply_ods_cells(source.path, sheet, lines)
        else:
            apply_number_formats(source.path, sheet, lines)
    except (LookupError, SyntaxError, TypeError, ValueError, ArithmeticError) as error:
        raise InputError(
            f"{source.name}: cannot read the workbook's number formats ({error}). Save it as CSV."
        ) from None
    # A cell merged down over several rows, such as a tag, is meant for each of them.
    filled_to: dict[int, int] = {}
    for (top, left), (bottom, _) in sorted(merged):
        if top <= filled_to.get(left, -1):  # only a damaged sheet has merges that overlap
            continue
        filled_to[left] = bottom
        for _, row in lines[top + 1 : bottom + 1]:
            if left < len(row) and any(row) and lines[top][1]:
                row[left] = lines[top][1][left]


def _text(value: object) -> str:
    """A cell as a CSV of the sheet would hold it."""
    match value:
        case bool():
            return str(value).upper()
        case float():
            # Spreadsheets show 15 digits, so 0.1 + 0.2 is 0.3.
            return f"{Decimal(f'{value:.15g}'):f}"
        case datetime() if value.time() == time():
            return str(value.date())
        case CellError():
            return value.value
    return str(value)
