"""Running evaluations, and grading stored runs again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from evalake.api.common import WorkspaceLike, open_store, run_sync
from evalake.api.results import RunResult
from evalake.errors import InputError, NothingSelected
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.load import load_evaluation
from evalake.evaluations.workspace import Workspace
from evalake.models.model import Model
from evalake.models.session import Session
from evalake.models.spec import Limits, ModelSpec
from evalake.records import Run
from evalake.runner import regrading
from evalake.runner.config import RunConfig, plan_resume, plan_run
from evalake.runner.estimate import RunEstimate, estimate
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.shards import Shards
from evalake.runner.stages import execute
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter


@dataclass(frozen=True)
class PreparedRun:
    """A run that has passed every check, and has made no call yet."""

    plan: Plan
    limits: Limits
    store: Store
    run_id: str | None
    """Of the interrupted run that it continues."""
    shards: Shards

    def start(self, on_progress: OnProgress = None) -> RunResult:
        async def work() -> Run:
            async with Session(self.limits) as session:
                return await execute(
                    self.plan,
                    self.store,
                    session,
                    run_id=self.run_id,
                    on_progress=on_progress,
                    answerer=self.shards.answerer(self.plan),
                )

        return RunResult(run_sync(work(), quick=self.plan.wants_quick_loop), self.store)

    def capped(self, max_cost: float) -> "PreparedRun":
        return replace(self, limits=msgspec.structs.replace(self.limits, max_cost=max_cost))

    def estimate(self) -> RunEstimate:
        return estimate(self.plan, RunWriter(self.store, self.plan.new_run(self.run_id)).trials)


def load(
    file: str | Path, *, environment: str | None = None, workspace: WorkspaceLike = None
) -> Evaluation:
    """The evaluation with this path or name, with its cases read."""
    found = Workspace.find(workspace)
    return load_evaluation(found.locate_one(file), environment=environment, workspace=found)


def prepare(
    evaluation: Evaluation,
    config: RunConfig,
    *,
    concurrency: int | None = None,
    max_cost: float | None = None,
    resume: bool = False,
    allow_production: bool = False,
    calls: bool = True,
    shards: int | None = None,
    dask: str | None = None,
) -> PreparedRun:
    """Check everything that can be checked before a call. Without `calls`, no key is needed."""
    store = open_store(evaluation.workspace)
    plan, run_id = (
        plan_resume(evaluation, config, store) if resume else (plan_run(evaluation, config), None)
    )
    limits = evaluation.limits_with(concurrency=concurrency, max_cost=max_cost)
    evaluation.check(
        plan.variants, plan.cases, calls=calls, allow_production=allow_production, limits=limits
    )
    if not plan.cases:
        tags = ", ".join(sorted({tag for case in evaluation.cases for tag in case.tags})) or "none"
        raise NothingSelected(f"{evaluation.source.name}: no case is selected. Its tags: {tags}.")
    return PreparedRun(plan, limits, store, run_id, Shards(shards, dask))


def prepare_all(
    file: str | Path,
    config: RunConfig,
    *,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
    **options: Any,
) -> list[PreparedRun]:
    """`prepare` a file, or each evaluation of a folder that has a selected case and no `skip`."""
    found = Workspace.find(workspace)
    paths = found.locate(file)
    prepared = []
    for path in paths:
        evaluation = load_evaluation(path, environment=environment, workspace=found)
        if len(paths) == 1:
            return [prepare(evaluation, config, **options)]
        if not evaluation.spec.skip:
            with suppress(NothingSelected):
                prepared.append(prepare(evaluation, config, **options))
    if not prepared:
        raise NothingSelected(f"No case is selected in any evaluation of {file}.")
    return prepared


def run(
    file: str | Path,
    *,
    variants: Sequence[str] = (),
    trials: int | None = None,
    tags: Sequence[str] = (),
    case_ids: Sequence[str] = (),
    limit: int | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    resume: bool = False,
    environment: str | None = None,
    allow_production: bool = False,
    shards: int | None = None,
    dask: str | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> RunResult:
    """Run an evaluation: fresh trials, graded and stored.

    When `max_cost` or a provider's quota stops it, the result's status is `interrupted`, and
    `resume=True` finishes it. `shards` spreads the calls over processes, on the cluster at the
    address `dask` if one is given.
    """
    return prepare(
        load(file, environment=environment, workspace=workspace),
        _config(variants, trials, tags, case_ids, limit),
        concurrency=concurrency,
        max_cost=max_cost,
        resume=resume,
        allow_production=allow_production,
        shards=shards,
        dask=dask,
    ).start(on_progress)


def dry_run(
    file: str | Path,
    *,
    variants: Sequence[str] = (),
    trials: int | None = None,
    tags: Sequence[str] = (),
    case_ids: Sequence[str] = (),
    limit: int | None = None,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
) -> RunEstimate:
    """The calls that `run` would make, and roughly what they would cost."""
    evaluation = load(file, environment=environment, workspace=workspace)
    return prepare(
        evaluation, _config(variants, trials, tags, case_ids, limit), calls=False
    ).estimate()


def regrade(
    run: str,
    *,
    file: str | Path | None = None,
    concurrency: int | None = None,
    max_cost: float | None = None,
    on_progress: OnProgress = None,
    workspace: WorkspaceLike = None,
) -> RunResult:
    """A new run: today's graders on a run's stored trials, with no call to a target.

    `file` names the evaluation whose graders to use, when it is not the run's own.
    """
    found = Workspace.find(workspace)
    store = open_store(found)
    selection = store.resolve(run)
    parent = selection.run
    if not parent.parts.get("results"):
        raise InputError(f"Run {parent.run_id} has no results to grade again.")
    own = found.root / (parent.path or "")
    file = file or (own if own.is_file() else parent.evaluation)
    evaluation = load(file, environment=parent.environment, workspace=found)
    snapshots = [s for s in store.snapshots(parent) if selection.variant in (None, s.variant)]
    grading = evaluation.grading_with(
        [
            Model(ModelSpec(model=s.model, base_url=s.settings.get("base_url")))
            for s in snapshots
            if s.model and s.target == "model"
        ]
    )
    limits = evaluation.limits_with(concurrency=concurrency, max_cost=max_cost)
    evaluation.check((), (), grading=grading, limits=limits)

    async def work() -> Run:
        async with Session(limits) as session:
            return await regrading.regrade(
                parent, snapshots, evaluation, grading, store, session, on_progress
            )

    return RunResult(run_sync(work()), store)


def _config(
    variants: Sequence[str],
    trials: int | None,
    tags: Sequence[str],
    case_ids: Sequence[str],
    limit: int | None,
) -> RunConfig:
    def names(given: Sequence[str]) -> tuple[str, ...]:
        return (given,) if isinstance(given, str) else tuple(given)

    return RunConfig(
        variants=names(variants),
        trials=trials,
        tags=names(tags),
        case_ids=names(case_ids),
        limit=limit,
    )
