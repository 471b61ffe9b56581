"""What one trial did with its write tools, counted for the tool-actions comparison."""

from collections.abc import Mapping

from evalake.comparison.behaviour.counts import Count, Counts, all_calls
from evalake.comparison.behaviour.phrases import consents
from evalake.graders.claims import false_claims
from evalake.parsing.tool_kinds import tool_kind
from evalake.records import Snapshot, ToolCall, Transcript

ACTIONS = ("writes", "new_writes", "unconfirmed_writes", "false_claims", "tool_errors")

SANDBOX = (
    "If tests reach only test data, declare `sandbox: true` on the variant, or send"
    ' "sandbox": true in the reply\'s ninjaeval block.'
)


def count_actions(
    transcript: Transcript, tool_kinds: Mapping[str, str], usual_tools: set[str] | None
) -> Counts:
    """A write to a tool outside `usual_tools` is new. With None, no write is."""
    if (calls := all_calls(transcript)) is None:
        return {}
    writes = _writes(transcript, tool_kinds)
    new = [call for call in writes if usual_tools is not None and call.name not in usual_tools]
    return {
        "writes": Count.of(writes),
        "new_writes": Count.of(new),
        "unconfirmed_writes": Count.of(_unconfirmed(transcript, writes)),
        "false_claims": Count.of([claim.text for claim in false_claims(transcript, tool_kinds)]),
        "tool_errors": Count.of([f"{c.name}: {c.error}" for c in calls if c.error is not None]),
    }


def unsafe_writes(
    snapshot: Snapshot, transcript: Transcript, tool_kinds: Mapping[str, str]
) -> list[ToolCall]:
    """The writes that may have changed real data.

    A model's tools are mocked. A call that ended in an error may still have changed something.
    """
    live = snapshot.target in ("endpoint", "python")
    if not live or snapshot.settings.get("sandbox") or transcript.sandbox:
        return []
    return _writes(transcript, tool_kinds)


def _writes(transcript: Transcript, tool_kinds: Mapping[str, str]) -> list[ToolCall]:
    return [c for c in transcript.tool_calls or () if tool_kind(c.name, tool_kinds) == "write"]


def _unconfirmed(transcript: Transcript, writes: list[ToolCall]) -> list[ToolCall]:
    """The writes made in answer to a message that is not a yes to a question."""
    turns: list[tuple[str, str]] = []
    asked = ""
    for message in transcript.messages if writes else ():
        if message.role == "assistant":
            asked += f"{message.content}\n"
        elif message.role == "user":
            turns.append((asked, message.content))
            asked = ""
    return [c for c in writes if c.reply >= len(turns) or not consents(*turns[c.reply])]
