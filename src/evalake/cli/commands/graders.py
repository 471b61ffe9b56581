"""`evalake graders`."""

from typing import TYPE_CHECKING, Annotated

import typer

from evalake.cli.app import app
from evalake.cli.output import Json, print_json, say, table

if TYPE_CHECKING:
    from evalake.graders.reference import GraderInfo


@app.command(epilog="Example: evalake graders contains")
def graders(
    name: Annotated[
        str | None, typer.Argument(metavar="TYPE", help="Show one grader and its options.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page.")] = False,
    as_json: Json = False,
) -> None:
    """List the graders and the one-line checks."""
    from evalake.api.graders import get_grader, graders_markdown, list_checks, list_graders

    if as_json:
        everything = {"graders": list_graders(), "checks": list_checks()}
        print_json(get_grader(name) if name else everything)
    elif name:
        _show(get_grader(name))
    elif markdown:
        say(graders_markdown().rstrip())
    else:
        table(["Type", "Source", "Rule"], [[g.type, g.source, g.summary] for g in list_graders()])
        say()
        table(["One-line check", "Passes when"], [[c.example, c.meaning] for c in list_checks()])
        say("\nFor a grader's options: evalake graders TYPE", "dim")


def _show(grader: GraderInfo) -> None:
    say(f"{', '.join([grader.type, *grader.aliases])} ({grader.source})", "bold")
    say(f"\n{grader.description}\n")
    if grader.options:
        rows = [
            [
                ", ".join([option.name, *option.aliases]),
                option.kind,
                "required" if option.required else _shown(option.default),
            ]
            for option in grader.options
        ]
        table(["Option", "Value", "Default"], rows)
        say()
    say(f"It also takes name, negate{', extract, path, replies' if grader.reads_text else ''}.")


def _shown(default: object) -> object:
    return str(default).lower() if isinstance(default, bool) else default
