"""OpenAI's chat completions and embeddings, which most other services also speak."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, field

from evalake.errors import CallError
from evalake.models.replies import Answer, Usage, decode, gist
from evalake.parsing.json import parse_json
from evalake.parsing.text import as_text
from evalake.records import Message, ToolCall

CHAT_PATH = "/chat/completions"
EMBEDDINGS_PATH = "/embeddings"


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _ToolCall(Struct):
    function: _Function = field(default_factory=_Function)
    id: str | None = None
    index: int | None = None


class _Part(Struct):
    text: str | None = None


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    reasoning_content: Any = None

    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text or "" for part in self.content)
        return self.content or ""

    def calls(self) -> list[_ToolCall]:
        return self.tool_calls or ([_ToolCall(self.function_call)] if self.function_call else [])


class _Choice(Struct):
    index: int | None = 0
    message: _Message | None = None
    delta: _Message | None = None
    finish_reason: str | None = None


class _PromptDetails(Struct, gc=False):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None


class _Reply(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    model: str | None = None
    error: Any = None


class _Embedding(Struct):
    embedding: list[float]
    index: int = 0


class _Embeddings(Struct):
    data: list[_Embedding]
    usage: _Usage | None = None


_REPLY = msgspec.json.Decoder(_Reply, strict=False)
_EMBEDDINGS = msgspec.json.Decoder(_Embeddings, strict=False)
_NO_DETAILS = _PromptDetails()


def auth_headers(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def write_request(
    name: str, messages: Sequence[Message], params: dict[str, Any], reasoning: Mapping[str, Any]
) -> dict[str, Any]:
    return {"model": name, "messages": [_write_message(m, reasoning) for m in messages], **params}


def _write_message(message: Message, reasoning: Mapping[str, Any]) -> dict[str, Any]:
    written: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        written["content"] = message.content or None
        written["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": as_text(call.arguments or {})},
            }
            for call in message.tool_calls
        ]
        if thought := reasoning.get(message.tool_calls[0].id or ""):
            written["reasoning_content"] = thought
    elif message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def read_reply(body: bytes) -> Answer:
    """The first choice of a chat completion. Raises CallError when there is none."""
    reply = decode(body, _REPLY)
    choice = reply.choices[0] if reply.choices else None
    if choice is None or choice.message is None or choice.finish_reason == "error":
        raise CallError(f"the reply holds no answer: {gist(body)}")
    return _answer(choice.message, choice.finish_reason, reply)


def read_stream(body: bytes) -> Answer:
    """The first choice of a whole event stream. Raises CallError when it broke off."""
    whole, deltas, finish_reason, done = _Reply(), [], None, False
    for data in events(body):
        if data == b"[DONE]":
            done = True
            break
        chunk = decode(data, _REPLY)
        if chunk.error:
            raise CallError(f"the stream ended with an error: {gist(data)}")
        whole.usage, whole.model = chunk.usage or whole.usage, chunk.model or whole.model
        for choice in chunk.choices or ():
            if not choice.index:
                deltas.append(choice.delta or choice.message or _Message())
                finish_reason = choice.finish_reason or finish_reason
    if not deltas:
        raise CallError(f"the stream holds no answer: {gist(body)}")
    if not (done or finish_reason):
        raise CallError("the stream broke off before the answer was complete")
    message = _Message(
        "".join(delta.text() for delta in deltas),
        "".join(delta.refusal or "" for delta in deltas),
        _join_calls([fragment for delta in deltas for fragment in delta.calls()]),
    )
    return _answer(message, finish_reason, whole)


def read_embeddings(body: bytes) -> tuple[list[list[float]], Usage]:
    reply = decode(body, _EMBEDDINGS)
    usage = reply.usage or _Usage()
    vectors = [each.embedding for each in sorted(reply.data, key=lambda each: each.index)]
    return vectors, Usage(usage.prompt_tokens or usage.total_tokens, 0)


def events(body: bytes) -> Iterator[bytes]:
    """The data of each server-sent event."""
    for event in re.split(rb"\n\n+", b"\n".join(body.splitlines())):
        lines = [line[5:].strip() for line in event.split(b"\n") if line.startswith(b"data:")]
        if any(lines):
            yield b"\n".join(lines)


def _join_calls(fragments: list[_ToolCall]) -> list[_ToolCall]:
    groups: list[list[_ToolCall]] = []
    latest: dict[int, list[_ToolCall]] = {}
    for fragment in fragments:
        group = latest.get(fragment.index or 0)
        # Some services give every call the same index, or none: a new id and name start a call.
        if group is None or (fragment.function.name and fragment.id not in (None, "", group[0].id)):
            group = latest[fragment.index or 0] = []
            groups.append(group)
        group.append(fragment)
    calls = []
    for group in sorted(groups, key=lambda group: group[0].index or 0):
        name = next((part.function.name for part in group if part.function.name), None)
        arguments = "".join(as_text(part.function.arguments or "") for part in group)
        calls.append(_ToolCall(_Function(name, arguments), group[0].id))
    return calls


def _answer(message: _Message, finish_reason: str | None, reply: _Reply) -> Answer:
    text = message.text()
    if message.refusal and not text:
        text, finish_reason = message.refusal, "refusal"
    calls = [
        ToolCall(
            call.function.name or "", _arguments(call.function.arguments), id=call.id or f"call_{i}"
        )
        for i, call in enumerate(message.calls())
    ]
    said = Message("assistant", text, calls)
    return Answer(said, _usage(reply.usage), finish_reason, reply.model, message.reasoning_content)


def _arguments(raw: Any) -> Any:
    if not raw or not isinstance(raw, str):
        return raw or {}
    try:
        return parse_json(raw)
    except ValueError:
        return raw


def _usage(usage: _Usage | None) -> Usage:
    # A prompt is never empty: zeros are how some servers say that they did not count.
    if usage is None or not (usage.prompt_tokens or usage.completion_tokens):
        return Usage()
    output = usage.completion_tokens
    if usage.total_tokens and usage.prompt_tokens:
        # xAI counts reasoning in the total only.
        output = max(output or 0, usage.total_tokens - usage.prompt_tokens)
    details = usage.prompt_tokens_details or _NO_DETAILS
    return Usage(
        usage.prompt_tokens,
        output,
        details.cached_tokens or 0,
        details.cache_write_tokens or 0,
        usage.cost if isinstance(usage.cost, float) else None,
    )
