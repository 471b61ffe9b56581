"""Settings as typed become checked values, or an error that names the key."""

import re
from collections.abc import Hashable
from functools import cache
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta, inspect

from evalake.errors import KeyPath, SettingError, suggest
from evalake.parsing.text import fold
from evalake.parsing.yaml import Written, plain

Amount = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]

_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
_WORDS = {"str": "text", "int": "a whole number", "float": "a number", "bool": "true or false",
          "array": "a list", "object": "keys and values", "null": "nothing"}  # fmt: skip


def build[T](kind: type[T], data: Any, at: KeyPath = ()) -> T:
    """Convert `data` to `kind`, usually a Struct.

    Keys match in any spelling (`ignoreCase`, `ignore_case`), an empty value means the default,
    and one value may stand for a list of one. A `ValueError` from `__post_init__` is reported
    at the Struct's place.
    """
    described = _describe(cast(Hashable, kind))
    return _convert(_prepare(data, described, at), kind, at)


@cache
def _describe(kind: Any) -> inspect.Type:
    return inspect.type_info(kind)


@cache
def _fields(struct: type) -> dict[str, inspect.Field]:
    described = _describe(struct)
    assert isinstance(described, inspect.StructType)
    return {fold(field.encode_name): field for field in described.fields}


def _convert[T](data: Any, kind: type[T], at: KeyPath) -> T:
    try:
        return msgspec.convert(data, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        keys = [
            int(index) if index else key for key, index in re.findall(r"\.(\w+)|\[(\d+)]", path)
        ]
        raise SettingError(_in_words(cause), (*at, *keys)) from None


def _in_words(cause: str) -> str:
    def words(match: re.Match[str]) -> str:
        kinds = match[1].split(" | ")
        named = [
            _WORDS.get(kind, f'"{kind}"') for kind in kinds if kind != "null" or kinds == [kind]
        ]
        return " or ".join(named)

    cause = cause.replace("Object missing required field", "missing the key")
    return (
        re.sub(r"`([^`]+)`", words, cause) if cause.startswith(("Expected", "missing")) else cause
    )


def _prepare(value: Any, kind: inspect.Type, at: KeyPath) -> Any:
    match kind:
        case inspect.Metadata():
            return _prepare(value, kind.type, at)
        case inspect.UnionType() if value is not None:
            return _prepare(value, _likeliest(value, kind), at)
        case inspect.StructType() if isinstance(value, dict):
            prepared = _prepare_struct(value, kind, at)
            if at:  # msgspec's own paths leave out the keys of a dict, such as a variant's name
                _convert(prepared, kind.cls, at)
            return prepared
        case inspect.ListType() | inspect.VarTupleType() if value is not None:
            items = value if isinstance(value, list | tuple) else [value]
            return [_prepare(item, kind.item_type, (*at, i)) for i, item in enumerate(items)]
        case inspect.DictType() if isinstance(value, dict):
            if isinstance(kind.value_type, inspect.AnyType):
                return plain(value)
            return {k: _prepare(item, kind.value_type, (*at, k)) for k, item in value.items()}
        case inspect.StrType() if isinstance(value, int | float):
            return value.text if isinstance(value, Written) else str(value).lower()
        case inspect.BoolType() if isinstance(value, str):
            return _BOOLEANS.get(value.lower(), value)
        case inspect.LiteralType():
            return _choose(value, kind, at)
    return plain(value, as_text=isinstance(kind, inspect.AnyType))


def _prepare_struct(data: dict[str, Any], kind: inspect.StructType, at: KeyPath) -> dict[str, Any]:
    fields = _fields(kind.cls)
    prepared = {}
    for key, value in data.items():
        field = fields.get(fold(key))
        if field is None:
            hint = suggest(key, [each.encode_name for each in fields.values()])
            raise SettingError(f'unknown key "{key}". {hint}', (*at, key))
        if field.encode_name in prepared:
            raise SettingError(f'"{field.encode_name}" is given twice', (*at, key))
        if value is not None or isinstance(field.type, inspect.AnyType):
            prepared[field.encode_name] = _prepare(value, field.type, (*at, key))
    return prepared


def _likeliest(value: Any, union: inspect.UnionType) -> inspect.Type:
    shapes: dict[type, tuple[type, ...]] = {
        dict: (inspect.StructType, inspect.DictType),
        list: (inspect.ListType, inspect.VarTupleType),
        str: (inspect.StrType, inspect.LiteralType),
        bool: (inspect.BoolType,),
    }
    wanted = shapes.get(type(value), (inspect.IntType, inspect.FloatType))
    options = [t.type if isinstance(t, inspect.Metadata) else t for t in union.types]
    return next((option for option in options if isinstance(option, wanted)), options[0])


def _choose(value: Any, kind: inspect.LiteralType, at: KeyPath) -> Any:
    for choice in kind.values:
        if fold(str(choice)) == fold(str(value)):
            return choice
    raise SettingError(f'unknown value "{value}". {suggest(str(value), map(str, kind.values))}', at)
