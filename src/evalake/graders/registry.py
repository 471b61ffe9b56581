"""Finding a grader's class by its `type`."""

import pkgutil
from collections.abc import Iterator
from functools import cache
from importlib import import_module

import evalake.graders
from evalake.errors import SettingError, suggest
from evalake.graders.base import Grader
from evalake.parsing.text import fold

# Looked in first, so that a plain run does not wait for the rest to be imported.
_COMMON_MODULES = ("text", "tools", "limits", "schemas", "safety", "claims", "code")


def grader_classes() -> list[type[Grader]]:
    """Every built-in grader, ordered by type."""
    for module in pkgutil.walk_packages(evalake.graders.__path__, "evalake.graders."):
        import_module(module.name)
    return sorted(set(_subclasses(Grader)), key=lambda cls: cls.type)


@cache
def find_grader(name: str) -> tuple[type[Grader], bool]:
    """The class that `name` means in any spelling, and whether a `not-` before it negates it."""
    for module in _COMMON_MODULES:
        import_module(f"evalake.graders.{module}")
        for cls in _subclasses(Grader):
            if name == cls.type or name in cls.aliases:
                return cls, False
    names = {each: cls for cls in grader_classes() for each in (cls.type, *cls.aliases)}
    for prefix in ("", "not"):
        for each, cls in names.items():
            if fold(name) == prefix + fold(each):
                return cls, bool(prefix)
    raise SettingError(
        f'unknown grader "{name}". {suggest(name, names)} List them with: evalake graders'
    )


def _subclasses(parent: type[Grader]) -> Iterator[type[Grader]]:
    for cls in parent.__subclasses__():
        if "type" in vars(cls) and cls.__module__.startswith("evalake.graders."):
            yield cls
        yield from _subclasses(cls)
