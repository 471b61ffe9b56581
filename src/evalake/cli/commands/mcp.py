"""The command that serves coding agents."""

from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import AllowProduction, Folder
from evalake.cli.output import Json


@app.command(epilog="Example: claude mcp add evalake -- evalake mcp")
def mcp(
    folder: Folder = None,
    max_tests: Annotated[
        int,
        typer.Option(
            min=0,
            metavar="N",
            envvar="EVALAKE_MCP_MAX_TESTS",
            help="Change tests that one session may start.",
        ),
    ] = 10,
    allow_production: AllowProduction = False,
    as_json: Json = False,  # what it prints is JSON either way
) -> None:
    """Serve MCP tools to a coding agent, on standard input and output."""
    from evalake.evaluations.workspace import Workspace
    from evalake.mcp.server import build_server

    workspace = Workspace.find(folder)
    build_server(workspace, max_tests=max_tests, allow_production=allow_production).run()
