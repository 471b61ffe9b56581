"""The three request formats of an endpoint."""

import re
from collections.abc import Mapping
from typing import Any

from evalake.errors import InputError, SettingError
from evalake.parsing.json import load_json
from evalake.parsing.templates import fill, placeholders
from evalake.targets.conversation import Conversation
from evalake.targets.credentials import Settings
from evalake.targets.script import Script

BODY_NAMES = frozenset((
    "message", "system_prompt", "model", "version", "params", "messages", "history",
    "conversation_id",
))  # fmt: skip

_STRING_OR_PLACEHOLDER = re.compile(r'"(?:[^"\\]|\\.)*"|(\{\{[\w\s.-]+\}\})')


def default_body(talk: Conversation, settings: Settings) -> dict[str, Any]:
    # Empty texts suit both a service that indexes the keys and one that validates them as text.
    body = {
        "message": talk.message,
        "system_prompt": talk.system_prompt,
        "model": settings.get("model", ""),
        "version": settings.get("version", ""),
    }
    if history := talk.history:
        body["history"] = history
    return body | _given(settings, "params", "tools", "response_format")


def openai_body(talk: Conversation, settings: Settings) -> dict[str, Any]:
    body = {
        **settings.get("params", {}),
        **_given(settings, "model", "tools", "response_format"),
        "messages": _messages(talk),
    }
    if settings["endpoint"].get("stream"):
        return {"stream": True, "stream_options": {"include_usage": True}} | body
    return body


def custom_body(talk: Conversation, settings: Settings, fields: Mapping[str, Any]) -> Any:
    """The parsed template is filled, so quotes and line breaks in a message cannot break it."""
    own = default_body(talk, settings) | {
        "params": settings.get("params", {}),
        "messages": _messages(talk),
        "history": talk.history,
        "conversation_id": talk.trace_id,
    }
    return fill(settings["endpoint"]["body"], {**fields, **{k: own[k] for k in BODY_NAMES}})


def parse_template(body: Any) -> Any:
    """A template that was written as JSON text, where `{{history}}` may stand unquoted."""
    if not isinstance(body, str):
        return body
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda m: f'"{m[1]}"' if m[1] else m[0], body)
    try:
        return load_json(quoted)
    except ValueError as error:
        raise SettingError(f"this is not JSON: {error}", ("endpoint", "body")) from None


def check_carries(template: Any, script: Script) -> None:
    """Refuse a conversation that the template has no place for."""
    names = {name.partition(".")[0] for name in placeholders(template)}
    has_history = sum(message.role != "system" for message in script.opening) > 1
    if "messages" in names or not (has_history or script.most_replies > 1):
        return
    if "message" not in names:
        add = "{{messages}}, or {{message}} with {{history}}"
    elif "history" in names or ("conversation_id" in names and not has_history):
        return
    else:
        add = "{{history}} or {{messages}}"
        add += "" if has_history else ", or {{conversation_id}} if the service keeps the history"
    raise InputError(f"it is a conversation, which the endpoint's body cannot carry. Add {add}")


def _messages(talk: Conversation) -> list[dict[str, str]]:
    system = [{"role": "system", "content": text}] if (text := talk.system_prompt) else []
    return [*system, *talk.history, {"role": "user", "content": talk.message}]


def _given(settings: Settings, *keys: str) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}
