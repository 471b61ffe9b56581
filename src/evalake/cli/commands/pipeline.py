"""`pipeline run`, `pipeline dev`, `pipeline accept` and `pipeline nights`."""

import shlex
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from evalake.cli.afterwards import Afterwards, running
from evalake.cli.app import app
from evalake.cli.options import (
    REPORT_DIR,
    AllowProduction,
    Concurrency,
    Dask,
    Environment,
    File,
    Files,
    MaxCost,
    OnlyEvaluation,
    ReportDir,
    Reports,
    Resume,
    Shards,
    report_suffixes,
)
from evalake.cli.output import (
    FAILED,
    PASSED,
    UNDECIDED,
    Json,
    brief,
    exit_with,
    print_json,
    say,
    style_of,
    styled,
    table,
    warn,
)
from evalake.cli.progress import showing_progress
from evalake.errors import Stopped

if TYPE_CHECKING:
    from evalake.assets.stages import Stages
    from evalake.evaluations.outline import Outline
    from evalake.records.change_tests import ChangeTest

pipeline = typer.Typer(no_args_is_help=True, rich_markup_mode=app.rich_markup_mode)
app.add_typer(
    pipeline,
    name="pipeline",
    help="Run evaluations as Dagster assets, now or every night.",
    epilog="Example: evalake pipeline dev",
)

_ABSOLUTE_RULES = ("min_score", "min_pass_rate", "must_pass_tags")


@pipeline.command(epilog="Example: evalake pipeline run support.yaml --shards 4")
def run(
    file: Files,
    night: Annotated[
        bool, typer.Option("--night", help="Run production, gate it, and move `nightly` if ready.")
    ] = False,
    shards: Shards = None,
    dask: Dask = None,
    concurrency: Concurrency = None,
    max_cost: MaxCost = None,
    resume: Resume = False,
    environment: Environment = None,
    allow_production: AllowProduction = False,
    report: Reports = None,
    report_dir: ReportDir = REPORT_DIR,
    as_json: Json = False,
) -> None:
    """Run every variant once, as `run` does, but as Dagster assets."""
    from evalake.api.terms import Terms
    from evalake.pipelines.once import Launch
    from evalake.runner import shards as sharding

    afterwards = Afterwards(None, None, report_suffixes(report), report_dir, as_json)
    launch = Launch(
        night=night,
        resume=resume,
        environment=environment,
        terms=Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency),
        shards=sharding.Shards(shards, dask),
    )
    with redirect_stdout(sys.stderr):
        prepared, refused = launch.prepare_all(file)
    finished: list[tuple[dict[str, Any], int]] = []
    for message in refused:
        say(f"Error: {message}", "red", err=True)
        finished.append(({"error": message}, UNDECIDED))
    spent = 0.0
    for stages in prepared:
        stages.terms = stages.terms.less(spent)
        spent -= _paid_so_far(stages)
        finished.append(_materialize(stages, afterwards))
        spent += _paid_so_far(stages)
    exit_with(finished, as_json)


@pipeline.command(epilog="Example: evalake pipeline dev --port 3000")
def dev(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="The UI's port.")] = 3000,
    as_json: Json = False,
) -> None:
    """Start Dagster's UI and daemon, which runs the schedules for as long as it is up."""
    from evalake.evaluations.workspace import Workspace
    from evalake.pipelines.dev import HOST, serve

    url, started = f"http://{HOST}:{port}", False

    def on_load(outlines: list[Outline]) -> None:
        nonlocal started
        if not started:
            started = True
            if as_json:
                print_json({"url": url})
            say(f"Starting Dagster at {url}. Stop it with Ctrl-C.", err=as_json)
        if not outlines:
            say("There is no evaluation here yet. Make one with: evalake init", err=True)
        for each in outlines:
            cron, zone = each.schedule.cron, each.schedule.timezone
            say(f"{each.name}: {f'nights at {cron} ({zone})' if cron else 'no schedule'}", err=True)
            if each.error:
                warn([each.error], err=True)

    raise typer.Exit(UNDECIDED if serve(Workspace.find(), port, on_load) else PASSED)


