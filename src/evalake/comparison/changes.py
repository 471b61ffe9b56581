"""The one comparison rule: what became of each case between a baseline and a candidate."""

from collections.abc import Iterable
from typing import Any, Final, Literal, get_args

import msgspec
import polars as pl

from evalake.errors import InputError
from evalake.records import PASSING, Result, VariantSummary
from evalake.stats import PairedDifference, paired_difference

Change = Literal["regressed", "improved", "same", "missing", "new", "errored"]
Detail = Literal["lost_pass", "got_worse", "score_drop", "fixed", "score_gain", "new_failure"]

CHANGES: tuple[Change, ...] = get_args(Change)
DEFAULT_THRESHOLD = 0.05
TOOL_ERROR = "an error from the tool "
SCORED = (*PASSING, "fail")
# Results are small, and on them the default engine takes up to three times as long.
ENGINE: Final = "in-memory"

_CHANGE_OF: dict[Detail, Change] = {
    "lost_pass": "regressed",
    "got_worse": "regressed",
    "score_drop": "regressed",
    "fixed": "improved",
    "score_gain": "improved",
    "new_failure": "same",
}


def compare_results(
    baseline: pl.DataFrame, candidate: pl.DataFrame, threshold: float = DEFAULT_THRESHOLD
) -> pl.DataFrame:
    """One row per case of either side, in the candidate's order, with missing cases last.

    Each frame holds one variant's results: the fields of `Result`, and `content_hash`. The
    candidate's columns keep their names, and the baseline's get the prefix `baseline_`. Added:

    - `change` and `detail`;
    - `delta` (in score) and `pass_delta` (in the share of scored trials that passed), null unless
      the two sides can be compared;
    - `case_changed`: the case's input or expectations differ between the sides;
    - `new_failures`: graders that failed, and tools that gave an error, on the candidate only;
    - `unchecked_graders`: graders that scored the baseline and could not score the candidate.
    """
    return plan_comparison(baseline.lazy(), candidate.lazy(), threshold).collect(engine=ENGINE)


def plan_comparison(
    baseline: pl.LazyFrame, candidate: pl.LazyFrame, threshold: float
) -> pl.LazyFrame:
    """`compare_results` as a lazy plan, so that many columns can be compared in one query."""
    if not 0 <= threshold <= 1:
        raise InputError(f"The threshold is a change in score, from 0 to 1. Got {threshold}.")
    before, after = pl.col("baseline_label"), pl.col("label")
    lost_pass = before.is_in(PASSING) & (after == "fail")
    # A grader that really failed decides the case, whatever evidence another one lacked.
    comparable = (
        before.is_in(SCORED) & after.is_in(SCORED) & (lost_pass | ~_any("unchecked_graders"))
    ).fill_null(False)
    # Rounded, so that 0.80 to 0.75 is exactly the default threshold and not a hair beyond it.
    delta = (pl.col("score") - pl.col("baseline_score")).round(4)
    detail = (
        pl.when(~comparable)
        .then(None)
        .when(lost_pass)
        .then(pl.lit("lost_pass"))
        .when((before == "pass") & (after == "warn"))
        .then(pl.lit("got_worse"))
        .when((before != after) & after.is_in(PASSING))
        .then(pl.lit("fixed"))
        .when((after == "fail") & _any("new_failures"))
        .then(pl.lit("new_failure"))
        .when(delta < -threshold)
        .then(pl.lit("score_drop"))
        .when(delta > threshold)
        .then(pl.lit("score_gain"))
    )
    change = (
        pl.when(after.is_null())
        .then(pl.lit("missing"))
        .when(before.is_null())
        .then(pl.lit("new"))
        .when(~comparable)
        .then(pl.lit("errored"))
        .otherwise(pl.col("detail").replace_strict(_CHANGE_OF, default="same"))
    )
    return (
        candidate.join(
            baseline.select("case_id", pl.exclude("case_id").name.prefix("baseline_")),
            on="case_id",
            how="full",
            coalesce=True,
            maintain_order="left_right",
        )
        .with_columns(
            new_failures=_new("failed_graders").list.set_union(
                _new("failed_tools").list.eval(TOOL_ERROR + pl.element())
            ),
            unchecked_graders=pl.col("unscored_graders").list.set_intersection(
                "baseline_scored_graders"
            ),
        )
        .with_columns(detail=detail)
        .with_columns(
            change=change,
            delta=pl.when(comparable).then(delta),
            pass_delta=pl.when(comparable).then(_pass_fraction("") - _pass_fraction("baseline_")),
            case_changed=(pl.col("content_hash") != pl.col("baseline_content_hash")).fill_null(
                False
            ),
        )
    )


def count_changes(cells: pl.DataFrame) -> dict[Change, int]:
    """How many compared cells have each change, zeros included."""
    found = dict(cells["change"].value_counts().iter_rows())
    return {change: found.get(change, 0) for change in CHANGES}


def pass_rate_difference(cells: pl.DataFrame) -> PairedDifference:
    """The paired difference in pass rate, over the cells whose two sides can be compared."""
    return paired_difference(cells["pass_delta"].drop_nulls().to_list())


def worst_first(cells: pl.DataFrame) -> pl.DataFrame:
    """Lost passes first, then the biggest drops in score."""
    kept_pass = pl.col("detail").ne_missing("lost_pass")
    return cells.sort(kept_pass, "delta", nulls_last=True, maintain_order=True)


def changed_graders(baseline: VariantSummary, candidate: VariantSummary) -> list[str]:
    """The graders that graded both sides under one name, with different configurations."""
    before = {each.grader: each.grader_hash for each in baseline.graders}
    return [
        each.grader
        for each in candidate.graders
        if before.get(each.grader, each.grader_hash) != each.grader_hash
    ]


def results_frame(results: Iterable[Result], content_hashes: dict[str, str]) -> pl.DataFrame:
    """Results held in memory, as `compare_results` takes them. Hashes are keyed by case id."""
    texts = pl.List(pl.String)
    schema: dict[str, Any] = {
        **dict.fromkeys(("variant", "case_id", "label"), pl.String),
        **dict.fromkeys(("score", "lowest_score", "latency_ms", "tokens", "cost_usd"), pl.Float64),
        **dict.fromkeys(("trials", "passed_trials", "failed_trials", "errored_trials"), pl.Int64),
        **dict.fromkeys(("tags", "failed_graders", "scored_graders", "unscored_graders"), texts),
        "failed_tools": texts,
        "flaky": pl.Boolean,
    }
    frame = pl.DataFrame([msgspec.structs.asdict(result) for result in results], schema=schema)
    hashes = [content_hashes.get(case_id) for case_id in frame["case_id"]]
    return frame.with_columns(content_hash=pl.Series(hashes, dtype=pl.String))


def _new(column: str) -> pl.Expr:
    return pl.col(column).list.set_difference(f"baseline_{column}")


def _any(column: str) -> pl.Expr:
    return pl.col(column).list.len() > 0


def _pass_fraction(side: str) -> pl.Expr:
    passed, failed = pl.col(f"{side}passed_trials"), pl.col(f"{side}failed_trials")
    return passed / (passed + failed)
