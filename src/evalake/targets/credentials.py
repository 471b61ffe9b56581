"""A variant's settings three ways: as stored, as hashed and as sent. Only the last has secrets."""

import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from evalake.errors import KeyPath, SettingError
from evalake.parsing.secrets import (
    CREDENTIAL_NAME,
    REFERENCE,
    SECRET_NAME,
    expand,
    protect,
    protect_header,
    protect_url,
)
from evalake.parsing.templates import fill_setting, fill_text, placeholders
from evalake.parsing.text import fold

Settings = dict[str, Any]
Variables = Mapping[str, Any]
_Swap = Callable[[KeyPath, str, bool], str | None]
"""Given a value's place, the value and whether it is surely a credential. None drops it."""

WITHHELD = "[withheld]"

# Text for a model is data: a prompt may well contain `${x}`.
_DATA = ("prompt", "system", "tools", "response_format", "note", "records")
_ADDRESS = ("url", "base_url", "headers", "api_key", "model")
_URL_CREDENTIALS = ("code", "sig", "signature", "xamzsignature")
_HEADER_CREDENTIAL = re.compile(f"{SECRET_NAME.pattern}|cookie|signature", re.IGNORECASE)
_TOKEN_LIKE = re.compile(r"\d[a-zA-Z]|[a-zA-Z]-?\d")
_USERINFO = re.compile(r"(?<=://)([^/?#]*)@")
_QUERY = re.compile(r"([?&])([^=&#]+)=([^&#]*)")
_SCHEME = re.compile(r"\s*(bearer|basic|token|api-?key)?[\s:]*", re.IGNORECASE)


def stored(settings: Settings) -> Settings:
    """With references unresolved, and literal credentials and header values withheld."""
    return _swap(settings, lambda _, value, __: value if _is_reference(value) else WITHHELD)


def hashed(settings: Settings, variables: Variables) -> Settings:
    """With references resolved where they can be, and credentials left out."""

    def read(match: re.Match[str], scope: Variables) -> str:
        name = match["name"]
        if match["kind"] == "secret" or CREDENTIAL_NAME.search(fold(name)):
            return match[0]
        if name in scope and not match["kind"]:
            return REFERENCE.sub(lambda inner: read(inner, {}), str(scope[name]))
        return os.environ.get(name, match[0])

    def public(text: str, at: KeyPath) -> str:
        with suppress(SettingError):
            text = _fill_address(text, at, variables)
        return REFERENCE.sub(lambda match: read(match, variables), text)

    resolved = _each_text(settings, public)
    return _swap(resolved, lambda _, value, sure: None if sure else value)


def sent(settings: Settings, variables: Variables) -> Settings:
    """With every reference resolved. Its credentials are redacted from now on."""

    def resolve(text: str, at: KeyPath) -> str:
        try:
            if _is_header(at) or at[-1] == "api_key":
                protect_header(text, variables)
            elif at[-1] in ("url", "base_url"):
                protect_url(text, variables)
            return expand(_fill_address(text, at, variables), variables)
        except SettingError as error:
            raise error.under(*at) from None

    resolved: Settings = _each_text(settings, resolve)
    protect_credentials(resolved)
    return resolved


def protect_credentials(settings: Settings) -> None:
    def hide(at: KeyPath, value: str, sure: bool) -> str:
        if value == WITHHELD:
            return value
        # Masking an ordinary header value, such as `application/json`, would rewrite answers.
        if not _is_reference(value) and (sure or _TOKEN_LIKE.search(value)):
            for form in (value, unquote(value), re.split("[ :]", value)[-1]):
                protect(form, re.sub(r"[^\w-]", "-", str(at[-1])), credential=sure)
        return value

    _swap(settings, hide)


def protect_environment() -> None:
    """The user's own code reads its keys for itself, and its errors may quote them."""
    for name, value in os.environ.items():
        if CREDENTIAL_NAME.search(fold(name)) and _TOKEN_LIKE.search(value):
            protect(value, re.sub(r"[^\w-]", "-", name))


def refill(settings: Settings, today: Settings) -> Settings:
    """Stored settings, with what was withheld taken from the same places in `today`."""
    values = _sensitive(today)
    return _swap(
        settings, lambda at, value, _: values.get(at, value) if value == WITHHELD else value
    )


def withheld(settings: Settings) -> list[KeyPath]:
    return [at for at, value in _sensitive(settings).items() if value == WITHHELD]


def _sensitive(settings: Settings) -> dict[KeyPath, str]:
    found: dict[KeyPath, str] = {}
    _swap(settings, lambda at, value, _: found.setdefault(at, value))
    return found


def _swap(settings: Settings, swap: _Swap) -> Settings:
    """A copy, with each credential and header value put through `swap`."""

    def visit(text: str, at: KeyPath) -> str | None:
        key = fold(str(at[-1]))
        if _is_header(at):
            return swap(at, text, bool(_HEADER_CREDENTIAL.search(key)))
        if key.endswith("url") or key in ("apibase", "recorded"):
            return _swap_in_url(text, at, swap)
        is_short = len(text) < 8 and key != "apikey"  # such as `eos_token: </s>`
        return swap(at, text, True) if CREDENTIAL_NAME.search(key) and not is_short else text

    copy: Settings = _each_text(settings, visit)
    return copy


def _swap_in_url(url: str, at: KeyPath, swap: _Swap) -> str:
    def userinfo(match: re.Match[str]) -> str:
        value = swap((*at, "password"), match[1], True)
        return "" if value is None else f"{value}@"

    def parameter(match: re.Match[str]) -> str:
        name = fold(match[2])
        if not CREDENTIAL_NAME.search(name) and name not in _URL_CREDENTIALS:
            return match[0]
        return f"{match[1]}{match[2]}={swap((*at, match[2]), match[3], True) or ''}"

    return _QUERY.sub(parameter, _USERINFO.sub(userinfo, url, count=1))


def _each_text(value: Any, change: Callable[[str, KeyPath], str | None], at: KeyPath = ()) -> Any:
    if isinstance(value, str):
        return change(value, at)
    if isinstance(value, list):
        return [_each_text(item, change, (*at, i)) for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    changed = {}
    for key, item in value.items():
        is_data = key in _DATA and at in ((), ("recorded",))
        new = item if is_data else _each_text(item, change, (*at, key))
        if item is None or (new is not None and (new != {} or key != "headers")):
            changed[key] = new
    return changed


def _fill_address(text: str, at: KeyPath, variables: Variables) -> str:
    key = at[1] if at[0] == "endpoint" else at[0]
    return fill_setting(text, variables) if key in _ADDRESS else text


def _is_header(at: KeyPath) -> bool:
    return len(at) > 1 and str(at[-2]).endswith("headers")


def _is_reference(value: str) -> bool:
    rest = fill_text(REFERENCE.sub("", value), dict.fromkeys(placeholders(value), ""))
    return rest != value and bool(_SCHEME.fullmatch(rest))
