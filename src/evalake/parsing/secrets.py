"""`${NAME}` in configuration, and keeping what it reads out of everything that is stored."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote, unquote_plus

import msgspec

from evalake.errors import SettingError
from evalake.parsing.templates import fill_setting

# `${NAME}`, or in TestPion's spelling `{{$env.NAME}}` and `{{$secret.NAME}}`.
REFERENCE = re.compile(
    r"(?:\$\{|\{\{ *\$(?P<kind>env|secret)\.)(?P<name>[A-Za-z_]\w*)(?(kind) *\})\}"
)
REDACTED = re.compile(r"\[redacted ([\w-]+)\]")
SECRET_NAME = re.compile(r"key|token|secret|passw|credential|auth", re.IGNORECASE)
# A shorter secret may be part of any word, so it is masked only where it stands alone.
MIN_SECRET_LENGTH = 8
_MIN_SHORT_LENGTH = 4
CREDENTIAL_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?|authorization|auth)$")
# What people give a server that wants no key, and words that our records are made of.
_NO_SECRET = re.compile(
    "none|null|true|false|empty|unused|no-?key|dummy|fake|mock|test|demo|local|ollama|secret|token"
    "|basic|bearer|user|tool|system|target|judge|passed|failed|skipped|errored|stop|length",
    re.IGNORECASE,
)
# Longer than the words in an ordinary path, such as `completions`.
_LONG_PATH_STEP = 16
_URL = re.compile(r"(?:[^/]*//)?[^/?]*(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)

_secrets: dict[str, str] = {}
_short_secrets: dict[str, str] = {}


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
        return protect(value, name, credential=secret) if hide else value

    return REFERENCE.sub(read, text)


def expand_setting(text: str, variables: Mapping[str, Any] | None, *, secret: bool = False) -> str:
    """`expand` an address, a key or a model's name, where `{{name}}` is a variable too."""
    return expand(fill_setting(text, variables or {}), variables, secret=secret)


def protect_header(written: str, variables: Mapping[str, Any] | None) -> None:
    """Redact whatever a header reads from the process's environment, whatever its name."""
    for name, value in _from_environment(written, variables):
        for form in (value, *value.split()[-1:]):  # with and without a scheme such as Bearer
            _protect_even_short(form, name)


def protect_url(written: str, variables: Mapping[str, Any] | None) -> None:
    """Redact whatever a URL's path or query reads from the process's environment."""
    url = _URL.match(expand_setting(written, variables).strip())
    assert url is not None
    after_host = url["path"] + url["query"]
    for name, value in _from_environment(written, variables):
        parts = [value]
        if value not in after_host:  # it holds the host too, which errors should go on naming
            steps = [step for step in url["path"].split("/") if len(step) >= _LONG_PATH_STEP]
            values = re.findall(r"=([^&#]+)", url["query"])
            parts = [part for part in steps + values if part in value]
        for part in parts:
            for form in (part, unquote(part), unquote_plus(part), quote(part), quote(part, "")):
                _protect_even_short(form, name)


def _from_environment(text: str, variables: Mapping[str, Any] | None) -> Iterator[tuple[str, str]]:
    """The names and values that a setting reads, directly or through one of the `variables`."""
    for match in REFERENCE.finditer(fill_setting(text, variables or {})):
        name = match["name"]
        if variables and name in variables and not match["kind"]:
            names = [inner["name"] for inner in REFERENCE.finditer(str(variables[name]))]
        else:
            names = [name]
        yield from ((name, os.environ.get(name, "").strip()) for name in names)


def expand_prompt(text: str) -> str:
    """Only `{{$env.NAME}}` and `{{$secret.NAME}}`: a prompt may well hold `${x}` as code."""
    return REFERENCE.sub(lambda match: expand(match[0]) if match["kind"] else match[0], text)


def protect(value: str, name: str, *, credential: bool = False) -> str:
    """Redact `value` from now on, wherever it turns up. Returns it.

    A short one must be a `credential`, or named like one: `MAX_TOKENS=1024` is no secret.
    """
    secret = value.strip()
    if len(secret) >= MIN_SECRET_LENGTH or (
        len(secret) >= _MIN_SHORT_LENGTH
        and (credential or CREDENTIAL_NAME.search(name.lower()))
        and not _NO_SECRET.fullmatch(secret)
    ):
        _secrets.setdefault(secret, f"[redacted {name}]")
    return value


def _protect_even_short(value: str, name: str) -> None:
    if _MIN_SHORT_LENGTH <= len(protect(value, name)) < MIN_SECRET_LENGTH:
        _short_secrets.setdefault(value, f"[redacted {name}]")


def redact_error(text: str) -> str:
    """An error is not graded, so in it even a short value that is no credential is masked."""
    text = redact(text)
    for value, mask in _short_secrets.items():
        text = _mask_word(text, value, mask)
    return text


def mask_json(text: str, masks: list[str]) -> str:
    """Mask JSON text before it is parsed and cut, and add to the `masks` used.

    Short secrets are left for `redact`, since here they could be a key or a number.
    """
    for secret in sorted(_secrets, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH and secret in text:
            text = text.replace(secret, _secrets[secret])
            masks.append(_secrets[secret])
    return text


def redact[T](value: T) -> T:
    """A text, JSON value or record with every known secret masked."""
    if isinstance(value, str):
        return _mask(value)  # type: ignore[no-any-return]
    if not masks_for(value):
        return value
    plain = msgspec.json.decode(msgspec.json.encode(value))
    return msgspec.convert(_mask(plain), type(value), str_keys=True)


def masks_for(value: object) -> list[str]:
    """The masks of the known secrets that it holds."""
    if not _secrets:
        return []
    encoded = msgspec.json.encode(value)
    return [mask for secret, mask in _secrets.items() if _escaped(secret) in encoded]


def revealed[T](value: T, masks: Collection[str]) -> T:
    """A record with these masks' secrets put back. It must never be kept or sent."""
    encoded = msgspec.json.encode(value)
    for secret, mask in _secrets.items():
        if mask in masks:
            encoded = encoded.replace(mask.encode(), _escaped(secret))
    return msgspec.json.decode(encoded, type=type(value))


def _escaped(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]


def unmasked[T](value: T) -> T:
    """A JSON value with each mask that names an environment variable replaced by its value."""

    def read(match: re.Match[str]) -> str:
        return msgspec.json.encode(os.environ.get(match[1], match[0])).decode()[1:-1]

    return msgspec.json.decode(REDACTED.sub(read, msgspec.json.encode(value).decode()))  # type: ignore[no-any-return]


def _mask(value: Any) -> Any:
    if isinstance(value, str):
        for secret in sorted(_secrets, key=len, reverse=True):
            if len(secret) >= MIN_SECRET_LENGTH:
                value = value.replace(secret, _secrets[secret])
            elif secret in value:
                value = _mask_word(value, secret, _secrets[secret])
    elif isinstance(value, list):
        return [_mask(item) for item in value]
    elif isinstance(value, dict):
        return {mask_json(key, []): _mask(item) for key, item in value.items()}
    return value


def _mask_word(text: str, word: str, mask: str) -> str:
    return re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", lambda _: mask, text)
