"""Anthropic's messages format. Settings arrive in OpenAI's shapes and are translated."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from evalake.errors import CallError
from evalake.models.replies import Answer, Usage, decode
from evalake.records import Message, ToolCall

CHAT_PATH = "/v1/messages"
DEFAULT_MAX_TOKENS = 8192  # the format requires a value
JSON_ONLY = "Reply with one JSON object and nothing else."
VERTEX_PARAMS = frozenset((
    "temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "stop", "thinking",
    "tools", "tool_choice", "response_format",
))  # fmt: skip

FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
}
# Structured output refuses these keywords, so they are said in the description instead.
_UNSUPPORTED = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


class _Usage(Struct, gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Reply(Struct):
    content: list[dict[str, Any]]
    stop_reason: str | None = None
    model: str | None = None
    usage: _Usage = field(default_factory=_Usage)


_REPLY = msgspec.json.Decoder(_Reply)


def auth_headers(key: str | None) -> dict[str, str]:
    return {"anthropic-version": "2023-06-01", **({"x-api-key": key} if key else {})}


def write_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    system: list[str] = []
    turns: list[dict[str, Any]] = []
    for message in messages:
        if message.role in ("system", "developer"):
            system.append(message.content)
        elif message.role == "tool":
            result = {"type": "tool_result", "tool_use_id": message.tool_call_id}
            result["content"] = message.content
            # The results of one turn's calls must share the next message.
            if turns and turns[-1]["role"] == "user" and isinstance(turns[-1]["content"], list):
                turns[-1]["content"].append(result)
            else:
                turns.append(_turn("user", [result]))
        elif message.tool_calls:
            turns.append(_turn("assistant", _write_calls(message, reasoning)))
        elif message.content or message.role == "user":
            turns.append(_turn(message.role, message.content))

    request = {"model": name, "max_tokens": DEFAULT_MAX_TOKENS, "messages": turns, **params}
    if "max_completion_tokens" in request:
        request["max_tokens"] = request.pop("max_completion_tokens")
    if stop := request.pop("stop", None):
        request["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if "tools" in request:
        request["tools"] = [_write_tool(tool) for tool in request["tools"]]
    if "tool_choice" in request:
        request["tool_choice"] = _write_tool_choice(request["tool_choice"])
    wanted = request.pop("response_format", None) or {}
    if schema := wanted.get("json_schema", {}).get("schema"):
        output = {"format": {"type": "json_schema", "schema": closed(schema)}}
        request["output_config"] = {**request.get("output_config", {}), **output}
    elif wanted.get("type", "text") != "text":
        system.append(JSON_ONLY)
    if any(system):
        request["system"] = "\n\n".join(filter(None, system))
    return request


def write_vertex_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    """Vertex AI takes the model in the URL, and the version in the body."""
    request = write_request(name, messages, params, reasoning)
    del request["model"]
    return request | {"anthropic_version": "vertex-2023-10-16"}


def read_reply(body: bytes) -> Answer:
    reply = decode(body, _REPLY)
    texts, calls, thoughts = [], [], []
    for block in reply.content:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "tool_use", "name": str(name), "id": str(call_id)}:
                calls.append(ToolCall(name, block.get("input") or {}, id=call_id))
            case {"type": "thinking" | "redacted_thinking"}:
                thoughts.append(block)
            case {"type": "text" | "tool_use" as kind}:
                raise CallError(f"the reply has an incomplete {kind} block")
    counts = reply.usage
    read, written = counts.cache_read_input_tokens or 0, counts.cache_creation_input_tokens or 0
    total = None if counts.input_tokens is None else counts.input_tokens + read + written
    return Answer(
        Message("assistant", "".join(texts), calls),
        Usage(total, counts.output_tokens, read, written),
        FINISH_REASONS.get(reply.stop_reason or "", reply.stop_reason),
        reply.model,
        thoughts,
    )


def _turn(role: str, content: Any) -> dict[str, Any]:
    return {"role": role, "content": content}


def _write_calls(message: Message, reasoning: Mapping[str, Any]) -> list[dict[str, Any]]:
    blocks = list(reasoning.get(message.tool_calls[0].id or "", ()))
    if message.content.strip():
        blocks.append({"type": "text", "text": message.content})
    for call in message.tool_calls:
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": arguments})
    return blocks


def _write_tool(tool: dict[str, Any]) -> dict[str, Any]:
    if "function" not in tool:
        return tool
    written = dict(tool["function"])
    written["input_schema"] = written.pop("parameters", None) or {"type": "object"}
    return written


def _write_tool_choice(choice: Any) -> Any:
    match choice:
        case "required":
            return {"type": "any"}
        case str():
            return {"type": choice}
        case {"function": {"name": name}}:
            return {"type": "tool", "name": name}
    return choice


def closed(schema: Any) -> Any:
    """A JSON Schema in the subset that structured output takes."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key not in _UNSUPPORTED}
    if limits := ", ".join(f"{key}: {schema[key]}" for key in _UNSUPPORTED if key in schema):
        kept["description"] = f"{schema.get('description', '')} ({limits})".strip()
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        kept[key] = {name: closed(each) for name, each in kept[key].items()}
    for key in kept.keys() & {"items", "anyOf", "allOf"}:
        kept[key] = closed(kept[key])
    if kept.get("type") == "object" or "properties" in kept:
        kept["additionalProperties"] = False
    return kept
