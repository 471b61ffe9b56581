"""`evalake export`."""

from pathlib import Path
from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import RunName
from evalake.cli.output import Json, print_json, say


@app.command()
def export(
    run: RunName,
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="Ends in .html, .json, .jsonl, .xml (JUnit), .md, .csv or .zip."
        ),
    ],
    as_json: Json = False,
) -> None:
    """Save a run's results. The suffix of PATH picks the format.

    \b
    evalake export last report.html
    evalake export support:v2 junit.xml
    """
    from evalake.api.exports import export_run

    written = export_run(run, path)
    if as_json:
        print_json({"path": str(written), "bytes": written.stat().st_size})
    else:
        say(f"Wrote {written}")
