"""The names that grades carry."""

from collections import Counter

from evalake.errors import SettingError
from evalake.graders.rules import Rule
from evalake.parsing.secrets import redact
from evalake.parsing.text import as_text
from evalake.records import content_hash

_MAIN_OPTIONS = ("expected", "pattern", "criteria", "function", "command", "path", "max")
_NAME_DETAIL = 40


def names_of(rules: list[Rule]) -> list[str]:
    """A name never depends on a position, so it never passes from one grader to another."""
    given = [rule.options.get("name") for rule in rules]
    for index, name in enumerate(given):
        if name and name in given[:index]:
            raise SettingError(f'two graders are named "{name}"', (index, "name"))
    names = [name or rule.label for name, rule in zip(given, rules, strict=True)]
    for lengthen in (_with_main_option, _with_options_hash):
        uses = Counter(names)
        names = [
            lengthen(name, rule) if uses[name] > 1 and not own else name
            for name, own, rule in zip(names, given, rules, strict=True)
        ]
    taken: set[str] = set()
    return [unused_name(name, taken) for name in names]


def _with_main_option(name: str, rule: Rule) -> str:
    main = next((key for key in _MAIN_OPTIONS if key in rule.written), None)
    if main is None:
        return name
    detail = " ".join(as_text(redact(rule.written[main])).split())
    return f"{name}: {detail if len(detail) <= _NAME_DETAIL else detail[:_NAME_DETAIL] + '…'}"


def _with_options_hash(name: str, rule: Rule) -> str:
    return f"{name} #{content_hash(rule.written, 2)}"


def unused_name(name: str, taken: set[str]) -> str:
    unique, number = name, 1
    while unique in taken:
        number += 1
        unique = f"{name} #{number}"
    taken.add(unique)
    return unique
