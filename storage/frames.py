"""Records as Polars frames, and back. A record's fields are the columns."""

from collections.abc import Sequence
from functools import cache
from io import BytesIO
from typing import Any

import msgspec
import polars as pl
from msgspec import Struct, inspect

_encoder = msgspec.json.Encoder(enc_hook=str)
_DTYPES: dict[type, pl.DataType] = {
    inspect.StrType: pl.String(),
    inspect.LiteralType: pl.String(),
    inspect.IntType: pl.Int64(),
    inspect.FloatType: pl.Float64(),
    inspect.BoolType: pl.Boolean(),
    inspect.DateTimeType: pl.Datetime("us", "UTC"),
}


def schema_of(kind: type[Struct]) -> pl.Schema:
    return pl.Schema({name: dtype or pl.String() for name, dtype in _columns(kind).items()})


def frame_of[Row: Struct](kind: type[Row], rows: Sequence[Row]) -> pl.DataFrame:
    """Fields that are neither scalars nor lists of text become JSON text."""
    if not rows:
        return schema_of(kind).to_frame()
    if nested := _nested(kind):
        rows = [
            msgspec.structs.replace(row, **{name: to_json(getattr(row, name)) for name in nested})
            for row in rows
        ]
    # Both ends of this are native code, which makes it several times faster than passing objects.
    return pl.read_ndjson(BytesIO(_encoder.encode_lines(rows)), schema=schema_of(kind))


def rows_of[Row: Struct](kind: type[Row], frame: pl.DataFrame) -> list[Row]:
    frame = frame.select(list(_columns(kind)))
    if _is_flat(kind):  # long texts would be escaped and read back, which takes far longer
        return list(map(kind, *(column.to_list() for column in frame), strict=True))
    if not (nested := _nested(kind)):
        lines = BytesIO()
        frame.write_ndjson(lines)
        return msgspec.json.Decoder(kind).decode_lines(lines.getbuffer())
    rows = frame.to_dicts()
    for row in rows:
        row.update({name: from_json(row[name]) for name in nested})
        # A column that was added after a file was written takes its field's default.
        for name in _defaulted(kind):
            if row[name] is None:
                del row[name]
    return msgspec.convert(rows, list[kind], str_keys=True)  # type: ignore[valid-type]


def to_json(value: Any) -> str | None:
    return None if value is None else _encoder.encode(value).decode()


def from_json(text: str | None) -> Any:
    return None if text is None else msgspec.json.decode(text)


def _fields(kind: type[Struct]) -> tuple[inspect.Field, ...]:
    described = inspect.type_info(kind)
    assert isinstance(described, inspect.StructType)
    return described.fields


@cache
def _columns(kind: type[Struct]) -> dict[str, pl.DataType | None]:
    return {field.name: _dtype(field.type) for field in _fields(kind)}


@cache
def _is_flat(kind: type[Struct]) -> bool:
    """Its fields are scalars, and can be given by position."""
    scalars = all(dtype and not dtype.is_nested() for dtype in _columns(kind).values())
    return scalars and kind.__match_args__ == kind.__struct_fields__


@cache
def _nested(kind: type[Struct]) -> list[str]:
    return [name for name, dtype in _columns(kind).items() if dtype is None]


@cache
def _defaulted(kind: type[Struct]) -> list[str]:
    return [field.name for field in _fields(kind) if not field.required]


def _dtype(kind: inspect.Type) -> pl.DataType | None:
    if isinstance(kind, inspect.UnionType):
        options = {_dtype(t) for t in kind.types if not isinstance(t, inspect.NoneType)}
        return options.pop() if len(options) == 1 else None
    if isinstance(kind, inspect.ListType | inspect.VarTupleType):
        return pl.List(pl.String) if _dtype(kind.item_type) == pl.String else None
    return _DTYPES.get(type(kind))
