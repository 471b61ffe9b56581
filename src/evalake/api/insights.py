"""What the store's history adds up to: where each evaluation stands, and how its cases move."""

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import polars as pl
from msgspec import Struct

from evalake.api.change_tests import get_change_test, list_change_tests
from evalake.api.common import WorkspaceLike, open_store
from evalake.api.history import is_copy
from evalake.api.results import CaseDetail, ResultDetail
from evalake.api.reviews import current_reviews
from evalake.comparison.changes import SCORED, compare_results, results_frame
from evalake.records import PASSING, TREND_KINDS, GradedTrial, Run
from evalake.records.change_tests import ChangeTest
from evalake.records.nights import Night
from evalake.storage.files import collect
from evalake.storage.store import Store

RECENT_RUNS = 20

_label = pl.col("label")
REVIEW_FILTERS = {
    "all": pl.col("case_id").is_not_null(),
    "failed": _label == "fail",
    "passed": _label.is_in(PASSING),
    "errored": _label == "errored",
    "not_evaluated": _label == "not_evaluated",
    "to_review": pl.col("rating").is_null(),
}


class Standing(Struct, kw_only=True):
    """The latest word on one evaluation in one environment."""

    run: Run
    """Its newest run of the full suite; or, when it has none, of part of it."""
    test: ChangeTest | None
    """Its newest change test of the full suite."""
    night: Night | None
    night_test: ChangeTest | None
    """Of that night's tests, the one that found the most regressions."""


class Movers(Struct):
    """Each frame has `case_id`, `variant`, and the `run_id` of the case's latest failure."""

    flakiest: pl.DataFrame
    """With `failed` and `passed`, in trials. The most evenly split comes first."""
    newly_failing: pl.DataFrame
    """With `failing_runs` in a row, and the `passed_run_id` before them. Most recent first."""


def finished_runs(evaluation: str | None = None, *, workspace: WorkspaceLike = None) -> list[Run]:
    """Those that have results to look at, newest first."""
    runs = open_store(workspace).runs(evaluation)
    return [run for run in runs if run.status == "finished" and run.kind in TREND_KINDS]


def trend_runs(like: Run, *, workspace: WorkspaceLike = None) -> list[Run]:
    """The full runs of this run's evaluation and environment, newest first."""
    runs = filterfalse(is_copy, finished_runs(like.evaluation, workspace=workspace))
    return [run for run in runs if run.full_suite and run.environment == like.environment]


def latest_runs(*, workspace: WorkspaceLike = None) -> list[Run]:
    """The newest run of each evaluation and environment, a full one where there is one."""
    latest: dict[tuple[str, str | None], Run] = {}
    runs = filterfalse(is_copy, finished_runs(workspace=workspace))
    for run in sorted(runs, key=lambda run: not run.full_suite):
        latest.setdefault((run.evaluation.casefold(), run.environment), run)
    return list(latest.values())


def standings(*, workspace: WorkspaceLike = None) -> list[Standing]:
    """One per evaluation and environment that has run."""
    every_night = open_store(workspace).entries(Night)
    nights = {(night.evaluation, night.environment): night for night in every_night}
    by_day = list_change_tests(workspace=workspace).filter(
        pl.col("stage").is_null(),
        pl.col("verdict") != "partial",
        ~pl.col("test_id").is_in([id_ for night in every_night for id_ in night.test_ids]),
    )
    tests = {(row["evaluation"], row["environment"]): row for row in by_day.reverse().to_dicts()}

    def standing(run: Run) -> Standing:
        key = run.evaluation, run.environment
        night, test = nights.get(key), tests.get(key)
        gates = (
            [get_change_test(id_, workspace=workspace) for id_ in night.test_ids] if night else []
        )
        return Standing(
            run=run,
            test=get_change_test(test["test_id"], workspace=workspace) if test else None,
            night=night,
            night_test=max(gates, key=lambda gate: len(gate.regressions), default=None),
        )

    return list(map(standing, latest_runs(workspace=workspace)))


