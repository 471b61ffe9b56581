"""A run as HTML, JSON, JSON lines, JUnit, Markdown, CSV, or a ZIP of them all."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import IO, Any
from zipfile import ZipFile

import msgspec
import polars as pl

from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.comparison.columns import choose_columns
from evalake.comparison.matrix import Matrix, build_matrix
from evalake.comparison.views import View
from evalake.records import Label, Run
from evalake.reports import files, junit, matrices, text, wording
from evalake.reports.matrix_page import write_page
from evalake.reports.results import FullResult, read_results
from evalake.reports.text import markdown, markdown_header, markdown_row
from evalake.storage.names import Selection
from evalake.storage.store import Store

_ZIPPED = ("report.html", "report.json", "junit.xml", "report.md", "results.csv")
_SPREADSHEET_CELL = 32_000  # Excel breaks the row at a cell of more than 32,767 characters
_PROBLEMS_LISTED = 100
_OUTCOMES: dict[Label, junit.Outcome] = {
    "pass": "passed",
    "warn": "passed",
    "fail": "failure",
    "errored": "error",
    "not_evaluated": "skipped",
}


def write_html(file: IO[str], store: Store, selection: Selection) -> None:
    write_page(file, _matrix(store, selection), _narrowed(selection))


def write_json(file: IO[str], store: Store, selection: Selection) -> None:
    head = {"schema_version": 1, "summary": _narrowed(selection)}
    files.write_json(file, head, "results", map(_document, _results(store, selection)))


def write_jsonl(file: IO[str], store: Store, selection: Selection) -> None:
    for full in _results(store, selection):
        file.write(msgspec.json.encode(_document(full)).decode() + "\n")


def write_csv(file: IO[str], store: Store, selection: Selection) -> None:
    def row(full: FullResult) -> list[object]:
        result, transcript = full.result, full.typical.trial.transcript
        grades = "\n".join(map(wording.grade_line, full.typical.grades))
        texts = (transcript.output, transcript.error, grades)
        return [
            *(result.case_id, full.case.title, ", ".join(result.tags), result.variant),
            *(result.label, result.score, result.flaky, result.trials, result.passed_trials),
            *(each and text.cut(each, _SPREADSHEET_CELL) for each in texts),
            *(result.latency_ms, result.tokens, result.cost_usd),
        ]

    header = (
        *("case_id", "title", "tags", "variant", "label", "score", "flaky", "trials"),
        *("passed_trials", "output", "error", "grades", "latency_ms", "tokens", "cost_usd"),
    )
    files.write_csv(file, header, map(row, _results(store, selection, brief=True)))


def write_junit(file: IO[str], store: Store, selection: Selection) -> None:
    def case(full: FullResult) -> junit.JUnitCase:
        result, problems = full.result, full.problems
        lines = list(problems)
        if result.trials > 1 and (problems or result.flaky):
            lines.append(f"{result.passed_trials} of {result.trials} trials passed.")
        if problems and (output := full.typical.trial.transcript.output):
            lines.append(f"\nAnswer:\n{text.cut(output, 1000)}")
        return junit.JUnitCase(
            suite=f"{run.evaluation}.{result.variant}",
            name=f"{result.case_id} [{result.variant}]",
            outcome=_OUTCOMES[result.label],
            message=problems[0] if problems else "",
            text="\n".join(lines),
            seconds=(result.latency_ms or 0) / 1000,
        )

    run = _narrowed(selection)
    about = {"run_id": run.run_id, "environment": run.environment, "commit": run.commit}
    properties = {name: value for name, value in about.items() if value}
    properties |= {f"warning {n}": warning for n, warning in enumerate(run.warnings, 1)}
    suites = {f"{run.evaluation}.{each.variant}": properties for each in run.variants}
    cases = map(case, _results(store, selection, brief=True))
    junit.write_junit(file, run.evaluation, suites, cases)


def write_markdown(file: IO[str], store: Store, selection: Selection) -> None:
    run, matrix = _narrowed(selection), _matrix(store, selection)
    file.write(f"# {markdown(run.evaluation)}\n\n{markdown(', '.join(wording.facts(run)))}\n\n")
    file.writelines(matrices.markdown_summary(matrix))
    file.write(
        "\n## Graders\n\n"
        + markdown_header("Grader", *(markdown(c.column) for c in matrix.columns))
    )
    graders, more = wording.grader_rows(run)
    for grader, source, summaries in graders:
        name = markdown(wording.grader_name(grader, source))
        file.write(markdown_row(name, *map(wording.grader_text, summaries)))
    if more:
        file.write(f"\nThese are the {len(graders)} most used.\n")
    file.writelines(_markdown_problems(store, selection, matrix))
    file.writelines(matrices.markdown_cases(matrix))


def write_zip(file: IO[bytes], store: Store, selection: Selection) -> None:
    with ZipFile(file, "w") as archive:
        for name in _ZIPPED:
            with files.zipping(archive, name) as member:
                WRITERS[PurePath(name).suffix](member, store, selection)


def _document(full: FullResult) -> dict[str, Any]:
    trials = [
        {
            "trial": each.trial.trial,
            "label": each.label,
            "score": each.score,
            "transcript": each.trial.transcript,
            "grades": [msgspec.structs.asdict(grade) for grade in each.grades],
        }
        for each in full.trials
    ]
    about = {"title": full.case.title, "case": full.case.fields, "trials": trials}
    return msgspec.structs.asdict(full.result) | about


def _markdown_problems(store: Store, selection: Selection, matrix: Matrix) -> Iterator[str]:
    # The columns of one run are named by their variants.
    labels = matrix.all_cells.select("case_id", "label", variant="column")
    bad = labels.filter(pl.col("label").is_in(["fail", "errored"]))
    if not bad.height:
        return
    yield "\n## Failed and errored\n\n" + markdown_header(
        "Case", "Variant", "Label", "Why", "Answer"
    )
    # The first few of every variant, so that one broken variant does not fill the list.
    listed = bad.sort(pl.int_range(pl.len()).over("variant"), "variant")
    keys = set(listed.head(_PROBLEMS_LISTED).select("case_id", "variant").iter_rows())
    case_ids = {case_id for case_id, _ in keys}
    for full in read_results(store, selection.run, selection.variant, case_ids, brief=True):
        if (key := (full.result.case_id, full.result.variant)) in keys:
            why, answer = "; ".join(full.problems), full.typical.trial.transcript.output or ""
            cells = (*key, full.result.label, text.cut(why, 300), text.cut(answer, 200))
            yield markdown_row(*map(markdown, cells))
    if bad.height > len(keys):
        yield f"\nAnd {bad.height - len(keys):,} more. The other formats hold them all.\n"


def _narrowed(selection: Selection) -> Run:
    """The manifest, with only the variants that were chosen."""
    chosen = [each for each in selection.run.variants if selection.variant in (None, each.variant)]
    return msgspec.structs.replace(selection.run, variants=chosen)


def _matrix(store: Store, selection: Selection) -> Matrix:
    return build_matrix(store, choose_columns(store, [selection], None), View(), DEFAULT_THRESHOLD)


def _results(store: Store, selection: Selection, brief: bool = False) -> Iterator[FullResult]:
    return read_results(store, selection.run, selection.variant, brief=brief)


WRITERS: dict[str, Callable[[IO[Any], Store, Selection], None]] = {
    ".html": write_html,
    ".json": write_json,
    ".jsonl": write_jsonl,
    ".xml": write_junit,
    ".md": write_markdown,
    ".csv": write_csv,
}
