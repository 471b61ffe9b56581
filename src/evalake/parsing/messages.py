"""The one reader of conversations: OpenAI chat and Responses, Anthropic, and flat messages."""

from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from evalake.errors import InputError
from evalake.parsing.templates import as_text
from evalake.parsing.tool_calls import (
    as_plain,
    decode_json,
    excerpt,
    first,
    mark_tool_errors,
    read_tool_call,
    read_tool_calls,
)
from evalake.records import Case, Context, Message, ToolCall, Transcript

__all__ = [
    "case_transcript",
    "mark_tool_errors",
    "read_contexts",
    "read_messages",
    "read_tool_calls",
    "text_of",
    "transcript_of",
]

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "customer": "user",
    "ai": "assistant",
    "agent": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "function": "tool",
}
_COMMON_KEYS = frozenset(("role", "content", "tool_calls", "tool_call_id"))
_TEXT_PARTS = ("text", "input_text", "output_text")
_SILENT_PARTS = frozenset((
    "image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document",
    "thinking", "redacted_thinking", "reasoning", "mcp_list_tools",
))  # fmt: skip
_CALL_PARTS = ("tool_use", "_call", "tool-call")
_RESULT_PARTS = ("tool_result", "_call_output", "tool-result")
_RESULT_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId")
_Amount = Annotated[float, msgspec.Meta(ge=0)] | None


class _Metrics(msgspec.Struct):
    latency_ms: _Amount = None
    cost_usd: _Amount = None
    input_tokens: int | None = None
    output_tokens: int | None = None


def read_messages(raw: Any) -> list[Message]:
    """One message or a list. Each tool result becomes a `tool` message; only text is content."""
    return _read(raw)[0]


def transcript_of(raw_messages: Any, *, tool_error_pattern: str | None = None) -> Transcript:
    """A conversation with its last reply, and its tool calls matched with their results."""
    messages, failed = _read(raw_messages)
    output = None
    calls: list[ToolCall] = []
    waiting: list[ToolCall] = []
    asked = 0
    for index, message in enumerate(messages):
        role = message.role
        if role == "assistant":
            if message.content and not message.content.isspace():
                output = message.content
            if message.tool_calls:
                # Copies, so that a result is not stored a third time inside its message.
                for place, call in enumerate(message.tool_calls):
                    call = replace(call, reply=asked and asked - 1)
                    calls.append(call)
                    waiting.insert(place, call)  # ids may repeat: the latest turn comes first
        elif role == "user":
            asked += 1
        elif role == "tool" and (answered := _take(waiting, message)):
            if index in failed:
                answered.error = message.content or "the tool failed"
            else:
                answered.result = message.content
    if tool_error_pattern:
        mark_tool_errors(calls, tool_error_pattern)
    return Transcript(messages=messages, output=output, tool_calls=calls)


def case_transcript(case: Case, *, tool_error_pattern: str | None = None) -> Transcript:
    """What a case itself records: `messages` or `output`, `tool_calls`, `metrics` and `trace`.

    The transcript is errored when the case records nothing, or something unreadable.
    """
    try:
        return _case_transcript(case, tool_error_pattern)
    except InputError as error:
        return Transcript(error=str(error))
    except msgspec.ValidationError as error:
        return Transcript(error=f"cannot read the metrics: {error}")


def read_contexts(raw: Any) -> list[Context]:
    """Texts, or objects with an `id` and a `text`. One without an id is `doc-N`, from 1."""
    if raw is None:
        return []
    contexts = []
    for number, item in enumerate(raw if isinstance(raw, list | tuple) else [raw], 1):
        item = as_plain(item)
        name, text = None, item
        if isinstance(item, dict):
            name = first(item, ("id", "doc_id", "document_id"))
            text = first(item, ("text", "content", "page_content"))
            if text is None and name is not None:
                text = ""  # the id alone is enough to grade retrieval
        if not isinstance(text, str):
            raise InputError(
                f"context {number} has an unknown shape: {excerpt(item)}. "
                'Give a text, or {"id": ..., "text": ...}.'
            )
        contexts.append(Context(f"doc-{number}" if name is None else str(name), text))
    return contexts


