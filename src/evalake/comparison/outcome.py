"""A run against a baseline: what regressed, and whether that passes."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import polars as pl

from evalake.comparison.cells import TALLIED, compact, read_cells, with_reasons
from evalake.comparison.changes import Change, count_changes, pass_rate_difference, worst_first
from evalake.comparison.columns import Column
from evalake.comparison.limits import (
    MEASURED,
    Finding,
    Limits,
    case_rises,
    find_over_limits,
    grader_scores,
    unmeasured,
)
from evalake.comparison.summaries import (
    PLAIN_RULE,
    ColumnSummary,
    by_tag,
    comparison_warnings,
    summarise_columns,
)
from evalake.errors import InputError
from evalake.storage.store import Store

Outcome = Literal["passed", "failed", "undecided"]

_LISTED = (
    *("case_id", "title", "tags", "column", "variant", "change", "detail", "baseline_label"),
    *("label", "baseline_score", "score", "delta", "flaky", "case_changed", "new_failures"),
)
_READ = list(dict.fromkeys((*_LISTED, *TALLIED, *MEASURED, "run_id", "unchecked_graders")))
_LISTS = ("regressions", "improvements", "new_failures", "errored", "missing", "new", "rises")

_change, _label = pl.col("change"), pl.col("label")
_ERRORED = (_change == "errored") | (_label == "errored")
_NOTABLE = (_change != "same") | (pl.col("detail") == "new_failure") | _ERRORED
# No grader applies to such a case on either side, so running it again could not decide it.
_NEVER_EVALUATED = (_label == "not_evaluated") & (pl.col("baseline_label") == "not_evaluated")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Counts are of cells, so a case that regressed on two variants counts twice."""

    run_id: str
    baseline_run_id: str
    outcome: Outcome
    reasons: list[str]
    """Why it failed, or could not be decided."""
    threshold: float
    counts: dict[Change, int]
    paired_cases: int
    delta: float | None
    """The paired difference in pass rate. Over several columns, each case gives its mean."""
    interval: tuple[float, float] | None
    p_value: float | None
    columns: list[ColumnSummary]
    findings: list[Finding]
    warnings: list[str]
    rises: pl.DataFrame = field(repr=False)
    """Single cases whose latency or tokens rose beyond the limit. They never fail a comparison."""
    by_tag: pl.DataFrame = field(repr=False)
    """One row per tag and column."""
    listed: pl.DataFrame = field(repr=False)
    """The cells that are in any of the lists below, each with a `reason`."""

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def exit_code(self) -> int:
        return {"passed": 0, "failed": 1, "undecided": 3}[self.outcome]

    @property
    def regressions(self) -> pl.DataFrame:
        """Lost passes first, then the biggest drops."""
        return worst_first(self._where(_change == "regressed"))

    @property
    def improvements(self) -> pl.DataFrame:
        """Biggest gain first."""
        return self._where(_change == "improved").sort(-pl.col("delta"), maintain_order=True)

    @property
    def new_failures(self) -> pl.DataFrame:
        """Cases that fail on both sides, and now fail another grader."""
        return self._where(pl.col("detail") == "new_failure")

    @property
    def errored(self) -> pl.DataFrame:
        """Cases that could not be compared, and new cases that errored."""
        return self._where(_ERRORED)

    @property
    def missing(self) -> pl.DataFrame:
        return self._where(_change == "missing")

    @property
    def new(self) -> pl.DataFrame:
        return self._where(_change == "new")

    def to_json(self, limit: int | None = None) -> dict[str, Any]:
        """What `evalake compare --json` prints. `limit` keeps the first of each list of cases."""
        frames = {name: getattr(self, name) for name in _LISTS}
        plain = [name for name, each in self.__dataclass_fields__.items() if each.repr]
        return {
            "passed": self.passed,
            "rule": PLAIN_RULE,
            **{name: msgspec.to_builtins(getattr(self, name)) for name in plain},
            "by_tag": self.by_tag.to_dicts(),
            **{name: frame.slice(0, limit).to_dicts() for name, frame in frames.items()},
            "truncated": limit is not None and any(len(f) > limit for f in frames.values()),
        }

    def _where(self, condition: pl.Expr) -> pl.DataFrame:
        return self.listed.filter(condition)


def build_comparison(
    store: Store,
    chosen: list[Column],
    *,
    threshold: float,
    max_regressions: int,
    fail_on_missing: bool,
    limits: Limits,
) -> Comparison:
    if max_regressions < 0:
        raise InputError(f"The number of regressions allowed is 0 or more. Got {max_regressions}.")
    columns = [column for column in chosen if column.baseline]
    if not columns or not (baseline := columns[0].baseline):
        raise InputError(_against_itself(chosen[0]))
    of_cells, of_listed, of_scores = [], [], []
    for batch in read_cells(store, columns, threshold, _READ):
        of_cells.append(compact(batch.select(*TALLIED, *MEASURED), columns))
        notable = with_reasons(store, columns, batch.filter(_NOTABLE))
        of_listed.append(notable.select(*_LISTED, "reason"))
        of_scores.append(grader_scores(store, columns, batch))
    cells = pl.concat(of_cells)
    place = pl.col("column").cast(cells.schema["column"])
    counts, summaries = count_changes(cells), summarise_columns(columns, cells)
    findings = find_over_limits(columns, cells, pl.concat(of_scores), limits, threshold)
    failures = [str(finding) for finding in findings if finding.blocking][:10]
    if fail_on_missing and counts["missing"]:
        failures.insert(0, f"Missing cases: {counts['missing']:,}.")
    if counts["regressed"] > max_regressions:
        failures.insert(0, f"Regressions: {counts['regressed']:,} ({max_regressions:,} allowed).")
    doubts = _doubts(cells, summaries, limits)
    by_case = (each.group_by("case_id").agg(pl.col("pass_delta").mean()) for each in of_cells)
    paired = pass_rate_difference(pl.concat(by_case))
    return Comparison(
        run_id=columns[0].run.run_id,
        baseline_run_id=baseline.run.run_id,
        outcome="failed" if failures else "undecided" if doubts else "passed",
        reasons=failures + doubts,
        threshold=threshold,
        counts=counts,
        paired_cases=paired.cases,
        delta=paired.delta,
        interval=paired.interval,
        p_value=paired.p_value,
        columns=summaries,
        findings=findings,
        warnings=comparison_warnings(columns, cells),
        rises=case_rises(cells, limits),
        by_tag=by_tag(cells),
        listed=pl.concat(of_listed).sort(place, maintain_order=True),
    )


def _doubts(cells: pl.DataFrame, summaries: list[ColumnSummary], limits: Limits) -> list[str]:
    doubts = [
        f"{summary.column}: no case was scored on both sides."
        for summary in summaries
        if summary.change and not summary.change.paired_cases
    ]
    if errored := cells.select((_ERRORED & ~_NEVER_EVALUATED.fill_null(False)).sum()).item():
        doubts.append(f"Cases that could not be scored on one side or both: {errored:,}.")
    return doubts + [
        f"The limit on {name} cannot be checked: no case has a figure on both sides."
        for name in unmeasured(cells, limits)
    ]


def _against_itself(column: Column) -> str:
    run_id, variants = column.run.run_id, [each.variant for each in column.run.variants]
    message = f"The run and the baseline are both {run_id}. Name another run as the baseline"
    if len(variants) == 1:
        return f"{message}; list them with: evalake runs"
    return f"{message}, or compare two variants: RUN:{variants[1]} --baseline RUN:{variants[0]}"
