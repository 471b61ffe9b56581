"""A trace as a record of a dataset: a draft case, or a transcript to grade."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import msgspec

from evalake.errors import InputError
from evalake.parsing.json import decode_json
from evalake.parsing.messages import read_contexts
from evalake.parsing.secrets import redact
from evalake.parsing.text import as_text, excerpt
from evalake.records import Message, ToolCall, total
from evalake.traces.exchanges import Exchange
from evalake.traces.spans import Span, Trace

Record = dict[str, Any]

_TITLE_LENGTH = 80


def draft_case(trace: Trace, exchanges: list[Exchange], flags: list[str]) -> Record | None:
    """A case that asks the same again. None when the trace does not show what was asked.

    What production did is kept for reference and is not expected: it may be the fault.
    """
    said: list[str] = []
    speaker = ""
    for message in _messages(exchanges):
        if message["role"] == "user" == speaker:
            said[-1] += f"\n\n{message['content']}"
        elif message["role"] == "user":
            said.append(message["content"])
        speaker = message["role"]
    if not said:
        return None
    calls = [call for exchange in exchanges for call, _ in exchange.calls]
    # For a tool that ran twice, the first result is the one that a new run is likely to need.
    results = {call.name: call.result for call in reversed(calls) if call.result is not None}
    observed = {
        "reply": exchanges[-1].reply,
        "tool_calls": [_filled(_call(call) | {"error": call.error}) for call in calls],
    }
    corrections = [score.value for score in trace.scores if score.correction]
    return _filled(
        {
            "id": trace.id,
            "title": _title(said[0]),
            "input": said[0],
            "follow_ups": said[1:],
            "expected": corrections[0] if corrections else None,
            "tags": ["draft", *flags, *trace.tags],
            "tool_results": results or None,
            "metadata": _filled(_metadata(trace) | observed),
        }
    )


def transcript_case(trace: Trace, exchanges: list[Exchange], flags: list[str]) -> Record:
    """The conversation, its cost and its steps, to be graded as they are."""
    billed = [
        span
        for span in trace.spans
        if span.kind == "model" and (not span.error or span.input_tokens is not None)
    ]
    seconds = sum((each.ended_at - each.started_at).total_seconds() for each in exchanges)
    question = exchanges[-1].question
    metrics = {
        "latency_ms": round(1000 * seconds, 3) or None,
        "cost_usd": total(span.cost_usd for span in billed),
        "input_tokens": total(span.input_tokens for span in billed),
        "output_tokens": total(span.output_tokens for span in billed),
    }
    contexts = [document for span in trace.spans for document in _documents(span)]
    record = {
        "id": trace.id,
        "title": _title(question or trace.name),
        "input": question,
        "tags": [*flags, *trace.tags],
        "contexts": contexts,
        "metrics": _filled(metrics),
        "metadata": _filled(_metadata(trace)),
    }
    messages = _messages(exchanges)
    if exchanges[-1].reply is None:  # an earlier reply must not be graded in its place
        messages = [m for m in messages if m["role"] != "assistant" or "tool_calls" in m]
    return _filled(record) | {"messages": messages, "trace": _steps(trace, exchanges)}


def _messages(exchanges: list[Exchange]) -> list[Record]:
    # Calls from before this trace began are left out: they are not this trace's doing.
    messages = [_said(m) for m in exchanges[0].earlier if m.content and m.role != "tool"]
    for exchange in exchanges:
        if exchange.question is not None:
            messages.append(_said(Message("user", exchange.question)))
        for call, _ in exchange.calls:
            call_id = call.id or f"call_{len(messages)}"
            request = {"id": call_id} | _call(call)
            messages.append({"role": "assistant", "content": None, "tool_calls": [request]})
            if call.error is not None or call.result is not None:
                result = {"role": "tool", "tool_call_id": call_id, "name": call.name}
                result["content"] = call.error or as_text(call.result)
                messages.append(result | {"is_error": True} if call.error else result)
        if exchange.reply is not None:
            messages.append(_said(Message("assistant", exchange.reply)))
    return messages


def _steps(trace: Trace, exchanges: list[Exchange]) -> Record:
    """The trace as the trace graders read it."""
    spans = {span.id: _step(span, trace.id) for span in trace.spans}
    events: list[Record] = []

    def note(kind: str, at: datetime, content: Any, span_id: str | None = None) -> None:
        event = {"run_id": trace.id, "span_id": span_id, "type": kind, "created_at": at}
        events.append(event | {"content": content})

    for exchange in exchanges:
        if exchange.question is not None:
            note("user_input", exchange.started_at, exchange.question)
        for call, span in exchange.calls:
            if span.kind != "tool":  # only the model's request was recorded
                span = Span(
                    id=f"{span.id}-{len(spans)}",
                    parent_id=span.parent_id,
                    name=call.name,
                    kind="tool",
                    started_at=span.ended_at,
                    ended_at=span.ended_at,
                )
            spans[span.id] = _step(msgspec.structs.replace(span, error=call.error), trace.id)
            note("tool_arguments", span.started_at, _call(call), span.id)
            if call.error is not None or call.result is not None:
                note("tool_result", span.ended_at, call.error or decode_json(call.result), span.id)
    for span in trace.spans:
        if documents := _documents(span):
            note("tool_result", span.ended_at, documents, span.id)
        for message in span.received if span.kind == "model" else ():
            if message.content:
                note("assistant_message", span.ended_at, message.content, span.id)
    for exchange in exchanges:
        if exchange.reply is not None:
            note("final_response", exchange.ended_at, exchange.reply)
    events.sort(key=lambda event: event["created_at"])

    session_id = trace.session_id or trace.id
    error = next((s.error for s in trace.spans if s.error and s.parent_id not in spans), None)
    run = {"id": trace.id, "session_id": session_id, "name": trace.name}
    run |= _outcome(exchanges[0].started_at, exchanges[-1].ended_at, error)
    steps = {
        "run_id": trace.id,
        "sessions": [{"id": session_id}],
        "runs": [run],
        "spans": list(spans.values()),
        "events": events,
    }
    return msgspec.to_builtins(steps)  # type: ignore[no-any-return]


def _step(span: Span, run_id: str) -> Record:
    usage = ("model", "input_tokens", "output_tokens", "cost_usd") if span.kind == "model" else ()
    return {
        "id": span.id,
        "run_id": run_id,
        "parent_span_id": span.parent_id,
        "kind": "custom" if span.kind == "retriever" else span.kind,
        "name": span.name,
        **_outcome(span.started_at, span.ended_at, span.error),
        "attributes": _filled({name: getattr(span, name) for name in usage}),
    }


def _outcome(started_at: datetime, ended_at: datetime, error: str | None) -> Record:
    outcome: Record = {"started_at": started_at, "ended_at": ended_at, "status": "ok"}
    return outcome | {"status": "error", "error": {"message": error}} if error else outcome


def _documents(span: Span) -> list[Record]:
    found = decode_json(span.output) if span.kind == "retriever" else None
    with suppress(InputError):
        contexts = read_contexts(found.get("documents") if isinstance(found, dict) else found)
        return [{"id": context.id, "text": context.text} for context in contexts]
    return []


def _metadata(trace: Trace) -> Record:
    return {
        "source": trace.source,
        "trace_name": trace.name,
        "session_id": trace.session_id,
        "started_at": trace.spans[0].started_at.isoformat(),
        "error": next((span.error for span in trace.spans if span.error), None),
        "scores": [
            _filled({"name": score.name, "value": score.value, "comment": score.comment})
            for score in trace.scores
        ],
    }


def _said(message: Message) -> Record:
    return {"role": message.role, "content": message.content}


def _call(call: ToolCall) -> Record:
    return {"name": call.name, "arguments": call.arguments}


def _title(text: str) -> str:
    # Masked first: a secret that is cut short can no longer be found.
    return excerpt(" ".join(redact(text).split()), _TITLE_LENGTH)


def _filled(record: Record) -> Record:
    return {key: value for key, value in record.items() if value is not None and value != []}
