"""Changing a YAML or JSON document's values, and not a byte of the rest.

A round trip through a YAML library would keep the comments but indent and space everything
afresh. So ruamel.yaml writes only the new values, and those are spliced into the text.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from io import StringIO
from typing import Any

from evalake.errors import InputError
from evalake.evaluations.editing.nodes import Entry, Node, json_nodes, yaml_nodes
from evalake.evaluations.editing.values import fingerprint
from evalake.parsing.yaml import Written, load_yaml

_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_COMMA = re.compile(r"\s*,[ \t]*(?:\r?\n[ \t]*)?")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_LINE = re.compile(r"[^\n]*\n?")
_LINE_AND_INDENT = re.compile(r"[^\n]*\s*")
_WIDTH = 80

Item = tuple[str | None, Any]
"""A new entry: its key, or None in a list, and its value."""


@lru_cache(maxsize=4)
def parsed(text: str, name: str) -> Any:
    """The document, which callers share and so must not change in place."""
    return load_yaml(text, name)


def rewrite_yaml(text: str, old: Any, new: Any, name: str) -> str:
    """`text`, which holds `old`, changed to hold `new`. An evaluation's JSON is YAML too."""
    if new is old:
        return text
    if name.lower().endswith(".json"):
        return rewrite_json(text, old, new, name, lambda text: load_yaml(text, name))
    for inline in (False, True):  # a comment can get in the way of a block of text
        changed = _Splicer(text, inline=inline).patched(yaml_nodes(text), old, new)
        with suppress(InputError):
            if fingerprint(parsed(changed, name)) == fingerprint(new):
                return changed
    raise InputError(
        f"{name}: this change cannot be made without changing something else, as when a YAML"
        " anchor shares the value. Edit the file's text instead."
    )


def rewrite_json(text: str, old: Any, new: Any, name: str, load: Callable[[str], Any]) -> str:
    changed = _Splicer(text, inline=True, is_json=True).patched(json_nodes(text), old, new)
    if fingerprint(load(changed)) != fingerprint(new):
        raise InputError(f"{name}: this value would not be read back as it was given.")
    return changed


def to_yaml(value: Any, *, inline: bool = False) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.representer import SafeRepresenter

    class Representer(SafeRepresenter):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(self: Representer, value: str) -> Any:
        is_block = not inline and re.fullmatch(r"\S.*\n.*\S\n?", value, re.DOTALL)
        style = '"' if _UNPRINTABLE.search(value) or "\n" in value else None
        if is_block and not _UNPRINTABLE.search(value):
            style = "|"
        elif value[:1] in "?:" or (inline and re.search(r"[?:]", value)):
            style = '"'  # which libyaml would misread
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def items(self: Representer, value: list[Any]) -> Any:
        words = all(isinstance(item, str) and re.fullmatch(r"[\w.-]+", item) for item in value)
        nests = any(isinstance(item, list) for item in value)
        short = inline or nests or (words and len(str(value)) < _WIDTH)
        return self.represent_sequence("tag:yaml.org,2002:seq", value, flow_style=short)

    Representer.add_representer(str, text)
    Representer.add_representer(list, items)
    Representer.add_representer(
        Written, lambda self, number: self.represent_scalar("tag:yaml.org,2002:float", number.text)
    )
    writer = YAML(typ="safe", pure=True)
    writer.Representer, writer.default_flow_style, writer.width = Representer, inline, 2**30
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.indent(mapping=2, sequence=4, offset=2)
    writer.dump(value, out := StringIO())
    return out.getvalue().removesuffix("\n...\n").removesuffix("\n")


