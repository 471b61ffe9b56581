"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

File = Annotated[str, typer.Argument(metavar="FILE", help="An evaluation's file or name.")]
Folder = Annotated[
    Path | None,
    typer.Argument(metavar="DIR", exists=True, file_okay=False, help="The workspace."),
]
RunName = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run id, `last`, an evaluation or a baseline, with :VARIANT for one column.",
    ),
]
Environment = Annotated[
    str | None,
    typer.Option("--environment", "--env", "-e", metavar="ENV", help="A named set of variables."),
]
AllowProduction = Annotated[
    bool,
    typer.Option("--allow-production", help="Call endpoints of an environment marked production."),
]
Trials = Annotated[int | None, typer.Option(min=1, metavar="N", help="Trials per case.")]
Concurrency = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Calls in flight at once.")
]
MaxCost = Annotated[
    float | None, typer.Option(min=0, metavar="USD", help="Stop, resumably, at this cost.")
]
Shards = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Spread the calls over N processes.")
]
Dask = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Make the calls on this Dask cluster.")
]
