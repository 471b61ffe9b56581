"""The command that shows evalake at work on a sample."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalake.cli.app import app
from evalake.cli.output import Json, print_json, say, style_of

if TYPE_CHECKING:
    from evalake.records.change_tests import ChangeTest

ABOUT = "The support bot is a small program of ours, not a model: no key, no network, real runs."
NEXT = {
    "evalake dashboard": "trends, the matrix, and why each case failed",
    "evalake test support --candidate v2": "again, once prompts/v2.md has the fix",
    "evalake init ../my-evals": "a workspace for your own product",
}


@app.command(epilog="Example: evalake demo")
def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="DIR", help="Default: here when it is empty, else evalake-demo."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Set up a sample support bot, and catch a regression in it. It needs no key or network."""
    from evalake.demo.history import run_demo
    from evalake.demo.workspaces import sample_workspace

    workspace = sample_workspace(folder)
    test = run_demo(workspace)
    place = os.path.relpath(workspace.root) if folder is None else str(folder)
    steps = NEXT if place == "." else {f"cd {shlex.quote(place)}": "the sample workspace", **NEXT}
    if as_json:
        shown = ("test_id", "run_id", "verdict", "summary", "regressions")
        found = {name: getattr(test, name) for name in shown}
        return print_json(found | {"workspace": workspace.root, "about": ABOUT, "next": [*steps]})
    say(f"{ABOUT}\nIs v2 of its prompt safe to ship?\n", "dim")
    _show(test)
    say("\nTry next", "bold")
    return say("\n".join(f"  {command:<37} # {why}" for command, why in steps.items()))


def _show(test: ChangeTest) -> None:
    from evalake.cli.views.change_tests import show_parts
    from evalake.reports import wording
    from evalake.reports.change_test import sections

    say(f"{test.verdict.upper()}: {test.summary}", f"bold {style_of(test.verdict)}")
    for summary in filter(None, (test.production_summary, test.candidate_summary)):
        say(f"  {summary.variant}: {wording.passes(summary)} passed")
    for section in sections(test, cards=2, rows=10):
        if section.title in ("Regressions", "Diagnosis", "Cleared as noise"):
            say(f"\n{section.title}", "bold underline")
            show_parts(section.parts)
