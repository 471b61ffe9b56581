"""Running evaluations, and grading stored runs again."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evalake.api.common import WorkspaceLike, file_of, open_store
from evalake.api.results import RunResult
from evalake.api.terms import DEFAULT_TERMS, Terms, in_session
from evalake.errors import InputError, NothingSelected
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.load import load_evaluation
from evalake.evaluations.workspace import Workspace
from evalake.models.model import Model
from evalake.models.spec import ModelSpec
from evalake.parsing.settings import build
from evalake.records import Run
from evalake.records.change_tests import ChangeTest
from evalake.records.diagnoses import Diagnosis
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
    terms: Terms
    store: Store
    run_id: str | None
    """Of the interrupted run that it continues."""
    shards: Shards

    def start(self, on_progress: OnProgress = None) -> RunResult:
        plan, store = self.plan, self.store
        work = partial(
            execute,
            plan,
            store,
            run_id=self.run_id,
            on_progress=on_progress,
            answerer=self.shards.answerer(plan),
        )
        limits = self.terms.limits(plan.evaluation)
        return RunResult(in_session(limits, work, quick=plan.wants_quick_loop), store)

    def estimate(self) -> RunEstimate:
        return estimate(self.plan, RunWriter(self.store, self.plan.new_run(self.run_id)).trials)


def load(
    file: str | Path, *, environment: str | None = None, workspace: WorkspaceLike = None
) -> Evaluation:
    """The evaluation with this path or name, with its cases read."""
    found = Workspace.find(workspace)
    return load_evaluation(found.locate_one(file), environment=environment, workspace=found)


def evaluation_of(made: Run | ChangeTest | Diagnosis, workspace: WorkspaceLike) -> Evaluation:
    """The evaluation that made it, as its files are now."""
    return load(file_of(made, workspace), environment=made.environment, workspace=workspace)


def load_all(
    file: str | Path, *, environment: str | None = None, workspace: WorkspaceLike = None
) -> list[Evaluation]:
    """A file's evaluation, or each of a folder's that has no `skip`."""
    paths = Workspace.find(workspace).locate(file)
    loaded = [load(path, environment=environment, workspace=workspace) for path in paths]
    if wanted := [each for each in loaded if len(loaded) == 1 or not each.spec.skip]:
        return wanted
    raise NothingSelected(f"Every evaluation of {file} is skipped.")


def prepare(
    evaluation: Evaluation,
    config: RunConfig,
    terms: Terms = DEFAULT_TERMS,
    *,
    resume: bool = False,
    calls: bool = True,
    shards: int | None = None,
    dask: str | None = None,
) -> PreparedRun:
    """Check everything that can be checked before a call. Without `calls`, no key is needed."""
    store = open_store(evaluation.workspace)
    plan, run_id = (
        plan_resume(evaluation, config, store) if resume else (plan_run(evaluation, config), None)
    )
    evaluation.check(
        plan.variants,
        plan.cases,
        calls=calls,
        allow_production=terms.allow_production,
        limits=terms.limits(evaluation),
    )
    if not plan.cases:
        tags = ", ".join(sorted({tag for case in evaluation.cases for tag in case.tags})) or "none"
        raise NothingSelected(f"{evaluation.source.name}: no case is selected. Its tags: {tags}.")
    return PreparedRun(plan, terms, store, run_id, Shards(shards, dask))


def prepare_all(
    evaluations: Sequence[Evaluation], config: RunConfig, terms: Terms, **options: Any
) -> list[PreparedRun]:
    """`prepare` each that has a selected case."""
    if len(evaluations) == 1:
        return [prepare(evaluations[0], config, terms, **options)]
    prepared = []
    for evaluation in evaluations:
        with suppress(NothingSelected):
            prepared.append(prepare(evaluation, config, terms, **options))
    if not prepared:
        raise NothingSelected("No case is selected in any of these evaluations.")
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
        _config(variants=variants, tags=tags, case_ids=case_ids, trials=trials, limit=limit),
        Terms(allow_production=allow_production, max_cost=max_cost, concurrency=concurrency),
        resume=resume,
        shards=shards,
        dask=dask,
    ).start(on_progress)


def dry_run(
    file: str | Path,
    *,
    environment: str | None = None,
    workspace: WorkspaceLike = None,
    **config: Any,
) -> RunEstimate:
    """The calls that `run` would make, and roughly what they would cost.

    It takes `run`'s `variants`, `trials`, `tags`, `case_ids` and `limit`.
    """
    evaluation = load(file, environment=environment, workspace=workspace)
    return prepare(evaluation, _config(**config), calls=False).estimate()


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
    store = open_store(workspace)
    selection = store.resolve(run)
    parent = selection.run
    if not parent.parts.get("results"):
        raise InputError(f"Run {parent.run_id} has no results to grade again.")
    file = file or file_of(parent, workspace)
    evaluation = load(file, environment=parent.environment, workspace=workspace)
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
    work = partial(
        regrading.regrade, parent, snapshots, evaluation, grading, store, on_progress=on_progress
    )
    return RunResult(in_session(limits, work), store)


def _config(**given: Any) -> RunConfig:
    """One name may stand for a list, and so may any other collection, such as a frame's column."""
    several = {k: list(v) for k, v in given.items() if not isinstance(v, str | int | float | None)}
    return build(RunConfig, given | several)
