"""Reading files of traces, and naming the formats that cannot be read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import msgspec

from evalake.datasets.documents import json_documents
from evalake.datasets.rows import format_of, locate, suffix_of
from evalake.errors import InputError
from evalake.parsing.shelf import Shelf
from evalake.traces.observations import Record, folded, langfuse_trace, scored_trace
from evalake.traces.otlp import exported_spans, otlp_trace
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


_Part = tuple[tuple[Literal["span", "trace", "observation", "score"], str], Any]
"""What a record is and the id of its trace, and then the record."""


def read_traces(paths: Sequence[Path]) -> Iterator[Trace]:
    """The traces in files, or in the files of folders, one at a time.

    One trace may span several files, so all of them are read before the first is given.
    """
    shelf = Shelf(chain.from_iterable(map(_parts, _files(paths))), "traces")
    place = ", ".join(map(str, paths))
    if all(kind == "score" for kind, _ in shelf):
        raise InputError(f"{place}: there are no traces in it. {_SUPPORTED}")

    def ids(wanted: str) -> Iterator[str]:
        return (key for kind, key in shelf if kind == wanted)

    for key in ids("span"):
        yield otlp_trace(shelf.read_all(("span", key)))
    for key in dict.fromkeys(chain(ids("trace"), ids("observation"))):
        *_, whole = {"id": key}, *shelf.read_all(("trace", key))
        observations, scores = shelf.read_all(("observation", key)), shelf.read_all(("score", key))
        with _reading(f"{place}, trace {key}"):
            trace = langfuse_trace(whole, observations, scores)
        yield trace


def _parts(path: Path) -> Iterator[_Part]:
    with _reading(str(path)):
        for record in _records(path):
            keys = folded(record)
            whole = folded(keys["trace"]) if isinstance(keys.get("trace"), dict) else keys
            if keys.keys() & {"resourcespans", "batches"}:
                yield from ((("span", each.trace_id), each) for each in exported_spans(record))
            elif "traceid" in keys and "starttime" in keys and "type" in keys:
                yield ("observation", str(keys["traceid"])), record
            elif "datatype" in keys and "value" in keys:
                if key := scored_trace(record):
                    yield ("score", key), record
            elif whole.keys() >= {"id", "timestamp"} and whole.keys() & {"tags", "projectid"}:
                key = str(whole["id"])
                yield ("trace", key), whole
                for kind in "observation", "score":
                    listed = keys.get(f"{kind}s") or whole.get(f"{kind}s") or []
                    yield from (((kind, key), each) for each in msgspec.convert(listed, list[Any]))
            else:
                raise InputError(f"{path}: this is no trace format that we know. {_SUPPORTED}")


@contextmanager
def _reading(place: str) -> Iterator[None]:
    try:
        yield
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: cannot read the traces: {error}.") from None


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
