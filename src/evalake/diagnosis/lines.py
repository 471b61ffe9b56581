"""The lines in which two texts differ, any of which can be taken without the others."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from difflib import SequenceMatcher, unified_diff

from evalake.records.diagnoses import Culprit, Splice

_ALIKE = 0.5
_MOST_PAIRS = 250_000

# A line's position in the old text and in the new one.
_Row = tuple[int | None, int | None]


class LineChanges:
    def __init__(self, setting: str, before: str, after: str) -> None:
        self._old, self._new = split(before), split(after)
        self._rows = list(_aligned(self._old, self._new))
        self.changes: list[Culprit] = []
        self._owner: dict[_Row, int] = {}
        gone = defaultdict(list)
        for old, new in self._rows:
            if old is not None and new is None:
                gone[self._old[old]].append(old)
        for old, new in self._rows:
            if new is None or (old is not None and self._old[old] == self._new[new]):
                continue
            self._owner[old, new] = len(self.changes)
            # Half of a move would lose a line that both sides have.
            if old is None and gone[self._new[new]]:
                old = gone[self._new[new]].pop(0)
                self._owner[old, None] = len(self.changes)
            self.changes.append(self._culprit(setting, old, new))
        for old in sorted(position for positions in gone.values() for position in positions):
            self._owner[old, None] = len(self.changes)
            self.changes.append(self._culprit(setting, old, None))

    def text(self, taken: Container[int]) -> str:
        """The old text with the changes at these positions of `changes`."""
        lines = []
        for old, new in self._rows:
            if self._owner.get((old, new), -1) in taken:
                lines += [] if new is None else [self._new[new]]
            elif old is not None:
                lines.append(self._old[old])
        return "\n".join(lines)

    def _culprit(self, setting: str, old: int | None, new: int | None) -> Culprit:
        before = None if old is None else self._old[old]
        after = None if new is None else self._new[new]
        culprit = Culprit(setting=setting, change="changed", before=before, after=after)
        culprit.production_line = None if old is None else old + 1
        culprit.line = None if new is None else new + 1
        if before is None or after is None:
            culprit.change = "added" if before is None else "removed"
        elif before == after:
            culprit.change = "moved"
        return culprit


def split(text: str) -> list[str]:
    return text.split("\n") if text else []


def splices(before: str, after: str) -> list[Splice]:
    new = split(after)
    blocks = SequenceMatcher(None, split(before), new, autojunk=False).get_opcodes()
    return [Splice(i, j, new[k:m]) for tag, i, j, k, m in blocks if tag != "equal"]


def spliced(text: str, edits: Sequence[Splice]) -> str:
    lines = split(text)
    for each in reversed(edits):
        lines[each.start : each.stop] = each.lines
    return "\n".join(lines)


def patch(name: str, before: str, after: str) -> str:
    """A unified diff that `git apply` takes."""
    old, new = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (before, after))
    lines = unified_diff(old, new, f"a/{name}", f"b/{name}", n=1)
    unended = "\n\\ No newline at end of file\n"
    return "".join(line if line.endswith("\n") else line + unended for line in lines)


def _aligned(old: list[str], new: list[str]) -> Iterator[_Row]:
    for tag, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            yield from zip(range(i, j), range(k, m), strict=True)
            continue
        for left, right in [*_reworded(old, new, range(i, j), range(k, m)), (j, m)]:
            yield from ((each, None) for each in range(i, left))
            yield from ((None, each) for each in range(k, right))
            if left < j:
                yield left, right
            i, k = left + 1, right + 1


def _reworded(old: list[str], new: list[str], lefts: range, rights: range) -> list[tuple[int, int]]:
    """The lines of a replaced block that share most of their words, in order."""
    if len(lefts) * len(rights) > _MOST_PAIRS:
        return []
    in_old, in_new = set(old), set(new)
    before = {at: _words(old[at]) for at in lefts if old[at] not in in_new}
    after = {at: _words(new[at]) for at in rights if new[at] not in in_old}
    scored = [
        (2 * len(a & b) / (len(a) + len(b) or 1), left, right)
        for left, a in before.items()
        for right, b in after.items()
    ]
    pairs: list[tuple[int, int]] = []
    for _, left, right in sorted((s for s in scored if s[0] >= _ALIKE), key=lambda s: -s[0]):
        if all((left - a) * (right - b) > 0 for a, b in pairs):
            pairs.append((left, right))
    return sorted(pairs)


def _words(line: str) -> set[str]:
    return set(re.findall(r"\w+", line.lower()))
