"""A change test's report as Markdown, HTML, CSV, JSON or JUnit."""

from collections.abc import Callable, Iterator
from io import StringIO
from pathlib import Path
from typing import IO

import msgspec

from evalake.errors import InputError, suggest
from evalake.records import PASSING, GradedTrial, Result
from evalake.records.change_tests import ChangeTest
from evalake.reports import text
from evalake.reports.change_test import facts, headline, sections, suspect_fields
from evalake.reports.diagnoses import (
    CSV_COLUMNS,
    csv_cells,
    diagnoses_in,
    diagnosis_fields,
    diagnosis_of,
)
from evalake.reports.files import replacing, write_csv
from evalake.reports.html import write_html
from evalake.reports.junit import JUnitCase, JUnitSuite, Outcome, write_junit
from evalake.reports.parts import markdown_part
from evalake.storage.store import Store

SUFFIXES = {"markdown": "md", "html": "html", "csv": "csv", "json": "json", "junit": "xml"}


def format_named(name: str) -> str:
    """The format that a name or a file's suffix stands for."""
    for format, suffix in SUFFIXES.items():
        if name.strip().lower() in (format, suffix):
            return format
    raise InputError(f'Unknown report format "{name}". {suggest(name, SUFFIXES)}')


def render(test: ChangeTest, format: str, store: Store) -> str:
    file = StringIO()
    _WRITERS[format_named(format)](file, test, store)
    return file.getvalue()


def export(test: ChangeTest, path: Path, store: Store) -> None:
    write = _WRITERS[format_named(path.suffix.lstrip("."))]
    with replacing(path) as file:
        write(file, test, store)


def _markdown(file: IO[str], test: ChangeTest, store: Store) -> None:
    inert = text.markdown
    file.write(f"# {inert(headline(test))}\n\n{inert(test.summary)}\n\n")
    file.write(" · ".join(map(inert, facts(test))) + "\n\n")
    file.writelines(f"> {inert(warning)}\n\n" for warning in test.warnings)
    for section in sections(test, cards=20, rows=100):
        file.write(f"## {section.title}\n\n")
        file.writelines(map(markdown_part, section.parts))


def _html(file: IO[str], test: ChangeTest, store: Store) -> None:
    write_html(
        file,
        "change_test.html",
        test=test,
        headline=headline(test),
        facts=facts(test),
        sections=sections(test, cards=200, rows=1_000, every_line=True),
    )


def _json(file: IO[str], test: ChangeTest, store: Store) -> None:
    file.write(msgspec.json.format(msgspec.json.encode(test)).decode() + "\n")


def _csv(file: IO[str], test: ChangeTest, store: Store) -> None:
    header = ["case_id", "title", "tags", "change", "status", "flaky", "note", *CSV_COLUMNS]
    header += [
        f"{side}_{name}"
        for side in ("production", "candidate")
        for name in ("label", "score", "output", "failed_graders")
    ]
    write_csv(file, header, _csv_rows(test, store))


def _csv_rows(test: ChangeTest, store: Store) -> Iterator[list[object]]:
    if test.run_id is None or test.production is None:
        return
    run = store.run(test.run_id)
    changes = {each.case_id: each for each in test.changes}
    suspects = {each.case_id: each for each in (*test.regressions, *test.noise)}
    diagnoses = {each.case_id: each for each in diagnoses_in(test)}
    listed = store.scan("cases", run).select("case_id", "title", "tags").collect()
    cases = {case_id: [case_id, title, ", ".join(tags)] for case_id, title, tags in listed.rows()}
    for page in store.graded(run):
        cells: dict[str, dict[str, list[GradedTrial]]] = {}
        for each in page:
            cells.setdefault(each.trial.case_id, {}).setdefault(each.trial.variant, []).append(each)
        for case_id, sides in cells.items():
            change, suspect = changes.get(case_id), suspects.get(case_id)
            yield [
                *cases[case_id],
                change.kind if change else "same",
                suspect and suspect.status,
                bool(change and change.flaky),
                change and change.note,
                *csv_cells(diagnoses.get(case_id)),
                *_csv_side(sides.get(test.production.variant)),
                *_csv_side(sides.get(test.candidate.variant)),
            ]
    for deleted in (each for each in test.changes if each.kind == "deleted"):
        yield [deleted.case_id, deleted.title, None, deleted.kind, *[None] * 16]


def _csv_side(graded: list[GradedTrial] | None) -> list[object]:
    if not graded:
        return [None] * 4
    result = Result.of(graded)
    typical = next((each for each in graded if each.label == result.label), graded[0])
    output = typical.trial.transcript.output
    return [result.label, result.score, output, ", ".join(result.failed_graders)]


def _junit(file: IO[str], test: ChangeTest, store: Store) -> None:
    """It fails exactly when the gate does: a case that failed before too is skipped."""
    outcomes: dict[str | None, Outcome] = {
        None: "passed",
        "blocked": "failure",
        "undecided": "error",
    }
    rules = [
        JUnitCase(f"rule {rule.rule}", outcomes[rule.effect], rule.detail, rule.detail)
        for rule in (test.rules if test.verdict != "partial" else ())
    ]
    properties = {"test_id": test.test_id, "verdict": test.verdict}
    if test.candidate_summary and test.true_pass_rate is not None:
        properties["pass_rate"] = str(test.candidate_summary.pass_rate)
        properties["true_pass_rate"] = str(test.true_pass_rate)
    suites = [
        JUnitSuite(f"{test.evaluation}.gate", rules, properties),
        JUnitSuite(test.evaluation, _junit_cases(test, store)),
    ]
    write_junit(file, test.evaluation, suites)


def _junit_cases(test: ChangeTest, store: Store) -> Iterator[JUnitCase]:
    if test.run_id is None:
        return
    regressions = {each.case_id: each for each in test.regressions}
    changes = {each.case_id: each for each in test.changes}
    results = store.scan("results", store.run(test.run_id))
    rows = results.select("variant", "case_id", "label", "latency_ms").collect().iter_rows()
    for variant, case_id, label, latency_ms in rows:
        if variant != test.candidate.variant:
            continue
        change, seconds = changes.get(case_id), (latency_ms or 0) / 1000
        kind, ready = change.kind if change else "same", test.verdict == "ready"
        if suspect := regressions.get(case_id):
            fields, diagnosis = suspect_fields(suspect), diagnosis_of(suspect)
            fields += diagnosis_fields(diagnosis) if diagnosis else []
            body = "\n".join(f"{name}: {value}" for name, value, _ in fields)
            message = f"regressed ({suspect.status})"
            yield JUnitCase(case_id, "skipped" if ready else "failure", message, body, seconds)
        elif change and kind == "errored":
            yield JUnitCase(case_id, "skipped" if ready else "error", change.note, "", seconds)
        elif label in PASSING or kind == "noise":
            yield JUnitCase(case_id, seconds=seconds)
        else:
            yield JUnitCase(case_id, "skipped", f"{label}, and no regression", "", seconds)


_WRITERS: dict[str, Callable[[IO[str], ChangeTest, Store], None]] = {
    "markdown": _markdown,
    "html": _html,
    "csv": _csv,
    "json": _json,
    "junit": _junit,
}
