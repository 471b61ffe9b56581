"""Reading and setting one value of a loaded document, whatever the spelling of its keys."""

import json
from typing import Any

from evalake.errors import InputError, KeyPath
from evalake.parsing.json import MAX_DEPTH
from evalake.parsing.text import fold

# The keys of these are the user's own names, in which spelling matters.
_NAMED = ("variants", "tags", "stages", "environments", "vars", "params", "toolkinds", "body")


def key_in(mapping: dict[str, Any], key: str) -> str:
    """`key` as the mapping spells it."""
    return key if key in mapping else next((k for k in mapping if fold(k) == fold(key)), key)


def value_at(document: Any, at: KeyPath) -> Any:
    """None when there is nothing there."""
    for depth, key in enumerate(at):
        if isinstance(document, dict):
            document = document.get(_spelt(document, at[:depth], key))
        elif isinstance(document, list) and str(key).isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            return None
    return document


def with_value(document: Any, at: KeyPath, value: Any, depth: int = 0) -> Any:
    """A copy with `value` at that place. None removes what is there."""
    if depth == len(at):
        return value
    if value is None and value_at(document, at[depth:]) is None:
        return document
    key: Any = at[depth]
    copy: Any
    if isinstance(document, list):
        if not str(key).isdecimal() or int(key) > len(document):
            raise InputError(f"{dotted(at[:depth])} is a list of {len(document)}: it has no {key}.")
        key = int(key)
        copy = document + [None] * (key == len(document))
    elif document is None or isinstance(document, dict):
        copy = dict(document or {})
        copy.setdefault(key := _spelt(copy, at[:depth], key))
    elif isinstance(document, str) and (short := _short_for(at[:depth])):
        return with_value({short: document}, at, value, depth)
    else:
        raise InputError(f'{dotted(at[:depth])} is one value, so it cannot hold "{key}".')
    copy[key] = with_value(copy[key], at, value, depth + 1)
    if copy[key] is None:
        del copy[key]
    return copy


def dotted(at: KeyPath) -> str:
    return ".".join(map(str, at))


def _spelt(mapping: dict[str, Any], at: KeyPath, key: str | int) -> str:
    return str(key) if at and fold(str(at[-1])) in _NAMED else key_in(mapping, str(key))


def _short_for(at: KeyPath) -> str | None:
    """The key that a setting written as one text stands for."""
    if len(at) == 2 and at[0] == "variants":
        return "model"
    shorts = {"endpoint": "url", "judge": "model", "customermodel": "model", "dataset": "path"}
    return shorts.get(fold(str(at[-1]))) if at else None


def fingerprint(value: Any) -> str:
    """Equal for equal values, where `true` is not 1."""
    return json.dumps(value, sort_keys=True, default=str)


def as_data(value: Any) -> Any:
    """As plain JSON values, which is what a file can hold."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
        level = [value := json.loads(text)]
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"This cannot be written to a file: {error}") from None
    for _ in range(MAX_DEPTH // 2):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [v for each in nested for v in (each.values() if type(each) is dict else each)]
    if level:
        raise InputError(f"A value nests more than {MAX_DEPTH // 2} levels deep.")
    return value
