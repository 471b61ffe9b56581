"""The markers with which an answer cites its contexts: `[doc-1]`, `[1, 2]` or `[faq](url)`."""

import re
from collections.abc import Sequence

from evalake.records import Context

_MARKER = re.compile(r" ?\[\^?([^\[\]\n]{1,300})\](\([^\s)]{0,2000}\)?)?")


def context_names(contexts: Sequence[Context]) -> set[str]:
    """Their ids, and their positions from 1."""
    return {name for n, context in enumerate(contexts, 1) for name in (context.id, str(n))}


def citations(answer: str, known: set[str]) -> list[str]:
    """Every name that is cited, `known` or not."""
    return [name for marker in _MARKER.finditer(answer) for name in _names(marker, known)]


def without_citations(answer: str, known: set[str]) -> str:
    """Brackets around anything but `known` names stay: they may be part of a claim."""

    def kept(marker: re.Match[str]) -> str:
        names = _names(marker, known)
        return "" if names and known.issuperset(names) else marker[0]

    return _MARKER.sub(kept, answer)


def _names(marker: re.Match[str], known: set[str]) -> list[str]:
    inside, link = marker[1].strip(), marker[2]
    if inside in known:
        return [inside]
    return [] if link else list(filter(None, map(str.strip, re.split("[,;]", inside))))
