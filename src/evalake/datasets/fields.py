"""The fields that evalake knows, and the shape that each must have."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from evalake.parsing.expected import FOLDED_KEYS
from evalake.parsing.json import load_json
from evalake.parsing.text import fold, show
from evalake.parsing.tool_calls import TOOL_NAME

# Names that mark a row as a header, or an object as one record.
COMMON_NAMES = frozenset(
    map(fold, ("id", "case_id", "input", "question", "query", "prompt", "message", "messages",
               "expected", "expected_output", "answer", "ideal", "output", "tags", "checks",
               "expected_tool_calls"))
)  # fmt: skip

# "[urgent] call me" and "{{name}} is late" are text.
_STRUCTURE = re.compile(r"""\s*(?:\[\s*[]["'“‘{]|\{\s*["'“‘}])""")
_NUMBERS = re.compile(r"\s*\[[\d\s,.-]+]\s*")


def decode_cell(value: Any) -> Any:
    """A cell that holds a list or an object, as that. Anything else is returned as it is."""
    if not isinstance(value, str) or not _STRUCTURE.match(value):
        return value
    try:
        return load_json(value)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
    try:  # pandas saves a list as Python writes it
        with warnings.catch_warnings(action="ignore"):
            return load_json(json.dumps(ast.literal_eval(value.strip())))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        hint = ' Use straight quotes (").' if re.search("[“‘]", value) else ""
        raise ValueError(f"cannot read the JSON: {cause[0].lower()}{cause[1:]}.{hint}") from None


def _items(value: Any, separators: str | None = None) -> list[Any]:
    """A list, from a list, a cell of JSON, text with `separators`, or one item."""
    value = decode_cell(value)
    if isinstance(value, str) and separators:
        return [item.strip() for item in re.split(separators, value) if item.strip()]
    return list(value) if isinstance(value, list | tuple) else [value]


def _require(items: list[Any], kinds: tuple[type, ...], wanted: str) -> list[Any]:
    for number, item in enumerate(items, 1):
        if not isinstance(item, kinds):
            raise ValueError(f"expected {wanted}, but item {number} is {show(item)}.")
    return items


def scalar_text(value: Any) -> str:
    """A text, number or boolean as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        raise ValueError(f"expected text or a number, but got {show(value)}.")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _tags(value: Any) -> list[str]:
    if type(value) is list and all(type(tag) is str for tag in value):
        value = tuple(value)
    return list(_known_tags(value) if type(value) in (str, tuple) else _read_tags(value))


def _read_tags(value: Any) -> list[str]:
    if isinstance(value, str) and not _STRUCTURE.match(value):
        value = value.strip().removeprefix("[").removesuffix("]")
    tags = [scalar_text(tag).strip() for tag in _items(value, r"[,;|\r\n]") if tag is not None]
    return [tag for tag in dict.fromkeys(tags) if tag]


# Most rows repeat a few sets of tags.
_known_tags = lru_cache(maxsize=1024)(_read_tags)


def _checks(value: Any) -> list[Any]:
    return _require(_items(value, r"[\r\n]"), (str, dict), "a list of checks")


def _follow_ups(value: Any) -> list[str]:
    if isinstance(value, str) and _NUMBERS.fullmatch(value):
        value = load_json(value)
    items = _require(_items(value, r"[\r\n]"), (str, int, float), "a list of texts")
    return list(map(scalar_text, items))


def _contexts(value: Any) -> list[Any]:
    return _require(_items(value), (str, dict), "a list of texts or of {id, text}")


def _messages(value: Any) -> list[Any]:
    return _require(_items(value), (dict,), "a list of {role, content}")


def _tool_calls(value: Any) -> list[Any]:
    calls = [
        {"name": call} if isinstance(call, str) and TOOL_NAME.fullmatch(call) else call
        for call in _items(value, r"[,;\r\n]")
    ]
    return _require(calls, (dict,), 'a list such as [{"name": "refund", "arguments": {}}]')


def _object(value: Any) -> dict[str, Any]:
    value = decode_cell(value)
    if not isinstance(value, dict):
        raise ValueError(f"expected a JSON object, but got {show(value)}.")
    return value


def _expected(value: Any) -> Any:
    """An expected answer may itself be JSON, so only an object of expectations is decoded."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        keys = re.findall(r"""["'“](\w+)["'”]\s*:""", value)
        if keys and fold(keys[0]) in FOLDED_KEYS:
            return decode_cell(value)
    return value


def loosely_decoded(value: Any) -> Any:
    """Decoded when it is a whole list or object. Text that only starts like one stays text."""
    try:
        return decode_cell(value)
    except ValueError:
        return value


def _context(value: Any) -> Any:
    decoded = loosely_decoded(value)
    return decoded if isinstance(decoded, list) else value


# Each takes a value that is not empty, and raises ValueError with the cause.
# `customer`, `metadata` and `trace` are also ordinary names for a column of text.
SHAPES: dict[str, Callable[[Any], Any]] = {
    "tags": _tags,
    "checks": _checks,
    "follow_ups": _follow_ups,
    "contexts": _contexts,
    "context": _context,
    "messages": _messages,
    "expected_tool_calls": _tool_calls,
    "tool_results": _object,
    "metrics": _object,
    "expected": _expected,
    "customer": decode_cell,
    "metadata": decode_cell,
    "trace": decode_cell,
}
KNOWN_FIELDS = {fold(name): name for name in ("id", "title", "input", "output", *SHAPES)}
