"""`run` and `regrade`."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated

import typer

from evalake.cli.afterwards import Afterwards, running
from evalake.cli.app import app
from evalake.cli.options import (
    REPORT_DIR,
    AllowProduction,
    Cases,
    Concurrency,
    Dask,
    Environment,
    Files,
    MaxCost,
    ReportDir,
    Reports,
    Resume,
    RunName,
    Shards,
    Trials,
    report_suffixes,
)
from evalake.cli.output import PASSED, Json, exit_with
from evalake.cli.progress import showing_progress
from evalake.errors import InputError

SaveBaseline = Annotated[
    str | None, typer.Option(metavar="NAME", help="Save the run as this baseline.")
]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="RUN", help="Compare with this run; then only regressions exit 1."),
]


@app.command(
    epilog="Example: evalake run support.yaml --variant v2 --trials 3 --max-cost 5",
    context_settings={"allow_extra_args": True},
)
def run(
    context: typer.Context,
    file: Files,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="V", help="Only this variant.")
    ] = None,
    trials: Trials = None,
    concurrency: Concurrency = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the first N cases.")
    ] = None,
    tag: Annotated[
        list[str] | None, typer.Option(metavar="T", help="Only cases with this tag.")
    ] = None,
    case: Cases = None,
    max_cost: MaxCost = None,
    shards: Shards = None,
    dask: Dask = None,
    resume: Resume = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show calls and estimated cost.")
    ] = False,
    save_baseline: SaveBaseline = None,
    baseline: Baseline = None,
    fail_on_regression: Annotated[bool, typer.Option("--fail-on-regression", hidden=True)] = False,
    environment: Environment = None,
    allow_production: AllowProduction = False,
    report: Reports = None,
    report_dir: ReportDir = REPORT_DIR,
    as_json: Json = False,
) -> None:
    """Run an evaluation: fresh trials, graded and stored."""
    from evalake.api.runs import load_all, prepare_all
    from evalake.api.terms import Terms
    from evalake.cli.views.runs import show_estimate
    from evalake.runner.config import RunConfig

    if context.args and not report:  # they stand after one -r, as in `-r console junit`
        raise InputError(
            f'Unexpected "{context.args[0]}". To run several files, name their folder.'
        )
    suffixes = report_suffixes([*(report or ()), *context.args])
    afterwards = Afterwards(baseline, save_baseline, suffixes, report_dir, as_json)
    terms = Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency)
    config = RunConfig(
        variants=tuple(variant or ()),
        trials=trials,
        tags=tuple(tag or ()),
        case_ids=tuple(case or ()),
        limit=limit,
    )
    # What users' own code prints must not get into the JSON.
    with redirect_stdout(sys.stderr):
        evaluations = load_all(file, environment=environment)
        prepared = prepare_all(
            evaluations, config, terms, resume=resume, calls=not dry_run, shards=shards, dask=dask
        )
    checked = [afterwards.checked(each) for each in prepared]
    if dry_run:
        estimates = [each.estimate() for each in prepared]
        for estimate in () if as_json else estimates:
            show_estimate(estimate)
        exit_with([(estimate, PASSED) for estimate in estimates], as_json)
    finished = []
    for each, then in zip(prepared, checked, strict=True):
        with running(each.plan) as on_progress:
            result = replace(each, terms=terms).start(on_progress)
        document, code = then.finish(result, terms)
        terms = terms.less(result.run.cost_usd).less(document.get("top_up", {}).get("cost_usd"))
        finished.append((document, code))
    exit_with(finished, as_json)


@app.command(epilog="Example: evalake regrade last")
def regrade(
    run: RunName,
    file: Annotated[
        str | None, typer.Option("--file", metavar="FILE", help="Use this evaluation's graders.")
    ] = None,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    save_baseline: SaveBaseline = None,
    report: Reports = None,
    report_dir: ReportDir = REPORT_DIR,
    as_json: Json = False,
) -> None:
    """Grade a run's stored answers again, with no call to a target."""
    from evalake.api import runs
    from evalake.api.terms import Terms

    afterwards = Afterwards(None, save_baseline, report_suffixes(report), report_dir, as_json)
    with showing_progress() as on_progress:
        result = runs.regrade(
            run, file=file, concurrency=concurrency, max_cost=max_cost, on_progress=on_progress
        )
    terms = Terms(max_cost=max_cost, concurrency=concurrency)
    exit_with([afterwards.finish(result, terms)], as_json)
