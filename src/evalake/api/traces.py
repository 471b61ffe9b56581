"""Production traces become a dataset."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from evalake.api.common import WorkspaceLike
from evalake.api.datasets import dataset_path
from evalake.datasets import append_rows
from evalake.datasets.rows import format_of
from evalake.errors import InputError
from evalake.parsing.secrets import redact
from evalake.parsing.settings import build
from evalake.records import now
from evalake.traces.cases import draft_case, transcript_case
from evalake.traces.exchanges import Exchange, exchanges
from evalake.traces.files import read_traces
from evalake.traces.spans import Selection, Trace

MAX_DAYS = 3_650

Kind = Literal["cases", "transcripts"]


class TraceSummary(Struct, kw_only=True):
    trace_id: str
    name: str
    spans: int
    question: str | None
    reply: str | None
    tool_calls: list[str]
    flags: list[str]


class Imported(Struct, kw_only=True):
    """The traces that were found, and what became of them."""

    found: int = 0
    traces: list[TraceSummary]
    records: list[dict[str, Any]]
    """The dataset's records: one for each trace that is not `without_input`."""
    without_input: list[str]
    """Traces that cannot be draft cases, since they do not record what the user asked."""
    path: str | None = None
    added: int = 0
    skipped: int = 0
    """Traces that the dataset already had."""


def import_traces(
    files: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    kind: str = "cases",
    only: str | None = None,
    below: float = 0.5,
    score: str | None = None,
    limit: int | None = None,
    keep: int | None = None,
    workspace: WorkspaceLike = None,
) -> Imported:
    """Read Langfuse exports and OTLP files, and append them to the dataset `out` if one is named.

    `kind` is `cases` (drafts) or `transcripts`. `only` is `flagged`, `errors` or `low_scores`.
    With `keep`, the result holds only that many traces and their records, however many are saved.
    """
    selection, shape, path = _options(only, below, score, kind, out, workspace)
    if limit is not None and limit < 1:
        raise InputError("limit must be at least 1.")
    named = [files] if isinstance(files, str | Path) else files
    paths = [Path(each) if workspace is None else dataset_path(each, workspace) for each in named]
    traces = islice(filter(selection.keeps, read_traces(paths)), limit)
    return _convert(traces, selection, shape, path, keep)


def import_langfuse(
    *,
    region: str | None = None,
    url: str | None = None,
    keys: tuple[str, str] | None = None,
    trace_ids: Sequence[str] = (),
    days: float = 7,
    out: str | Path | None = None,
    kind: str = "cases",
    only: str | None = None,
    below: float = 0.5,
    score: str | None = None,
    limit: int = 50,
    workspace: WorkspaceLike = None,
) -> Imported:
    """Like `import_traces`, from a Langfuse project: its recent traces, or those named.

    Without `keys` (public, secret), they are read from LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.
    """
    from evalake.traces.langfuse import Langfuse, base_url

    selection, shape, path = _options(only, below, score, kind, out, workspace)
    if not 0 < days <= MAX_DAYS or limit < 1:
        raise InputError(f"days must be above 0 and at most {MAX_DAYS:,}, and limit at least 1.")
    with Langfuse(base_url(region, url), keys) as langfuse:
        if trace_ids:
            traces = langfuse.by_id(trace_ids)
        else:
            traces = langfuse.recent(selection, now() - timedelta(days=days), limit)
    return _convert(traces, selection, shape, path)


class _Shape(Struct):
    kind: Kind


def _options(
    only: str | None,
    below: float,
    score: str | None,
    kind: str,
    out: str | Path | None,
    workspace: WorkspaceLike,
) -> tuple[Selection, Kind, Path | None]:
    """Checked before anything is fetched."""
    path = None if out is None else dataset_path(out, workspace)
    if path and (format_of(path.name) != "jsonl" or path.suffix.lower() == ".gz"):
        raise InputError(f"{path}: traces are written as JSONL. Name a .jsonl file.")
    selection = build(Selection, {"only": only, "below": below, "score": score})
    return selection, build(_Shape, {"kind": kind}).kind, path


def _convert(
    traces: Iterable[Trace],
    selection: Selection,
    kind: Kind,
    path: Path | None,
    keep: int | None = None,
) -> Imported:
    imported = Imported(traces=[], records=[], without_input=[])

    def records() -> Iterator[dict[str, Any]]:
        for trace in traces:
            happened, flags = exchanges(trace), selection.flags(trace)
            record = redact(
                (draft_case if kind == "cases" else transcript_case)(trace, happened, flags)
            )
            imported.found += 1
            if keep is None or imported.found <= keep:
                imported.traces.append(_summary(trace, happened, flags))
                imported.records += [] if record is None else [record]
            if record is None:
                imported.without_input.append(trace.id)
            else:
                yield record

    if path is None:
        deque(records(), maxlen=0)
    else:
        added = append_rows(path, records(), skip_known=True)
        imported.path, imported.added, imported.skipped = added.path, added.added, added.skipped
    return redact(imported)


def _summary(trace: Trace, happened: list[Exchange], flags: list[str]) -> TraceSummary:
    return TraceSummary(
        trace_id=trace.id,
        name=trace.name,
        spans=len(trace.spans),
        question=happened[0].question,
        reply=happened[-1].reply,
        tool_calls=[call.name for each in happened for call, _ in each.calls],
        flags=flags,
    )
