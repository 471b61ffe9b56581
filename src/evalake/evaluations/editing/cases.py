"""Adding, changing and deleting cases in a dataset's own format."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

from evalake.datasets import DatasetSpec
from evalake.datasets.appending import cells_of, format_rows
from evalake.datasets.delimited import Layout, open_delimited, parse_lines
from evalake.datasets.documents import COMMENT_LINE, find_records
from evalake.datasets.fields import COMMON_NAMES
from evalake.datasets.rows import SUFFIXES, format_of
from evalake.datasets.source import Source
from evalake.datasets.tables import column_names, header_of
from evalake.errors import InputError, KeyPath, NotFoundError, suggest
from evalake.evaluations.editing.text import rewrite_json, rewrite_yaml, to_yaml
from evalake.evaluations.editing.values import key_in, value_at, with_value
from evalake.parsing.json import load_json
from evalake.parsing.text import fold
from evalake.parsing.yaml import load_yaml
from evalake.records import Case

EDITABLE = ("jsonl", "json", "csv", "tsv", "yaml")

_FENCED = re.compile(r"(```.*\n)(```\s*)", re.DOTALL)

Record = dict[str, Any]


@dataclass(frozen=True)
class RowChanges:
    """By the number that a case's `place` ends with: its line, or its place in the list."""

    changed: dict[int, Record | None]
    """None deletes it."""
    added: list[Record]
    names: frozenset[str]
    """Folded names that the dataset's columns have."""
    by_line: bool


def row_changes(
    spec: DatasetSpec,
    cases: Sequence[Case],
    add: Sequence[Record],
    update: Mapping[str, Record],
    delete: Sequence[str],
) -> RowChanges:
    numbers = {case.id: int(case.place.rpartition(" ")[2]) for case in cases}
    for case_id in (*update, *delete):
        if case_id not in numbers:
            raise NotFoundError(f'There is no case "{case_id}". {suggest(case_id, numbers)}')
    columns = {"id": spec.id_field, "expected": spec.expected_field}

    def as_written(fields: Record) -> Record:
        return {columns.get(fold(key)) or key: value for key, value in fields.items()}

    added = [_merged({}, as_written(fields)) for fields in add]
    if not all(any(value != "" for value in record.values()) for record in added):
        raise InputError("The new case is empty. Give it at least an input.")
    changed: dict[int, Record | None] = {numbers[i]: as_written(f) for i, f in update.items()}
    return RowChanges(
        changed=changed | {numbers[case_id]: None for case_id in delete},
        added=added,
        names=COMMON_NAMES | {fold(name) for case in cases[:1] for name in case.fields},
        by_line=not cases or not re.search(r", record \d+$", cases[0].place),
    )


def format_for(spec: DatasetSpec) -> str | None:
    return SUFFIXES[spec.format] if spec.format else format_of(spec.path or "")


def edited_dataset(path: Path, text: str, spec: DatasetSpec, changes: RowChanges) -> str:
    """The new text of the file at `path`, which holds `text`."""
    kind, name = format_for(spec), spec.path or path.name
    if fenced := _FENCED.fullmatch(text):
        if kind in ("json", "yaml") or not changes.by_line:
            raise InputError(f"{name} is inside a code fence. Remove that to edit its cases here.")
        return edited_dataset(path, fenced[1], spec, changes) + fenced[2]
    if kind in ("csv", "tsv"):
        return _edited_table(Source(path, name), text, "," if kind == "csv" else "\t", changes)
    if kind == "jsonl" and changes.by_line:
        return _edited_lines(text, name, changes)
    document = load_yaml(text, name) if kind == "yaml" else _read_json(text, name)
    if document is None and kind == "yaml":
        return _appended(text, [re.sub(r"(?m)^  ", "", to_yaml(changes.added))])
    if document is None:
        return _appended(text, [json.dumps(changes.added, ensure_ascii=False, indent=2)])
    at = _place_of(find_records(document, name, spec.records_path, changes.names), document)
    if at is None:
        raise InputError(f"{name}: its cases are not in one list, so they cannot be edited here.")
    new = with_value(document, at, edited_records(value_at(document, at), changes))
    if kind == "yaml":
        return rewrite_yaml(text, document, new, name)
    return rewrite_json(text, document, new, name, lambda text: _read_json(text, name))


