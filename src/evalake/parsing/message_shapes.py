"""Messages and their parts, in the shapes that providers, SDKs and people write them."""

from typing import Any

from msgspec.structs import replace

from evalake.errors import InputError
from evalake.parsing.json import as_plain, first
from evalake.parsing.text import as_text, excerpt
from evalake.parsing.tool_calls import read_tool_call, read_tool_calls
from evalake.records import Message, ToolCall

_ROLES = {role: role for role in ("system", "developer", "user", "assistant", "tool")} | {
    "human": "user",
    "customer": "user",
    "ai": "assistant",
    "agent": "assistant",
    "bot": "assistant",
    "model": "assistant",
    "function": "tool",
}
_TEXT_PARTS = ("text", "input_text", "output_text")
_SILENT_PARTS = frozenset((
    "image", "image_url", "input_image", "audio", "input_audio", "file", "input_file", "document",
    "thinking", "redacted_thinking", "reasoning", "mcp_list_tools",
))  # fmt: skip
_CALL_PARTS = ("tool_use", "_call", "tool-call")
_RESULT_PARTS = ("tool_result", "_call_output", "tool-result")
_RESULT_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId")


def read_conversation(raw: Any) -> tuple[list[Message], set[int]]:
    """The messages, and the positions of the tool results that are marked as errors."""
    messages: list[Message] = []
    failed: set[int] = set()
    for number, item in enumerate(raw if isinstance(raw, (list, tuple)) else [raw], 1):
        try:
            if isinstance(item, dict):
                if plain := _plain_message(item):
                    messages.append(plain)
                else:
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


def _plain_message(raw: dict[str, Any]) -> Message | None:
    """A chat message with no parts and no rare key, as most are. `_add` gives the same, slowly."""
    role, content, size = raw.get("role"), raw.get("content"), len(raw)
    if type(content) is str:
        if size == 2 and role in ("user", "assistant", "system"):
            return Message(role, content)
        if size == 3 and role == "tool" and type(call_id := raw.get("tool_call_id")) is str:
            return Message(role, content, [], call_id)
    elif content is not None:
        return None
    if role == "assistant" and size == 2 + ("content" in raw) and "tool_calls" in raw:
        message = Message(role, content or "", [])
        _add_calls(raw["tool_calls"], message.tool_calls)
        return message
    return None


def _add(raw: dict[str, Any], messages: list[Message], failed: set[int]) -> None:
    role = raw.get("role")
    if not isinstance(role, str):
        _add_item(raw, messages, failed)
        return
    role = _ROLES.get(role) or _ROLES.get(role.strip().lower(), role)
    content = raw.get("content")
    if role == "tool" and not (isinstance(content, list) and any(map(_is_result, content))):
        _add_result(raw, messages, failed)
        return
    if content is None:
        content = first(raw, ("refusal", "text", "parts", "message"))
    calls: list[ToolCall] = []
    if content and not isinstance(content, str):
        before = len(messages)
        content = _add_parts(content, calls, messages, failed)
        if not content and not calls and len(messages) > before:
            return  # it only carried tool results
    if role == "assistant":
        _add_calls(raw.get("tool_calls"), calls)
        _add_calls(raw.get("function_call"), calls)
    elif role not in _ROLES and (calls or raw.get("tool_calls") or raw.get("function_call")):
        # Dropping its calls would pass a check that forbids them.
        raise InputError(f'the role "{role}" makes tool calls. Did you mean "assistant"?')
    simulated = bool(raw.get("simulated"))
    messages.append(Message(role, text_of(content), calls, None, _name(raw), simulated))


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


def _unknown(raw: Any) -> InputError:
    return InputError(
        f'unknown shape: {excerpt(raw)}. Write it as {{"role": ..., "content": ...}}.'
    )
