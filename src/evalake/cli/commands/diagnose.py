"""Finding why cases fail, and applying a fix."""

from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import AllowProduction, Cases, Concurrency, MaxCost
from evalake.cli.output import UNDECIDED, Json, print_json, say
from evalake.cli.progress import showing_progress
from evalake.reports import text


@app.command(epilog="Example: evalake diagnose last --case late-return")
def diagnose(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TEST_ID | RUN", help="A change test, or a run with :VARIANT for one column."
        ),
    ] = "last",
    case: Cases = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="What passes the cases. By default, production."),
    ] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="MODEL", help="Who gives opinions. By default, the judge.")
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Most trials and votes. By default 500 + 2 a case."),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Start afresh, reusing no diagnosis, trial or vote.")
    ] = False,
    every_case: Annotated[
        bool, typer.Option("--every-case", help="Try each fix on every case, not on a sample.")
    ] = False,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    allow_production: AllowProduction = False,
    as_json: Json = False,
) -> None:
    """Find why cases fail, by experiment where one can decide, and propose fixes.

    It changes no file and no verdict. Exits 3 when it was cut short.
    """
    from evalake.api import diagnoses
    from evalake.cli.views.change_tests import show_parts
    from evalake.reports.diagnoses import diagnosis_parts, true_rate

    with showing_progress() as on_progress:
        found = diagnoses.diagnose(
            target,
            case_ids=case or (),
            baseline=baseline,
            judge=judge,
            budget=budget,
            again=again,
            every_case=every_case or None,
            allow_production=allow_production,
            max_cost=max_cost,
            concurrency=concurrency,
            on_progress=on_progress,
        )
    left = sum(not each.finished for each in found.diagnoses)
    if as_json:
        print_json(found)
    elif not found.diagnoses:
        say(f"No case fails on {found.variant} in {found.test_id or found.run_id}.")
    else:
        cases = text.plural(len(found.diagnoses), "case")
        say(f"Diagnosed {cases} of {found.variant} in {found.test_id or found.run_id}.\n", "bold")
        show_parts(diagnosis_parts(found.diagnoses, cards=20, rows=50))
        say(f"\n{true_rate(found.pass_rate, found.true_pass_rate, found.setup_failures)}")
        if found.calls:
            price = "" if found.cost_usd is None else f" for {text.cost(found.cost_usd)}"
            say(f"Diagnosis of this run has made {text.plural(found.calls, 'call')}{price}.")
        if left:
            say(f"Cut short, {text.plural(left, 'case')} left. Run it again to carry on.", "yellow")
    if left:
        raise typer.Exit(UNDECIDED)


@app.command(epilog="Example: evalake fix diagnosis-20270104-211558-2d5405-1")
def fix(
    diagnosis_id: Annotated[
        str, typer.Argument(metavar="DIAGNOSIS_ID", help="From evalake test or evalake diagnose.")
    ],
    as_json: Json = False,
) -> None:
    """Apply a diagnosis's fix to the prompt file, the variant or the case.

    It refuses when the file has changed since the diagnosis.
    """
    from evalake.api.fixes import apply_fix

    applied = apply_fix(diagnosis_id)
    if as_json:
        return print_json(applied)
    say(f"Changed {', '.join(applied.files)}. {applied.fix.summary}")
    if applied.fix.status != "confirmed":
        say(f"This fix is not confirmed. {applied.fix.detail}", "yellow")
    return say("Test the whole suite again before you ship it.")
