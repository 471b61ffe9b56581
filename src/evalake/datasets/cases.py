"""Rows become cases: known fields, ids and hashes."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from evalake.datasets.fields import KNOWN_FIELDS, SHAPES, scalar_text
from evalake.datasets.rows import read_rows
from evalake.datasets.source import Row
from evalake.datasets.spec import DatasetSpec
from evalake.errors import InputError, suggest
from evalake.garbage import collector_paused
from evalake.parsing.text import as_text, fold
from evalake.records import CONVERSATION_FIELDS, Case, content_hash

MAX_CASES = 1_000_000

# All folded. Labels and recorded answers are no part of what a case tests.
_NOT_CONTENT = frozenset(("id", "title", "tags", "output", "messages", "metrics", "trace"))
_NOT_INPUT = frozenset(
    ("checks", "metadata", "ideal", "answer", "groundtruth", "reference", "target", "label")
)
_QUESTIONS = frozenset(("question", "query", "prompt", "message"))
_CONVERSATION = frozenset(map(fold, CONVERSATION_FIELDS))


def load_cases(
    spec: DatasetSpec,
    base_dir: Path,
    *,
    input_names: Collection[str] = (),
    variables: Mapping[str, Any] | None = None,
) -> list[Case]:
    """Every case of a dataset. `input_names` are the placeholders of the variants' templates."""
    columns = {*input_names, *(name.partition(".")[0] for name in input_names)}
    with collector_paused():
        rows = read_rows(spec, base_dir, variables, columns=columns)
        cases = list(make_cases(rows, spec, columns))
    if not cases:
        skipped = f" after the first {spec.offset}" if spec.offset else ""
        raise InputError(f"{spec.path or 'The dataset'} has no cases{skipped}.")
    return cases


def make_cases(
    rows: Iterable[Row], spec: DatasetSpec, inputs: Collection[str] = ()
) -> Iterator[Case]:
    folded_inputs = {"input", *map(fold, inputs)}
    headers: dict[tuple[str, ...], _Header] = {}
    places: dict[str, str] = {}
    repeats: dict[str, int] = {}
    for row in rows:
        keys = tuple(row.fields)
        header = headers.get(keys)
        if header is None:
            header = headers[keys] = _Header(keys, spec, folded_inputs, row.place)
        fields = header.read(row)
        if not any(fields.values()) and all(value in (None, "") for value in fields.values()):
            continue
        input_hash, whole_hash = header.hashes(fields)
        case_id = fields.get("id")
        if not case_id:
            repeat = repeats[input_hash] = repeats.get(input_hash, 0) + 1
            case_id = fields["id"] = input_hash if repeat == 1 else f"{input_hash}#{repeat}"
        if case_id in places:
            raise InputError(
                f'{row.place}: the id "{case_id}" is already used at {places[case_id]}. '
                "Give each case its own id."
            )
        places[case_id] = row.place
        if len(places) > MAX_CASES:
            raise InputError(f"{row.place}: a dataset holds at most {MAX_CASES:,} cases.")
        title = fields.get("title")
        yield Case(
            id=case_id,
            fields=fields,
            title=None if title is None or title == "" else as_text(title),
            tags=tuple(fields.get("tags") or ()),
            input_hash=input_hash,
            content_hash=whole_hash,
            place=row.place,
        )
    if places:
        _require_columns(spec, {key for keys in headers for key in keys})


def _require_columns(spec: DatasetSpec, columns: set[str]) -> None:
    for option, name in (("id_field", spec.id_field), ("expected_field", spec.expected_field)):
        if name is not None and fold(name) not in map(fold, columns):
            raise InputError(
                f'{spec.path or "The dataset"} has no column "{name}" for {option}. '
                f"{suggest(name, columns)}"
            )


def known_names(keys: Collection[str], place: str) -> list[str]:
    """Each column's name as a field: the known ones in their own spelling, the rest trimmed."""
    names: dict[str, str] = {}
    for key in keys:
        name = key.lstrip("\ufeff").strip()  # a table imported from a CSV may keep its mark
        # `_id` is a database's own key, and not another spelling of `id`.
        name = name if name.startswith("_") else KNOWN_FIELDS.get(fold(name), name)
        if name in names:
            raise InputError(f'{place}: "{names[name]}" and "{key}" are one field. Rename one.')
        names[name] = key
    return list(names)


class _Header:
    """What is the same for all rows with these columns, worked out once."""

    def __init__(
        self, keys: tuple[str, ...], spec: DatasetSpec, inputs: set[str], place: str
    ) -> None:
        names = known_names(keys, place)
        self.renamed = None if tuple(names) == keys else names
        self.copies = [
            (field, name)
            for field, wanted in (("id", spec.id_field), ("expected", spec.expected_field))
            for name in names
            if wanted is not None and fold(name) == fold(wanted)
        ]
        copied = {name for _, name in self.copies}
        id_column = dict(self.copies).get("id")
        names = list(dict.fromkeys([*names, *dict(self.copies)]))
        self.shapes = [(name, SHAPES[name]) for name in names if name in SHAPES]
        if "id" in names:
            self.shapes.append(("id", lambda value: scalar_text(value).strip()))

        # Hashes use folded names, so that retyping a header moves no history.
        uses = Counter(map(fold, names))
        pairs = [(name, fold(name) if uses[fold(name)] == 1 else name) for name in names]
        self.asked = [(name, key) for name, key in pairs if fold(key) in inputs]
        self.questions = [(name, key) for name, key in pairs if key in _QUESTIONS]
        self.conversation = [(name, key) for name, key in pairs if key in _CONVERSATION]
        self.content = [
            (name, key) for name, key in pairs if key not in _NOT_CONTENT and name != id_column
        ]
        self.unexpected = [
            (name, key)
            for name, key in self.content
            if key not in _NOT_INPUT and not key.startswith("expected") and name not in copied
        ]

    def read(self, row: Row) -> dict[str, Any]:
        fields = row.fields
        if self.renamed:
            fields = dict(zip(self.renamed, fields.values(), strict=True))
        for field, name in self.copies:
            fields[field] = fields[name]
        for name, shape in self.shapes:
            value = fields[name]
            if value is None:
                continue
            try:
                blank = type(value) is str and name != "expected" and not value.strip()
                fields[name] = "" if blank else shape(value)
            except ValueError as error:
                raise InputError(f'{row.place}, column "{name}": {error}') from None
        return fields

    def hashes(self, fields: dict[str, Any]) -> tuple[str, str]:
        """Of what the target is asked, and of that with the expectations."""
        asked = _pick(fields, self.asked)
        if not asked:
            said = [m.get("content") or m for m in fields.get("messages") or () if _from_user(m)]
            asked = {"messages": said} if said else _pick(fields, self.questions)
            asked = asked or _pick(fields, self.unexpected)
        if self.conversation:
            asked |= _pick(fields, self.conversation)
        input_hash = content_hash(asked)
        return input_hash, content_hash(asked | _pick(fields, self.content))


def _pick(fields: dict[str, Any], pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """An empty cell is the same as none, so adding a column changes only the cases that use it."""
    return {key: v for name, key in pairs if (v := fields[name]) is not None and v != ""}


def _from_user(message: dict[str, Any]) -> bool:
    return str(message.get("role") or message.get("type")).lower() in ("user", "human")
