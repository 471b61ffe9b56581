"""A production trace, the same whichever system recorded it."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from evalake.records import Message

Kind = Literal["agent", "workflow", "model", "tool", "retriever", "custom"]
Only = Literal["flagged", "errors", "low_scores"]

# A score that measures a fault is bad when it is high.
_FAULT = re.compile(
    r"hallucinat|toxic|harmful|bias|frustrat|distress|disagree|out.of.scope|error", re.IGNORECASE
)
_NEGATED = re.compile(r"(?<![a-z])(no|non|not|free)(?![a-z])|nontoxic|unbias", re.IGNORECASE)
_BAD_LABELS = frozenset(
    ("bad", "negative", "incorrect", "wrong", "fail", "failed", "unhelpful", "down", "thumbs_down")
)


class Span(Struct, kw_only=True):
    """One step. A model call's `input` and `output` are also read as `sent` and `received`."""

    id: str
    parent_id: str | None = None
    name: str
    kind: Kind = "custom"
    started_at: datetime
    ended_at: datetime
    error: str | None = None
    input: Any = None
    output: Any = None
    sent: list[Message] = []
    received: list[Message] = []
    call_id: str | None = None
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Score(Struct, kw_only=True):
    """Feedback on a trace, from a user, a reviewer or an evaluator."""

    name: str
    value: Any
    comment: str | None = None
    correction: bool = False
    """The value is the reply that should have been given."""


class Trace(Struct, kw_only=True):
    id: str
    source: Literal["langfuse", "otel"]
    name: str
    spans: list[Span]
    """In the order they started. There is at least one."""
    input: Any = None
    output: Any = None
    session_id: str | None = None
    tags: list[str] = []
    scores: list[Score] = []


class Selection(Struct, kw_only=True, frozen=True):
    """Which traces are wanted. A flagged trace has an error or a low score."""

    only: Only | None = None
    below: float = 0.5
    score: str | None = None
    """The one score that counts. By default all do."""

    def is_low(self, score: Score) -> bool:
        if score.correction or self.score not in (None, score.name):
            return False
        fault = bool(_FAULT.search(score.name)) and not _NEGATED.search(score.name)
        if isinstance(score.value, bool):
            return score.value == fault
        if isinstance(score.value, int | float):
            return score.value > self.below if fault else score.value < self.below
        return str(score.value).lower().replace(" ", "_") in _BAD_LABELS

    def flags(self, trace: Trace) -> list[str]:
        found = {
            "error": any(span.error for span in trace.spans),
            "low_score": any(map(self.is_low, trace.scores)),
        }
        return [flag for flag, present in found.items() if present]

    def keeps(self, trace: Trace) -> bool:
        wanted = {"errors": {"error"}, "low_scores": {"low_score"}}.get(self.only or "")
        flags = set(self.flags(trace))
        return self.only is None or bool(flags & wanted if wanted else flags)


def ancestors(span: Span, by_id: dict[str, Span]) -> Iterator[Span]:
    """From the parent upwards. It ends even where parents form a loop."""
    seen = {span.id}
    while span.parent_id in by_id and span.parent_id not in seen:
        span = by_id[span.parent_id]
        seen.add(span.id)
        yield span


def settle(spans: list[Span]) -> list[Span]:
    """Order the spans, and count once a model call that several libraries each recorded."""
    by_id = {span.id: span for span in spans}
    ordered = sorted(by_id.values(), key=lambda span: (span.started_at, -span.ended_at.timestamp()))
    for span in ordered:
        if span.kind != "model":
            continue
        above = next((a for a in ancestors(span, by_id) if a.kind != "custom"), None)
        if above is None or above.kind != "model":
            continue
        # A wrapper around several different calls, such as a tool loop, is no call itself.
        if any(other is not span and _peers(span, other) for other in ordered):
            above.kind = "workflow"
            continue
        span.kind = "custom"
        above.sent, above.received = above.sent or span.sent, above.received or span.received
        above.model = above.model or span.model
        if span.input_tokens is not None:  # the innermost one saw the provider's own figures
            above.input_tokens, above.output_tokens = span.input_tokens, span.output_tokens
            above.cost_usd = above.cost_usd if span.cost_usd is None else span.cost_usd
    return ordered


def _peers(span: Span, other: Span) -> bool:
    return other.kind == "model" and other.parent_id == span.parent_id
