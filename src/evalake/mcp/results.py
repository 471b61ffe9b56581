"""Tools over stored runs. None of them makes a call."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from msgspec import UNSET
from pydantic import Field

from evalake.api import comparisons, history, reviews
from evalake.api.projects import open_project
from evalake.api.results import get_result
from evalake.comparison.changes import DEFAULT_THRESHOLD
from evalake.comparison.outcome import Comparison
from evalake.errors import InputError
from evalake.evaluations.workspace import Workspace
from evalake.mcp.replies import Limit, Offset, Reply, compact, page, page_of

RunName = Annotated[
    str,
    Field(description="A run id, `last`, an evaluation or a baseline; :VARIANT picks a column."),
]
_LISTS = ("regressions", "improvements", "new_failures", "errored", "missing", "new", "rises")


@dataclass(frozen=True)
class ResultTools:
    workspace: Workspace

    def eval_matrix(
        self,
        runs: list[RunName] | RunName = "last",
        baseline: RunName | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        filter: str = "all",
        tag: str | None = None,
        search: str | None = None,
        sort: str = "case",
        column: str | None = None,
        dir: Literal["asc", "desc"] | None = None,
        offset: Offset = 0,
        limit: Limit = 100,
        result: Annotated[str | None, Field(description="A case id.")] = None,
    ) -> Reply:
        """A page of cases by variants. With `result`, that case of one run in full: each trial's
        transcript and grades.

        filter: all, failed, errored, flaky; with a baseline also regressed, improved, new_failure,
        missing, new, changed. sort: case, score, highest, failures; with a baseline delta, gain.
        """
        if result is not None:
            return self._result([runs] if isinstance(runs, str) else runs, result, offset, limit)
        matrix = comparisons.matrix(
            runs,
            baseline=baseline,
            threshold=threshold,
            filter=filter,
            tag=tag,
            search=search,
            sort=sort,
            column=column,
            descending=None if dir is None else dir == "desc",
            offset=offset,
            limit=limit,
            workspace=self.workspace,
        )
        rows = [
            compact({"case_id": row["case_id"], "title": row["title"], "tags": row["tags"]}, 200)
            | {"case_id": row["case_id"], "cells": [_cell(cell) for cell in row["cells"]]}
            for row in matrix.iter_rows()
        ]
        head: Reply = compact({k: v for k, v in matrix.head().items() if k != "view"})
        legend = {"cell": "[label, score, change, flaky], as far as they apply; one per column"}
        return head | legend | page("rows", rows, offset, matrix.total)

    def eval_compare(
        self,
        baseline: RunName,
        run: RunName = "last",
        threshold: float = DEFAULT_THRESHOLD,
        max_regressions: int = 0,
        fail_on_missing: bool = False,
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Reply:
        """Compare two stored runs case by case, worst first. Nothing is re-run, so noise can show
        as a regression: to decide on a change, use test_change."""
        comparison = comparisons.compare(
            run,
            baseline,
            threshold=threshold,
            max_regressions=max_regressions,
            fail_on_missing=fail_on_missing,
            workspace=self.workspace,
        )
        return _compared(comparison, offset, limit)

    def compare_runs(
        self,
        before: RunName,
        after: RunName = "last",
        latency_pct: float | None = None,
        tokens_pct: float | None = None,
        score_drop: float | None = None,
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Reply:
        """Like eval_compare, and also lists rises in latency (over 25%) or tokens (over 20%) and
        drops in a grader's mean (over 0.05). A limit that you give also fails the comparison."""
        comparison = comparisons.compare(
            after,
            before,
            max_latency_rise_pct=latency_pct,
            max_tokens_rise_pct=tokens_pct,
            max_score_drop=score_drop,
            workspace=self.workspace,
        )
        return _compared(comparison, offset, limit)

    def score_trend(
        self,
        project: str | None = None,
        by_grader: bool = False,
        offset: Offset = 0,
        limit: Limit = 30,
    ) -> Reply:
        """Pass rate, score, latency and cost of each full run's variants, newest first."""
        name = project and open_project(self.workspace, project).name
        trend = history.score_trend(name, by_grader=by_grader, workspace=self.workspace)
        rows = trend.reverse().slice(offset, limit).to_dicts()
        return page("points", compact(rows), offset, trend.height)

    def run_reviews(self, run: RunName = "last", offset: Offset = 0, limit: Limit = 50) -> Reply:
        """The ratings and notes on a run's results, and how many have no rating yet."""
        found = reviews.list_reviews(run, workspace=self.workspace)
        counts = {name: getattr(found, name) for name in ("run_id", "good", "bad", "to_review")}
        return counts | page_of("reviews", found.reviews, offset, limit)

    def review_result(
        self,
        run: RunName,
        result: Annotated[str, Field(description="A case id.")],
        variant: str | None = None,
        rating: Literal["good", "bad", "unchanged"] | None = "unchanged",
        note: str | None = "",
    ) -> Reply:
        """Rate one result or note why. It is marked as an agent's, and changes no grade.
        What you leave out stays as it was, and null clears it."""
        review = reviews.review(
            run,
            result,
            variant=variant,
            rating=UNSET if rating == "unchanged" else rating,
            note=UNSET if note == "" else note,
            by="agent",
            workspace=self.workspace,
        )
        return dict(compact(review))

    def sql(self, query: str, offset: Offset = 0, limit: Limit = 100) -> Reply:
        """One read-only DuckDB SELECT over the store. Page only a query that has an ORDER BY.

        Views: runs, results, trials, grades, calls, cases, variants, tool_calls, baselines,
        change_tests, diagnoses, reviews, score_trends. `DESCRIBE results` lists a view's columns.
        """
        found = history.sql(query, limit=offset + limit + 1, workspace=self.workspace)
        rows = compact(found.slice(offset, limit).rows())
        more = found.height > offset + limit
        reply = page("rows", rows, offset, found.height)
        if more:
            del reply["total"]  # the rest was not counted
        return {"columns": found.columns} | reply

    def _result(self, runs: list[str], case_id: str, offset: int, limit: int) -> Reply:
        if len(runs) != 1:
            raise InputError("With `result`, name one run.")
        detail = get_result(runs[0], case_id, workspace=self.workspace)
        trials = [
            {
                "variant": each.trial.variant,
                "trial": each.trial.trial,
                "label": each.label,
                "score": each.score,
                "grades": each.grades,
                "transcript": each.trial.transcript,
            }
            for result in detail.results
            for each in result.trials
        ]
        head = {
            "run_id": detail.run_id,
            "case": detail.case.fields,
            "results": [each.result for each in detail.results],
        }
        return dict(compact(head)) | page_of("trials", trials, offset, limit)


def _cell(cell: dict[str, Any] | None) -> list[Any] | None:
    if cell is None:
        return None
    score = cell["score"]
    parts = [cell["label"], score and round(score, 4), cell["change"], cell["flaky"] or None]
    return parts if parts[3] else parts[: 3 if parts[2] else 2]


def _compared(comparison: Comparison, offset: int, limit: int) -> Reply:
    whole = comparison.to_json(offset + limit)
    lists = {name: compact(whole.pop(name)[offset:], 300) for name in _LISTS}
    more = {"next_offset": offset + limit} if whole["truncated"] else {}
    return dict(compact(whole | lists | more)) | {"regressions": lists["regressions"]}
