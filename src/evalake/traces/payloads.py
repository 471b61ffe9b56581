"""Finding the messages in what frameworks log as a step's input and output."""

from contextlib import suppress
from typing import Any

from evalake.datasets.fields import loosely_decoded
from evalake.errors import InputError
from evalake.parsing.json import decode_json, first
from evalake.parsing.messages import read_messages
from evalake.parsing.text import as_text
from evalake.records import Message

_HOLDS_MESSAGES = ("messages", "contents", "new_message", "choices", "candidates", "generations")
_MAY_HOLD_MESSAGES = ("message", "content", "input", "output", "prompt", "kwargs", "args")
_QUESTION = (
    "input",
    "question",
    "query",
    "message",
    "user_message",
    "user_input",
    "prompt",
    "text",
)
_REPLY = (
    "output",
    "answer",
    "reply",
    "response",
    "result",
    "final_output",
    "raw",
    "content",
    "text",
)
_SPEAKERS = ("human", "ai", "system", "tool")


def decoded(value: Any) -> Any:
    """A logged value, which may have been written as JSON text more than once."""
    while isinstance(value, str) and value.startswith('"'):
        if (inner := decode_json(value)) is value:
            break
        value = inner
    return value


def messages_in(value: Any) -> list[Message]:
    """The messages in a request, a reply or an agent's state. Empty when it holds none."""
    messages: list[Message] = []
    for raw in _find(loosely_decoded(value)):
        with suppress(InputError):  # the span's own input and output keep what is not understood
            messages += read_messages(_usual(raw))
    return [m for m in messages if m.content.strip() or m.tool_calls or m.role == "tool"]


def model_input(value: Any) -> list[Message]:
    return messages_in(value) or _plain("user", value, _QUESTION)


def model_output(value: Any) -> list[Message]:
    """A reply that is JSON, but no provider's envelope, is the model's own text."""
    if value is None or value == "":
        return []
    if _find(loosely_decoded(value)):
        return [message for message in messages_in(value) if message.role == "assistant"]
    return [Message("assistant", as_text(value))]


def asked(value: Any) -> list[Message]:
    """What an application was asked, when its input shows it."""
    messages = model_input(value)
    return messages if any(message.role == "user" for message in messages) else []


def replied(value: Any) -> str | None:
    """What an application answered, when its output shows it."""
    messages = messages_in(value) or _plain("assistant", value, _REPLY)
    return messages[-1].content if messages and messages[-1].role == "assistant" else None


def _plain(role: str, value: Any, keys: tuple[str, ...]) -> list[Message]:
    value = loosely_decoded(value)
    if isinstance(value, dict) and ("args" in value or "kwargs" in value):  # a decorated function
        named = value.get("kwargs")
        value = (first(named, keys) if isinstance(named, dict) else None) or value.get("args")
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, dict):
        value = first(value, keys)
    return [Message(role, value)] if isinstance(value, str) and value.strip() else []


def _find(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, list):
        return [message for item in value for message in _find(item)]
    if not isinstance(value, dict):
        return []
    kind = value.get("type")
    if isinstance(value.get("role"), str) or (kind in _SPEAKERS and "content" in value):
        return [value]
    if kind in ("function_call", "function_call_output"):
        return [value]
    for key in (*_HOLDS_MESSAGES, *_MAY_HOLD_MESSAGES):
        if found := _find(value.get(key)):
            config = value.get("config")
            system = config.get("system_instruction") if isinstance(config, dict) else None
            system = system or value.get("system") or value.get("instructions")
            return [{"role": "system", "content": system}, *found] if system else found
    return []


def _usual(raw: dict[str, Any]) -> list[dict[str, Any]]:
    """A framework's message, in a shape that the one reader of messages knows."""
    message = {key: value for key, value in raw.items() if value is not None}
    content = message.get("content", message.get("parts"))
    if isinstance(extra := message.get("additional_kwargs"), dict):  # LangChain
        message["tool_calls"] = message.get("tool_calls") or extra.get("tool_calls")
    inner = decode_json(content)
    items = inner if isinstance(inner, list) else [inner]
    if items and all(isinstance(item, dict) and "function" in item for item in items):
        if message.get("role") == "tool":
            return []  # a tool's definition or call, logged as if it were its result
        if all("id" in item for item in items):
            return [message | {"content": None, "tool_calls": items}]
    if isinstance(content, list):
        message["content"] = list(map(_usual_part, content))
    return [message]


def _usual_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if part.get("type") == "tool_call_response":  # OpenTelemetry
        result = first(part, ("response", "result"))
        return {"type": "tool_result", "tool_call_id": part.get("id"), "content": result}
    if isinstance(result := first(part, ("function_response", "functionResponse")), dict):
        return {"functionResponse": result | {"tool_call_id": result.get("id")}}
    media = ("inline_data", "inlineData", "file_data", "fileData", "thought")
    if part.get("type") in ("blob", "uri") or any(part.get(key) for key in media):
        return ""
    return part
