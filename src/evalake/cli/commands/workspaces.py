"""Commands that make a workspace, and help to write its files."""

from pathlib import Path
from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import Environment
from evalake.cli.output import Json, print_json, say, warn
from evalake.reports.text import plural


@app.command(epilog="Example: evalake init evals")
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to make it.")] = Path(),
    as_json: Json = False,
) -> None:
    """Start a workspace, with an evaluation that runs as it is."""
    from evalake.demo.workspaces import STARTER_FILE, starter_workspace

    made = starter_workspace(folder)
    if as_json:
        return print_json({"files": made})
    for path in made:
        say(f"Made {path}")
    return say(f"\nNext: evalake run {folder / STARTER_FILE}")


@app.command(epilog="Example: evalake validate support.yaml")
def validate(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file, a name or a folder.")] = ".",
    environment: Environment = None,
    as_json: Json = False,
) -> None:
    """Check evaluation files and their datasets. It makes no call and needs no key."""
    from evalake.api.runs import load_all, prepare
    from evalake.runner.config import RunConfig

    prepared = [
        prepare(each, RunConfig(), calls=False) for each in load_all(file, environment=environment)
    ]
    for each in prepared:
        warn(each.plan.evaluation.grading.warnings, err=True)
    valid = {each.plan.evaluation.source.name: len(each.plan.cases) for each in prepared}
    if as_json:
        return print_json([{"path": path, "cases": cases} for path, cases in valid.items()])
    return say(
        "\n".join(f"{path} is valid: {plural(cases, 'case')}" for path, cases in valid.items())
    )


@app.command(epilog="Example: evalake schema > evaluation.schema.json")
def schema(as_json: Json = False) -> None:
    """Print the JSON Schema of an evaluation file, for editors."""
    from evalake.evaluations.schema import evaluation_schema

    print_json(evaluation_schema())
