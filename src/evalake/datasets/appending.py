"""Adding cases to a JSONL, CSV or TSV file."""

import codecs
import csv
import io
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import msgspec

from evalake.datasets.cases import known_names, make_cases
from evalake.datasets.delimited import Layout, open_delimited, parse_lines
from evalake.datasets.fields import COMMON_NAMES, SHAPES
from evalake.datasets.rows import format_of, read_rows
from evalake.datasets.source import MAX_FILE_SIZE, Row, Source
from evalake.datasets.spec import DatasetSpec
from evalake.datasets.tables import column_names, header_of
from evalake.errors import InputError
from evalake.parsing.files import drafting
from evalake.parsing.json import encode_json
from evalake.parsing.text import as_text, fold
from evalake.records import content_hash

LOCK_TIMEOUT_S = 60

Record = Mapping[str, Any]


class Added(msgspec.Struct, kw_only=True):
    """What was added to a dataset."""

    path: str
    added: int
    skipped: int
    """Records whose id the dataset already had."""
    cases: int
    """How many it holds now."""
    new_columns: list[str]


def append_row(path: Path, record: Record) -> Added:
    """Add one case. The file is made when missing, and left as it was when anything is wrong."""
    return append_rows(path, [record])


def append_rows(path: Path, records: Iterable[Record], *, skip_known: bool = False) -> Added:
    """Add all of the cases or none. An id already there is refused, or with `skip_known` passed.

    A JSONL file takes them one at a time, so they need not fit in memory.
    """
    kind = format_of(path.name)
    if kind not in ("jsonl", "csv", "tsv") or path.suffix.lower() == ".gz":
        raise InputError(f"{path}: cases can be added only to a .jsonl, .csv or .tsv file.")
    wanted: set[str] = set()
    if kind != "jsonl":
        records = list(records)
        wanted = {key for record in records for key in record}
    added = Added(path=str(path), added=0, skipped=0, cases=0, new_columns=[])

    def new_ones(places: dict[str, str]) -> Iterator[Record]:
        for record in records:
            if _is_new(record, places, skip_known):
                added.added += 1
                yield record
            else:
                added.skipped += 1
        added.cases = len(places)

    try:
        with locked(path):
            rest = new_ones(_places(path, wanted))
            if first := list(islice(rest, 1)):
                with _replacing(path) as draft:
                    if kind == "jsonl":
                        _append(draft, (_encode(each).decode() for each in chain(first, rest)))
                    else:
                        source, usual = Source(draft, str(path)), "," if kind == "csv" else "\t"
                        added.new_columns = _add_to_table(source, usual, [*first, *rest])
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
    return added


def _places(path: Path, columns: set[str]) -> dict[str, str]:
    """Where each id that the file already has stands."""
    spec = DatasetSpec(path=str(path))
    rows = read_rows(spec, Path(), columns=columns) if path.exists() else iter(())
    if first := list(islice(rows, 1)):
        _require_open_end(Source(path, str(path)), first[0])
    return {case.id: case.place for case in make_cases(chain(first, rows), spec)}


def _require_open_end(source: Source, first: Row) -> None:
    """Such files can be read, but no longer once a line is added to them."""
    if next(source.raw_lines(MAX_FILE_SIZE)).startswith("```"):
        raise InputError(f"{source.name} is inside a code fence. Remove that to add cases to it.")
    if first.place.endswith(", record 1"):
        raise InputError(f"{source.name} is one JSON list. Put one case on each line to add to it.")


def _is_new(record: Record, places: dict[str, str], skip_known: bool) -> bool:
    """Check a record as it would be loaded, and note its id in `places`."""
    row = Row(msgspec.json.decode(_encode(record)), "the new case")
    cases = list(make_cases([row], DatasetSpec(records=[])))
    if not cases:
        raise InputError("The new case is empty. Give it at least an input.")
    case_id = cases[0].id
    if case_id == cases[0].input_hash and case_id in places:
        case_id = f"{case_id}#{len(places)}"  # it has no id of its own, so it may repeat an input
    if case_id not in places:
        places[case_id] = row.place
        return True
    if skip_known:
        return False
    raise InputError(f'The id "{case_id}" is already used at {places[case_id]}. Choose another.')


