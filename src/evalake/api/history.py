"""What a workspace and its store hold: evaluations, runs, trends and baselines."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import polars as pl
from msgspec import Struct

from evalake.api.common import WorkspaceLike, known_evaluation, open_store
from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace, evaluation_name
from evalake.records import LINKED_KINDS, TREND_KINDS, Baseline, Run
from evalake.stats import wilson_interval
from evalake.storage.frames import frame_of
from evalake.storage.names import current_baselines


class EvaluationRow(Struct, kw_only=True):
    name: str
    path: str
    folder: str
    variants: tuple[str, ...] = ()
    cases: int | None = None
    graders: int | None = None
    error: str | None = None
    """Why it cannot be loaded."""


class RunListRow(Struct, kw_only=True):
    run_id: str
    evaluation: str
    status: str
    kind: str
    started_at: datetime
    duration_ms: float | None
    environment: str | None
    production_environment: bool
    commit: str | None
    full_suite: bool
    variants: tuple[str, ...]
    cases: int
    passed: int
    failed: int
    errored: int
    cost_usd: float | None


class TrendRow(Struct, kw_only=True):
    run_id: str
    evaluation: str
    environment: str | None
    kind: str
    started_at: datetime
    duration_ms: float | None
    variant: str
    grader: str | None
    """None on the row for the variant as a whole."""
    passed: int
    failed: int
    errored: int
    pass_rate: float | None
    pass_rate_low: float | None
    pass_rate_high: float | None
    mean_score: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    cost_usd: float | None
    graders_changed: bool
    dataset_changed: bool


def list_evaluations(*, workspace: WorkspaceLike = None) -> pl.DataFrame:
    """One row per evaluation file. One that is invalid has its `error`."""
    from evalake.evaluations.load import load_evaluation

    found = Workspace.find(workspace)
    rows = []
    for path in found.evaluation_files():
        row = EvaluationRow(
            name=evaluation_name(path),
            path=found.relative(path),
            folder=found.relative(path.parent),
        )
        try:
            evaluation = load_evaluation(path, workspace=found)
        except InputError as error:
            row.error = str(error)
        else:
            row.variants, row.cases = tuple(evaluation.variants), len(evaluation.cases)
            row.graders = len(evaluation.grader_places)
        rows.append(row)
    return frame_of(EvaluationRow, rows)


def list_runs(evaluation: str | None = None, *, workspace: WorkspaceLike = None) -> pl.DataFrame:
    """One row per run, newest first, whatever its status. Counts are over all its variants."""
    rows = [
        RunListRow(
            run_id=run.run_id,
            evaluation=run.evaluation,
            status=run.status,
            kind=run.kind,
            started_at=run.started_at,
            duration_ms=run.duration_ms,
            environment=run.environment,
            production_environment=run.production_environment,
            commit=run.commit,
            full_suite=run.full_suite,
            variants=tuple(each.variant for each in run.variants),
            cases=run.cases,
            passed=sum(each.passed for each in run.variants),
            failed=sum(each.failed for each in run.variants),
            errored=sum(each.errored for each in run.variants),
            cost_usd=run.cost_usd,
        )
        for run in _runs_of(evaluation, workspace)
        if run.kind not in LINKED_KINDS
    ]
    return frame_of(RunListRow, rows)


def score_trend(
    evaluation: str | None = None, *, by_grader: bool = False, workspace: WorkspaceLike = None
) -> pl.DataFrame:
    """One row per variant of each full run, oldest first; or per variant and grader.

    Two flags mark where the graders or the dataset changed, so that a new judge never looks
    like a worse product. A grader's counts are of trials.
    """
    rows = []
    previous: dict[tuple[str, str | None, str], Run] = {}
    for run in reversed(_runs_of(evaluation, workspace)):
        if run.status != "finished" or not run.full_suite or run.kind not in TREND_KINDS:
            continue
        if is_copy(run):
            continue
        for summary in run.variants:
            series = run.evaluation, run.environment, summary.variant
            before, previous[series] = previous.get(series, run), run
            for counted in summary.graders if by_grader else [summary]:
                scored = counted.passed + counted.failed
                low, high = wilson_interval(counted.passed, scored) if scored else (None, None)
                rows.append(
                    TrendRow(
                        run_id=run.run_id,
                        evaluation=run.evaluation,
                        environment=run.environment,
                        kind=run.kind,
                        started_at=run.started_at,
                        duration_ms=run.duration_ms,
                        variant=summary.variant,
                        grader=getattr(counted, "grader", None),
                        passed=counted.passed,
                        failed=counted.failed,
                        errored=counted.errored,
                        pass_rate=counted.passed / scored if scored else None,
                        pass_rate_low=low,
                        pass_rate_high=high,
                        mean_score=counted.mean_score,
                        latency_p50_ms=summary.latency_p50_ms,
                        latency_p95_ms=summary.latency_p95_ms,
                        cost_usd=summary.cost_usd,
                        graders_changed=before.graders_hash != run.graders_hash,
                        dataset_changed=before.dataset_hash != run.dataset_hash,
                    )
                )
    return frame_of(TrendRow, rows)


def is_copy(run: Run) -> bool:
    """It only gated the answers of another run, such as a night's, so they would count twice."""
    return run.kind == "test" and run.parent_run_id is not None


def list_baselines(*, workspace: WorkspaceLike = None) -> pl.DataFrame:
    """One row per baseline, as it points now."""
    return frame_of(Baseline, current_baselines(open_store(workspace).entries(Baseline)))


def sql(
    query: str,
    params: Sequence[Any] | None = None,
    *,
    limit: int | None = None,
    workspace: WorkspaceLike = None,
) -> pl.DataFrame:
    """One read-only DuckDB query over the store's views."""
    return open_store(workspace).sql(query, params, limit)


def _runs_of(evaluation: str | None, workspace: WorkspaceLike) -> list[Run]:
    store = open_store(workspace)
    if (runs := store.runs(evaluation)) or evaluation is None:
        return runs
    return store.runs(known_evaluation(evaluation, workspace))
