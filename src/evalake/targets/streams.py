"""A streamed chat completion, put back together as the reply it would have been."""

import json
import re
from collections.abc import Iterator
from typing import Any

from evalake.errors import CallError
from evalake.parsing.tool_calls import excerpt


def assemble(text: str) -> dict[str, Any]:
    """The first choice, whole, with the usage and whatever else the chunks carried."""
    reply: dict[str, Any] = {}
    texts: list[str] = []
    calls: dict[Any, dict[str, Any]] = {}
    finish_reason, ended = None, False
    for data in _events(text):
        if data == "[DONE]":
            ended = True
            continue
        try:
            chunk = json.loads(data)
        except ValueError:
            chunk = None
        if not isinstance(chunk, dict):
            raise CallError(f"cannot read an event of the stream: {excerpt(data)}")
        if chunk.get("error"):
            raise CallError(f"the stream ended with an error: {excerpt(chunk['error'])}")
        reply |= {key: value for key, value in chunk.items() if value is not None}
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            delta = choice.get("delta") or {}
            texts.append(delta.get("content") or delta.get("refusal") or "")
            finish_reason = choice.get("finish_reason") or finish_reason
            for fragment in delta.get("tool_calls") or ():
                _add_fragment(calls, fragment)
    if not ended and finish_reason is None:
        raise CallError("the stream broke off before the reply was complete")
    message: dict[str, Any] = {"role": "assistant", "content": "".join(texts)}
    if calls:
        message["tool_calls"] = list(calls.values())
    return reply | {"choices": [{"message": message, "finish_reason": finish_reason}]}


def _add_fragment(calls: dict[Any, dict[str, Any]], fragment: dict[str, Any]) -> None:
    # Some servers give no index: then an id starts a call, and anything else continues the last.
    key = fragment.get("index")
    if key is None:
        key = fragment.get("id") or next(reversed(calls), 0)
    call = calls.setdefault(key, {"id": None, "function": {"name": "", "arguments": ""}})
    call["id"] = fragment.get("id") or call["id"]
    function, part = call["function"], fragment.get("function") or {}
    if part.get("name") != function["name"]:
        function["name"] += part.get("name") or ""
    function["arguments"] += part.get("arguments") or ""


def _events(text: str) -> Iterator[str]:
    """The data of each server-sent event. Only CR and LF end a line: U+2028 is text."""
    lines: list[str] = []
    for line in [*re.split(r"\r\n|\r|\n", text), ""]:
        if line.startswith("data:"):
            lines.append(line[5:])
        elif not line:
            if data := "\n".join(lines).strip():
                yield data
            lines = []