def _encode(record: Record) -> bytes:
    try:
        return encode_json(dict(record))
    except (TypeError, ValueError) as error:
        raise InputError(f"The new case cannot be written as JSON: {error}") from None


def _add_to_table(source: Source, usual: str, records: Sequence[Record]) -> list[str]:
    """Append in the file's own layout. Returns the columns that its header gained."""
    keys = {fold(key): key.strip() for record in records for key in record}
    names = COMMON_NAMES | keys.keys()
    layout, text = open_delimited(source, usual, names)
    lines = list(parse_lines(text, layout, source.name))
    start, header = header_of(lines, names)
    columns = column_names(header, source.name)
    new = [name for key, name in keys.items() if key not in map(fold, columns)]
    rows = [cells_of(record, [*columns, *new], source.name) for record in records]
    if not header:
        _append(source.path, format_rows([new, *rows], layout))
        return []
    if not new and layout.quoted:
        _append(source.path, format_rows(rows, layout))
        return []
    size = len(columns) + len(new)
    grid = [[*columns, *new] if cells == header else cells for _, cells in lines]
    for (number, _), cells in zip(lines, grid, strict=True):
        if number > start and cells:
            cells += [""] * (size - len(cells))
    written = format_rows([*grid, *rows], layout)
    if layout.declared:
        written[0] = f"sep={layout.separator}"
    _append(source.path, written, rewrite=True)
    return new


def cells_of(record: Record, columns: list[str], name: str) -> list[str]:
    cells = {}
    plain = msgspec.json.decode(_encode(record))
    for field, value in zip(known_names(plain, name), plain.values(), strict=True):
        cell = cells[fold(field)] = "" if value is None else as_text(value)
        read_back = SHAPES["expected"](cell) if field == "expected" else cell
        if field in ("input", "expected") and isinstance(value, list | dict) and read_back != value:
            raise InputError(
                f'{name}: this "{field}" would be read back from a cell as text. '
                "Keep such cases in a .jsonl file."
            )
    return [cells.get(fold(column), "") for column in columns]


def format_rows(rows: list[list[str]], layout: Layout) -> list[str]:
    lines = []
    for cells in rows:
        text = io.StringIO()
        bare = not (layout.padded and any(cell.startswith(" ") for cell in cells))
        quoting = csv.QUOTE_MINIMAL if bare else csv.QUOTE_ALL
        csv.writer(text, delimiter=layout.separator, quoting=quoting).writerow(cells)  # type: ignore[arg-type]
        lines.append(text.getvalue().removesuffix("\r\n"))
    return lines


def _append(path: Path, lines: Iterable[str], *, rewrite: bool = False) -> None:
    """Write lines with the file's own line ending. With `rewrite`, only its marker is kept."""
    with path.open("r+b") as file:
        first = file.readline()
        ending = "\r\n" if first.endswith(b"\r\n") else "\n"
        start = len(codecs.BOM_UTF8) if first.startswith(codecs.BOM_UTF8) else 0
        if rewrite:
            file.truncate(start)
        if file.seek(0, os.SEEK_END) > start:
            file.seek(-1, os.SEEK_END)
            lines = lines if file.read(1) in b"\r\n" else chain([""], lines)
        file.writelines(f"{line}{ending}".encode() for line in lines)
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A copy that takes the file's place at the end, so that a crash leaves no half row."""
    target = path.resolve()
    with drafting(target) as draft:
        if target.exists():
            shutil.copyfile(target, draft)
        yield draft


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Writers of one path take turns."""
    from filelock import FileLock

    # Not beside the dataset, where it would end up in git.
    lock = Path(gettempdir(), f"evalake-{content_hash([path.resolve(), Path.home()])}.lock")
    with FileLock(lock, timeout=LOCK_TIMEOUT_S):
        try:
            yield
        finally:
            # While it is held: filelock makes whoever waits on a removed file start again.
            with suppress(OSError):
                lock.unlink()
