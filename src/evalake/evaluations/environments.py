"""Environments: named sets of variables."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from evalake.errors import InputError, SettingError, suggest
from evalake.parsing.secrets import REFERENCE, SECRET_NAME, protect
from evalake.parsing.settings import build


class Environment(Struct, frozen=True):
    name: str | None = None
    variables: dict[str, Any] = {}
    production: bool = False

    @property
    def recorded_variables(self) -> dict[str, Any]:
        """As written, with `${NAME}` unresolved and a typed-in secret masked."""
        return {
            name: f"[redacted {name}]" if _is_secret(name, value) else value
            for name, value in self.variables.items()
        }


def choose_environment(
    environments: Mapping[str, dict[str, Any] | None], wanted: str | None
) -> Environment:
    read = {name.casefold(): _read(name, given or {}) for name, given in environments.items()}
    if wanted is None:
        return Environment()
    if wanted.casefold() not in read:
        raise InputError(f'unknown environment "{wanted}". {suggest(wanted, environments)}')
    chosen = read[wanted.casefold()]
    for name, value in chosen.variables.items():
        if _is_secret(name, value):
            protect(value, name)
    return chosen


def _read(name: str, settings: dict[str, Any]) -> Environment:
    """Variables stand under `variables` (or `vars`), or beside `production`."""
    variables: dict[str, Any] = {}
    production = False
    for key, value in settings.items():
        at = ("environments", name, key)
        if key.casefold() == "production":
            production = build(bool, value, at)
        elif key.casefold() in ("variables", "vars"):
            variables |= build(dict[str, Any], value or {}, at)
        elif isinstance(value, bool) and suggest(key, ["production"]).startswith("Did"):
            # Taking a slip for a variable would leave production unguarded.
            raise SettingError(f'unknown key "{key}". Did you mean "production"?', at)
        else:
            variables[key] = value
    return Environment(name, variables, production)


def _is_secret(name: str, value: Any) -> bool:
    return isinstance(value, str) and bool(SECRET_NAME.search(name)) and not REFERENCE.search(value)
