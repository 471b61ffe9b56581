"""Nights: production runs again, is gated against `nightly` and the anchor, and moves `nightly`.

Each step can be repeated, and then pays for no finished call again.
"""

from datetime import datetime
from pathlib import Path

import polars as pl
from msgspec.structs import asdict, replace

from evalake.api.change_tests import gate_run
from evalake.api.common import WorkspaceLike, newest_entries, open_store
from evalake.api.nights.baselines import Filler, NightBaselines
from evalake.api.nights.webhook import announce
from evalake.api.runs import load
from evalake.api.terms import DEFAULT_TERMS, Terms, in_session
from evalake.errors import InputError, NotFoundError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.outline import read_outline
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.evaluations.workspace import Workspace
from evalake.gate.sides import default_variant, find_baseline, stored_variant
from evalake.models.session import Session
from evalake.records import Baseline, Run, content_hash, now
from evalake.records.change_tests import PRODUCTION, ChangeTest
from evalake.records.nights import ANCHOR, NIGHTLY, Night
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.storage.store import Store


def under_schedule(
    schedule: ScheduleSpec, environment: str | None, terms: Terms = DEFAULT_TERMS
) -> tuple[str | None, Terms]:
    """The schedule's environment, unless another is named. Its permission is for its own only."""
    if environment and environment.casefold() != (schedule.environment or "").casefold():
        return environment, terms
    allowed = terms.allow_production or schedule.allow_production
    return schedule.environment, replace(terms, allow_production=allowed)


def plan_night(evaluation: Evaluation) -> Plan:
    """Stored production on the full suite; the file's, where none is stored or can still be run."""
    store = open_store(evaluation.workspace)
    stored = find_baseline(store, evaluation.name, evaluation.environment.name, PRODUCTION)
    variant = stored and stored_variant(evaluation, store, stored)
    if not variant or not variant.rerunnable:
        variant = evaluation.variant(
            default_variant(evaluation, stored.variant if stored else None)
        )
    return Plan(
        evaluation=evaluation,
        variants=[variant],
        cases=evaluation.cases,
        trials=evaluation.spec.trials,
        kind="night",
        grading=evaluation.grading_with([variant.model] if variant.model else []),
        retry_errored=True,
    )


def gate_night(
    evaluation: Evaluation, night_id: str, run: Run, terms: Terms, on_progress: OnProgress = None
) -> Night:
    """Gate a night's finished run, store the verdict, and tell the webhook unless it is ready.

    The cap on cost covers the run, its gates and its top-up together.
    """
    store = open_store(evaluation.workspace)
    night = find_night(store, night_id)
    if not (night and night.run_id == run.run_id and night.verdict in ("ready", "blocked")):
        night = _decide(evaluation, store, night_id, run, terms, on_progress)
        store.append(night)
    return announce(night, ScheduleSpec.of(evaluation.spec.schedule), store)


def advance_nightly(
    evaluation: Evaluation, night: Night, terms: Terms, on_progress: OnProgress = None
) -> Baseline | None:
    """Point `nightly` at a ready night, and return it. None when something later has moved it.

    The first night is also the anchor, until a promotion or an acceptance.
    """
    if night.verdict != "ready" or night.run_id is None:
        raise InputError(f"The night is {night.verdict}, so it moves no baseline: {night.summary}")
    store = open_store(evaluation.workspace)
    run, stored = store.run(night.run_id), NightBaselines.of(evaluation, store)
    began_at = _began_at(store, run)
    if stored.nightly and stored.nightly.test_id in night.test_ids:
        return stored.nightly

    def overtaken() -> bool:
        latest = NightBaselines.of(evaluation, store).latest
        return latest is not None and latest.created_at > began_at

    if overtaken():
        return None

    async def work(session: Session) -> Run:
        filler = Filler(evaluation, store, session, terms.allow_production, on_progress)
        await filler.top_up_anchor(stored.anchor, run)
        return await filler.baseline_run(run, NightBaselines.of(evaluation, store).latest)

    made = in_session(terms.less(night.cost_usd, evaluation).limits(evaluation), work)
    if overtaken():
        return None
    names = (NIGHTLY,) if stored.anchor else (ANCHOR, NIGHTLY)
    baselines = [_baseline(name, made, test_id=night.test_ids[0]) for name in names]
    store.append(*baselines)
    return baselines[-1]


