"""One evaluation's assets: dataset -> trials -> grades -> matrix -> (gate) -> baseline."""

import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dagster as dg

from evalake.assets import metadata
from evalake.errors import EvalakeError
from evalake.evaluations.outline import Outline
from evalake.parsing.secrets import redact
from evalake.records.change_tests import ChangeTest
from evalake.reports.text import markdown

if TYPE_CHECKING:
    from evalake.assets.stages import Stages

Context = dg.AssetExecutionContext | dg.AssetCheckExecutionContext
OpenStages = Callable[[dg.DagsterRun, str], "Stages"]
"""The stages of a partition, for one Dagster run."""


@dataclass(frozen=True)
class EvaluationAssets:
    prefix: str
    outline: Outline
    partitions: dg.DynamicPartitionsDefinition
    assets: list[dg.AssetsDefinition]
    gate: dg.AssetChecksDefinition

    def select(self, *names: str) -> dg.AssetSelection:
        return dg.AssetSelection.assets(*(dg.AssetKey([self.prefix, name]) for name in names))


def evaluation_assets(
    outline: Outline, prefix: str, open_stages: OpenStages, retries: dg.RetryPolicy | None = None
) -> EvaluationAssets:
    """The store carries everything from one asset to the next, so there is no I/O manager."""
    partitions = dg.DynamicPartitionsDefinition(name=f"{prefix}_runs")

    def stage(
        name: str, *deps: dg.AssetsDefinition, **options: Any
    ) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
        return dg.asset(  # type: ignore[no-any-return]
            key=[prefix, name],
            deps=deps,
            group_name=prefix,
            partitions_def=partitions,
            code_version=outline.versions.get(name),
            retry_policy=retries,
            kinds={"parquet"} if name in ("trials", "grades") else None,
            **options,
        )

    def attempt[T](context: Context, work: Callable[[Stages], T]) -> T:
        # The UI runs a check by itself with no partition.
        key = context.run.tags.get("dagster/partition")
        keys = [key] if key else context.instance.get_dynamic_partitions(str(partitions.name))
        if not keys:
            raise dg.Failure("There is no run yet. Materialize a partition.", allow_retries=False)
        return _attempt(lambda: open_stages(context.run, keys[-1]), work)

    invalid = outline.error and f"This file is invalid. {markdown(redact(outline.error))}"

    @stage("dataset", description=invalid or "The cases, read and checked.")
    def dataset(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        from evalake.evaluations.evaluation import dataset_hash

        evaluation = attempt(context, lambda stages: stages.evaluation)
        return _result(metadata.of_dataset(evaluation), dataset_hash(evaluation.cases))

    @stage("trials", dataset)
    def trials(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Every variant's answers. Only those that are missing or outdated are paid for."""
        run, store = attempt(context, lambda stages: (stages.trials(), stages.store))
        return _result(metadata.of_trials(run, store), run.trials_run_id or run.run_id)

    @stage("grades", trials)
    def grades(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Today's graders on the stored answers. No target is called."""
        run = attempt(context, lambda stages: stages.grades())
        return _result(metadata.of_grades(run), run.run_id)

    @stage("matrix", grades)
    def matrix(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Cases by variants, against the baseline by the plain rule."""
        run, found = attempt(context, lambda stages: (stages.finished(), stages.matrix()))
        return _result(metadata.of_matrix(run, found), f"{run.run_id}/{found.baseline}")

    @dg.asset_check(asset=matrix, blocking=True, retry_policy=retries)
    def gate(context: dg.AssetCheckExecutionContext) -> dg.AssetCheckResult:
        """A night must be ready against `nightly` and against the anchor."""
        return attempt(context, _check)

    @stage("baseline", matrix, output_required=False)
    def baseline(context: dg.AssetExecutionContext) -> Iterator[dg.MaterializeResult[None]]:
        """The `nightly` baseline. Only a ready night moves it."""
        moved = attempt(context, lambda stages: stages.baseline() if stages.is_night else None)
        if moved:
            yield _result(metadata.of_baseline(moved), moved.run_id)
        else:
            context.log.info("The baseline stays: this is no night, or a later one has moved it.")

    assets = [dataset, trials, grades, matrix, baseline]
    return EvaluationAssets(prefix, outline, partitions, assets, gate)


def _result(shown: metadata.Metadata, version: str) -> dg.MaterializeResult[None]:
    known = {name: value for name, value in shown.items() if value is not None}
    return dg.MaterializeResult(metadata=known, data_version=dg.DataVersion(version))


def _check(stages: Stages) -> dg.AssetCheckResult:
    if not stages.is_night:
        return dg.AssetCheckResult(passed=True, description="Not gated: this run is no night.")
    night = stages.gate()
    tests = [stages.store.entries(ChangeTest, test_id=each)[-1] for each in night.test_ids]
    return dg.AssetCheckResult(
        passed=night.verdict == "ready",
        description=markdown(redact(night.summary)),
        metadata=metadata.of_night(night, tests),
    )


def _attempt[T](open_stages: Callable[[], Stages], work: Callable[[Stages], T]) -> T:
    """Dagster stores an exception with all its causes, so it gets only a redacted text."""
    stages = None
    try:
        with _gentle_interrupts():
            stages = open_stages()
            return work(stages)
    except (Exception, KeyboardInterrupt) as error:
        if stages:
            stages.failure = error
        if isinstance(error, KeyboardInterrupt):
            raise
        # Calls have their own retries. Bad input or a spent budget would only fail again.
        expected = isinstance(error, EvalakeError)
        cause = str(error) if expected else traceback.format_exc()
    raise dg.Failure(redact(cause), allow_retries=not expected)


@contextmanager
def _gentle_interrupts() -> Iterator[None]:
    """Dagster's handler raises wherever the event loop happens to be. asyncio's cancels it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    dagsters = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, dagsters)
