"""Rows from JSON, JSONL and YAML."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from evalake.datasets.source import MAX_DOCUMENT_SIZE, MAX_FILE_SIZE, Row, Source
from evalake.errors import InputError
from evalake.parsing.json import load_json
from evalake.parsing.patterns import select
from evalake.parsing.text import fold
from evalake.parsing.yaml import load_yaml, plain

_LIST_KEYS = ("cases", "records", "data")
COMMENT_LINE = re.compile(r"^[ \t]*//.*", re.MULTILINE)


def json_error(place: str, error: json.JSONDecodeError, hint: str = "") -> InputError:
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    if error.doc[: error.pos].rstrip().endswith(",") and error.doc[error.pos :][:1] in ("]", "}"):
        cause = "a comma comes before the closing bracket"
    return InputError(
        f"{place}: cannot read the JSON: {cause[0].lower()}{cause[1:]} "
        f"at character {error.colno}.{hint}"
    )


def jsonl_rows(source: Source) -> Iterator[Row]:
    start = next((line.strip() for line in source.lines() if line.strip()), "")
    if start.startswith("[") and (start == "[" or '"role"' not in start):
        with suppress(json.JSONDecodeError):  # one list of records, saved under the wrong suffix
            return _rows(load_json(source.text()), source.name)
    return _line_rows(source)


def _line_rows(source: Source) -> Iterator[Row]:
    for place, record in _json_lines(source):
        yield Row(record if type(record) is dict else {"input": record}, place)


def _json_lines(source: Source, limit: int = MAX_FILE_SIZE) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(source.lines(limit), 1):
        if line[0] != "{":
            # Files joined with `cat` keep each one's byte-order mark.
            line = line.lstrip("\ufeff").strip()
            if not line or line.startswith("//"):
                continue
        place = f"{source.name}, line {number}"
        try:
            yield place, load_json(line)
        except json.JSONDecodeError as error:
            spread = line.strip() in ("[", "{")
            hint = " JSONL has one record a line. For one JSON document, set format: json."
            raise json_error(place, error, hint if spread else "") from None


def json_documents(source: Source) -> Iterator[Any]:
    """The file's one document or, when it has one on each line, each as it is read."""
    if _has_json_lines(source):
        return (document for _, document in _json_lines(source, MAX_DOCUMENT_SIZE))
    text = source.text()
    if "//" in text:
        text = COMMENT_LINE.sub("", text)
    try:
        return iter([load_json(text)] if text and not text.isspace() else [])
    except json.JSONDecodeError as error:
        raise json_error(f"{source.name}, line {error.lineno}", error) from None


def _has_json_lines(source: Source) -> bool:
    said = (line for line in source.lines() if line.strip() and not COMMENT_LINE.match(line))
    if len(start := list(islice(said, 2))) < 2:
        return False
    try:
        load_json(start[0])
    except json.JSONDecodeError:
        return False
    return True


def json_rows(source: Source, records_path: str | None, names: Collection[str]) -> Iterator[Row]:
    documents = list(json_documents(source))
    document = documents[0] if len(documents) == 1 else documents
    return _rows(find_records(document, source.name, records_path, names), source.name)


def yaml_rows(source: Source, records_path: str | None, names: Collection[str]) -> Iterator[Row]:
    document = load_yaml(source.text(), source.name)
    if document is None:
        return iter(())
    return typed_rows(find_records(document, source.name, records_path, names), source.name)


def typed_rows(records: Iterable[Any], name: str) -> Iterator[Row]:
    """Rows from records that were loaded from YAML. A cell of `1.50` stays that text."""
    for row in _rows(records, name):
        yield Row({str(k): plain(v, as_text=True) for k, v in row.fields.items()}, row.place)


def _rows(records: Iterable[Any], name: str) -> Iterator[Row]:
    for number, record in enumerate(records, 1):
        if record is not None:
            fields = record if isinstance(record, dict) else {"input": record}
            yield Row(fields, f"{name}, record {number}")


def find_records(
    document: Any, name: str, records_path: str | None, names: Collection[str]
) -> list[Any]:
    if not isinstance(document, dict | list):
        raise InputError(f"{name}: expected a list of records, but it holds one plain value.")
    if records_path is not None:
        return _select(document, name, records_path)
    if isinstance(document, list):
        return document
    keys = {fold(key): key for key in document}
    if "input" in keys or "messages" in keys:
        return [document]
    for key in _LIST_KEYS:
        if key in keys and isinstance(document[keys[key]], list):
            return list(document[keys[key]])
    if any(key in names for key in keys if key != "id"):
        return [document]
    # Reading a whole collection as one case would run, and mean nothing.
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            raise InputError(f'{name}: are the records under "{key}"? Set records_path: {key}')
    if document and all(isinstance(value, dict | list) for value in document.values()):
        raise InputError(
            f"{name}: cannot tell where the records are. Make the file a list of records, "
            'or set records_path ("$.*" takes every value).'
        )
    return [document]


def _select(document: Any, name: str, records_path: str) -> list[Any]:
    try:
        found = select(records_path, document)
    except ValueError as error:
        raise InputError(f"{name}: records_path {error}") from None
    if not found:
        keys = f" Its keys are: {', '.join(list(document)[:20])}." if type(document) is dict else ""
        raise InputError(f'{name}: records_path "{records_path}" matches nothing.{keys}')
    return found[0] if len(found) == 1 and isinstance(found[0], list) else found
