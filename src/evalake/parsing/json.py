"""JSON as models and programs write it, and the plain values that come of it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

MAX_DEPTH = 100

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"
_decode = msgspec.json.Decoder().decode
_FENCE = re.compile(r"```(?:[A-Za-z][\w+-]*+(?=[\s{\[]))?(.*?)```", re.DOTALL)


def parse_json(text: str) -> Any:
    """The whole text as strict JSON, which has no NaN. Raises `ValueError`."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def find_json(text: str) -> Any:
    """The whole text, else its first fenced block, else from its first `{` to its last `}`.

    Raises `ValueError` when none of them is JSON.
    """
    for candidate in _candidates(text):
        try:
            return parse_json(candidate)
        except ValueError:
            continue
    raise ValueError("no JSON was found")


def _candidates(text: str) -> Iterator[str]:
    yield text
    if fenced := _FENCE.search(text):
        yield fenced[1]
    if 0 <= (start := text.find("{")) < (end := text.rfind("}")):
        yield text[start : end + 1]


def load_json(text: str) -> Any:
    """JSON as programs really save it, within `MAX_DEPTH`. Raises `json.JSONDecodeError`."""
    try:
        try:
            value = _decode(text)
        except msgspec.DecodeError, UnicodeEncodeError:
            # Python writes NaN for a missing number, and a cut answer can end in half an emoji.
            value = json.loads(text, parse_constant=lambda _: None)
            written = json.dumps(value, ensure_ascii=False)
            value = json.loads(_LONE_SURROGATE.sub("\ufffd", written))
    except RecursionError:
        raise json.JSONDecodeError(TOO_DEEP, text, 0) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise json.JSONDecodeError("a number has too many digits", text, 0) from None
    if len(text) > 2 * MAX_DEPTH and text.count("[") + text.count("{") > MAX_DEPTH:
        _refuse_depth(value, text)
    return value


def _refuse_depth(value: Any, text: str) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            item
            for each in level
            for item in (each.values() if type(each) is dict else each)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return
    raise json.JSONDecodeError(TOO_DEEP, text, 0)


def decode_json(value: Any) -> Any:
    """The value that a JSON text stands for. Anything else is given back."""
    if not isinstance(value, str):
        return value
    try:
        return _decode(value)
    except ValueError, RecursionError:
        return value


def as_plain(value: Any) -> Any:
    """One of our records, or an SDK's Pydantic object, as keys and values."""
    if isinstance(value, msgspec.Struct):
        return msgspec.to_builtins(value, enc_hook=str)
    return value.model_dump() if hasattr(value, "model_dump") else value


def first(raw: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if (value := raw.get(key)) is not None:
            return value
    return None
