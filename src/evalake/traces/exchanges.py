"""What happened in a trace: what the user asked, which tools ran, and what was answered."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import Any

from msgspec import Struct

from evalake.datasets.fields import loosely_decoded
from evalake.parsing.json import decode_json
from evalake.parsing.message_shapes import text_of
from evalake.parsing.text import as_text
from evalake.records import Message, ToolCall
from evalake.traces.payloads import asked, messages_in, replied
from evalake.traces.spans import Span, Trace, ancestors

# How text-only agents hand a tool's result back to the model.
_TOOL_FEEDBACK = ("observation", "tool result", "tool output", "function output", "<tool_")


class Exchange(Struct, kw_only=True):
    """One message of the user, and all that was done about it."""

    earlier: list[Message]
    """The system prompt, and the conversation so far."""
    question: str | None
    calls: list[tuple[ToolCall, Span]]
    """Each with its own span, or else that of the model call that asked for it."""
    reply: str | None
    started_at: datetime
    ended_at: datetime


def exchanges(trace: Trace) -> list[Exchange]:
    by_id = {span.id: span for span in trace.spans}
    groups = _split(trace, by_id)
    whole = (trace.input, trace.output) if len(groups) == 1 else (None, None)
    return [_exchange(spans, by_id, *whole) for spans in groups]


def _split(trace: Trace, by_id: dict[str, Span]) -> list[list[Span]]:
    """The spans of each user message. A conversation can share one trace id."""
    models = [span for span in trace.spans if span.kind == "model"]
    roots = {span.id: [span, *ancestors(span, by_id)][-1] for span in trace.spans}
    speaking = {roots[span.id].id for span in models}
    requests = [
        span
        for span in trace.spans
        if span is roots[span.id]
        and span.kind not in ("model", "tool")
        and (span.id in speaking or asked(span.input))
    ]
    requests = [span for span in requests if span.name == requests[0].name]
    starts = {span.id for span in requests[1:]}
    if not starts and not any(asked(span.input) for span in requests):
        starts = {b.id for a, b in pairwise(models) if _follows_up(a, b)}
    groups: list[list[Span]] = [[]]
    for span in trace.spans:
        if span.id in starts:
            groups.append([])
        groups[-1].append(span)
    return groups


def _follows_up(before: Span, after: Span) -> bool:
    if len(after.sent) < 2 or not before.received or before.received[-1].tool_calls:
        return False
    said, answer = after.sent[-2:]
    return (
        said.content == before.received[-1].content
        and (said.role, answer.role) == ("assistant", "user")
        and not answer.content.lstrip().lower().startswith(_TOOL_FEEDBACK)
    )


def _exchange(spans: list[Span], by_id: dict[str, Span], given: Any, gave: Any) -> Exchange:
    models = [span for span in spans if span.kind == "model"]
    calls = _tool_calls(spans, models)
    # The application's own spans know the user's words. A model sees them inside a prompt.
    around = [span for span in spans if span.kind not in ("model", "tool", "retriever")]
    for model in models:
        above = {span.id for span in ancestors(model, by_id)}
        around = [span for span in around if span.id in above]
    around.sort(key=lambda span: len(list(ancestors(span, by_id))))

    prompt = max((_prompt(model, models) for model in models), key=len, default=[])
    said = next(filter(None, map(asked, [given, *(span.input for span in around)])), prompt)
    last = max((i for i, message in enumerate(said) if message.role == "user"), default=None)
    question = None if last is None else said[last].content
    earlier = said[:last]
    if not earlier:
        earlier = [message for message in prompt if message.role in ("system", "developer")]

    final = "\n".join(m.content for m in models[-1].received if m.content) if models else ""
    outputs = [each for each in (gave, *(span.output for span in around)) if each is not None]
    if final and any(loosely_decoded(each) == loosely_decoded(final) for each in outputs):
        reply: str | None = final
    else:
        reply = next(filter(None, map(replied, outputs)), final) or None
    if question is None and not models and given is not None:
        question = as_text(given)
    if reply is None and not models and outputs:
        reply = as_text(outputs[0])

    timed = [*around, *models, *(span for _, span in calls)] or spans
    return Exchange(
        earlier=earlier,
        question=question,
        calls=calls,
        reply=reply,
        started_at=min(span.started_at for span in timed),
        ended_at=max(span.ended_at for span in timed),
    )


def _prompt(model: Span, models: list[Span]) -> list[Message]:
    """What a call was sent up to the user's message, without what the agent added on its way."""
    own = [
        message.content.strip()
        for other in models[: models.index(model)]
        for message in other.received
        if len(message.content.strip()) > 20
    ]
    sent = model.sent
    for i, message in enumerate(sent):
        if message.role == "assistant" and any(text in message.content for text in own):
            sent = sent[:i]
            break
    users = [i for i, message in enumerate(sent) if message.role == "user"]
    return sent[: users[-1] + 1] if users else []


def _tool_calls(spans: list[Span], models: list[Span]) -> list[tuple[ToolCall, Span]]:
    """The calls that models asked for, joined with the spans that ran them, and any other tools."""
    wanted = [(c, model) for model in models for m in model.received for c in m.tool_calls]
    names = {call.name for call, _ in wanted} - {s.name for s in spans if s.kind == "tool"}
    for span in spans:  # some frameworks mark a tool's span by its name alone
        if span.kind == "custom" and span.name in names:
            span.kind = "tool"
    tools = [span for span in spans if span.kind == "tool"]
    # A tool that both a framework and an MCP client record is one call.
    outer = {(span.id, span.name) for span in tools}
    unused = [span for span in tools if (span.parent_id, span.name) not in outer]
    calls = []
    for request, model in wanted:
        ran = _take(unused, request)
        call = ToolCall(request.name, request.arguments, id=request.id)
        seen = next(_results_seen(request, model, models), None)
        calls.append((_with_outcome(call, ran, seen), ran or model))
    for span in unused:
        arguments = loosely_decoded(span.input)
        call = ToolCall(span.name, {} if arguments is None else arguments, id=span.call_id)
        calls.append((_with_outcome(call, span, None), span))
    if unused:
        calls.sort(key=lambda pair: pair[1].started_at)
    return calls


def _take(unused: list[Span], request: ToolCall) -> Span | None:
    likely = [span for span in unused if request.id and span.call_id == request.id]
    named = [span for span in unused if span.name == request.name]
    likely += [span for span in named if loosely_decoded(span.input) == request.arguments] + named
    if likely:
        unused.remove(likely[0])
    return likely[0] if likely else None


def _results_seen(request: ToolCall, model: Span, models: list[Span]) -> Iterator[str]:
    """The call's result, as later model calls were shown it."""
    for later in models[models.index(model) + 1 :]:
        for message in reversed(later.sent):
            by_id = request.id is not None and message.tool_call_id == request.id
            by_name = None in (request.id, message.tool_call_id) and message.name == request.name
            if message.role == "tool" and (by_id or by_name):
                yield message.content


def _with_outcome(call: ToolCall, span: Span | None, seen: str | None) -> ToolCall:
    result = span.output if span else None
    if wrapped := [message for message in messages_in(result) if message.role == "tool"]:
        result = wrapped[-1].content
    if seen is not None and decode_json(result) in (None, {}, ""):
        result = seen
    failed = False
    if isinstance(envelope := decode_json(result), dict) and "isError" in envelope:  # MCP
        result, failed = text_of(envelope), envelope["isError"] is True
    if span and span.error:
        call.error = span.error
    elif failed:
        call.error = result or "the tool failed"
    else:
        call.result = result
    return call
