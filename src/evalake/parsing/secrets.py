"""`${NAME}` in configuration, and keeping what it reads out of everything that is stored."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from evalake.errors import SettingError

T = TypeVar("T")

REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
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
        name = match[1]
        hide = secret or bool(SECRET_NAME.search(name))
        if variables and name in variables:
            value = expand(str(variables[name]), secret=hide)
        elif name in os.environ:
            value = os.environ[name]
        else:
            raise SettingError(f"the environment variable {name} is not set")
        return protect(value, name) if hide else value

    return REFERENCE.sub(read, text)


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
