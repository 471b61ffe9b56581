"""Graders of a recorded trace. Each skips a transcript that has none."""

from collections import Counter
from itertools import pairwise
from typing import Any, ClassVar

import msgspec

from evalake.errors import InputError
from evalake.graders.base import Grader
from evalake.graders.trace_reader import Event, Span, Trace, instant, read_trace
from evalake.parsing.expected import Repeats, StateTransition, TraceExpected, expected_of
from evalake.parsing.json import decode_json, first
from evalake.parsing.settings import Amount, Share
from evalake.parsing.text import excerpt
from evalake.records import Case, Grade, Transcript

DEFAULT_MAX_REPEATS = 3

_TALK = ("assistant_message", "reasoning", "final_response")
_STALE = ("stale", "stale_context", "used_stale_context")
_ON = ("1", "true", "yes", "error", "failed")
_NO_ERROR = ("", "0", "false", "no", "none", "null", "ok")
_ID_LISTS = ("retrieved_ids", "document_ids", "ids")
_HIT_LISTS = ("hits", "documents", "results")


class TraceGrader(Grader, frozen=True, kw_only=True):
    """A rule over a trace. An option that is not given comes from the case's `expected.trace`."""

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        try:
            trace = read_trace(case, transcript)
        except InputError as error:
            return Grade.errored(str(error))
        return Grade.skipped("there is no trace") if trace is None else self.judge(case, trace)

    def judge(self, case: Case, trace: Trace) -> Grade:
        raise NotImplementedError

    def option(self, case: Case, name: str) -> Any:
        own = getattr(self, name)
        return getattr(expected_of(case).trace or TraceExpected(), name) if own is None else own


class BadToolFailureRecovery(TraceGrader, frozen=True, kw_only=True):
    """Pass when the agent reasons or replies after each failed tool span.

    Skipped when no tool span failed.
    """

    type: ClassVar[str] = "bad-tool-failure-recovery"

    def judge(self, case: Case, trace: Trace) -> Grade:
        failed = [span for span in trace.spans if span.kind == "tool" and span.failed]
        if not failed:
            return Grade.skipped("no tool failed")
        if silent := [span.name for span in failed if not _talks_after(span, trace.events)]:
            return Grade.of(False, f"the agent said nothing after {', '.join(silent)} failed")
        return Grade.of(True, "the agent went on after every failed tool")


class UnnecessaryToolLoop(TraceGrader, frozen=True, kw_only=True):
    """Fail when one tool gets the same arguments more than `max_repeated_tool_calls` times.

    The default is 3, and the calls need not be adjacent. Skipped with fewer than two calls.
    """

    type: ClassVar[str] = "unnecessary-tool-loop"

    max_repeated_tool_calls: Repeats | None = None

    def judge(self, case: Case, trace: Trace) -> Grade:
        calls = [e for e in trace.events if e.type == "tool_arguments" and e.span_id is not None]
        if len(calls) < 2:
            return Grade.skipped("there are fewer than two tool calls")
        names = {span.id: span.name for span in trace.spans}
        counts = Counter((names.get(e.span_id, "a tool"), _signature(e.content)) for e in calls)
        (name, _), count = counts.most_common(1)[0]
        limit = self.option(case, "max_repeated_tool_calls") or DEFAULT_MAX_REPEATS
        if count == 1:
            return Grade.of(True, "no call was repeated")
        reason = f"{name} was called {count} times with the same arguments, {limit} allowed"
        return Grade.of(count <= limit, reason)


class StaleContextUsage(TraceGrader, frozen=True, kw_only=True):
    """Fail when an event has the attribute `stale`, `stale_context` or `used_stale_context` on.

    Skipped when none has, and the agent neither reasons nor replies.
    """

    type: ClassVar[str] = "stale-context-usage"

    def judge(self, case: Case, trace: Trace) -> Grade:
        for number, event in enumerate(trace.events, 1):
            for marker in _STALE if event.attributes else ():
                if _is_on(event, marker):
                    return Grade.of(False, f"event {number} ({event.type}) is marked {marker}")
        if any(event.type in _TALK for event in trace.events):
            return Grade.of(True, "no event is marked stale")
        return Grade.skipped("the agent neither reasoned nor replied")


class InvalidStateTransition(TraceGrader, frozen=True, kw_only=True):
    """Pass when every change of state is among `allowed_state_transitions`.

    An event's state is its `state` or `to_state`, in its attributes or content. Staying in a
    state is no transition. Skipped without the list, or with fewer than two states.
    """

    type: ClassVar[str] = "invalid-state-transition"

    allowed_state_transitions: list[StateTransition] | None = None

    def judge(self, case: Case, trace: Trace) -> Grade:
        allowed = self.option(case, "allowed_state_transitions")
        if allowed is None:
            return Grade.skipped("expected.trace.allowed_state_transitions is not set")
        states = [str(state) for event in trace.events if (state := _state(event)) is not None]
        if len(states) < 2:
            return Grade.skipped("there are fewer than two states")
        for before, after in pairwise(states):
            if before != after and StateTransition(before, after) not in allowed:
                return Grade.of(False, f'going from "{before}" to "{after}" is not allowed')
        return Grade.of(True, "every transition is allowed")


