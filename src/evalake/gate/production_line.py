"""Rewriting an evaluation file's `production:` value, and not a byte else."""

import json
import re

import yaml

from evalake.parsing.text import fold

_BOM = "\ufeff"


def with_production(text: str, name: str) -> str:
    """The YAML or JSON document with `name` as its production. The key is added if need be."""
    if text.startswith(_BOM):  # the parser's positions do not count it
        return _BOM + with_production(text[1:], name)
    events = list(yaml.parse(text, yaml.CSafeLoader))
    root = events[2]
    assert isinstance(root, yaml.MappingStartEvent)
    is_word = re.fullmatch(r"[A-Za-z][\w.-]*", name) and yaml.safe_load(name) == name
    value = name if is_word and not root.flow_style else json.dumps(name, ensure_ascii=False)
    depth, nodes = 0, []
    for event in events[3:-3]:
        if depth == 0:
            nodes.append(event)
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
    for key, old in zip(nodes[::2], nodes[1::2], strict=True):
        if fold(getattr(key, "value", "")) == "production":
            start, end = _span(old)
            return f"{text[:start]}{' ' if start == end else ''}{value}{text[end:]}"
    if root.flow_style:
        start = _span(nodes[0])[0]
        return f'{text[:start]}"production": {value}, {text[start:]}'
    newline = "\r\n" if "\r\n" in text else "\n"
    start, end = _span(nodes[0])[0], _span(events[-3])[0]
    indent = text[:start].rpartition("\n")[2]
    before = text[:end] if text[:end].endswith("\n") else text[:end] + newline
    return f"{before}{indent}production: {value}{newline}{text[end:]}"


def _span(event: yaml.Event) -> tuple[int, int]:
    assert event.start_mark is not None and event.end_mark is not None
    return event.start_mark.index, event.end_mark.index
