"""How results and changes are put into words, in the terminal and in every report."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from evalake.comparison.matrix import Matrix
from evalake.comparison.summaries import ColumnChange, ColumnSummary
from evalake.comparison.views import View
from evalake.parsing.text import p_is
from evalake.records import Grade, GraderSummary, Run, VariantSummary
from evalake.reports import text
from evalake.runner.summary import MAX_GRADERS

SIGNS = {"pass": "✓", "warn": "~", "fail": "✗", "errored": "!", "not_evaluated": "○"}
ARROWS = {"regressed": "▼", "improved": "▲"}
KEY = "✓ pass, ~ warn, ✗ fail, ! errored, ○ not evaluated, ▼ regressed, ▲ improved"


def words(name: str) -> str:
    return name.replace("_", " ")


def passes(summary: ColumnSummary | VariantSummary) -> str:
    """The passes, and how many cases they are out of: never a rate alone."""
    scored = summary.passed + summary.failed
    covered = "" if scored == summary.cases else f" ({scored:,} of {summary.cases:,} scored)"
    return f"{summary.passed:,}/{scored:,}{covered}"


def difference(change: ColumnChange) -> str:
    if change.interval is None or change.p_value is None:
        return "no case was scored on both sides"
    low, high = map(text.points, change.interval)
    return (
        f"{text.points(change.delta)} points (95% interval {low} to {high}, "
        f"{p_is(change.p_value)}, {text.plural(change.paired_cases, 'case')})"
    )


def cell_text(cell: Mapping[str, Any] | None) -> str:
    """A matrix cell in a few characters, such as `✗ 0.40 ▼ -0.60`."""
    if cell is None:
        return ""
    label, change = cell["label"], cell["change"]
    if label is None:
        return "missing"
    parts = [SIGNS[label], words(label) if cell["score"] is None else text.score(cell["score"])]
    if change in ARROWS:
        parts += [ARROWS[change], text.score_change(cell["delta"])]
    notes = {
        "new": change == "new",
        "not compared": change == "errored" and cell["score"] is not None,
        "new failure": cell["detail"] == "new_failure",
        "flaky": cell["flaky"],
        "case changed": cell["case_changed"],
    }
    return " ".join(parts + [f"({note})" for note, applies in notes.items() if applies])


def narrowing(view: View) -> str:
    """What a view leaves out, or nothing when it shows every case."""
    parts = {
        "filter": None if view.filter == "all" else words(view.filter),
        "tag": view.tag,
        "search": view.search,
    }
    return ", ".join(f'{name} "{value}"' for name, value in parts.items() if value)


def grader_name(grader: str, source: str) -> str:
    return f"{grader} (AI judge)" if source == "judge" else grader


def grade_line(grade: Grade) -> str:
    name = grader_name(grade.grader, grade.source)
    return f"{name} {grade.status}: {grade.reason}" if grade.reason else f"{name} {grade.status}"


def evaluations(columns: list[ColumnSummary]) -> str:
    return ", ".join({column.evaluation: None for column in columns})


def tag_rows(matrix: Matrix) -> Iterator[tuple[str, int, list[dict[str, Any] | None]]]:
    """Each tag, its number of cases, and its row of `by_tag` for each column."""
    found = matrix.by_tag.rows_by_key(["tag", "column"], named=True, unique=True)
    for tag, cases in matrix.tags.items():
        yield tag, cases, [found.get((tag, column.column)) for column in matrix.columns]


def tag_text(row: Mapping[str, Any] | None) -> str:
    if row is None:
        return ""
    moves = [f" {arrow} {row[change]:,}" for change, arrow in ARROWS.items() if row[change]]
    score = text.score(row["mean_score"])
    return f"{row['passed']:,}/{row['scored']:,} passed, score {score}{''.join(moves)}"


def facts(run: Run) -> list[str]:
    """What identifies a run, and what it cost."""
    production = " (production)" if run.production_environment else ""
    unpriced = f" and {text.plural(run.unpriced_calls, 'unpriced call')}" * bool(run.unpriced_calls)
    found = [
        run.run_id,
        f"{run.started_at:%Y-%m-%d %H:%M} UTC",
        text.plural(run.cases, "case") + ("" if run.full_suite else " (part of the suite)"),
        run.environment and f"environment {run.environment}{production}",
        run.commit and f"commit {run.commit[:12]}",
        run.cost_usd is not None and f"cost {text.cost(run.cost_usd)}{unpriced}",
    ]
    return [fact for fact in found if isinstance(fact, str) and fact]


def grader_rows(run: Run) -> tuple[list[tuple[str, str, list[GraderSummary | None]]], bool]:
    """The most used graders, each with its source and its summary on each variant.

    Cases' own checks can make thousands of graders, so whether some may be left out comes too.
    """
    uses: Counter[tuple[str, str]] = Counter()
    for variant in run.variants:
        uses.update(
            {(g.grader, g.source): g.passed + g.failed + g.errored for g in variant.graders}
        )
    by_key = [{(g.grader, g.source): g for g in variant.graders} for variant in run.variants]
    rows = [(*key, [each.get(key) for each in by_key]) for key, _ in uses.most_common(MAX_GRADERS)]
    return rows, len(rows) == MAX_GRADERS


def grader_text(summary: GraderSummary | None) -> str:
    if summary is None:
        return ""
    parts = [f"{summary.passed:,}/{summary.passed + summary.failed:,} passed"]
    parts += [f"score {text.score(summary.mean_score)}"]
    unscored = {"errored": summary.errored, "skipped": summary.skipped}
    return ", ".join(parts + [f"{count:,} {name}" for name, count in unscored.items() if count])
