"""`${NAME}` in configuration, and keeping what it reads out of everything that is stored."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from evalake.errors import SettingError
from evalake.parsing.templates import fill_setting

T = TypeVar("T")

# `${NAME}`, or in TestPion's spelling `{{$env.NAME}}` and `{{$secret.NAME}}`.
REFERENCE = re.compile(
    r"(?:\$\{|\{\{ *\$(?P<kind>env|secret)\.)(?P<name>[A-Za-z_]\w*)(?(kind) *\})\}"
)
REDACTED = re.compile(r"\[redacted [\w-]+\]")
SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth", re.IGNORECASE)
# A stand-in key such as "none" is an ordinary word, and masking it would rewrite answers.
MIN_SECRET_LENGTH = 8

_secrets: dict[str, str] = {}


def expand(text: str, variables: Mapping[str, Any] | None = None, *, secret: bool = False) -> str:
    """Replace each `${NAME}` from the evaluation's `variables`, else from the process's.

    With `secret`, or when the name looks like a secret's, the value is redacted from then on.
    """

    def read(match: re.Match[str]) -> str:
        name = match["name"]
        hide = secret or match["kind"] == "secret" or bool(SECRET_NAME.search(name))
        if variables and name in variables and not match["kind"]:
            value = expand(str(variables[name]), secret=hide)
        elif name in os.environ:
            value = os.environ[name]
        else:
            raise SettingError(f"the environment variable {name} is not set")
        return protect(value, name) if hide else value

    return REFERENCE.sub(read, text)


def expand_setting(text: str, variables: Mapping[str, Any] | None, *, secret: bool = False) -> str:
    """`expand` an address, a key or a model's name, where `{{name}}` is a variable too."""
    return expand(fill_setting(text, variables or {}), variables, secret=secret)


def expand_prompt(text: str) -> str:
    """Only `{{$env.NAME}}` and `{{$secret.NAME}}`: a prompt may well hold `${x}` as code."""
    return REFERENCE.sub(lambda match: expand(match[0]) if match["kind"] else match[0], text)


def protect(value: str, name: str) -> str:
    """Redact `value` from now on, wherever it turns up. Returns it."""
    if len(value.strip()) >= MIN_SECRET_LENGTH:
        _secrets.setdefault(value.strip(), f"[redacted {name}]")
    return value


def redact(value: T) -> T:
    """A text, JSON value or record with every known secret masked."""
    if not _secrets:
        return value
    if isinstance(value, str):
        return _mask(value)  # type: ignore[no-any-return]
    encoded = msgspec.json.encode(value)
    if not any(msgspec.json.encode(secret)[1:-1] in encoded for secret in _secrets):
        return value
    return msgspec.convert(_mask(msgspec.json.decode(encoded)), type(value))


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        for secret in sorted(_secrets, key=len, reverse=True):
            value = value.replace(secret, _secrets[secret])
    elif isinstance(value, list):
        return [_mask(item) for item in value]
    elif isinstance(value, dict):
        return {_mask(key): _mask(item) for key, item in value.items()}
    return value
