"""The command that serves the dashboard."""

from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import Folder
from evalake.cli.output import Json, print_json, say


@app.command(epilog="Example: evalake dashboard --port 8600")
def dashboard(
    folder: Folder = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Default: the first free from 8501."),
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="On any but a loopback address, it is read-only.")
    ] = "127.0.0.1",
    as_json: Json = False,
) -> None:
    """Open trends, the matrix, reviews and change tests in a browser."""
    from evalake.dashboards.server import serve
    from evalake.evaluations.workspace import Workspace

    workspace = Workspace.find(folder)

    def announce(url: str, read_only: bool) -> None:
        if as_json:
            print_json({"url": url, "workspace": workspace.root, "read_only": read_only})
        else:
            say(f"The dashboard for {workspace.root} is at {url}\nStop it with Ctrl-C.")
        if read_only:
            say("It is read-only and has no login: whoever reaches it reads every run.", err=True)

    serve(workspace, host, port, announce)