def text_of(content: Any) -> str:
    """The text of a message's content. Parts are joined by newlines; images and calls have none."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list):
        return "\n".join([text for part in content if (text := text_of(part))])
    if isinstance(content, dict):
        kind = str(content.get("type", ""))
        if kind in _SILENT_PARTS or kind.endswith(_CALL_PARTS):
            return ""
        said = content.get("refusal" if kind == "refusal" else "text")
        if isinstance(said, str):
            return said
        if "content" in content:
            return text_of(content["content"])
    return as_text(content)


def _case_transcript(case: Case, tool_error_pattern: str | None) -> Transcript:
    fields = case.fields
    messages, output, trace = case.get("messages"), fields.get("output"), fields.get("trace")
    if trace is None and isinstance(given := fields.get("input"), dict):
        trace = given.get("trace")
    if isinstance(trace, str) and not isinstance(trace := decode_json(trace), dict):
        trace = None  # a column of text that only has the name, such as a stack trace
    if messages is not None:
        transcript = transcript_of(messages, tool_error_pattern=tool_error_pattern)
    elif output is None and trace is None:
        raise InputError('no answer is recorded: the case has neither "messages" nor "output"')
    else:
        asked = case.get("input")
        transcript = Transcript(messages=[Message("user", asked)] if isinstance(asked, str) else [])
    if output is not None and (output != "" or messages is None):
        reply = as_text(output)
        if reply != transcript.output:
            transcript.messages.append(Message("assistant", reply))
            transcript.output = reply
    if not transcript.tool_calls and fields.get("tool_calls") not in (None, ""):
        transcript.tool_calls = read_tool_calls(fields["tool_calls"])
        mark_tool_errors(transcript.tool_calls, tool_error_pattern)
    if trace is not None:
        if not isinstance(trace, dict):
            raise InputError(f"the trace must be an object, not {excerpt(trace)}")
        transcript.trace = trace
    if given := fields.get("metrics"):
        metrics = msgspec.convert(given, _Metrics, strict=False)
        transcript.latency_ms, transcript.cost_usd = metrics.latency_ms, metrics.cost_usd
        transcript.input_tokens = metrics.input_tokens
        transcript.output_tokens = metrics.output_tokens
    return transcript


def _read(raw: Any) -> tuple[list[Message], set[int]]:
    """The messages, and the positions of the tool results that are marked as errors."""
    messages: list[Message] = []
    failed: set[int] = set()
    for number, item in enumerate(raw if isinstance(raw, list | tuple) else [raw], 1):
        try:
            if isinstance(item, dict):
                _add(item, messages, failed)
            elif isinstance(item, Message):
                messages.append(replace(item))
            elif isinstance(item := as_plain(item), dict):
                _add(item, messages, failed)
            else:
                raise _unknown(item)
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
        except RecursionError:
            raise InputError(f"message {number}: it nests too deeply") from None
    return messages, failed


def _add(raw: dict[str, Any], messages: list[Message], failed: set[int]) -> None:
    role = raw.get("role")
    if not isinstance(role, str):
        _add_item(raw, messages, failed)
        return
    role = _ROLES.get(role) or _ROLES.get(role.strip().lower(), role)
    content = raw.get("content")
    if role == "tool":
        if not (isinstance(content, list) and any(map(_is_result, content))):
            _add_result(raw, messages, failed)
            return
    elif isinstance(content, str) and len(raw) == 2:
        messages.append(Message(role, content))
        return
    # Most messages have no rare key, and looking for each of them would double the time.
    rare = not _COMMON_KEYS.issuperset(raw)
    if rare and content is None:
        content = first(raw, ("refusal", "text", "parts", "message"))
    calls: list[ToolCall] = []
    if content and not isinstance(content, str):
        before = len(messages)
        content = _add_parts(content, calls, messages, failed)
        if not content and not calls and len(messages) > before:
            return  # it only carried tool results
    if role == "assistant":
        _add_calls(raw.get("tool_calls"), calls)
    message = Message(role, "" if content is None else text_of(content), calls)
    if rare:
        if role == "assistant":
            _add_calls(raw.get("function_call"), calls)
        message.name, message.simulated = _name(raw), bool(raw.get("simulated"))
    messages.append(message)


def _add_item(raw: dict[str, Any], messages: list[Message], failed: set[int]) -> None:
    """An item with no role: the Responses API lists calls and results beside messages."""
    kind = str(raw.get("type"))
    if kind in _ROLES:
        _add(raw | {"role": kind}, messages, failed)
    elif _is_result(raw):
        _add_result(raw, messages, failed)
    elif kind.endswith(_CALL_PARTS):
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        calls = list(messages[-1].tool_calls)
        _add_calls(raw, calls)
        messages[-1].tool_calls = calls
    elif kind not in _SILENT_PARTS:
        raise _unknown(raw)


def _add_parts(
    content: Any, calls: list[ToolCall], messages: list[Message], failed: set[int]
) -> list[Any]:
    """Take the calls and results out of a message's parts, and give the other parts."""
    others = []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict) or part.get("type") == "text":
            others.append(part)
        elif _is_result(part):
            _add_result(part, messages, failed)
        elif isinstance(result := first(part, ("functionResponse", "toolResult")), dict):
            _add_result(result, messages, failed)
        elif str(part.get("type")).endswith(_CALL_PARTS) or first(
            part, ("functionCall", "function_call", "toolUse")
        ):
            _add_calls(part, calls)
        else:
            others.append(part)
    return others


