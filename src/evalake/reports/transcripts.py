"""A transcript's messages and tool calls, in the order that they happened."""

from collections.abc import Iterator
from itertools import islice

from evalake.records import Message, ToolCall, Transcript


def in_order(transcript: Transcript) -> Iterator[Message | ToolCall]:
    """Calls go where a message asks for them; else after the user's message that they answer."""
    calls = transcript.tool_calls or []
    messages = transcript.messages
    if transcript.output is not None and not any(m.role == "assistant" for m in messages):
        messages = [*messages, Message("assistant", transcript.output)]
    in_messages = any(message.tool_calls for message in messages)
    left, asked = iter(calls), 0
    for message in messages:
        if not (message.role == "tool" and calls) and (message.content or not message.tool_calls):
            yield message
        if in_messages:
            yield from islice(left, len(message.tool_calls))
        elif message.role == "user":
            yield from islice(left, sum(call.reply == asked for call in calls))
            asked += 1
    yield from left
