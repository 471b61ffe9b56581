"""Traces from OTLP JSON."""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from evalake.parsing.json import decode_json, first
from evalake.traces.attributes import Attributes, describe, text
from evalake.traces.spans import Span, Trace, settle

_EPOCH = datetime.fromtimestamp(0, UTC)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(\w+)\.message")


class _Pair(Struct):
    key: str
    value: dict[str, Any] = {}


class _Event(Struct):
    name: str = ""
    attributes: list[_Pair] = []


class _Status(Struct):
    code: int | str = 0
    message: str = ""


class _Span(Struct, rename="camel"):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    end_time_unix_nano: int = 0
    parent_span_id: str | None = None
    name: str = ""
    attributes: list[_Pair] = []
    events: list[_Event] = []
    status: _Status | None = None


class _Scope(Struct):
    spans: list[_Span] = []


class _Resource(Struct, rename="camel"):
    scope_spans: list[_Scope] = []
    instrumentation_library_spans: list[_Scope] = []


class _Export(Struct, rename="camel"):
    resource_spans: list[_Resource] = []
    batches: list[_Resource] = []  # Tempo's name for them


class Exported(NamedTuple):
    """A span, with what it says of its trace."""

    trace_id: str
    session_id: str | None
    span: Span


def exported_spans(document: dict[str, Any]) -> Iterator[Exported]:
    """Raises `msgspec.ValidationError`."""
    export = msgspec.convert(document, _Export, strict=False)
    for resource in export.resource_spans + export.batches:
        for scope in resource.scope_spans + resource.instrumentation_library_spans:
            for raw in scope.spans:
                attributes = _attributes(raw.attributes)
                span = _span(raw, attributes)
                session = first(attributes, ("gen_ai.conversation.id", "session.id"))
                yield Exported(_hex(raw.trace_id), str(session) if session else None, span)


def otlp_trace(exported: Sequence[Exported]) -> Trace:
    """From all the spans of one trace."""
    spans = settle([each.span for each in exported])
    session = next((each.session_id for each in reversed(exported) if each.session_id), None)
    return Trace(
        id=exported[0].trace_id, source="otel", name=spans[0].name, spans=spans, session_id=session
    )


def _span(raw: _Span, attributes: Attributes) -> Span:
    sent, received, exception = [], [], None
    # Earlier versions of the conventions put the messages in events.
    for event in raw.events:
        found = _attributes(event.attributes)
        body = decode_json(found.get("gen_ai.event.content"))
        body = body if isinstance(body, dict) else found
        if role := _MESSAGE_EVENT.fullmatch(event.name):
            sent.append({"role": role[1], "tool_call_id": body.get("id")} | body)
        elif event.name == "gen_ai.choice":
            message = decode_json(body.get("message", body))
            message = message if isinstance(message, dict) else {"content": message}
            received.append({"role": "assistant"} | message)
        elif event.name == "exception":
            exception = text(first(found, ("exception.message", "exception.type")))
        elif event.name.startswith("gen_ai."):
            attributes = found | attributes
    error = None
    if raw.status and raw.status.code in (2, "2", "STATUS_CODE_ERROR"):
        error = raw.status.message or exception or text(attributes.get("error.type")) or "error"
    span = Span(
        id=_hex(raw.span_id),
        parent_id=_hex(raw.parent_span_id) if raw.parent_span_id else None,
        name=raw.name,
        started_at=_time(raw.start_time_unix_nano),
        ended_at=_time(raw.end_time_unix_nano or raw.start_time_unix_nano),
        error=error,
        input=sent or None,
        output=received or None,
    )
    return describe(span, attributes)


def _time(nanoseconds: int) -> datetime:
    if not 0 <= nanoseconds < 2**64:
        raise msgspec.ValidationError(f"{nanoseconds} is not a time in nanoseconds")
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def _hex(identifier: str) -> str:
    """OTLP asks for hex, but protobuf's own JSON writer gives base64."""
    try:
        return (
            base64.b64decode(identifier).hex() if identifier.endswith("=") else identifier.lower()
        )
    except binascii.Error, ValueError:
        return identifier


def _attributes(pairs: list[_Pair]) -> Attributes:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(tagged: dict[str, Any]) -> Any:
    kind, value = next(iter(tagged.items()), ("", None))
    if kind in ("arrayValue", "kvlistValue"):
        items = msgspec.convert(value, dict[str, list[dict[str, Any]]]).get("values", [])
        if kind == "arrayValue":
            return list(map(_value, items))
        return _attributes(msgspec.convert(items, list[_Pair]))
    return decode_json(value) if kind == "intValue" else value  # OTLP writes it as text
