"""Paths into a reply, such as `choices.0.message.content`."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from evalake.parsing.text import fold

MISSING: Any = object()
WHOLE = "$"

_REPLY_NAMES = ("reply", "answer", "response", "output", "content", "text", "message", "result")
_NOT_REPLIES = ("ninjaeval", "toolcalls", "usage", "id", "role", "model", "object", "type")


@cache
def steps(path: str) -> tuple[str, ...]:
    """`$.a[0].b` and `a.0.b` are the same path."""
    return tuple(re.findall(r"[^.\[\]'\"]+", path.strip().removeprefix(WHOLE)))


def at_path(value: Any, path: str) -> Any:
    """The value there, or MISSING."""
    for step in steps(path):
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except LookupError, TypeError, ValueError:
            return MISSING
    return value


def likely_reply_paths(value: Any, limit: int = 5) -> list[str]:
    """The paths of the texts that look most like a reply, by their names and their words."""

    def rank(found: tuple[tuple[str, ...], str]) -> tuple[bool, int]:
        keys, text = found
        named = any(name in fold(key) for key in keys for name in _REPLY_NAMES)
        return named, len(text.split())

    ranked = sorted(_texts(value, ()), key=rank, reverse=True)
    return [".".join(keys) or WHOLE for keys, _ in ranked[:limit]]


def _texts(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str) and value.strip():
        yield keys, value
    elif isinstance(value, dict | list) and len(keys) < 10:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value[:20]):
            if fold(str(key)) not in _NOT_REPLIES:
                yield from _texts(item, (*keys, str(key)))
