"""Gemini's generateContent format. Settings arrive in OpenAI's shapes and are translated."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import uuid4

import msgspec
from msgspec import Struct, field

from evalake.errors import CallError
from evalake.models.replies import Answer, Usage, decode, gist
from evalake.records import Message, ToolCall

_CONFIG = {
    "temperature": "temperature",
    "top_p": "topP",
    "top_k": "topK",
    "max_tokens": "maxOutputTokens",
    "max_completion_tokens": "maxOutputTokens",
    "seed": "seed",
    "stop": "stopSequences",
}
PARAMS = frozenset((*_CONFIG, "tools", "response_format"))

_FINISH_REASONS = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(
        ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"), "content_filter"
    ),
}
# Gemini 3 wants each call back with its signature. This stands in for a call that it did not make.
_NO_SIGNATURE = "skip_thought_signature_validator"


class _Content(Struct):
    parts: list[dict[str, Any]] = []


class _Candidate(Struct, rename="camel"):
    content: _Content = field(default_factory=_Content)
    finish_reason: str | None = None


class _Usage(Struct, rename="camel", gc=False):
    prompt_token_count: int | None = None
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    cached_content_token_count: int = 0


class _Reply(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    prompt_feedback: dict[str, Any] = {}
    usage_metadata: _Usage = field(default_factory=_Usage)
    model_version: str | None = None


_REPLY = msgspec.json.Decoder(_Reply)


def write_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    system: list[dict[str, Any]] = []
    contents: list[dict[str, Any]] = []
    tool_names: dict[str | None, str] = {}
    for message in messages:
        parts: list[dict[str, Any]] = [{"text": message.content}] if message.content else []
        if message.role in ("system", "developer"):
            system += parts
            continue
        if message.role == "tool":
            tool = message.name or tool_names.get(message.tool_call_id)
            parts = [{"functionResponse": {"name": tool, "response": {"content": message.content}}}]
        elif calls := message.tool_calls:
            tool_names |= {call.id: call.name for call in calls}
            parts = reasoning.get(calls[0].id or "") or parts + [_write_call(c) for c in calls]
        role = "model" if message.role == "assistant" else "user"
        if contents and contents[-1]["role"] == role:
            contents[-1]["parts"] += parts
        elif parts or role == "user":
            contents.append({"role": role, "parts": list(parts) or [{"text": " "}]})

    config = {_CONFIG[key]: value for key, value in params.items() if key in _CONFIG}
    if isinstance(config.get("stopSequences"), str):
        config["stopSequences"] = [config["stopSequences"]]
    wanted = params.get("response_format") or {}
    if wanted.get("type", "text") != "text":
        config["responseMimeType"] = "application/json"
    if schema := wanted.get("json_schema", {}).get("schema"):
        config["responseJsonSchema"] = schema
    request = {
        "contents": contents,
        "systemInstruction": system and {"parts": system},
        "generationConfig": config,
        "tools": _write_tools(params.get("tools") or ()),
    }
    return {key: value for key, value in request.items() if value}


def read_reply(body: bytes) -> Answer:
    reply = decode(body, _REPLY)
    if not reply.candidates and not reply.prompt_feedback.get("blockReason"):
        raise CallError(f"the reply holds no answer: {gist(body)}")
    candidate = reply.candidates[0] if reply.candidates else _Candidate(finish_reason="SAFETY")
    texts, calls = [], []
    for part in candidate.content.parts:
        match part:
            case {"text": str(text)} if not part.get("thought"):
                texts.append(text)
            case {"functionCall": {"name": str(name)} as call}:
                calls.append(ToolCall(name, call.get("args") or {}, id=f"call_{uuid4().hex}"))
    counts = reply.usage_metadata
    output = counts.candidates_token_count + counts.thoughts_token_count
    known = counts.prompt_token_count is not None
    return Answer(
        Message("assistant", "".join(texts), calls),
        Usage(
            counts.prompt_token_count, output if known else None, counts.cached_content_token_count
        ),
        "tool_calls"
        if calls
        else _FINISH_REASONS.get(candidate.finish_reason or "", candidate.finish_reason),
        reply.model_version,
        candidate.content.parts,
    )


def _write_call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {
        "functionCall": {"name": call.name, "args": arguments},
        "thoughtSignature": _NO_SIGNATURE,
    }


def _write_tools(tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    names = {"name": "name", "description": "description", "parameters": "parametersJsonSchema"}
    functions = [
        {names[key]: value for key, value in tool["function"].items() if key in names and value}
        for tool in tools
    ]
    return [{"functionDeclarations": functions}] if functions else []
