"""Where each value of a YAML or JSON document stands in its text."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

_JSON_TOKEN = re.compile(r'//.*|"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]|[^][{}\s,:]+')
# What may come before a list item's dash: spaces, comments, and the list's anchor or tag.
_BEFORE_DASH = re.compile(r"(?:\s+|#.*|[&!]\S*)*")


@dataclass
class Node:
    start: int
    end: int
    flow: bool = False
    """A collection in brackets."""
    entries: list[Entry] = field(default_factory=list)


@dataclass
class Entry:
    """A key with its value, or an item of a list."""

    key: str | None
    start: int
    head_end: int
    """Where its key or dash ends."""
    value: Node


def yaml_nodes(text: str) -> Node:
    """From the parser that loads the file, so that both see one structure."""
    events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)

    def read(event: Any) -> Node:
        node = Node(event.start_mark.index, event.end_mark.index)
        if not isinstance(event, yaml.CollectionStartEvent):
            # A block of text runs on over the blank lines after it.
            node.end = node.start + len(text[node.start : node.end].rstrip())
            return node
        node.flow = bool(event.flow_style)
        while not isinstance(inner := next(events), yaml.CollectionEndEvent):
            first = read(inner)
            if isinstance(event, yaml.MappingStartEvent):
                entry = Entry(
                    getattr(inner, "value", ""), first.start, first.end, read(next(events))
                )
            elif node.flow:
                entry = Entry(None, first.start, first.start, first)
            else:
                skipped = _BEFORE_DASH.match(text, node.end if node.entries else node.start)
                assert skipped
                entry = Entry(None, skipped.end(), skipped.end() + 1, first)
            node.entries.append(entry)
            node.end = entry.value.end
        if node.flow:
            node.end = inner.end_mark.index  # type: ignore[union-attr]
        return node

    return read(next(event for event in events if isinstance(event, yaml.NodeEvent)))


def json_nodes(text: str) -> Node:
    tokens = (token for token in _JSON_TOKEN.finditer(text) if not token[0].startswith("//"))

    def read(token: re.Match[str]) -> Node:
        node = Node(*token.span(), flow=token[0] in "[{")
        while node.flow:
            inner = next(tokens)
            if inner[0] in "]}":
                node.end = inner.end()
                break
            if token[0] == "{":
                node.entries.append(Entry(json.loads(inner[0]), *inner.span(), read(next(tokens))))
            else:
                node.entries.append(Entry(None, inner.start(), inner.start(), read(inner)))
        return node

    return read(next(tokens))
