"""Values as text, and names without their spelling."""

import json
import re
from functools import lru_cache
from typing import Any

_to_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def as_text(value: Any) -> str:
    """A text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else _to_json(value)


def excerpt(value: Any, limit: int = 120) -> str:
    text = as_text(value)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def show(value: Any) -> str:
    """A short form of a value, for a reason or an error. Text is quoted."""
    if type(value) is not str:
        return excerpt(value, 80)
    return f'"{value if len(value) <= 80 else excerpt(value, 80)}"'


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@lru_cache(maxsize=4096)
def p_is(value: float) -> str:
    """A p-value in a sentence. One too small for a float is not 0."""
    return f"p = {value:.2g}" if value else "p < 1e-300"


def fold(name: str) -> str:
    """A key or column name without its spelling: `idField`, `id_field` and ` ID Field` agree."""
    return re.sub(r"[\s_-]", "", name).casefold()
