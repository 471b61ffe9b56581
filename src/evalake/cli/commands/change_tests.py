"""Testing a change, and looking at stored tests."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalake.cli.app import app
from evalake.cli.options import (
    REPORT_DIR,
    AllowProduction,
    Concurrency,
    Environment,
    File,
    Files,
    MaxCost,
    OnlyEvaluation,
    ReportDir,
    Reports,
    Trials,
    report_suffixes,
)
from evalake.cli.output import (
    FAILED,
    PASSED,
    UNDECIDED,
    Json,
    brief,
    exit_with,
    print_json,
    say,
    table,
)
from evalake.cli.progress import showing_progress
from evalake.errors import EvalakeError, InputError

if TYPE_CHECKING:
    from evalake.records.change_tests import ChangeTest

Base = Annotated[
    str | None, typer.Option(metavar="GIT_REF", help="Take production from this commit.")
]
Exports = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Write the report: .md, .html, .csv, .json or .xml (JUnit)."),
]


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


@app.command(epilog="Example: evalake test support.yaml --candidate v2 --export report.html")
def test(
    file: Files,
    candidate: Annotated[
        str | None, _text("V", "By default, the production variant as it stands now.")
    ] = None,
    base: Base = None,
    stage: Annotated[str | None, _text("S", "Only this stage. It cannot ship.")] = None,
    case: Annotated[list[str] | None, _text("ID", "Only this case. It cannot ship.")] = None,
    system_file: Annotated[Path | None, _text("PATH", "Override the system prompt.")] = None,
    model: Annotated[str | None, _text("NAME", "Override the model.")] = None,
    param: Annotated[list[str] | None, _text("KEY=VALUE", "Override a parameter.")] = None,
    commit: Annotated[
        str | None,
        typer.Option("--commit", "--code-sha", metavar="SHA", help="The commit under test."),
    ] = None,
    note: Annotated[str | None, _text("TEXT", "What this change is.")] = None,
    trials: Trials = None,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Carry on an unfinished test of an endpoint.")
    ] = False,
    no_diagnose: Annotated[
        bool, typer.Option("--no-diagnose", help="Do not look for the regressions' causes.")
    ] = False,
    environment: Environment = None,
    allow_production: AllowProduction = False,
    export: Exports = None,
    report: Reports = None,
    report_dir: ReportDir = REPORT_DIR,
    as_json: Json = False,
) -> None:
    """Test a change: production against a candidate, gated.

    Exits 0 when ready, 1 when blocked and 3 when undecided.
    """
    from evalake.api.change_tests import prepare_test
    from evalake.api.runs import load_all
    from evalake.api.terms import Terms
    from evalake.gate.sides import Overrides
    from evalake.parsing.files import read_prompt
    from evalake.reports.change_test_files import format_named

    suffixes = report_suffixes(report, but=("jsonl", "zip"))
    for path in export or ():
        format_named(path.suffix.lstrip("."))
    system = read_prompt(system_file) if system_file else None
    overrides = Overrides(
        system=system, model=model, params=_params(param), commit=commit, note=note
    )
    terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
    # What users' own code prints must not get into the JSON.
    with redirect_stdout(sys.stderr):
        prepared = [
            prepare_test(
                evaluation,
                terms,
                candidate=candidate,
                base=base,
                overrides=overrides,
                stage=stage,
                case_ids=case or (),
                trials=trials,
                resume=resume,
                diagnose=not no_diagnose,
            )
            for evaluation in load_all(file, environment=environment)
        ]
    if export and len(prepared) > 1:
        raise InputError("--export writes one test's report. For a folder, use -r FORMAT.")
    done: list[ChangeTest] = []
    for each in prepared:
        try:
            with showing_progress() as on_progress:
                found = replace(each, terms=terms).start(on_progress)
        except KeyboardInterrupt:
            raise EvalakeError(
                "Interrupted. Every answer so far is kept: run the same test with --resume."
            ) from None
        done.append(found)
        terms = terms.less(found.cost_usd)
        paths = [*(export or ()), *(report_dir / f"{found.test_id}.{end}" for end in suffixes)]
        _present(found, paths, as_json)
    exit_with([(each, exit_code(each)) for each in done], as_json, "tests")


@app.command(epilog="Example: evalake tests support")
def tests(
    evaluation: OnlyEvaluation = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    as_json: Json = False,
) -> None:
    """List the stored change tests, newest first."""
    from evalake.api.change_tests import list_change_tests

    found = list_change_tests(evaluation, limit=limit)
    if as_json:
        return print_json(found)
    if not found.height:
        return say("No change tests yet. Start one with: evalake test FILE")
    columns = ("test_id", "evaluation", "candidate", "stage", "verdict", "summary")
    rows = [(*row[:-1], brief(row[-1], 90)) for row in found.select(columns).iter_rows()]
    return table(("test", "evaluation", "candidate", "stage", "verdict", "why"), rows)


@app.command(epilog="Example: evalake report last --export report.md")
def report(
    test_id: Annotated[
        str, typer.Argument(metavar="TEST_ID", help="An id, last, or an evaluation.")
    ] = "last",
    export: Exports = None,
    as_json: Json = False,
) -> None:
    """Show a stored change test again, or write its report."""
    from evalake.api.change_tests import get_change_test

    found = get_change_test(test_id)
    _present(found, export or (), as_json, show=not export)
    if as_json:
        print_json(found)


@app.command(epilog="Example: evalake diff support.yaml v1 v2")
def diff(
    file: File,
    before: Annotated[
        str | None,
        typer.Argument(help="A variant, a baseline or RUN:VARIANT. Default: stored production."),
    ] = None,
    after: Annotated[
        str | None, typer.Argument(help="Likewise. Default: the production variant as it is now.")
    ] = None,
    base: Annotated[str | None, _text("GIT_REF", "Read BEFORE from this commit.")] = None,
    environment: Environment = None,
    as_json: Json = False,
) -> None:
    """Show what differs between two variants."""
    from evalake.api.diffs import variant_diff
    from evalake.cli.views.change_tests import show_parts
    from evalake.reports.change_test import diff_parts

    changes = variant_diff(file, before, after, base=base, environment=environment)
    if as_json:
        return print_json({"changes": changes})
    return show_parts(diff_parts(changes) or ["No setting differs."])


def exit_code(test: ChangeTest) -> int:
    if test.verdict == "partial":
        return FAILED if test.regressions else PASSED
    return {"ready": PASSED, "blocked": FAILED, "undecided": UNDECIDED}[test.verdict]


def _present(test: ChangeTest, paths: Sequence[Path], as_json: bool, show: bool = True) -> None:
    from evalake.api.change_tests import export_change_test
    from evalake.cli.views.change_tests import show_test

    if show and not as_json:
        show_test(test)
    for path in paths:
        say(f"Wrote {export_change_test(test, path)}", err=as_json)


def _params(given: Sequence[str] | None) -> dict[str, Any] | None:
    """Values are read as in the file: `0.2` is a number, and `null` removes the parameter."""
    from evalake.parsing.yaml import load_yaml, plain

    params = {}
    for each in given or ():
        key, equals, value = each.partition("=")
        if not equals or not key.strip():
            raise InputError(f'--param takes KEY=VALUE, such as temperature=0. Got "{each}".')
        params[key.strip()] = plain(load_yaml(value, f"--param {key}"))
    return params or None
