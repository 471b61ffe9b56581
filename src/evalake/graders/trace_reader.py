"""A recorded trace, read into the spans and events of one run, in the order they happened."""

import math
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evalake.errors import InputError
from evalake.records import Case, Transcript

Id = str | int
SpanKind = Literal["agent", "workflow", "model", "tool", "custom"]
EventType = Literal[
    "user_input",
    "system_message",
    "assistant_message",
    "reasoning",
    "tool_arguments",
    "tool_result",
    "final_response",
    "custom",
]


class Session(Struct):
    id: Id


class _Step(Struct, kw_only=True, omit_defaults=True):
    name: str
    started_at: datetime | None = None
    ended_at: datetime | None = None
    status: Literal["running", "ok", "error"] | None = None
    error: dict[str, Any] | str | None = None


class TraceRun(_Step, kw_only=True):
    id: Id
    session_id: Id
    metadata: dict[str, Any] | None = None


class Span(_Step, kw_only=True):
    id: Id | None = None
    run_id: Id
    parent_span_id: Id | None = None
    kind: SpanKind
    iteration: int | None = None
    attributes: dict[str, Any] | None = None

    @property
    def failed(self) -> bool:
        return self.status == "error" or self.error is not None


class Event(Struct, kw_only=True, omit_defaults=True):
    id: Id | None = None
    run_id: Id
    span_id: Id | None = None
    type: EventType
    created_at: datetime | None = None
    content: Any
    attributes: dict[str, Any] | None = None


class Trace(Struct):
    """One run. What has no time comes last, and ties keep the order of the file."""

    run: TraceRun
    spans: list[Span]
    events: list[Event]


class _Payload(Struct):
    run_id: Id | None = None
    sessions: list[Session] | None = None
    runs: list[TraceRun] | None = None
    spans: list[Span] | None = None
    events: list[Event] | None = None


# The graders of a plan ask for one transcript's trace one after another.
_last: tuple[Transcript, Trace] | None = None


def read_trace(case: Case, transcript: Transcript) -> Trace | None:
    """The transcript's trace, or None without one. InputError when it is malformed.

    A case's own trace counts only through its own transcript: it says nothing of a live target.
    """
    global _last
    if transcript.trace is None:
        return None
    last = _last
    if last is None or last[0] is not transcript:
        try:
            last = _last = transcript, parse_trace(transcript.trace)
        except InputError as error:
            raise InputError(f'case "{case.id}": {error}') from None
    return last[1]


def parse_trace(raw: Any) -> Trace:
    """The run that `run_id` names, else the first, of `{sessions, runs, spans, events}`."""
    try:
        payload = msgspec.convert(raw, _Payload, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"the trace is malformed: {error}".replace("`$.", "`")) from None
    runs = [run for run in payload.runs or () if payload.run_id in (None, run.id)]
    if not runs:
        named = "" if payload.run_id is None else f' with the id "{payload.run_id}"'
        raise InputError(f'the trace has no run{named} under "runs"')
    run = runs[0]
    if Session(run.session_id) not in (payload.sessions or ()):
        raise InputError(f'the trace does not list the session "{run.session_id}" of its run')
    spans = [span for span in payload.spans or () if span.run_id == run.id]
    events = [event for event in payload.events or () if event.run_id == run.id]
    spans.sort(key=lambda span: instant(span.started_at))
    events.sort(key=lambda event: instant(event.created_at))
    return Trace(run, spans, events)


def instant(time: datetime | None) -> float:
    """Seconds since 1970. A time with no zone is UTC."""
    if time is None:
        return math.inf
    return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
