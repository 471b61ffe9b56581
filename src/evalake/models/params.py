"""The parameters of a request: the user's, which are always sent, and our defaults, which yield."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from evalake.errors import SettingError
from evalake.models.failures import Failure
from evalake.parsing.secrets import REFERENCE
from evalake.parsing.settings import build
from evalake.parsing.text import fold

_NUMBERS: dict[str, type] = {
    **dict.fromkeys(("temperature", "top_p", "frequency_penalty", "presence_penalty"), float),
    **dict.fromkeys(("top_k", "max_tokens", "max_completion_tokens", "seed"), int),
}
_SPELLINGS = {fold(name): name for name in (*_NUMBERS, "stop", "reasoning_effort", "tool_choice")}
_RESERVED = {
    "model": "name the model beside params",
    "messages": "they are made from prompt and system",
    "stream": "replies are always read whole",
    "api_key": "put api_key beside params",
    "api_base": "put base_url beside params",
    "base_url": "put base_url beside params",
}
# The names under which a default may be sent, set by the user, or complained about.
_NAMES = {
    "max_tokens": ("max_tokens", "max_completion_tokens"),
    "max_completion_tokens": ("max_tokens", "max_completion_tokens"),
    "response_format": ("response_format", "json_schema", "output_config", "outputConfig"),
}


def read_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """The user's parameters, with the common ones spelt as providers spell them."""
    for name, reason in _RESERVED.items():
        if params.get(name):
            raise SettingError(f"this cannot be a parameter: {reason}", ("params", name))
    if not isinstance(params.get("response_format", {}), dict):
        cause = "expected keys and values, such as {type: json_object}"
        raise SettingError(cause, ("params", "response_format"))
    return {_SPELLINGS.get(fold(name), name): value for name, value in read_numbers(params).items()}


def read_numbers(params: Mapping[str, Any]) -> dict[str, Any]:
    """With a temperature of "0.2" as 0.2, and a limit of 50.0 tokens as 50."""
    read = dict(params)
    for name, value in params.items():
        kind = _NUMBERS.get(_SPELLINGS.get(fold(name), name))
        if kind is int and isinstance(value, float):
            read[name] = build(int, value, ("params", name))
        elif kind and isinstance(value, str) and not REFERENCE.search(value):
            read[name] = build(int if value.isdecimal() else kind, value, ("params", name))
    return read


def write_tools(tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """OpenAI's shape, also for a function that is given without its wrapper."""
    return [
        {"type": "function", "function": {k: v for k, v in tool.items() if k != "type"}}
        if tool.get("type", "function") == "function" and "function" not in tool
        else tool
        for tool in tools
    ]


def usable_defaults(
    defaults: Mapping[str, Any], params: Mapping[str, Any], refused: Collection[str]
) -> dict[str, Any]:
    return {
        name: value
        for name, value in defaults.items()
        if name not in refused and params.keys().isdisjoint(_NAMES.get(name, (name,)))
    }


def refused_defaults(failure: Failure, sent: Collection[str]) -> set[str]:
    """The defaults to leave out of the next try: those the error names, or else a guess."""
    if failure.status not in (400, 422):
        return set()
    named = {
        name
        for name in sent
        if any(each.encode() in failure.body for each in _NAMES.get(name, (name,)))
    }
    return named or set(sent) - {"response_format"} or set(sent)
