"""Tool calls, in the shapes that providers, SDKs and people write them."""

import re
from typing import Any

import msgspec

from evalake.errors import InputError
from evalake.parsing.json import TOO_DEEP, TooDeep, as_plain, decode_json, first, parse_json
from evalake.parsing.patterns import REGEX_TIMEOUT_S, compile_regex, search
from evalake.parsing.text import as_text, excerpt
from evalake.records import ToolCall
from evalake.records.transcripts import Count

TOOL_NAME = re.compile(r"[\w.:/-]+")
UNKNOWN_TOOL = "unknown_tool"
# Keys that hold the call itself: OpenAI chat, its older form, Gemini and Bedrock.
_WRAPPERS = ("function", "custom", "function_call", "functionCall", "toolUse")

_NAME = ("name", "tool", "tool_name", "toolName", "function", "function_name")
_ARGUMENTS = ("arguments", "input", "args", "parameters", "params", "kwargs", "tool_input")
_ID = ("call_id", "id", "tool_call_id", "toolCallId", "toolUseId")
_RESULT = ("result", "output", "response")
_DETAILS = {"duration_ms": float, "attempt": Count, "agent": str, "parent": str}
_OUTCOME = frozenset((*_RESULT, "error", "is_error", *_DETAILS))
# What a provider lists beside its calls.
_NOT_CALLS = ("text", "output_text", "message", "reasoning", "thinking", "redacted_thinking")


def read_tool_calls(raw: Any) -> list[ToolCall]:
    """One call or a list of them, or the JSON text of either. A bare text in a list is a name."""
    raw = decode_json(raw)
    if raw is None:
        return []
    calls = []
    for number, item in enumerate(raw if isinstance(raw, list | tuple) else [raw], 1):
        item = as_plain(item)
        if isinstance(item, str) and TOOL_NAME.fullmatch(item):
            item = {"name": item}
        if isinstance(item, dict) and item.get("type") in _NOT_CALLS:
            continue
        call = read_tool_call(item) if isinstance(item, dict) else None
        if call is None or call.name == UNKNOWN_TOOL:
            raise InputError(
                f"tool call {number} has an unknown shape: {excerpt(item)}. "
                'Write it as {"name": ..., "arguments": {...}}.'
            )
        calls.append(call)
    return calls


def read_tool_call(raw: dict[str, Any]) -> ToolCall | None:
    """The call, or None when nothing in `raw` looks like one."""
    # Most are exactly OpenAI's chat shape, which needs no search for its keys.
    body = raw.get("function")
    if type(body) is dict and len(body) == 2 and len(raw) == 3 and raw.get("type") == "function":
        name, call_id = body.get("name"), raw.get("id")
        if name and type(name) is str and type(call_id) is str and "arguments" in body:
            return ToolCall(name, _read_arguments(body["arguments"]), None, None, call_id)
    return _read_any_call(raw)


def _read_any_call(raw: dict[str, Any]) -> ToolCall | None:
    body = raw
    for key in _WRAPPERS:
        if key in raw and isinstance(raw[key], dict):
            body = raw[key]
            break
    name = body.get("name") or first(body, _NAME) or first(raw, _NAME)
    arguments = body.get("arguments") or first(body, _ARGUMENTS)
    if arguments is None and body is not raw:
        arguments = first(raw, _ARGUMENTS)
    call_id = raw.get("call_id") or raw.get("id") or first(body, _ID)
    if not name or not isinstance(name, str):
        kind = str(raw.get("type"))
        if kind.endswith("_call") and kind not in ("function_call", "tool_call"):
            name, arguments = kind.removesuffix("_call"), raw.get("action")  # a provider's own tool
        elif body is raw and arguments is None and call_id is None:
            return None
        else:
            name = UNKNOWN_TOOL
    call = ToolCall(
        name, _read_arguments(arguments), None, None, None if call_id is None else str(call_id)
    )
    if not _OUTCOME.isdisjoint(raw):
        _add_outcome(call, raw)
    return call


def mark_tool_errors(calls: list[ToolCall], pattern: str | None) -> None:
    """Turn each result in which `pattern` is found into the error of its call."""
    if not pattern:
        return
    for call in calls:
        if call.error is None and call.result is not None:
            text = as_text(call.result)
            try:
                if search(compile_regex(pattern), text):
                    call.result, call.error = None, text
            except TimeoutError:
                raise InputError(
                    f"tool_error_pattern took over {REGEX_TIMEOUT_S:g} s on the result of "
                    f"{call.name}. Simplify it: nested repeats, as in (a+)+, are the usual cause."
                ) from None


def _read_arguments(raw: Any) -> Any:
    if not isinstance(raw, str):
        return {} if raw is None else raw
    try:
        decoded = parse_json(raw)
    except ValueError:
        decoded = raw
    except TooDeep:
        raise InputError(f"a tool call's arguments cannot be read: {TOO_DEEP}") from None
    if isinstance(decoded, dict):
        return decoded
    return {} if decoded is None or not raw.strip() else raw


def _add_outcome(call: ToolCall, raw: dict[str, Any]) -> None:
    call.result = first(raw, _RESULT)
    error = raw.get("error") or raw.get("is_error")
    if error is True:
        call.result, error = None, call.result or "the tool failed"
    if error:
        call.error = as_text(error)
    for key, kind in _DETAILS.items():
        try:
            setattr(call, key, msgspec.convert(raw.get(key), kind | None, strict=False))
        except msgspec.ValidationError:
            continue  # a detail for display is no reason to lose the call
