"""A user's options become a plan: a fresh one, or one that goes on where a run stopped."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
from msgspec import Struct

from evalake.errors import InputError
from evalake.evaluations.evaluation import Evaluation
from evalake.records import Run, RunKind, Trial
from evalake.runner.plan import Plan
from evalake.storage.store import Store


class RunConfig(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Which variants answer which cases, and how often. Empty means all, as the file says."""

    variants: tuple[str, ...] = ()
    trials: int | None = None
    tags: tuple[str, ...] = ()
    case_ids: tuple[str, ...] = ()
    limit: int | None = None

    def __post_init__(self) -> None:
        for name in ("trials", "limit"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise InputError(f"{name} must be at least 1.")


def plan_run(evaluation: Evaluation, config: RunConfig, kind: RunKind = "run") -> Plan:
    return Plan(
        evaluation=evaluation,
        variants=[
            evaluation.variant(name)
            for name in dict.fromkeys(config.variants or evaluation.variants)
        ],
        cases=evaluation.select_cases(
            tags=config.tags, case_ids=config.case_ids, limit=config.limit
        ),
        trials=config.trials or evaluation.spec.trials,
        kind=kind,
        selection=_selection(config),
    )


def plan_resume(evaluation: Evaluation, config: RunConfig, store: Store) -> tuple[Plan, str | None]:
    """The plan of the run that stopped last, with its id. Options given now replace its own.

    When that run finished after all, the plan is a new run that reuses its answers, so only
    errored and changed trials are paid for.
    """
    earlier = _resumable(store, evaluation)
    store.require_listed(since=earlier)
    if earlier is None:
        return plan_run(evaluation, config), None
    if earlier.status == "running":
        raise InputError(f"Run {earlier.run_id} is still going in another process.")
    plan = plan_run(evaluation, msgspec.convert(earlier.selection | _selection(config), RunConfig))
    source = earlier if earlier.status == "finished" else None
    if source is None and earlier.parent_run_id:
        source = store.run(earlier.parent_run_id)
    if source:
        source.require_transcripts()
        plan = replace(plan, parent_run_id=source.run_id, reused=reusable(plan, source, store))
    return plan, None if source is earlier else earlier.run_id


def _selection(config: RunConfig) -> dict[str, object]:
    return msgspec.json.decode(msgspec.json.encode(config), type=dict[str, object])


def _resumable(store: Store, evaluation: Evaluation) -> Run | None:
    """The newest unfinished run that no later one made needless, else the newest finished."""
    finished: list[Run] = []
    for run in store.runs(evaluation.name):
        if run.kind != "run" or run.environment != evaluation.environment.name:
            continue
        if run.status == "finished":
            finished.append(run)
        elif all(later.selection != run.selection for later in finished):
            return run
    return finished[0] if finished else None


def reusable(plan: Plan, source: Run, store: Store) -> Iterator[Trial]:
    for page in store.trials(source):
        for trial in page:
            if trial.transcript.error is None and plan.matches(trial):
                trial.reused_from = trial.reused_from or source.run_id
                yield trial
