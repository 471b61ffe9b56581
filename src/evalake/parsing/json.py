"""JSON as models write it: alone, in a code fence, or amid prose."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

_FENCE = re.compile(r"```(?:[A-Za-z][\w+-]*+(?=[\s{\[]))?(.*?)```", re.DOTALL)


def parse_json(text: str) -> Any:
    """The whole text as strict JSON, which has no NaN. Raises `ValueError`."""
    try:
        return msgspec.json.decode(text)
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
