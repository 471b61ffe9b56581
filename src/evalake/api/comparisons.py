"""Comparing stored runs. Nothing here makes a call."""

from collections.abc import Sequence

from evalake.api.common import WorkspaceLike, open_store
from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.comparison.columns import choose_columns
from evalake.comparison.limits import Limits
from evalake.comparison.matrix import Matrix, build_matrix
from evalake.comparison.outcome import Comparison, build_comparison
from evalake.comparison.views import View
from evalake.records import Run
from evalake.storage.names import Selection
from evalake.storage.store import Store

RunLike = str | Run | Selection


def compare(
    run: RunLike,
    baseline: RunLike,
    *,
    threshold: float = DEFAULT_THRESHOLD,
    max_regressions: int = 0,
    fail_on_missing: bool = False,
    max_latency_rise_pct: float | None = None,
    max_tokens_rise_pct: float | None = None,
    max_score_drop: float | None = None,
    workspace: WorkspaceLike = None,
) -> Comparison:
    """Compare a run with a baseline, case by case, by the plain rule.

    A run is named by its id, `last`, its evaluation or a baseline, with `:VARIANT` for one column.
    Latency, tokens and graders' means fail the comparison only when their limit is given.
    """
    store = open_store(workspace)
    candidate = select(store, run)
    return build_comparison(
        store,
        choose_columns(store, [candidate], select(store, baseline, candidate.run)),
        threshold=threshold,
        max_regressions=max_regressions,
        fail_on_missing=fail_on_missing,
        limits=Limits(
            latency_pct=max_latency_rise_pct,
            tokens_pct=max_tokens_rise_pct,
            score_drop=max_score_drop,
        ),
    )


def matrix(
    runs: RunLike | Sequence[RunLike] = "last",
    *,
    baseline: RunLike | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    filter: str = "all",
    tag: str | None = None,
    search: str | None = None,
    sort: str = "case",
    column: str | None = None,
    descending: bool | None = None,
    offset: int = 0,
    limit: int | None = None,
    workspace: WorkspaceLike = None,
) -> Matrix:
    """The cases of up to 20 runs by their variants, each cell set against the baseline's.

    `filter` is all, failed, errored or flaky; with a baseline also regressed, improved,
    new_failure, missing, new or changed. `sort` is case, score (lowest first), highest or
    failures; with a baseline also delta (biggest drop first) or gain.
    """
    store = open_store(workspace)
    chosen = [select(store, run) for run in ([runs] if isinstance(runs, RunLike) else runs)]
    against = select(store, baseline, chosen[0].run) if baseline is not None and chosen else None
    view = View(
        filter=filter,
        tag=tag,
        search=search,
        sort=sort,
        column=column,
        descending=descending,
        offset=offset,
        limit=limit,
    )
    return build_matrix(store, choose_columns(store, chosen, against), view, threshold)


def select(store: Store, run: RunLike, near: Run | None = None) -> Selection:
    if isinstance(run, Selection):
        return run
    return store.resolve(run if isinstance(run, str) else run.run_id, near)
