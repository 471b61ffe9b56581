"""A streamed chat completion, as the reply that it would have been."""

import json
from contextlib import suppress
from typing import Any

from evalake.models.openai import events, read_stream


def assemble(body: bytes) -> dict[str, Any]:
    """The first choice, whole, beside whatever else the chunks carried, such as the block."""
    answer = read_stream(body)
    reply: dict[str, Any] = {}
    for data in events(body):
        with suppress(ValueError, AttributeError):  # `[DONE]`
            reply |= {key: value for key, value in json.loads(data).items() if value is not None}
    message: dict[str, Any] = {"role": "assistant", "content": answer.message.content}
    if calls := answer.message.tool_calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return reply | {"choices": [{"message": message, "finish_reason": answer.finish_reason}]}