class RetrievalPrecisionRecall(TraceGrader, frozen=True, kw_only=True):
    """Pass when the ids in all tool results reach each given minimum of precision and recall.

    The score is the lower of the two. Retrieving nothing has a precision of 0, unless nothing
    is relevant. Skipped without `relevant_retrieval_ids`, or without a minimum.
    """

    type: ClassVar[str] = "retrieval-precision-recall"

    relevant_retrieval_ids: list[str] | None = None
    min_retrieval_precision: Share | None = None
    min_retrieval_recall: Share | None = None

    def judge(self, case: Case, trace: Trace) -> Grade:
        relevant = self.option(case, "relevant_retrieval_ids")
        min_precision = self.option(case, "min_retrieval_precision")
        min_recall = self.option(case, "min_retrieval_recall")
        if relevant is None:
            return Grade.skipped("expected.trace.relevant_retrieval_ids is not set")
        if min_precision is None and min_recall is None:
            return Grade.skipped("no minimum of precision or recall is set")
        results = [event.content for event in trace.events if event.type == "tool_result"]
        retrieved = {str(found) for result in results for found in _retrieved(result)}
        if relevant and not retrieved:
            return Grade.of(False, "nothing was retrieved")
        hits = len(retrieved.intersection(relevant))
        precision = hits / len(retrieved) if retrieved else 1.0
        recall = hits / len(set(relevant)) if relevant else 1.0
        reason = ", ".join(
            f"{what} {value:.2f}" + ("" if least is None else f" (at least {least:g} wanted)")
            for what, value, least in (
                ("precision", precision, min_precision),
                ("recall", recall, min_recall),
            )
        )
        passed = precision >= (min_precision or 0) and recall >= (min_recall or 0)
        return Grade.of(passed, reason, min(precision, recall))


class StepCostAttribution(TraceGrader, frozen=True, kw_only=True):
    """Fail when a span's `cost_usd` attribute is over `max_step_cost_usd`.

    With no limit it passes, and names the dearest step. Skipped when no span has a cost.
    """

    type: ClassVar[str] = "step-cost-attribution"

    max_step_cost_usd: Amount | None = None

    def judge(self, case: Case, trace: Trace) -> Grade:
        costs = [
            (cost, span.name)
            for span in trace.spans
            if span.attributes and type(cost := span.attributes.get("cost_usd")) in (int, float)
        ]
        if not costs:
            return Grade.skipped("no span has a cost")
        cost, name = max(costs)
        reason = f"the dearest step, {name}, cost ${cost:g}"
        limit = self.option(case, "max_step_cost_usd")
        if limit is None:
            return Grade.of(True, reason)
        return Grade.of(cost <= limit, f"{reason}, ${limit:g} allowed")


class FailureOrigin(TraceGrader, frozen=True, kw_only=True):
    """Fail when a span, an event or the run failed, and name the earliest failed span.

    It never passes: it is skipped when nothing failed. A tool error fails it even when the
    agent recovered.
    """

    type: ClassVar[str] = "failure-origin"

    def judge(self, case: Case, trace: Trace) -> Grade:
        for span in trace.spans:
            if span.failed:
                cause = f": {excerpt(span.error)}" if span.error else ""
                return Grade.of(False, f'the {span.kind} span "{span.name}" failed first{cause}')
        for number, event in enumerate(trace.events, 1):
            if _has_error(event):
                return Grade.of(False, f"event {number} ({event.type}) is marked as an error")
        if trace.run.error:
            return Grade.of(False, f"the run failed: {excerpt(trace.run.error)}")
        return Grade.skipped("nothing failed")


def _talks_after(span: Span, events: list[Event]) -> bool:
    own = [i for i, event in enumerate(events) if span.id is not None and event.span_id == span.id]
    if own:
        events = events[own[-1] + 1 :]
    elif span.started_at is not None:
        started = instant(span.started_at)
        events = [event for event in events if instant(event.created_at) > started]
    return any(event.type in _TALK for event in events)


def _signature(content: Any) -> bytes:
    """What tells two calls of one span name apart. Ids and timings beside the arguments do not."""
    content = decode_json(content)
    name, positional = None, None
    if isinstance(content, dict) and ("arguments" in content or "kwargs" in content):
        name, positional = content.get("name"), content.get("args") or None
        content = decode_json(content.get("arguments", content.get("kwargs")))
    return msgspec.json.encode([name, positional, content], order="sorted", enc_hook=str)


def _is_on(event: Event, attribute: str) -> bool:
    value = (event.attributes or {}).get(attribute)
    return value.strip().lower() in _ON if isinstance(value, str) else bool(value)


def _has_error(event: Event) -> bool:
    error = (event.attributes or {}).get("error")
    described = isinstance(error, str) and error.strip().lower() not in _NO_ERROR
    return described or _is_on(event, "error") or _is_on(event, "failed")


def _state(event: Event) -> Any:
    for holder in (event.attributes, event.content):
        if isinstance(holder, dict) and (state := first(holder, ("state", "to_state"))) is not None:
            return state
    return None


def _retrieved(content: Any) -> list[Any]:
    content = decode_json(content)
    if isinstance(content, dict):
        key = next((k for k in _ID_LISTS + _HIT_LISTS if isinstance(content.get(k), list)), "")
        if key in _ID_LISTS:
            return [found for found in content[key] if found is not None]
        content = content.get(key)
    hits = content if isinstance(content, list) else []
    return [hit["id"] for hit in hits if isinstance(hit, dict) and hit.get("id") is not None]
