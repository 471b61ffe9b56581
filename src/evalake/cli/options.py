"""Arguments and options that several commands share."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated

import typer

from evalake.errors import InputError, suggest

File = Annotated[str, typer.Argument(metavar="FILE", help="An evaluation's file or name.")]
Files = Annotated[
    str, typer.Argument(metavar="FILE", help="An evaluation's file or name, or a folder of them.")
]
OnlyEvaluation = Annotated[
    str | None, typer.Argument(metavar="EVALUATION", help="Only this evaluation.")
]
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
Against = Annotated[
    str, typer.Option(metavar="RUN", help="The run, baseline or RUN:VARIANT to compare with.")
]
Cases = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this case.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Finish the last run, paying only for missing trials.")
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
Reports = Annotated[
    list[str] | None,
    typer.Option(
        "--report",
        "-r",
        metavar="FORMAT",
        help="Also write html, json, junit, markdown or csv; for a run, jsonl or zip too.",
    ),
]
ReportDir = Annotated[Path, typer.Option(metavar="DIR", help="Where reports go.")]
REPORT_DIR = Path("evalake-reports")

_SUFFIXES = {"junit": "xml", "markdown": "md", "console": None} | {
    suffix: suffix for suffix in ("html", "json", "jsonl", "xml", "md", "csv", "zip")
}


def report_suffixes(given: Sequence[str] | None, but: Collection[str] = ()) -> list[str]:
    """Of the files that `-r` asks for."""
    valid = {name: suffix for name, suffix in _SUFFIXES.items() if name not in but}
    names = [name.strip().lower() for each in given or () for name in each.split(",")]
    for name in names:
        if name not in valid:
            raise InputError(f'Unknown report format "{name}". {suggest(name, valid)}')
    return list(dict.fromkeys(filter(None, map(valid.get, names))))
