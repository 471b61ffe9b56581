"""Ollama's own chat format. Its OpenAI-compatible one would override a model's sampling."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from evalake.models.replies import Answer, Usage, decode
from evalake.parsing.tool_calls import read_tool_calls
from evalake.records import Message

_OPTIONS = {
    **{name: name for name in ("temperature", "top_p", "top_k", "seed", "stop", "num_ctx")},
    "max_tokens": "num_predict",
    "max_completion_tokens": "num_predict",
}
PARAMS = frozenset((*_OPTIONS, "tools", "response_format"))


class _Message(Struct):
    content: str = ""
    tool_calls: list[dict[str, Any]] | None = None


class _Reply(Struct):
    message: _Message
    model: str | None = None
    done_reason: str | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None


_REPLY = msgspec.json.Decoder(_Reply)


def write_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    options = {_OPTIONS[key]: value for key, value in params.items() if key in _OPTIONS}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    written = [_write_message(message) for message in messages]
    request = {"model": name, "messages": written, "options": options, "stream": False}
    if "tools" in params:
        request["tools"] = params["tools"]
    wanted = params.get("response_format") or {}
    if wanted.get("type", "text") != "text":
        request["format"] = wanted.get("json_schema", {}).get("schema") or "json"
    return request


def read_reply(body: bytes) -> Answer:
    reply = decode(body, _REPLY)
    calls = read_tool_calls(reply.message.tool_calls) if reply.message.tool_calls else []
    for number, call in enumerate(calls):
        call.id = call.id or f"call_{number}"
    return Answer(
        Message("assistant", reply.message.content, calls),
        Usage(reply.prompt_eval_count, reply.eval_count),
        "tool_calls" if calls else reply.done_reason,
        reply.model,
    )


def _write_message(message: Message) -> dict[str, Any]:
    role = "system" if message.role == "developer" else message.role
    written: dict[str, Any] = {"role": role, "content": message.content}
    if message.tool_calls:
        written["tool_calls"] = [
            {"function": {"name": call.name, "arguments": call.arguments or {}}}
            for call in message.tool_calls
        ]
    elif role == "tool" and message.name:
        written["tool_name"] = message.name
    return written