@pipeline.command(epilog='Example: evalake pipeline accept support --reason "New refund policy"')
def accept(
    file: File,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why this is the new normal.")],
    environment: Environment = None,
    allow_production: AllowProduction = False,
    max_cost: MaxCost = None,
    as_json: Json = False,
) -> None:
    """Make the last night the anchor and `nightly`, whatever its verdict."""
    from evalake.api.nights import accept_night

    with showing_progress() as on_progress:
        anchor = accept_night(
            file,
            reason=reason,
            environment=environment,
            allow_production=allow_production,
            max_cost=max_cost,
            on_progress=on_progress,
        )
    if as_json:
        return print_json(anchor)
    return say(f"Accepted. Nights of {anchor.evaluation} are now gated against {anchor.run_id}.")


@pipeline.command(epilog="Example: evalake pipeline nights support")
def nights(
    evaluation: OnlyEvaluation = None,
    as_json: Json = False,
) -> None:
    """List the nights and their verdicts, newest first."""
    from evalake.api.nights import list_nights

    found = list_nights(evaluation)
    if as_json:
        return print_json(found)
    if found.is_empty():
        return say("There has been no night. Run one with: evalake pipeline run FILE --night")
    rows = found.select("night_id", "evaluation", "verdict", "summary").iter_rows()
    return table(
        ("night", "evaluation", "verdict", "why"),
        [(id_, name, styled(v), brief(why, 120)) for id_, name, v, why in rows],
    )


def _paid_so_far(stages: Stages) -> float:
    """A night pays in several runs."""
    return sum(run.cost_usd or 0.0 for run in stages.store.runs(stages.evaluation.name))


def _materialize(stages: Stages, afterwards: Afterwards) -> tuple[dict[str, Any], int]:
    from evalake.api.results import RunResult
    from evalake.pipelines.once import materialize

    try:
        with running(stages.plan) as on_progress:
            stages.on_progress = on_progress
            materialize(stages)
    except Stopped:
        # A stopped run and a broken night are results, which are shown like any other.
        run = stages.latest()
        if run is None or not (stages.is_night or run.stop_reason):
            raise
    run = stages.latest()
    assert run is not None
    document, code = afterwards.finish(RunResult(run, stages.store), stages.terms)
    if stages.is_night:
        document["night"], code = _present_night(stages, afterwards.as_json)
    return document, code


def _present_night(stages: Stages, as_json: bool) -> tuple[dict[str, Any], int]:
    from evalake.api.change_tests import get_change_test
    from evalake.api.nights import find_night
    from evalake.api.nights.baselines import NightBaselines
    from evalake.cli.views.change_tests import show_parts
    from evalake.reports.change_test import sections

    night, workspace = find_night(stages.store, stages.first_id), stages.evaluation.workspace
    assert night is not None
    ids = {"nightly": night.nightly_test_id, "anchor": night.anchor_test_id}
    tests = {name: get_change_test(id_, workspace=workspace) for name, id_ in ids.items() if id_}
    if night.webhook_error:
        warn([f"the webhook could not be told: {night.webhook_error}"], err=True)
    if not as_json:
        say(f"\n{night.verdict.upper()}: {night.summary}", f"bold {style_of(night.verdict)}")
        rows = [(name, styled(t.verdict), t.test_id) for name, t in tests.items()]
        if rows:
            table(("against", "verdict", "evalake report"), rows)
        if blocked := next((test for test in tests.values() if test.regressions), None):
            for section in sections(blocked, cards=3, rows=15):
                if section.title.startswith("Regression"):
                    say()
                    show_parts(section.parts)
        nightly = NightBaselines.of(stages.evaluation, stages.store).nightly
        moved = nightly is not None and nightly.test_id in night.test_ids
        say(f'\nThe baseline "nightly" {"is now this night" if moved else "has not moved"}.')
        if night.verdict == "blocked":
            say(_way_on(stages.evaluation.source.name, tests.values()))
    document = msgspec.structs.asdict(night) | {name: tests.get(name) for name in ids}
    return document, {"ready": PASSED, "blocked": FAILED}.get(night.verdict, UNDECIDED)


def _way_on(file: str, tests: Iterable[ChangeTest]) -> str:
    """Accepting a night moves baselines, which does nothing for a rule that reads none."""
    blocking = {rule.rule for test in tests for rule in test.rules if rule.effect == "blocked"}
    if absolute := sorted(f"gate.{rule}" for rule in blocking if rule.endswith(_ABSOLUTE_RULES)):
        return f"Nights stay blocked until they meet {' and '.join(absolute)}, or {file} asks less."
    accept = f'evalake pipeline accept {shlex.quote(file)} --reason "..."'
    return f"If this is the new normal: {accept}"
