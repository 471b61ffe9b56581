"""Reading files of traces, and naming the formats that cannot be read."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from evalake.datasets.documents import json_documents
from evalake.datasets.rows import format_of, locate, suffix_of
from evalake.errors import InputError
from evalake.traces.observations import Record, folded, langfuse_trace, scored_trace
from evalake.traces.otlp import Exports
from evalake.traces.spans import Trace

_SUPPORTED = "evalake reads Langfuse JSON exports, and OTLP JSON (GenAI or OpenInference)."
_OTHER_SUFFIXES = {
    ".pb": "OTLP protobuf",
    ".binpb": "OTLP protobuf",
    ".csv": "CSV",
    ".parquet": "Parquet",
}
# The keys that give each away.
_OTHER_FORMATS = {
    "Jaeger JSON": {"traceID", "spans"},
    "a Google ADK eval set": {"eval_cases"},
    "Zipkin JSON": {"traceId", "id", "localEndpoint"},
    "a LangSmith export": {"run_type", "inputs"},
    "the output of OpenTelemetry's console exporter": {"context", "start_time", "attributes"},
}


def read_traces(paths: Sequence[Path]) -> list[Trace]:
    """The traces in files, or in the files of folders. One trace may span several files."""
    exports = Exports()
    traces: dict[str, Record] = {}
    observations: dict[str, list[Any]] = {}
    scores: dict[str | None, list[Any]] = {}
    place = ""
    try:
        for path in _files(paths):
            place = str(path)
            for record in _records(path):
                keys = folded(record)
                whole = folded(keys["trace"]) if isinstance(keys.get("trace"), dict) else keys
                if keys.keys() & {"resourcespans", "batches"}:
                    exports.add(record)
                elif "traceid" in keys and "starttime" in keys and "type" in keys:
                    observations.setdefault(str(keys["traceid"]), []).append(record)
                elif "datatype" in keys and "value" in keys:
                    scores.setdefault(scored_trace(record), []).append(record)
                elif whole.keys() >= {"id", "timestamp"} and whole.keys() & {"tags", "projectid"}:
                    key = str(whole["id"])
                    traces[key] = whole
                    for name, found in (("observations", observations), ("scores", scores)):
                        listed = keys.get(name) or whole.get(name) or []
                        found.setdefault(key, []).extend(msgspec.convert(listed, list[Any]))
                else:
                    raise InputError(f"{path}: this is no trace format that we know. {_SUPPORTED}")
        place = ", ".join(map(str, paths))
        read = exports.traces()
        for key in dict.fromkeys([*traces, *observations]):
            place = f"{', '.join(map(str, paths))}, trace {key}"
            trace = traces.get(key, {"id": key})
            read.append(langfuse_trace(trace, observations.get(key, ()), scores.get(key, ())))
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: cannot read the traces: {error}.") from None
    if not read:
        raise InputError(f"{place}: there are no traces in it. {_SUPPORTED}")
    return read


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := sorted(p for p in path.rglob("*") if format_of(p.name) in ("json", "jsonl")):
            yield from found
        else:
            raise InputError(f"{path}: there is no .json or .jsonl file in this folder.")


def _records(path: Path) -> Iterator[Record]:
    if other := _OTHER_SUFFIXES.get(suffix_of(path.name)):
        raise InputError(f"{path} is {other}, which cannot be imported. {_SUPPORTED}")
    documents = json_documents(locate(str(path), Path()))
    for record in chain.from_iterable(map(_flatten, documents)):
        if not isinstance(record, dict):
            raise InputError(f"{path}: this is no trace format that we know. {_SUPPORTED}")
        for name, keys in _OTHER_FORMATS.items():
            if keys <= record.keys():
                raise InputError(f"{path} is {name}, which cannot be imported. {_SUPPORTED}")
        yield record


def _flatten(document: Any) -> Iterator[Any]:
    """The records of lists, of pages of an API, and of Tempo's wrapper."""
    if isinstance(document, dict) and isinstance(document.get("data"), list):
        document = document["data"]
    if isinstance(document, list):
        for item in document:
            yield from _flatten(item)
        return
    inner = document.get("trace") if isinstance(document, dict) else None
    yield inner if isinstance(inner, dict) and "resourceSpans" in inner else document
