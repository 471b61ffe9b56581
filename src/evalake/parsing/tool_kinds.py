"""Whether a tool reads, changes something, or hands over to a person, guessed from its name."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, cast

from evalake.records import ToolCall

ToolKind = Literal["read", "write", "handoff"]

_READS = """
    browse calc calculate can check compare compute count describe download estimate fetch find
    get has inspect is list load look lookup preview query read retrieve search see show suggest
    summarize think track translate validate verify view
"""
_WRITES = """
    activate add adjust append apply approve archive assign block book buy cancel change charge
    clear close commit confirm create credit deactivate delete deploy deposit disable drop edit
    email enable enroll exchange file freeze grant insert invite issue lock make mark merge
    message modify move notify patch pay place post publish purchase push put rebook redeem
    refund register reject remove rename renew replace reply reschedule reserve reset restart
    restore resume return revoke save schedule send set ship submit subscribe suspend terminate
    transfer unlock unsubscribe update upgrade upload upsert void withdraw write
"""
_VERBS: dict[str, ToolKind] = {
    **dict.fromkeys(_READS.split(), "read"),
    **dict.fromkeys(_WRITES.split(), "write"),
}
# `refund_policy` and `book_details` name what is read, not an action.
_LOOKUPS = {"availability", "details", "eligibility", "history", "info", "policy", "status"}
_ALSO_NOUNS = {"book", "credit", "email", "exchange", "file", "issue", "message", "purchase",
               "refund", "return", "schedule", "transfer"}  # fmt: skip
_HANDOFF = re.compile(
    r"\b(hand ?(off|over)|escalat\w+)\b"
    r"|\b(transfer|connect|route|forward|talk|speak|request|call)\b.*"
    r"\b(human|agent|operator|person|representative|specialist|supervisor|support)s?\b"
)


def tool_kind(name: str, overrides: Mapping[str, str] | None = None) -> ToolKind:
    """The kind that `overrides` gives the tool, else the kind of the first verb in its name."""
    if overrides and name in overrides:
        return cast(ToolKind, overrides[name])
    return _guess(name)


def successful_writes(
    calls: list[ToolCall], overrides: Mapping[str, str] | None = None
) -> list[ToolCall]:
    """The calls to write tools that did not end in an error."""
    return [c for c in calls if c.error is None and tool_kind(c.name, overrides) == "write"]


@lru_cache(maxsize=4096)
def _guess(name: str) -> ToolKind:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    verbs = [word for word in words if word in _VERBS]
    if len(verbs) > 1 and verbs[0] in _ALSO_NOUNS and verbs[1] == words[-1]:
        verbs = verbs[1:]  # `book_search`, `file_read`
    if verbs and _VERBS[verbs[0]] == "read":
        return "read"
    if _HANDOFF.search(" ".join(words)):
        return "handoff"
    if not verbs or (verbs[-1] in _ALSO_NOUNS and len(verbs) == 1 and words[-1] in _LOOKUPS):
        return "read"
    return "write"