class _Splicer:
    """Works from the end of the text to its start, so that the places still to come stay true."""

    def __init__(self, text: str, *, inline: bool, is_json: bool = False) -> None:
        self.text, self.inline, self.is_json = text, inline, is_json
        self.newline = "\r\n" if "\r\n" in text else "\n"

    def patched(self, root: Node, old: Any, new: Any) -> str:
        if not self._patch_inside(root, old, new):
            written = self._inline(new) if self.is_json else to_yaml(new)
            if self.is_json and not root.entries and "\n" in self.text:
                written = json.dumps(new, ensure_ascii=False, indent=2)
            self._put(root.start, root.end, written)
        return self.text

    def _patch_inside(self, node: Node, old: Any, new: Any) -> bool:
        """False when the value must be written afresh."""
        if fingerprint(old) == fingerprint(new):
            return True
        if not node.entries or type(old) is not type(new) or not new:
            return False
        kept, added = (_match_keys if isinstance(old, dict) else _match_items)(node, old, new)
        last = len(node.entries)
        if not kept and last not in added:
            return False
        for index in range(last, -1, -1):
            if index in kept:
                self._patch(node, node.entries[index], *kept[index])
            elif index < last:
                self._remove(node, index)
            if index in added:
                self._insert(node, index, added[index])
        return True

    def _patch(self, parent: Node, entry: Entry, old: Any, new: Any) -> None:
        node = entry.value
        if self._patch_inside(node, old, new):
            return
        was_block = bool(node.entries) and not node.flow
        if parent.flow or self.inline or (node.flow and node.entries):
            head, lines = self._inline(new), []
        else:
            head, *lines = self._block((entry.key and "k", new)).split("\n")
            head = head.removeprefix("k:" if entry.key else "-").lstrip()
        if not was_block and not lines:
            self._put(node.start, node.end, " " * (node.start == node.end) + head)
            return
        # The comment on the entry's first line stays on it.
        between = self.text[entry.head_end : node.start]
        end = self._end_of(_REST_OF_LINE, node.end)
        comment = re.search(r"\s#[^\r\n]*", between if was_block else self.text[node.end : end])
        first = f"{':' * bool(entry.key)} {head}".rstrip() + (comment[0] if comment else "")
        self._put(entry.head_end, end, f"\n{self._indent(entry)}".join([first, *lines]))

    def _remove(self, node: Node, index: int) -> None:
        entry = node.entries[index]
        start, end = entry.start, entry.value.end
        if not node.flow:
            before = self._before(entry)
            if before.strip():  # the first key of a list's item: the next moves up to the dash
                self._put(start, self._end_of(_LINE_AND_INDENT, end), "")
            else:
                self._put(start - len(before), self._end_of(_LINE, end), "")
        elif _COMMA.match(self.text, end):
            self._put(start, self._end_of(_COMMA, end), "")
        else:
            previous = node.entries[index - 1].value.end if index else start
            self._put(start if "#" in self.text[previous:start] else previous, end, "")

    def _insert(self, node: Node, index: int, items: Sequence[Item]) -> None:
        """Before the entry at `index`, in the style of the one beside it."""
        beside = node.entries[max(index - 1, 0)]
        is_own_line = not self._before(beside).strip() and beside.start > node.start
        gap = f"\n{self._indent(beside)}" if is_own_line or not node.flow else " "
        if node.flow:
            spread = self.is_json and "\n" in self.text[beside.start : beside.value.end]
            texts = [self._in_flow(item, spread).replace("\n", gap) for item in items]
            gap, end = f",{gap}", beside.value.end
        else:
            inline = beside.value.flow and bool(beside.value.entries)
            texts = [self._block(item, inline).replace("\n", gap) for item in items]
            end = self._end_of(_REST_OF_LINE, beside.value.end)
        if index:
            self._put(end, end, "".join(gap + text for text in texts))
        else:
            self._put(beside.start, beside.start, "".join(text + gap for text in texts))

    def _block(self, item: Item, inline: bool = False) -> str:
        key, value = item
        is_short = inline and len(self._inline(value)) < _WIDTH
        if self.inline or is_short or (key is None and isinstance(value, list)):
            return f"{'-' if key is None else self._inline(key) + ':'} {self._inline(value)}"
        if key is None:
            return re.sub(r"(?m)^  ", "", to_yaml([value, {}])).removesuffix("\n- {}")
        return to_yaml({key: value})

    def _in_flow(self, item: Item, spread: bool) -> str:
        key, value = item
        text = json.dumps(value, ensure_ascii=False, indent=2) if spread else self._inline(value)
        return text if key is None else f"{self._inline(key)}: {text}"

    def _inline(self, value: Any) -> str:
        if self.is_json:
            text = json.dumps(value, ensure_ascii=False)
            return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
        return to_yaml({"k": value}, inline=True)[4:-1]

    def _before(self, entry: Entry) -> str:
        return self.text[self.text.rfind("\n", 0, entry.start) + 1 : entry.start]

    def _indent(self, entry: Entry) -> str:
        return re.sub(r"\S", " ", self._before(entry))

    def _end_of(self, pattern: re.Pattern[str], start: int) -> int:
        found = pattern.match(self.text, start)
        assert found
        return found.end()

    def _put(self, start: int, end: int, text: str) -> None:
        text = re.sub(r"(?<=\n) +(?=\n)", "", text).replace("\n", self.newline)
        self.text = f"{self.text[:start]}{text}{self.text[end:]}"


_Matched = tuple[dict[int, tuple[Any, Any]], dict[int, list[Item]]]
"""The old and new value of each entry that stays, and the entries to add before each index."""


def _match_keys(node: Node, old: dict[str, Any], new: dict[str, Any]) -> _Matched:
    kept = {
        index: (old.get(key), new.get(key))
        for index, entry in enumerate(node.entries)
        if (key := str(entry.key)) in new or key == "<<"
    }
    written = {entry.key for entry in node.entries}
    # A key that comes from a merge is written out once it differs.
    added: list[Item] = [
        (key, value)
        for key, value in new.items()
        if key not in written and (key not in old or fingerprint(old[key]) != fingerprint(value))
    ]
    return kept, {len(node.entries): added} if added else {}


def _match_items(_: Node, old: list[Any], new: list[Any]) -> _Matched:
    kept: dict[int, tuple[Any, Any]] = {}
    added: dict[int, list[Item]] = {}
    matcher = SequenceMatcher(None, list(map(fingerprint, old)), list(map(fingerprint, new)))
    for _tag, start, end, new_start, new_end in matcher.get_opcodes():
        values = new[new_start:new_end]
        kept |= {i: (old[i], value) for i, value in zip(range(start, end), values, strict=False)}
        if extra := values[end - start :]:
            added[end] = [(None, value) for value in extra]
    return kept, added
