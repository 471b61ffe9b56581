"""Choosing failing cases that differ, so that a sample of them is likely to meet every cause."""

import re
from collections import Counter
from collections.abc import Sequence

from evalake.diagnosis.subjects import Subject
from evalake.parsing.text import as_text

_WORD = re.compile(r"[^\W\d_]+")
_READ = 2_000
"""Characters of each part."""


def most_varied(subjects: Sequence[Subject], known: Subject, size: int) -> list[Subject]:
    """Each is the least like `known` and those before it: in what failed, was said and was asked.

    Of equals, it is the furthest away in the dataset, where cases on one topic stand together.
    """
    parts = [_shared(texts) for texts in zip(*map(_texts, (known, *subjects)), strict=True)]
    words = list(zip(*parts, strict=True))

    def apart(one: int, other: int) -> tuple[float, int]:
        return sum(map(_distance, words[one], words[other], strict=True)), abs(one - other)

    nearest = {at: apart(0, at) for at in range(1, len(words))}
    chosen: list[Subject] = []
    while nearest and len(chosen) < size:
        furthest = max(nearest, key=nearest.__getitem__)
        chosen.append(subjects[furthest - 1])
        nearest = {
            at: min(gap, apart(furthest, at)) for at, gap in nearest.items() if at != furthest
        }
    return chosen


def _texts(subject: Subject) -> tuple[str, str, str]:
    case, transcript = subject.case, subject.transcript
    tools = [call.name for call in transcript.tool_calls or ()]
    return (
        " ".join(f"{grade.grader} {grade.reason}" for grade in subject.failed_grades),
        " ".join([*tools, transcript.output or ""]),
        " ".join([*case.tags, *(as_text(value)[:_READ] for value in case.fields.values())]),
    )


def _shared(texts: Sequence[str]) -> list[set[str]]:
    """Each text's words. Those that no other text has count as one, or all texts would differ."""
    found = [set(_WORD.findall(text[:_READ].casefold())) for text in texts]
    uses = Counter(word for words in found for word in words)
    return [{word if uses[word] > 1 else "" for word in words} for words in found]


def _distance(one: set[str], other: set[str]) -> float:
    return len(one ^ other) / max(len(one | other), 1)
