"""A transcript as steps to draw, with what differs from another one marked."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from evalake.records import Message, ToolCall, Transcript
from evalake.reports.text import cut
from evalake.reports.transcripts import in_order

SHOWN_CHARACTERS = 20_000
# Matching takes quadratic time, so a longer text is marked as a whole.
_MATCHED_WORDS = 1_500


@dataclass
class Step:
    """A message, or a tool call."""

    message: Message | None = None
    call: ToolCall | None = None
    pieces: list[tuple[str, bool]] = field(default_factory=list)
    """The message's text, and whether each part of it differs."""
    differs: bool = False


def steps_of(transcript: Transcript) -> list[Step]:
    return [
        Step(call=each)
        if isinstance(each, ToolCall)
        else Step(each, pieces=[(cut(each.content, SHOWN_CHARACTERS), False)])
        for each in in_order(transcript)
    ]


def mark_differences(before: list[Step], after: list[Step]) -> None:
    """Set the nth message of each role against its like, and each tool call against all others."""
    by_role: dict[str, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for side, (steps, others) in enumerate([(before, after), (after, before)]):
        made = [(step.call.name, step.call.arguments) for step in others if step.call]
        for step in steps:
            if step.message:
                by_role[step.message.role][side].append(step)
                step.differs, step.pieces = True, [(step.pieces[0][0], True)]
            elif step.call and (call := (step.call.name, step.call.arguments)) in made:
                made.remove(call)
            else:
                step.differs = True
    for olds, news in by_role.values():
        for old, new in zip(olds, news, strict=False):
            old.differs = new.differs = old.message != new.message
            old.pieces, new.pieces = _pieces(old.pieces[0][0], new.pieces[0][0])


def _pieces(old: str, new: str) -> tuple[list[tuple[str, bool]], list[tuple[str, bool]]]:
    a, b = (re.findall(r"\w+\s*|\S\s*|\s+", text) for text in (old, new))
    if max(len(a), len(b)) > _MATCHED_WORDS:
        return [(old, old != new)], [(new, old != new)]
    changes = SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    return (
        [("".join(a[i:j]), kind != "equal") for kind, i, j, _, _ in changes if i < j],
        [("".join(b[i:j]), kind != "equal") for kind, _, _, i, j in changes if i < j],
    )
