"""A matrix or a run as one HTML page. Its script draws only the rows and the cell on show."""

from collections.abc import Iterator
from itertools import groupby
from typing import IO, Any

import msgspec
import polars as pl

from evalake.comparison.matrix import Matrix
from evalake.comparison.summaries import PLAIN_RULE
from evalake.comparison.views import FILTERS
from evalake.records import Case, GradedTrial, Run
from evalake.reports import wording
from evalake.reports.html import write_html
from evalake.reports.results import read_results
from evalake.reports.text import cut, plural

# The characters that answers share, so that a big run still gives a page that opens at once.
_TEXT_BUDGET = 20_000_000
_SHORTEST, _LONGEST = 300, 20_000
_SHOWN_ELSEWHERE = ("id", "title", "tags", "output", "messages", "trace")

_encode = msgspec.json.Encoder(enc_hook=str).encode


def write_page(file: IO[str], matrix: Matrix, run: Run | None = None) -> None:
    """With `run`, the page is that run's report, and adds its graders."""
    # Where each column's trials, and its baseline's, are found: a run and a variant.
    sources = [
        [[c.run_id, c.variant], c.change and [c.change.baseline_run_id, c.change.baseline_variant]]
        for c in matrix.columns
    ]
    wanted = {(side[0], side[1]) for sides in sources for side in sides if side}
    trials = matrix.all_cells.select(pl.col("trials").mean().fill_null(1)).item()
    share = _TEXT_BUDGET / max(1, matrix.total * len(wanted) * trials)
    limit = int(min(max(share, _SHORTEST), _LONGEST))
    setup = {
        "columns": [
            {"name": c.column, "baseline": c.change and c.change.baseline, "sources": sides}
            for c, sides in zip(matrix.columns, sources, strict=True)
        ],
        "filters": list(FILTERS),
        "signs": wording.SIGNS | wording.ARROWS,
    }
    write_html(
        file,
        "matrix.html",
        matrix=matrix,
        run=run,
        wording=wording,
        rule=PLAIN_RULE,
        setup=_json(setup),
        rows=map(_json, _rows(matrix)),
        details=_details(matrix, wanted, limit),
    )


def _json(value: object) -> str:
    """JSON that is safe inside a script element: with no `<`, nothing can end the element."""
    return _encode(value).replace(b"<", rb"\u003c").decode()


def _rows(matrix: Matrix) -> Iterator[list[object]]:
    fields = ("label", "score", "change", "detail", "delta")
    bits = pl.sum_horizontal(pl.col(name) * (1 << bit) for bit, name in enumerate(FILTERS))
    extras = matrix.matching.select("rank", filters=bits).iter_rows()
    for row, (rank, filters) in zip(matrix.iter_rows(paged=False), extras, strict=True):
        cells = [
            cell
            and [*(cell[f] for f in fields), int(bool(cell["flaky"])), int(cell["case_changed"])]
            for cell in row["cells"]
        ]
        yield [row["case_id"], row["title"], row["tags"], rank, filters, cells]


def _details(matrix: Matrix, wanted: set[tuple[str, str]], limit: int) -> Iterator[tuple[str, str]]:
    """Per run and case, an element's id and its JSON: the case's fields, and trials by variant."""
    places = {case_id: place for place, case_id in enumerate(matrix.matching["case_id"])}
    for run_id in sorted({run_id for run_id, _ in wanted}):
        variants = [variant for of, variant in wanted if of == run_id]
        only = variants[0] if len(variants) == 1 else None
        stream = read_results(matrix.store, matrix.store.run(run_id), only, places)
        for case_id, group in groupby(stream, lambda full: full.case.id):
            results = [full for full in group if full.result.variant in variants]
            if not results:
                continue
            case = results[0].case
            trials = [
                [full.result.variant, [_trial(case, each, limit) for each in full.trials]]
                for full in results
            ]
            fields = [
                [name, _text(value, limit)]
                for name, value in case.fields.items()
                if name not in _SHOWN_ELSEWHERE and value not in (None, "")
            ]
            yield f"{run_id}/{places[case_id]}", _json([fields, trials])


def _trial(case: Case, graded: GradedTrial, limit: int) -> list[object]:
    transcript = graded.trial.transcript
    extras: dict[str, Any] = {"error": transcript.error and cut(transcript.error, limit)}
    said = [m for m in transcript.messages if m.role in ("user", "assistant") and m.content]
    # A single question is already among the case's fields.
    if case.get("messages") or not case.fields.keys() - _SHOWN_ELSEWHERE or len(said) > 2:
        earlier = said[:-1] if said and said[-1].content == transcript.output else said
        extras["messages"] = _within([(m.role, m.content) for m in earlier], "message", limit)
    calls = [
        (call.name, f"{_text(call.arguments, limit)} → {_outcome(call.error, call.result, limit)}")
        for call in transcript.tool_calls or ()
    ]
    extras["calls"] = _within(calls, "tool call", limit)
    return [
        graded.label,
        graded.score,
        transcript.output and cut(transcript.output, limit),
        None if transcript.latency_ms is None else round(transcript.latency_ms),
        [
            [g.grader, g.status, g.score, cut(g.reason, limit), int(g.source == "judge")]
            for g in graded.grades
        ],
        {name: value for name, value in extras.items() if value},
    ]


def _outcome(error: str | None, result: object, limit: int) -> str:
    return f"error: {error}" if error else "no result" if result is None else _text(result, limit)


def _within(items: list[tuple[str, str]], noun: str, limit: int) -> list[tuple[str, str]]:
    """Named texts, cut to share the room of two answers."""
    each = max(2 * limit // max(len(items), 1), 100)
    kept = [(name, cut(body, each)) for name, body in items[: 2 * limit // each]]
    left_out = len(items) - len(kept)
    return [*kept, ("…", f"[{plural(left_out, f'more {noun}')}]")] if left_out else kept


def _text(value: object, limit: int) -> str:
    return cut(value if isinstance(value, str) else _encode(value).decode(), limit)