def edited_records(records: Sequence[Any], changes: RowChanges) -> list[Any]:
    edited = []
    for number, record in enumerate(records, 1):
        if number not in changes.changed:
            edited.append(record)
        elif (fields := changes.changed[number]) is not None:
            edited.append(_merged(record, fields))
    return edited + changes.added


def _merged(record: Any, fields: Record) -> Record:
    merged = dict(record) if isinstance(record, dict) else {"input": record}
    for key, value in fields.items():
        if value is None:
            merged.pop(key_in(merged, key), None)
        else:
            merged[key_in(merged, key)] = value
    return merged


def _read_json(text: str, name: str) -> Any:
    with suppress(json.JSONDecodeError):
        return load_json(COMMENT_LINE.sub("", text).strip() or "null")
    raise InputError(f"{name} is not one JSON document, so its cases cannot be edited here.")


def _place_of(records: list[Any], document: Any) -> KeyPath | None:
    """Where the document holds the list of these very records."""
    if isinstance(document, list) and list(map(id, document)) == list(map(id, records)):
        return ()
    keys = range(len(document)) if isinstance(document, list) else document
    for key in keys if isinstance(document, list | dict) else ():
        if (at := _place_of(records, document[key])) is not None:
            return (key, *at)
    return None


def _edited_lines(text: str, name: str, changes: RowChanges) -> str:
    lines = list(StringIO(text, newline=""))
    for number, fields in changes.changed.items():
        line = lines[number - 1].lstrip("\ufeff")
        if fields is None:
            lines[number - 1] = ""
        else:
            old = load_json(line)
            lines[number - 1] = rewrite_json(line, old, _merged(old, fields), name, load_json)
    added = [json.dumps(record, ensure_ascii=False) for record in changes.added]
    return _appended("".join(lines), added)


def _edited_table(source: Source, text: str, usual: str, changes: RowChanges) -> str:
    layout, read = open_delimited(source, usual, changes.names)
    rows = list(parse_lines(read, layout, source.name))
    header_line, header = header_of(rows, changes.names)
    columns = column_names(header, source.name)
    records = [*filter(None, changes.changed.values()), *changes.added]
    given = {fold(k): k for record in records for k, v in record.items() if v not in (None, "")}
    new = [name for key, name in given.items() if key not in map(fold, columns)]
    columns += new

    def cell(value: str, column: int) -> str:
        if not layout.quoted and re.search(r"[\t\r\n]", value):
            raise InputError(f"{source.name} has no quoting, so a cell holds no tab or line break.")
        written = format_rows([[value]], layout)[0] if value and layout.quoted else value
        return " " * (layout.padded and column > 0) + written

    def row(raw: list[str], fields: Record) -> str:
        raw = raw + [""] * (len(columns) - len(raw))
        named = set(map(fold, fields))
        for index, value in enumerate(cells_of(fields, columns, source.name)):
            if fold(columns[index]) in named:
                raw[index] = cell(value, index)
        return layout.separator.join(raw)

    lines = list(StringIO(text, newline=""))
    ends = [start for start, _ in rows[1:]] + [len(lines) + 1]
    for (start, cells), end in zip(rows, ends, strict=True):
        widens = new and start >= header_line and any(map(str.strip, cells))
        if start not in changes.changed and not widens:
            continue
        whole = "".join(lines[start - 1 : end - 1])
        body = whole.removesuffix("\n").removesuffix("\r")
        fields = changes.changed.get(start, {name: name for name in new if cells == header})
        made = "" if fields is None else row(_raw_cells(body, layout), fields) + whole[len(body) :]
        lines[start - 1 : end - 1] = [made] + [""] * (end - start - 1)
    heading = [] if header else [row([], {name: name for name in new})]
    return _appended("".join(lines), heading + [row([], record) for record in changes.added])


def _raw_cells(row: str, layout: Layout) -> list[str]:
    """The cells as they are typed, with their quotes and spaces."""
    separator = re.escape(layout.separator)
    quoted = f'{" *" * layout.padded}"[^"]*(?:""[^"]*)*"|' * layout.quoted
    return re.findall(f"({quoted}[^{separator}]*){separator}", row + layout.separator)


def _appended(text: str, lines: list[str]) -> str:
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    ending = newline if lines and text and not text.endswith(("\n", "\r")) else ""
    return text + ending + "".join(line + newline for line in lines)
