"""`{{name}}` templates. They are filled once, so data is never read as a template."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from evalake.errors import InputError, SettingError, suggest
from evalake.parsing.json import load_json
from evalake.parsing.text import as_text, fold

# A name starts like a word, so the braces of a JSON example in a prompt are left alone.
_PLACEHOLDER = re.compile(r"\{\{\s{0,20}(\w[^{}\n\"':,]{0,200}?)\s{0,20}\}\}")


class MissingVariable(InputError):
    """The fields have no value for a placeholder."""

    def __init__(self, name: str) -> None:
        super().__init__(f"no value for {{{{{name}}}}}")
        self.name = name


def placeholders(template: Any) -> set[str]:
    """The names, such as `order.id`, in a text or anywhere in a structure of texts."""
    if isinstance(template, str):
        return set(_split(template)[1::2])
    if isinstance(template, dict):
        template = list(template.values())
    if isinstance(template, list | tuple):
        return {name for item in template for name in placeholders(item)}
    return set()


def fill_text(template: str, fields: Mapping[str, Any]) -> str:
    """Fill a text. Values that are not text go in as JSON."""
    parts = list(_split(template))
    for i in range(1, len(parts), 2):
        parts[i] = as_text(lookup(fields, parts[i]))
    return "".join(parts)


def fill_setting(text: str, variables: Mapping[str, Any]) -> str:
    """Where a request goes, and as whom, may come from the environment but never from a case."""
    try:
        require_known(placeholders(text), variables)
        return fill_text(text, variables)
    except InputError as error:
        raise SettingError(
            f"{str(error).rstrip('.')}. Only `vars` and the variables of the environment that -e"
            " names can be used here."
        ) from None


def fill(template: Any, fields: Mapping[str, Any]) -> Any:
    """Fill every text in a structure. A text that is one placeholder keeps the value's type."""
    if isinstance(template, str):
        parts = _split(template)
        if len(parts) == 3 and not parts[0] and not parts[2]:
            return lookup(fields, parts[1])
        return fill_text(template, fields)
    if isinstance(template, dict):
        return {key: fill(item, fields) for key, item in template.items()}
    if isinstance(template, list):
        return [fill(item, fields) for item in template]
    return template


def lookup(fields: Mapping[str, Any], name: str) -> Any:
    """The value of `name`, in any spelling. Dots walk into objects, lists and cells of JSON."""
    value = _step(fields, name)
    if value is None and "." in name:
        value = fields
        for key in name.split("."):
            value = _step(value, key)
    if value is None:
        raise MissingVariable(name)
    return value


def require_known(names: Iterable[str], known: Iterable[str]) -> None:
    """Refuse a placeholder that starts with none of the `known` field names."""
    valid = {fold(name): name for name in known}
    for name in sorted(names):
        if fold(name) not in valid and fold(name.partition(".")[0]) not in valid:
            raise SettingError(
                f'unknown variable "{{{{{name}}}}}". {suggest(name, valid.values())}'
            )


@lru_cache(maxsize=1024)
def _split(template: str) -> tuple[str, ...]:
    """Literal texts at the even places, names at the odd ones."""
    return tuple(_PLACEHOLDER.split(template))


def _step(value: Any, key: str) -> Any:
    if isinstance(value, str):
        try:
            value = load_json(value)
        except ValueError:
            return None
    if isinstance(value, list):
        return value[int(key)] if key.isdecimal() and int(key) < len(value) else None
    if not isinstance(value, Mapping):
        return None
    if key in value:
        return value[key]
    wanted = fold(key)
    return next((item for name, item in value.items() if fold(name) == wanted), None)
