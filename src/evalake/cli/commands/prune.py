"""`prune`."""

from collections import Counter
from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import OnlyEvaluation
from evalake.cli.output import Json, print_json, say
from evalake.reports.text import plural


@app.command(epilog="Example: evalake prune --older-than 90 --dry-run")
def prune(
    evaluation: OnlyEvaluation = None,
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Only runs that are this old.")
    ] = 30,
    keep: Annotated[
        int, typer.Option(min=1, metavar="N", help="Keep each evaluation's newest N runs.")
    ] = 3,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    as_json: Json = False,
) -> None:
    """Free the transcripts of old runs. Results, grades and trends stay."""
    from rich.filesize import decimal

    from evalake.api import prune as api

    pruned = api.prune(evaluation, older_than_days=older_than, keep=keep, dry_run=dry_run)
    if as_json:
        print_json(pruned)
        return
    size, runs = decimal(max(pruned.freed_bytes, 0)), plural(len(pruned.run_ids), "run")
    if not pruned.run_ids:
        say(f"Nothing to prune among the runs older than {older_than:g} days.")
    elif dry_run:
        say(f"Would free up to {size}: the transcripts of {runs}.")
        for run_id in pruned.run_ids:
            say(f"  {run_id}")
    else:
        say(f"Freed {size}: the transcripts of {runs}.")
    for reason, count in Counter(pruned.kept.values()).most_common():
        say(f"Kept {plural(count, 'run')} of that age: {reason}.")
