"""Traces from Langfuse's records, as its API, its web app and its exports give them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec

from evalake.parsing.json import decode_json, first
from evalake.parsing.text import fold
from evalake.traces.attributes import KINDS, Attributes, count, describe, number, text
from evalake.traces.payloads import decoded
from evalake.traces.spans import Score, Span, Trace, settle

Record = dict[str, Any]


def folded(record: Any) -> Record:
    """Exports to blob storage write `trace_id` where the API writes `traceId`."""
    return {fold(key): value for key, value in msgspec.convert(record, Record).items()}


def langfuse_trace(trace: Record, observations: Iterable[Any], scores: Iterable[Any]) -> Trace:
    """`trace` needs only its `id`. Raises `msgspec.ValidationError`."""
    trace = folded(trace)
    # A list of traces names its observations and scores by their ids alone.
    records = [folded(each) for each in observations if not isinstance(each, str)]
    if not records:
        whole = {"id": trace.get("id"), "starttime": trace.get("timestamp")}
        records = [trace | whole]
    spans = settle(list(map(_span, records)))

    def anywhere(key: str) -> Any:
        return next((each[key] for each in (trace, *records) if each.get(key)), None)

    tags = decode_json(anywhere("tags"))
    return Trace(
        id=_required(trace, "id"),
        source="langfuse",
        name=str(trace.get("name") or anywhere("tracename") or spans[0].name),
        spans=spans,
        input=decoded(trace.get("input")),
        output=decoded(trace.get("output")),
        session_id=text(anywhere("sessionid")),
        tags=list(map(str, tags)) if isinstance(tags, list) else [],
        scores=[read_score(each) for each in scores if not isinstance(each, str)],
    )


def read_score(raw: Any) -> Score:
    score = folded(raw)
    kind, value = score.get("datatype"), score.get("value")
    if kind in (None, "NUMERIC"):
        value = decode_json(value)  # exports may write a number as text
    elif kind == "BOOLEAN":
        value = bool(decode_json(value.lower()) if isinstance(value, str) else value)
    else:  # older APIs keep a number beside the label
        value = score.get("longstringvalue") or score.get("stringvalue") or value
    return Score(
        name=str(score.get("name")),
        value=value,
        comment=text(score.get("comment")),
        correction=kind == "CORRECTION",
    )


def scored_trace(raw: Record) -> str | None:
    """The id of the trace that a score is about. A session's score has none."""
    subject = raw.get("subject")
    if not isinstance(subject, dict):
        return text(folded(raw).get("traceid"))
    return text(subject.get("id" if subject.get("kind") == "trace" else "traceId"))


def _span(record: Record) -> Span:
    started_at = _time(_required(record, "starttime"))
    usage = _object(record.get("usagedetails")) or _object(record.get("usage"))
    cost = _object(record.get("costdetails")).get("total")
    cost = cost or first(record, ("totalcost", "calculatedtotalcost"))
    failed = record.get("level") == "ERROR"
    span = Span(
        id=_required(record, "id"),
        parent_id=text(record.get("parentobservationid")),
        name=str(record.get("name") or record.get("type") or "span"),
        kind=KINDS.get(str(record.get("type")).strip().lower(), "custom"),
        started_at=started_at,
        ended_at=_time(record["endtime"]) if record.get("endtime") else started_at,
        error=(text(record.get("statusmessage")) or "error") if failed else None,
        input=None if record.get("input") == "" else record.get("input"),
        output=None if record.get("output") == "" else record.get("output"),
        model=text(first(record, ("model", "providedmodelname"))),
        input_tokens=_tokens(usage, "input"),
        output_tokens=_tokens(usage, "output"),
        cost_usd=number(cost) or None,  # Langfuse writes 0 when it knows no price
    )
    return describe(span, _attributes(_object(record.get("metadata"))))


def _tokens(usage: Record, side: str) -> int | None:
    """Langfuse counts cached and reasoning tokens apart, as `input_cached_tokens` and the like."""
    return sum(count(usage[key]) or 0 for key in usage if side in key and "Cost" not in key) or None


def _attributes(metadata: Record) -> Attributes:
    flat = {k.removeprefix("attributes."): v for k, v in metadata.items() if "attributes." in k}
    return flat | _object(metadata.get("attributes"))


def _object(value: Any) -> Record:
    value = decode_json(decoded(value))
    return value if isinstance(value, dict) else {}


def _required(record: Record, key: str) -> str:
    if not record.get(key):
        raise msgspec.ValidationError(f'a record has no "{key.replace("time", "Time")}"')
    return str(record[key])


def _time(value: Any) -> datetime:
    try:
        time = datetime.fromisoformat(str(value))
    except ValueError:
        raise msgspec.ValidationError(f'"{value}" is not an ISO 8601 time') from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)