def movers(runs: Sequence[Run], *, workspace: WorkspaceLike = None) -> Movers:
    """The flakiest and the newly failing cases of these runs, which come newest first.

    A case is flaky when its trials disagree within a run, or when it changes its label and
    changes it back with no change to the variant. One that broke and stayed broken is not.
    """
    store = open_store(workspace)
    results = [_own_results(store, run, age) for age, run in enumerate(runs)]
    scored = collect(pl.concat(results).filter(_label.is_in(SCORED)), store.root)
    failing = _label == "fail"
    unsteady = scored.filter(pl.col("failed_trials") > 0).select("case_id")
    scored = scored.join(unsteady, on="case_id", how="semi", maintain_order="left")
    flakiest = (
        scored.group_by("case_id", "variant_hash", "content_hash")
        .agg(
            pl.col("variant").first(),
            pl.col("flaky").any(),
            run_id=pl.col("run_id").filter(pl.col("failed_trials") > 0).first(),
            failed=pl.col("failed_trials").sum(),
            passed=pl.col("passed_trials").sum(),
            flips=(failing != failing.shift()).sum(),
        )
        .filter(pl.col("flaky") | (pl.col("flips") >= 2))
        .sort(
            pl.min_horizontal("failed", "passed"),
            "case_id",
            "variant",
            descending=[True, False, False],
        )
        .select("case_id", "variant", "run_id", "failed", "passed")
    )
    newly_failing = (
        scored.group_by("case_id", "variant")
        .agg(
            pl.col("run_id", "age").first(),
            failing_runs=(~failing).arg_max(),
            passed_run_id=pl.col("run_id").filter(~failing).first(),
        )
        .filter(pl.col("age") == 0, pl.col("failing_runs") > 0)
        .drop_nulls("passed_run_id")
        .sort("failing_runs", "case_id", "variant")
        .drop("age")
    )
    return Movers(flakiest, newly_failing)


def case_history(
    runs: Sequence[Run], case_id: str, *, workspace: WorkspaceLike = None
) -> pl.DataFrame:
    """One case's results in these runs, in their order."""
    store = open_store(workspace)
    results = pl.concat(store.scan("results", run) for run in runs)
    return collect(results.filter(pl.col("case_id") == pl.lit(case_id)), store.root)


def case_change(before: CaseDetail, after: CaseDetail, threshold: float) -> dict[str, Any]:
    """What became of a case, by the plain rule, between the first result of each."""

    def frame(detail: CaseDetail) -> pl.DataFrame:
        return results_frame([detail.results[0].result], {detail.case.id: detail.case.content_hash})

    return compare_results(frame(before), frame(after), threshold).row(0, named=True)


def fresh_trials(
    test: ChangeTest, variant: str, case_id: str, *, workspace: WorkspaceLike = None
) -> list[GradedTrial]:
    """Those that one side of a change test made to confirm or clear a suspect, oldest first."""
    store = open_store(workspace)
    runs = map(store.run, test.confirmation_run_ids)
    return [each for run in runs for page in store.graded(run, variant, [case_id]) for each in page]


def typical_trial(detail: ResultDetail) -> int:
    """The place of the first trial that has the result's own label."""
    labels = [each.label for each in detail.trials]
    return labels.index(detail.result.label) if detail.result.label in labels else 0


def review_queue(run: Run, *, workspace: WorkspaceLike = None) -> pl.DataFrame:
    """A run's results in dataset order, with `title`, `rating`, and a flag per review filter."""
    store = open_store(workspace)
    ratings = pl.LazyFrame(
        [(*key, each.rating) for key, each in current_reviews(store, run).items()],
        schema=dict.fromkeys(("variant", "case_id", "rating"), pl.String),
        orient="row",
    )
    queue = (
        store.scan("results", run)
        .select("case_id", "variant", "label", "flaky", "lowest_score")
        .join(store.scan("cases", run).select("case_id", "title"), "case_id", maintain_order="left")
        .join(ratings, on=["variant", "case_id"], how="left", maintain_order="left")
        .with_columns(**REVIEW_FILTERS)
    )
    return collect(queue, store.folder(run.run_id))


def _own_results(store: Store, run: Run, age: int) -> pl.LazyFrame:
    """A run's results, less those of answers that it took from another: they would count twice."""
    results = store.scan("results", run)
    if run.kind == "test":
        reused = store.scan("trials", run).filter(pl.col("reused_from").is_not_null())
        results = results.join(reused, on=["variant", "case_id"], how="anti")
    hashes = {each.variant: each.variant_hash for each in run.variants}
    return results.join(store.scan("cases", run), on="case_id").select(
        *("run_id", "case_id", "variant", "label", "flaky", "content_hash"),
        *("passed_trials", "failed_trials"),
        age=age,
        # Another grading is another yardstick, and no flakiness.
        variant_hash=pl.col("variant").replace_strict(hashes) + pl.lit(run.graders_hash),
    )