def _add_calls(raw: Any, calls: list[ToolCall]) -> None:
    if not raw:
        return
    if isinstance(raw, str):
        calls += read_tool_calls(raw)
        return
    for entry in raw if isinstance(raw, list) else [raw]:
        if isinstance(entry, dict) or isinstance(entry := as_plain(entry), dict):
            call = read_tool_call(entry)
            if call is None:
                raise InputError(f"a tool call has an unknown shape: {excerpt(entry)}")
            calls.append(call)


def _add_result(raw: dict[str, Any], messages: list[Message], failed: set[int]) -> None:
    content, call_id = raw.get("content"), raw.get("tool_call_id")
    if isinstance(content, str) and isinstance(call_id, str) and _COMMON_KEYS.issuperset(raw):
        messages.append(Message("tool", content, [], call_id))
        return
    content = first(raw, ("content", "output", "result", "response"))
    if not isinstance(content, str):
        parts = content if isinstance(content, list) else [content]
        # Anything but content parts is the tool's own data, whose keys say something too.
        is_parts = content is None or (parts and all(map(_is_part, parts)))
        content = text_of(content) if is_parts else as_text(content)
    if raw.get("is_error") is True or raw.get("error") is True or raw.get("status") == "error":
        failed.add(len(messages))
    call_id = first(raw, _RESULT_IDS)
    call_id = None if call_id is None else str(call_id)
    messages.append(Message("tool", content, [], call_id, _name(raw)))


def _name(raw: dict[str, Any]) -> str | None:
    name = raw.get("name")
    return name if isinstance(name, str) else None


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and str(part.get("type")).endswith(_RESULT_PARTS)


def _is_part(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    kind = str(part.get("type"))
    return kind in _TEXT_PARTS or "image" in kind or part.keys() == {"text"}


def _take(waiting: list[ToolCall], result: Message) -> ToolCall | None:
    """Remove the call that `result` answers: by id, else by name, else the first."""
    if result.tool_call_id is not None:
        for index, call in enumerate(waiting):
            if call.id == result.tool_call_id:
                return waiting.pop(index)
    for index, call in enumerate(waiting):
        if None in (call.id, result.tool_call_id) and result.name in (None, call.name):
            return waiting.pop(index)
    return None


def _unknown(raw: Any) -> InputError:
    return InputError(
        f'unknown shape: {excerpt(raw)}. Write it as {{"role": ..., "content": ...}}.'
    )
