"""A change test's report as Markdown, HTML, CSV, JSON or JUnit."""

from collections.abc import Callable, Iterator
from functools import partial
from io import StringIO
from itertools import chain, groupby
from pathlib import Path
from typing import IO

import msgspec

from evalake.errors import InputError, suggest
from evalake.records import PASSING
from evalake.records.change_tests import ChangeTest
from evalake.reports import text
from evalake.reports.change_test import facts, headline, sections, stamp, subject, suspect_fields
from evalake.reports.diagnoses import (
    CSV_COLUMNS,
    csv_cells,
    diagnoses_in,
    diagnosis_fields,
    diagnosis_of,
)
from evalake.reports.files import replacing, write_csv
from evalake.reports.html import write_html
from evalake.reports.junit import JUnitCase, Outcome, write_junit
from evalake.reports.parts import markdown_part
from evalake.reports.results import FullResult, read_results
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
        subject=subject(test),
        facts=stamp(test),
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
    for case_id, group in groupby(read_results(store, run, brief=True), lambda full: full.case.id):
        results = list(group)
        case, sides = results[0].case, {full.result.variant: full for full in results}
        change, suspect = changes.get(case_id), suspects.get(case_id)
        yield [
            *(case_id, case.title, ", ".join(case.tags)),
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


def _csv_side(full: FullResult | None) -> list[object]:
    if not full:
        return [None] * 4
    result, output = full.result, full.typical.trial.transcript.output
    return [result.label, result.score, output, ", ".join(result.failed_graders)]


def _junit(file: IO[str], test: ChangeTest, store: Store) -> None:
    """It fails exactly when the gate does: a case that failed before too is skipped."""
    outcomes: dict[str | None, Outcome] = {
        None: "passed",
        "blocked": "failure",
        "undecided": "error",
    }
    gate = f"{test.evaluation}.gate"
    rules = [
        JUnitCase(gate, f"rule {rule.rule}", outcomes[rule.effect], rule.detail, rule.detail)
        for rule in (test.rules if test.verdict != "partial" else ())
    ]
    properties = {"test_id": test.test_id, "verdict": test.verdict}
    if test.candidate_summary and test.true_pass_rate is not None:
        properties["pass_rate"] = str(test.candidate_summary.pass_rate)
        properties["true_pass_rate"] = str(test.true_pass_rate)
    suites = {gate: properties, test.evaluation: {}}
    write_junit(file, test.evaluation, suites, chain(rules, _junit_cases(test, store)))


def _junit_cases(test: ChangeTest, store: Store) -> Iterator[JUnitCase]:
    if test.run_id is None:
        return
    regressions = {each.case_id: each for each in test.regressions}
    changes = {each.case_id: each for each in test.changes}
    for result in store.results(store.run(test.run_id), test.candidate.variant):
        case_id, label = result.case_id, result.label
        case = partial(JUnitCase, test.evaluation, case_id, seconds=(result.latency_ms or 0) / 1000)
        change = changes.get(case_id)
        kind, ready = change.kind if change else "same", test.verdict == "ready"
        if suspect := regressions.get(case_id):
            fields, diagnosis = suspect_fields(suspect), diagnosis_of(suspect)
            fields += diagnosis_fields(diagnosis) if diagnosis else []
            body = "\n".join(f"{name}: {value}" for name, value, _ in fields)
            message = f"regressed ({suspect.status})"
            yield case("skipped" if ready else "failure", message, body)
        elif change and kind == "errored":
            yield case("skipped" if ready else "error", change.note)
        elif label in PASSING or kind == "noise":
            yield case()
        else:
            yield case("skipped", f"{label}, and no regression")


_WRITERS: dict[str, Callable[[IO[str], ChangeTest, Store], None]] = {
    "markdown": _markdown,
    "html": _html,
    "csv": _csv,
    "json": _json,
    "junit": _junit,
}
