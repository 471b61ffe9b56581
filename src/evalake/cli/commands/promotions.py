"""Shipping a change, and moving baselines between machines."""

from pathlib import Path
from typing import Annotated

import msgspec
import typer

from evalake.cli.app import app
from evalake.cli.options import AllowProduction, Concurrency, MaxCost, OnlyEvaluation
from evalake.cli.output import Json, print_json, say, table, warn, when
from evalake.cli.progress import showing_progress
from evalake.reports.text import plural


@app.command(epilog='Example: evalake promote last --reason "The old answer was wrong"')
def promote(
    test_id: Annotated[str, typer.Argument(metavar="TEST_ID", help="A test's id, or last.")],
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Needed for a blocked or undecided test.")
    ] = None,
    allow_production: AllowProduction = False,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    as_json: Json = False,
) -> None:
    """Make a change test's candidate production."""
    from evalake.api import promotions

    with showing_progress() as on_progress:
        saved = promotions.promote(
            test_id,
            reason=reason,
            allow_production=allow_production,
            max_cost=max_cost,
            concurrency=concurrency,
            on_progress=on_progress,
        )
    if as_json:
        document = msgspec.structs.asdict(saved)
        return print_json(msgspec.structs.asdict(document.pop("baseline")) | document)
    say(f'"{saved.baseline.variant}" is now production of {saved.baseline.evaluation}.', "green")
    if saved.calls:
        say(f"Made {plural(saved.calls, 'call')} to store enough of its trials for later tests.")
    if saved.rewrote:
        say(f"Changed the production: line of {saved.rewrote}. Commit it.")
    warn(saved.warnings)
    return None


@app.command(epilog="Example: evalake promotions support")
def promotions(
    evaluation: OnlyEvaluation = None,
    as_json: Json = False,
) -> None:
    """List what has been production, newest first."""
    from evalake.api.promotions import list_promotions

    found = list_promotions(evaluation)
    if as_json:
        return print_json(found)
    if not found:
        return say("Nothing has been promoted yet. Ship a test with: evalake promote TEST_ID")
    return table(
        ("when", "evaluation", "environment", "variant", "test", "reason"),
        [
            (when(b.created_at), b.evaluation, b.environment, b.variant, b.test_id, b.reason)
            for b in found
        ],
    )


@app.command(epilog="Example: evalake export-baseline production production.baseline.gz")
def export_baseline(
    name: Annotated[str, typer.Argument(help="A baseline, or EVALUATION[/ENV]/BASELINE.")],
    path: Annotated[Path, typer.Argument(help="The file to write.")],
    as_json: Json = False,
) -> None:
    """Write a baseline to one small file, so that CI need not run production."""
    from evalake.api import baselines

    baseline = baselines.export_baseline(name, path)
    size = path.stat().st_size
    if as_json:
        return print_json({**msgspec.structs.asdict(baseline), "path": path, "bytes": size})
    return say(f"Wrote {path} ({size:,} bytes). Load it with: evalake import-baseline {path}")


@app.command(epilog="Example: evalake import-baseline production.baseline.gz")
def import_baseline(
    path: Annotated[Path, typer.Argument(help="A file from export-baseline.")],
    as_json: Json = False,
) -> None:
    """Store an exported baseline here."""
    from evalake.api import baselines

    baseline = baselines.import_baseline(path)
    if as_json:
        return print_json(baseline)
    return say(f'Imported the baseline "{baseline.name}" of {baseline.evaluation}.')
