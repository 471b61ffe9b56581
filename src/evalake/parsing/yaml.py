"""YAML as people mean it: `007`, `no`, `1:30` and dates stay text."""

import json
import math
import pickle
import re
from functools import lru_cache
from typing import Any, Self

import yaml

from evalake.errors import InputError, KeyPath
from evalake.garbage import collector_paused
from evalake.parsing.json import MAX_DEPTH, TOO_DEEP
from evalake.parsing.text import fold

MAX_ALIASED_VALUES = 1_000_000

_ESCAPE = re.compile(r"\\(?:(ud[89ab]..\\ud[c-f]..)|.)", re.IGNORECASE)
_TAG = "tag:yaml.org,2002:"
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]{0,17}",
    "float": r"-?(?:(?:0|[1-9][0-9]*)?\.[0-9]+(?:[eE][-+]?[0-9]+)?|[1-9][eE]-[0-9]+)",
    "merge": r"<<",
}


class Written(float):
    """A number that would print differently from how it was typed, such as `1.50`."""

    text: str

    @classmethod
    def of(cls, text: str) -> Self:
        number = cls(text)
        number.text = text
        return number


def plain(value: Any, as_text: bool = False) -> Any:
    """Settle each `Written` number: as typed where the value may be text, else as a number.

    `as_text` holds for the value and the items of a list, but not inside an object.
    """
    if isinstance(value, Written):
        return value.text if as_text else float(value)
    if isinstance(value, list):
        return [plain(item, as_text) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own registry)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f'"{key.value}" is given twice', key.start_mark
                    )
                seen.add(key.value)
                key.tag = _TAG + "str"
        return super().construct_mapping(node, deep)


def _float(_: _Loader, node: yaml.ScalarNode) -> float:
    number = float(node.value)
    return number if repr(number) == node.value else Written.of(node.value)


for _name, _pattern in _SCALARS.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"^(?:{_pattern})$"), None)
_Loader.add_constructor(_TAG + "float", _float)


def load_yaml(text: str, name: str) -> Any:
    """Parse one document. Pass the result through `plain` or `settings.build` before use."""
    text = _with_pairs_joined(text)
    kind = "JSON" if re.search(r"\.json(?: at |$)", name, re.IGNORECASE) else "YAML"
    try:
        return pickle.loads(_pickled(text))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ""
        if "unhashable" in str(error.problem):
            hint = ' Put quotes around a value that starts with a brace: "{{name}}".'
        elif re.search("cannot start any token|a tab", str(error.problem)) and "\t" in text:
            hint = " Indent with spaces, not tabs."
        elif text.lstrip().startswith("```"):
            hint = " Remove the ``` lines around it."
        elif re.search(r"^[ \t]*//", text, re.MULTILINE):
            hint = (
                " Remove the // comments." if kind == "JSON" else " Start a comment with #, not //."
            )
        elif "\xa0" in text:
            hint = " The file holds no-break spaces, as pasted text does. Retype them as spaces."
        cause = ", ".join(filter(None, (error.context, error.problem)))
        raise InputError(f"{name}{line}: cannot read the {kind}: {cause}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{name}: cannot read the {kind}: {error}") from None


def line_of(text: str, at: KeyPath) -> int:
    """The line of the value that `at` leads to, or of the nearest one above it that exists."""
    node = yaml.compose(_with_pairs_joined(text), _Loader)
    line = 0
    for key in at:
        if isinstance(node, yaml.MappingNode):
            found = [pair for pair in node.value if fold(str(pair[0].value)) == fold(str(key))]
            if not found:
                break
            line, node = found[0][0].start_mark.line, found[0][1]
        elif isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
            node = node.value[key]
            line = node.start_mark.line
    return line + 1


@lru_cache(maxsize=8)
def _pickled(text: str) -> bytes:
    """One command reads a file several times. From bytes, each reader gets a copy of its own."""
    with collector_paused():
        _refuse_bombs(text)
        return pickle.dumps(yaml.load(text, _Loader))


def _with_pairs_joined(text: str) -> str:
    """JSON escapes an emoji as two halves, which is the one thing in JSON that libyaml refuses."""

    def joined(escape: re.Match[str]) -> str:
        return "\\U{:08x}".format(ord(json.loads(f'"{escape[0]}"'))) if escape[1] else escape[0]

    if not text.lstrip().startswith(("{", "[")) or "\\ud" not in text.lower():
        return text
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return text
    return _ESCAPE.sub(joined, text)


def _refuse_bombs(text: str) -> None:
    """Measure the document from its events, before anything recurses or expands an alias."""
    anchors: dict[str | None, tuple[float, int]] = {}  # how many values, and how many levels
    open_nodes: list[tuple[str | None, float, int]] = []
    count = aliased = 0.0
    deepest = 0  # inside the innermost open node
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            size, levels = anchors.get(event.anchor, (1, 0))
            count, aliased = count + size, aliased + size
            deepest = max(deepest, len(open_nodes) + levels)
        elif isinstance(event, yaml.ScalarEvent):
            size = 1 + len(event.value) // 100
            anchors[event.anchor], count = (size, 0), count + size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, count, deepest))
            anchors[event.anchor] = math.inf, 0  # an alias inside its own anchor never ends
            count, deepest = count + 1, len(open_nodes)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before, deepest_before = open_nodes.pop()
            anchors[anchor] = count - count_before, deepest - len(open_nodes)
            deepest = max(deepest, deepest_before)
        if deepest > MAX_DEPTH:
            problem = TOO_DEEP
        elif aliased > MAX_ALIASED_VALUES:
            problem = f"its aliases expand to more than {MAX_ALIASED_VALUES:,} values"
        else:
            continue
        raise yaml.MarkedYAMLError(None, None, problem, event.start_mark)  # type: ignore[arg-type]
