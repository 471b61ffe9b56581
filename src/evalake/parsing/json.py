"""JSON as models and programs write it, and the plain values that come of it."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from evalake.errors import CallError

MAX_DEPTH = 100

_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
TOO_DEEP = f"it nests more than {MAX_DEPTH} levels deep"
_decode = msgspec.json.Decoder().decode
_FENCE = re.compile(r"```(?:[A-Za-z][\w+-]*+(?=[\s{\[]))?(.*?)```", re.DOTALL)


class TooDeep(CallError):
    """JSON past `MAX_DEPTH`. It is no `ValueError`, since it must not be graded as invalid."""

    def __init__(self, cause: str = f"the reply cannot be read: {TOO_DEEP}") -> None:
        super().__init__(cause)


def may_be_too_deep(text: str | bytes) -> bool:
    """Whether JSON text has brackets enough for it. Most has not, and needs no closer look."""
    if len(text) <= 2 * MAX_DEPTH:
        return False
    if isinstance(text, str):
        return text.count("[") + text.count("{") > MAX_DEPTH
    return text.count(b"[") + text.count(b"{") > MAX_DEPTH


def is_too_deep(value: Any, text: str | bytes) -> bool:
    """Whether a value, decoded from `text`, nests past `MAX_DEPTH`.

    `RecursionError` is no limit to rely on. Decoders stop only at the end of the stack, so they
    accept values that the next reader, or the store, cannot follow.
    """
    if not isinstance(value, dict | list) or not may_be_too_deep(text):
        return False
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            item
            for each in level
            for item in (each.values() if type(each) is dict else each)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def parse_json(text: str) -> Any:
    """The whole text as strict JSON, which has no NaN. Raises `ValueError` or `TooDeep`."""
    try:
        value = _decode(text)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        if text.rstrip().endswith(("]", "}")):
            raise TooDeep from None
        raise ValueError("its brackets are never closed") from None
    if len(text) > 2 * MAX_DEPTH and is_too_deep(value, text):
        raise TooDeep
    return value


def find_json(text: str) -> Any:
    """The whole text, else its first fenced block, else from its first `{` to its last `}`.

    Raises `ValueError` when none of them is JSON, or `TooDeep`.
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
    if len(text) > 2 * MAX_DEPTH and is_too_deep(value, text):
        raise json.JSONDecodeError(TOO_DEEP, text, 0)
    return value


def decode_json(value: Any) -> Any:
    """The value that a JSON text stands for, within `MAX_DEPTH`. Anything else is given back."""
    if not isinstance(value, str):
        return value
    try:
        decoded = _decode(value)
    except ValueError, RecursionError:
        return value
    return value if len(value) > 2 * MAX_DEPTH and is_too_deep(decoded, value) else decoded


def encode_json(value: Any, enc_hook: Callable[[Any], Any] | None = None) -> bytes:
    """A value from the user's code as JSON that can be read back. Raises `ValueError`."""
    try:
        encoded = msgspec.json.encode(value, enc_hook=enc_hook)
        if not (may_be_too_deep(encoded) and is_too_deep(_decode(encoded), encoded)):
            return encoded
    except RecursionError:
        pass
    raise ValueError(TOO_DEEP)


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
