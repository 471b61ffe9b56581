"""Reading a file of answers. A large one takes seconds, so the same bytes are read only once."""

import sys
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from hashlib import file_digest
from pathlib import Path
from typing import Any

import msgspec

from evalake.datasets import DatasetSpec, Row, read_rows
from evalake.datasets.fields import SHAPES, scalar_text
from evalake.datasets.rows import format_of, locate
from evalake.errors import InputError, suggest
from evalake.parsing.messages import read_contexts
from evalake.parsing.secrets import expand_setting
from evalake.parsing.shelf import Shelf
from evalake.parsing.text import fold
from evalake.records import content_hash

Fields = dict[str, Any]

OWN_FIELDS = ("output", "messages", "trace", "metrics", "tool_calls")
_ANSWERS = ("output", "messages", "trace", "error")
_FIELDS = {fold(name): name for name in (*OWN_FIELDS, "contexts", "error")}


class Recording(Shelf[str, Fields]):
    """Answers by case id."""

    @cached_property
    def hash(self) -> str:
        # One id at a time, so that a large recording is never encoded whole.
        return content_hash({key: content_hash(self.read_all(key)) for key in self})


def read_recording(source: DatasetSpec, base_dir: Path, variables: Mapping[str, Any]) -> Recording:
    path = source.path or ""
    kind = source.format or format_of(path)
    # A database's newest rows may lie in another file, and a variable may name any file.
    if not path or kind in (None, "sqlite") or expand_setting(path, variables) != path:
        return Recording(_read(source, base_dir, variables), "answers")
    found = locate(path, base_dir)
    try:
        with found.path.open("rb") as file:
            digest = file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError(f"Cannot read {found.name}: {error.strerror}.") from None
    return _read_once(msgspec.json.encode(source), base_dir, digest)


def title_of(source: DatasetSpec) -> str:
    return source.path or "the recording"


@lru_cache(maxsize=32)
def _read_once(source: bytes, base_dir: Path, _digest: bytes) -> Recording:
    return Recording(_read(msgspec.json.decode(source, type=DatasetSpec), base_dir, {}), "answers")


def _read(
    source: DatasetSpec, base_dir: Path, variables: Mapping[str, Any]
) -> Iterator[tuple[str, Fields]]:
    id_field = source.id_field or "id"
    names = _FIELDS | {fold(id_field): "id"}
    columns: dict[str, str | None] = {}
    for row in read_rows(source, base_dir, variables):
        if not columns.keys() >= row.fields.keys():
            columns |= {key: names.get(fold(key)) for key in row.fields}
        fields = _read_row(row, columns)
        if case_id := fields.pop("id", ""):
            yield sys.intern(case_id), fields
        elif any(value not in (None, "") for value in row.fields.values()):
            hint = "" if "id" in columns.values() else suggest(id_field, row.fields)
            hint = hint and f" Name its column with id_field. {hint}"
            raise InputError(f'{row.place}: this answer has no "{id_field}".{hint}')
    if set(_ANSWERS).isdisjoint(columns.values()):
        found = f"Its columns are {', '.join(columns)}." if columns else "It is empty."
        raise InputError(f'{title_of(source)} has no "output" or "messages". {found}')


def _read_row(row: Row, columns: dict[str, str | None]) -> Fields:
    fields = {}
    for key, value in row.fields.items():
        name = columns[key]
        if name is None or value is None or (value == "" and name != "output"):
            continue
        try:
            if name == "id":
                value = scalar_text(value).strip()
            elif name in SHAPES:
                value = SHAPES[name](value)
            if name == "contexts":
                read_contexts(value)
        except ValueError as error:
            raise InputError(f'{row.place}, column "{key}": {error}') from None
        fields[name] = value
    return fields
