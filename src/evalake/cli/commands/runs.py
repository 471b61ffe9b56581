"""`run` and `regrade`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import asdict

from evalake.cli.app import app
from evalake.cli.options import (
    AllowProduction,
    Concurrency,
    Dask,
    Environment,
    MaxCost,
    RunName,
    Shards,
    Trials,
)
from evalake.cli.output import FAILED, PASSED, UNDECIDED, Json, print_json, say
from evalake.errors import EvalakeError, InputError, Stopped, suggest

if TYPE_CHECKING:
    from evalake.api.promotions import SavedBaseline
    from evalake.api.results import RunResult
    from evalake.api.runs import PreparedRun
    from evalake.api.terms import Terms
    from evalake.runner.plan import Plan
    from evalake.runner.progress import OnProgress
    from evalake.storage.names import Selection

EXIT_CODES = {"passed": PASSED, "failed": FAILED, "undecided": UNDECIDED}
REPORT_SUFFIXES = {
    "html": "html",
    "json": "json",
    "junit": "xml",
    "markdown": "md",
    "md": "md",
    "csv": "csv",
    "zip": "zip",
    "console": None,
}

Files = Annotated[
    str, typer.Argument(metavar="FILE", help="An evaluation's file or name, or a folder of them.")
]
SaveBaseline = Annotated[
    str | None, typer.Option(metavar="NAME", help="Save the run as this baseline.")
]
Baseline = Annotated[
    str | None,
    typer.Option(metavar="RUN", help="Compare with this run; then only regressions exit 1."),
]
Reports = Annotated[
    list[str] | None,
    typer.Option(
        "--report",
        "-r",
        metavar="FORMAT",
        help="Also write html, json, junit, markdown, csv or zip.",
    ),
]
ReportDir = Annotated[Path, typer.Option(metavar="DIR", help="Where reports go.")]


@dataclass(frozen=True)
class Afterwards:
    """What is done with a finished run."""

    baseline: "str | Selection | None"
    save_baseline: str | None
    reports: Sequence[str]
    report_dir: Path
    as_json: bool

    def __post_init__(self) -> None:
        if self.save_baseline is not None:
            from evalake.api.promotions import check_baseline_name

            check_baseline_name(self.save_baseline)
        for name in self.formats:
            if name not in REPORT_SUFFIXES:
                raise InputError(
                    f'Unknown report format "{name}". {suggest(name, REPORT_SUFFIXES)}'
                )

    @property
    def formats(self) -> list[str]:
        return [name.strip().lower() for given in self.reports for name in given.split(",")]

    def checked(self, prepared: "PreparedRun") -> "Afterwards":
        """Refuse before any call, and pin the baseline before `last` comes to mean this run."""
        run = prepared.plan.new_run()
        if self.save_baseline and not run.full_suite:
            raise InputError("A baseline needs the full suite: drop --limit, --tag and --case.")
        if (self.save_baseline or "").casefold() == "production" and len(run.variants) > 1:
            from evalake.gate.sides import default_variant

            run.summary(default_variant(prepared.plan.evaluation))
        if not isinstance(self.baseline, str):
            return self
        return replace(self, baseline=prepared.store.resolve(self.baseline, near=run))

    def finish(self, result: "RunResult", terms: "Terms") -> tuple[dict[str, Any], int]:
        """Show and export the run. Returns its JSON and its exit code.

        The cap on cost covers the run and the topping up of its baseline together.
        """
        from evalake.cli.views import show_run

        document, code = result.to_json(), EXIT_CODES[result.outcome]
        if not self.as_json:
            show_run(result)
        if result.status != "finished":
            if self.save_baseline:
                say("No baseline was saved: give --save-baseline again when you finish.", err=True)
            return document, code
        for suffix in dict.fromkeys(filter(None, map(REPORT_SUFFIXES.get, self.formats))):
            from evalake.api.exports import export_run

            path = self.report_dir / f"{result.run_id}.{suffix}"
            export_run(result.run_id, path)
            document.setdefault("reports", []).append(str(path))
            say(f"Wrote {path}", err=self.as_json)
        if self.baseline:
            from evalake.api.comparisons import compare
            from evalake.cli.commands.compare import show_comparison

            comparison = compare(result.run_id, baseline=self.baseline)
            document["comparison"], code = comparison.to_json(), comparison.exit_code
            if not self.as_json:
                say()
                show_comparison(comparison)
        if self.save_baseline:
            saved = self._save(self.save_baseline, result, terms)
            document["top_up"] = {"calls": saved.calls, "cost_usd": saved.cost_usd}
        return document, code

    def _save(self, name: str, result: "RunResult", terms: "Terms") -> "SavedBaseline":
        from evalake.api.promotions import save_baseline
        from evalake.cli.progress import showing_progress
        from evalake.cli.views import resume_command

        try:
            with showing_progress() as on_progress:
                saved = save_baseline(
                    name,
                    result.run_id,
                    spent_usd=result.run.cost_usd,
                    on_progress=on_progress,
                    **asdict(terms),
                )
        except Stopped as stop:
            command = f"{resume_command(result.run)} --save-baseline {quote(name)}"
            raise Stopped(f"{stop} Finish it with: {command}") from None
        topped = f" Topping it up took {saved.calls:,} more calls." if saved.calls else ""
        say(f'Saved as the baseline "{name}".{topped}', err=self.as_json)
        for warning in saved.warnings:
            say(f"Warning: {warning}", "yellow", err=True)
        return saved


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
    case: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this case.")] = None,
    max_cost: MaxCost = None,
    shards: Shards = None,
    dask: Dask = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Finish the last run, paying only for missing trials.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show calls and estimated cost.")
    ] = False,
    save_baseline: SaveBaseline = None,
    baseline: Baseline = None,
    fail_on_regression: Annotated[bool, typer.Option("--fail-on-regression", hidden=True)] = False,
    environment: Environment = None,
    allow_production: AllowProduction = False,
    report: Reports = None,
    report_dir: ReportDir = Path("evalake-reports"),
    as_json: Json = False,
) -> None:
    """Run an evaluation: fresh trials, graded and stored."""
    from evalake.api.runs import load_all, prepare_all
    from evalake.api.terms import Terms
    from evalake.cli.views import show_estimate
    from evalake.runner.config import RunConfig

    if context.args and not report:  # they stand after one -r, as in `-r console junit`
        raise InputError(
            f'Unexpected "{context.args[0]}". To run several files, name their folder.'
        )
    formats = [*(report or ()), *context.args]
    afterwards = Afterwards(baseline, save_baseline, formats, report_dir, as_json)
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
        if as_json:
            print_json(estimates[0] if len(estimates) == 1 else {"runs": estimates})
        else:
            for estimate in estimates:
                show_estimate(estimate)
        return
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
    report_dir: ReportDir = Path("evalake-reports"),
    as_json: Json = False,
) -> None:
    """Grade a run's stored answers again, with no call to a target."""
    from evalake.api import runs
    from evalake.api.terms import Terms
    from evalake.cli.progress import showing_progress

    afterwards = Afterwards(None, save_baseline, report or (), report_dir, as_json)
    with showing_progress() as on_progress:
        result = runs.regrade(
            run, file=file, concurrency=concurrency, max_cost=max_cost, on_progress=on_progress
        )
    terms = Terms(max_cost=max_cost, concurrency=concurrency)
    exit_with([afterwards.finish(result, terms)], as_json)


@contextmanager
def running(plan: "Plan") -> Iterator["OnProgress"]:
    """Show warnings and progress while a plan runs, and how to go on after Ctrl-C."""
    from evalake.cli.progress import showing_progress
    from evalake.cli.views import resume_command

    for warning in plan.evaluation.grading.warnings:
        say(f"Warning: {warning}", "yellow", err=True)
    try:
        with showing_progress() as on_progress:
            yield on_progress
    except KeyboardInterrupt:
        command = resume_command(plan.new_run())
        raise EvalakeError(
            f"Interrupted. Every answer so far is kept. Finish with: {command}"
        ) from None


def exit_with(finished: list[tuple[dict[str, Any], int]], as_json: bool) -> None:
    documents, codes = zip(*finished, strict=True)
    if as_json:
        print_json(documents[0] if len(documents) == 1 else {"runs": documents})
    raise typer.Exit(FAILED if FAILED in codes else max(codes))
