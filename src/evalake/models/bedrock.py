"""Amazon Bedrock's Converse format. Settings arrive in OpenAI's shapes and are translated."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from evalake.models.anthropic import FINISH_REASONS, JSON_ONLY, closed
from evalake.models.replies import Answer, Usage, decode
from evalake.records import Message, ToolCall

_CONFIG = {
    "temperature": "temperature",
    "top_p": "topP",
    "max_tokens": "maxTokens",
    "max_completion_tokens": "maxTokens",
    "stop": "stopSequences",
}
PARAMS = frozenset((*_CONFIG, "tools", "response_format"))


class _Message(Struct):
    content: list[dict[str, Any]]


class _Output(Struct):
    message: _Message


class _Usage(Struct, rename="camel", gc=False):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int = 0
    cache_write_input_tokens: int = 0


class _Reply(Struct, rename="camel"):
    output: _Output
    stop_reason: str | None = None
    usage: _Usage = field(default_factory=_Usage)


_REPLY = msgspec.json.Decoder(_Reply)


def write_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    system: list[dict[str, Any]] = []
    turns: list[dict[str, Any]] = []
    for message in messages:
        blocks: list[dict[str, Any]] = (
            [{"text": message.content}] if message.content.strip() else []
        )
        if message.role in ("system", "developer"):
            system += blocks
            continue
        if message.role == "tool":
            result = {"toolUseId": message.tool_call_id, "content": [{"text": message.content}]}
            blocks = [{"toolResult": result}]
        elif calls := message.tool_calls:
            blocks = reasoning.get(calls[0].id or "") or blocks + [_write_call(c) for c in calls]
        role = "assistant" if message.role == "assistant" else "user"
        if turns and turns[-1]["role"] == role:  # the roles must alternate
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": list(blocks)})

    config = {_CONFIG[key]: value for key, value in params.items() if key in _CONFIG}
    if isinstance(config.get("stopSequences"), str):
        config["stopSequences"] = [config["stopSequences"]]
    tools = [_write_tool(tool["function"]) for tool in params.get("tools") or ()]
    wanted, output = params.get("response_format") or {}, None
    if schema := wanted.get("json_schema", {}).get("schema"):
        text = msgspec.json.encode(closed(schema)).decode()
        named = {"name": wanted["json_schema"].get("name", "reply"), "schema": text}
        output = {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": named}}}
    elif wanted.get("type", "text") != "text":
        system.append({"text": JSON_ONLY})
    request = {
        "messages": turns,
        "system": system,
        "inferenceConfig": config,
        "toolConfig": tools and {"tools": tools},
        "outputConfig": output,
    }
    return {key: value for key, value in request.items() if value}


def read_reply(body: bytes) -> Answer:
    reply = decode(body, _REPLY)
    blocks, texts, calls = reply.output.message.content, [], []
    for block in blocks:
        match block:
            case {"text": str(text)}:
                texts.append(text)
            case {"toolUse": {"name": str(name), "toolUseId": str(call_id)} as use}:
                calls.append(ToolCall(name, use.get("input") or {}, id=call_id))
    counts = reply.usage
    read, written = counts.cache_read_input_tokens, counts.cache_write_input_tokens
    total = None if counts.input_tokens is None else counts.input_tokens + read + written
    return Answer(
        Message("assistant", "".join(texts), calls),
        Usage(total, counts.output_tokens, read, written),
        FINISH_REASONS.get(reply.stop_reason or "", reply.stop_reason),
        # A model may send blank text, which it will not take back.
        reasoning=[block for block in blocks if str(block.get("text", ".")).strip()],
    )


def _write_call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {"toolUse": {"toolUseId": call.id, "name": call.name, "input": arguments}}


def _write_tool(function: dict[str, Any]) -> dict[str, Any]:
    schema = function.get("parameters") or {"type": "object", "properties": {}}
    description = function.get("description") or function["name"]
    return {
        "toolSpec": {
            "name": function["name"],
            "description": description,
            "inputSchema": {"json": schema},
        }
    }
