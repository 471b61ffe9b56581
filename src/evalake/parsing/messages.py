"""The one reader of conversations: OpenAI chat and Responses, Anthropic, and flat messages."""

from typing import Any

import msgspec
from msgspec.structs import replace

from evalake.errors import InputError
from evalake.parsing.json import as_plain, decode_json, first
from evalake.parsing.message_shapes import read_conversation
from evalake.parsing.settings import Amount
from evalake.parsing.text import as_text, excerpt
from evalake.parsing.tool_calls import mark_tool_errors, read_tool_calls
from evalake.records import Case, Context, Message, ToolCall, Transcript
from evalake.records.transcripts import Count


class _Metrics(msgspec.Struct):
    latency_ms: Amount | None = None
    cost_usd: Amount | None = None
    input_tokens: Count | None = None
    output_tokens: Count | None = None


def read_messages(raw: Any) -> list[Message]:
    """One message or a list. Each tool result becomes a `tool` message; only text is content."""
    return read_conversation(raw)[0]


def transcript_of(raw_messages: Any, *, tool_error_pattern: str | None = None) -> Transcript:
    """A conversation with its last reply, and its tool calls matched with their results."""
    messages, failed = read_conversation(raw_messages)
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
    for number, item in enumerate(raw if isinstance(raw, (list, tuple)) else [raw], 1):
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