def accept_night(
    file: str | Path,
    *,
    reason: str,
    environment: str | None = None,
    allow_production: bool = False,
    max_cost: float | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> Baseline:
    """Take the last night as the new normal: it becomes the anchor and `nightly`."""
    if not reason.strip():
        raise InputError('Say why the night is accepted: --reason "..."')
    found = Workspace.find(workspace)
    schedule = read_outline(found.locate_one(file), found).schedule
    terms = Terms(allow_production=allow_production, max_cost=max_cost)
    environment, terms = under_schedule(schedule, environment, terms)
    evaluation = load(file, environment=environment, workspace=found)
    store = open_store(found)
    nights = store.entries(
        Night, evaluation=evaluation.name, environment=evaluation.environment.name
    )
    runs = [store.run(each.run_id) for each in nights if each.run_id]
    if not runs:
        raise NotFoundError(
            f"{evaluation.name} has had no night. Run one: evalake pipeline run --night {file}"
        )
    run = max(reversed(runs), key=lambda each: _began_at(store, each))
    run.require_transcripts()
    if not any(each.passed or each.failed for each in run.variants):
        raise InputError(f"No case was scored in {run.run_id}, so it cannot be a baseline.")

    async def work(session: Session) -> Run:
        filler = Filler(evaluation, store, session, terms.allow_production, on_progress)
        return await filler.baseline_run(run)

    made = in_session(terms.limits(evaluation), work)
    anchor, nightly = (_baseline(name, made, reason=reason.strip()) for name in (ANCHOR, NIGHTLY))
    store.append(anchor, nightly)
    return anchor


def report_broken_night(
    path: Path, night_id: str, cause: str, workspace: Workspace, environment: str | None
) -> Night:
    """Store and announce a night that failed. The file need not be valid."""
    outline, store = read_outline(path, workspace), open_store(workspace)
    night = find_night(store, night_id)
    if night is None or night.verdict == "ready":
        night = night or Night(
            night_id=night_id,
            evaluation=outline.name,
            environment=environment,
            verdict="broken",
            summary=cause,
        )
        night = replace(night, verdict="broken", summary=cause, created_at=now())
        store.append(night)
    return announce(night, outline.schedule, store)


def list_nights(evaluation: str | None = None, *, workspace: WorkspaceLike = None) -> pl.DataFrame:
    """One row per night, newest first, with the ids of its change tests."""
    return newest_entries(Night, "night_id", evaluation, workspace)


def find_night(store: Store, night_id: str) -> Night | None:
    return next(reversed(store.entries(Night, night_id=night_id)), None)


def _began_at(store: Store, run: Run) -> datetime:
    """A night that is refreshed or graded again stays as old as its first answers."""
    while run.parent_run_id:
        run = store.run(run.parent_run_id)
    return run.started_at


def _decide(
    evaluation: Evaluation,
    store: Store,
    night_id: str,
    run: Run,
    terms: Terms,
    on_progress: OnProgress,
) -> Night:
    stored = NightBaselines.of(evaluation, store)
    # With nothing to compare with, the gate's absolute rules still apply.
    anchor = stored.anchor or _baseline(ANCHOR, run)
    nightly = stored.nightly if stored.latest is stored.nightly else None
    tests: dict[str, ChangeTest] = {}
    costs = [run.cost_usd]
    for baseline in filter(None, (nightly, anchor)):
        if baseline.run_id not in tests:
            left = terms.less(sum(filter(None, costs)), evaluation)
            tests[baseline.run_id] = _test(evaluation, run, baseline, left, on_progress)
            costs.append(tests[baseline.run_id].cost_usd)
    worst = min(tests.values(), key=lambda t: ("blocked", "undecided", "ready").index(t.verdict))
    against = NIGHTLY if nightly and worst is tests[nightly.run_id] else "the anchor"
    prefix = f"Against {against}" if stored.latest else "First night"
    regressed = [each.case_id for test in tests.values() for each in test.regressions]
    return Night(
        night_id=night_id,
        evaluation=evaluation.name,
        environment=evaluation.environment.name,
        verdict="undecided" if worst.verdict == "partial" else worst.verdict,
        summary=f"{prefix}: {worst.summary}",
        run_id=run.run_id,
        nightly_test_id=tests[nightly.run_id].test_id if nightly else None,
        anchor_test_id=tests[anchor.run_id].test_id,
        regressions=tuple(dict.fromkeys(regressed)),
        cost_usd=sum(filter(None, costs)) or run.cost_usd,
    )


def _test(
    evaluation: Evaluation, run: Run, baseline: Baseline, terms: Terms, on_progress: OnProgress
) -> ChangeTest:
    # The id follows from the pair, so a second attempt finds the first one's verdict.
    test_id = f"test-{run.run_id}-{content_hash(baseline.run_id, 3)}"
    earlier = open_store(evaluation.workspace).entries(ChangeTest, test_id=test_id)
    if earlier and earlier[-1].verdict != "undecided":
        return earlier[-1]
    return gate_run(
        run.run_id,
        baseline=baseline,
        test_id=test_id,
        on_progress=on_progress,
        workspace=evaluation.workspace,
        **asdict(terms),
    )


def _baseline(
    name: str, run: Run, test_id: str | None = None, reason: str | None = None
) -> Baseline:
    return Baseline(
        name=name,
        evaluation=run.evaluation,
        environment=run.environment,
        run_id=run.run_id,
        variant=run.variants[0].variant,
        test_id=test_id,
        reason=reason,
    )
