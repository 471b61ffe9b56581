"""`evalake behaviour`."""

from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import Against, RunName
from evalake.cli.output import PASSED, UNDECIDED, Json, print_json, say


@app.command()
def behaviour(
    run: RunName,
    baseline: Against,
    every_line: Annotated[
        bool, typer.Option("--all", help="List the cases that moved on unflagged lines too.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Compare how two stored columns behaved: calls, questions, refusals, writes. Makes no calls.

    A flag is no failure. Exits 3 when the two have answered no case in common.

    \b
    evalake behaviour last --baseline production
    evalake behaviour last:v2 --baseline last:v1 --all
    """
    from evalake.api import behaviour as api
    from evalake.cli.views.change_tests import show_sections
    from evalake.reports.behaviour import behaviour_sections

    compared = api.behaviour(run, baseline)
    if as_json:
        print_json(compared)
    else:
        say(f"{run} against {baseline}", "bold")
        notes = [] if compared.cases else ["The two have answered no case in common."]
        sections = behaviour_sections(compared, ("baseline", "candidate"), every_line=every_line)
        show_sections([*notes, *compared.warnings], sections)
    raise typer.Exit(PASSED if compared.cases else UNDECIDED)
