"""Comparisons and matrices in the terminal."""

from typing import Any

import polars as pl

from evalake.cli.output import brief, console, say, style_of, table, warn
from evalake.comparison.matrix import Matrix
from evalake.comparison.outcome import Comparison
from evalake.comparison.summaries import PLAIN_RULE, ColumnSummary
from evalake.reports import text, wording

_CASES_SHOWN = 10


def show_comparison(result: Comparison, limit: int | None = None) -> None:
    limit = _CASES_SHOWN if limit is None else limit
    for column in result.columns:
        assert column.change
        counts = [f"{n:,} {change}" for change, n in column.change.counts.items() if n]
        say(f"{column.column} against {column.change.baseline}: {', '.join(counts)}", "bold")
        say(f"  Passed:     {wording.passes(column)}")
        say(f"  Pass rate:  {wording.difference(column.change)}")
        say(f"  Mean score: {text.score_change(column.change.score_delta)}")
    several = len(result.columns) > 1
    for title, cells in (
        ("Regressions", result.regressions),
        ("New failures in cases that already failed", result.new_failures),
        ("Could not be compared", result.errored),
        ("Improvements", result.improvements),
        ("Missing", result.missing),
        ("New", result.new),
    ):
        _cases(title, cells, limit, several)
    if (regressed := result.by_tag.filter(pl.col("regressed") > 0)).height:
        say("\nTags with regressions", "bold")
        _tags(regressed.sort("regressed", descending=True, maintain_order=True).head(limit), True)
    _findings(result, limit)
    _notes(result.warnings, True)
    verdict = " ".join([f"{result.outcome.capitalize()}.", *result.reasons])
    say(f"\n{verdict}", f"bold {style_of(result.outcome)}")


def show_matrix(result: Matrix, by_tag: bool) -> None:
    _columns(result.columns)
    counts = [f"{wording.words(name)} {count:,}" for name, count in result.counts.items() if count]
    say(f"\nCases: {', '.join(counts) or 'none match'}")
    if shown := result.cases.height:
        _grid(result)
        say(f"\n{wording.KEY}", "dim")
    first, last = result.view.offset + 1, result.view.offset + shown
    if shown and shown < result.total:
        more = f" Next: --offset {last}" if last < result.total else ""
        say(f"Rows {first:,} to {last:,} of {result.total:,}.{more}")
    elif not shown:
        say(f"No rows to show. Cases that match: {result.total:,}.")
    if by_tag:
        say()
        _tags(result.by_tag, result.baseline is not None)
    _notes(result.warnings, result.baseline is not None)


def _columns(columns: list[ColumnSummary]) -> None:
    headers = ["column", "passed", "pass rate", "mean score"]
    totals = (
        [c.column, wording.passes(c), text.rate(c.pass_rate), text.score(c.mean_score)]
        for c in columns
    )
    table(headers, totals, right=headers[1:])
    changes = [
        [
            *(column.column, change.baseline),
            *(f"{change.counts['regressed']:,}", f"{change.counts['improved']:,}"),
            *(text.score_change(change.score_delta), text.points(change.delta)),
            " to ".join(map(text.points, change.interval or ())),
            text.p_value(change.p_value),
        ]
        for column in columns
        if (change := column.change)
    ]
    if changes:
        headers = ["column", "baseline", "▼", "▲", "score", "pass rate", "95% interval", "p"]
        say("\nChange from the baseline (pass rate in points)", "bold")
        table(headers, changes, right=headers[2:])


def _grid(result: Matrix) -> None:
    """The page, as several tables when its columns do not fit side by side."""
    rows = list(result.iter_rows())
    names = [_name(row) for row in rows]
    cells = [[_cell(cell) for cell in row["cells"]] for row in rows]
    heads = [column.column.replace(":", "\n", 1) for column in result.columns]
    room = console().width - max(map(len, ["case", *names]))
    starts, used = [0], 0
    for place, head in enumerate(heads):
        width = 2 + max(map(len, [*head.splitlines(), *(row[place][0] for row in cells)]))
        if used and used + width > room:
            starts.append(place)
            used = 0
        used += width
    for part in map(slice, starts, [*starts[1:], None], strict=True):
        say()
        table(
            ["case", *heads[part]], ([n, *row[part]] for n, row in zip(names, cells, strict=True))
        )


def _cases(title: str, cells: pl.DataFrame, limit: int, several: bool) -> None:
    if not cells.height:
        return
    say(f"\n{title}: {cells.height:,}", "bold")
    for cell in cells.head(limit).to_dicts():
        before = cell["baseline_label"]
        if before and cell["baseline_score"] is not None:
            before = f"{wording.SIGNS[before]} {text.score(cell['baseline_score'])}"
        move = f"{wording.words(before)} → " if before else ""
        after = wording.cell_text({**cell, "change": None, "detail": None})
        variant = f" [{cell['column']}]" if several else ""
        say(f"  {_name(cell)}{variant}  {move}{after}")
        if cell["reason"] and cell["change"] != "improved":
            say(f"      {brief(cell['reason'], 200)}", "dim")
    if cells.height > limit:
        say(f"  and {cells.height - limit:,} more")


def _tags(tags: pl.DataFrame, compared: bool) -> None:
    headers = ["tag", "column", "cases", "passed", "mean score"]
    headers += ["baseline passed", "baseline score", "▼", "▲"] if compared else []
    rows = (
        [
            *(row["tag"], row["column"], row["cases"]),
            *(f"{row['passed']}/{row['scored']}", text.score(row["mean_score"])),
            f"{row['baseline_passed']}/{row['baseline_scored']}"
            if row["baseline_scored"]
            else None,
            *(text.score(row["baseline_mean_score"]), row["regressed"], row["improved"]),
        ][: len(headers)]
        for row in tags.to_dicts()
    )
    table(headers, rows, right=headers[2:])


def _findings(result: Comparison, limit: int) -> None:
    # The fall in pass rate is already in the first lines.
    lines = [str(f) for f in result.findings if not f.blocking and f.metric != "pass_rate"][:limit]
    for (metric,), rises in result.rises.group_by("metric", maintain_order=True):
        name = "Tokens" if metric == "tokens" else "Latency"
        cases = text.plural(rises["case_id"].n_unique(), "case")
        lines.append(f"{name} rose beyond the limit in {cases}, most in {rises['case_id'][0]}.")
    if lines:
        say("\nAlso found (not a reason to fail)", "bold")
        for line in lines:
            say(f"  {line}")


def _notes(warnings: list[str], compared: bool) -> None:
    if warnings or compared:
        say()
    warn(warnings)
    if compared:
        say(PLAIN_RULE, "dim")


def _cell(cell: dict[str, Any] | None) -> tuple[str, str]:
    style = ""
    if cell and cell["change"] in ("regressed", "improved"):
        style = f"bold {style_of(cell['change'])}"
    elif cell and cell["label"]:
        style = style_of(cell["label"])
    return wording.cell_text(cell), style


def _name(case: dict[str, Any]) -> str:
    titled = case["title"] and case["title"] != case["case_id"]
    return f"{case['case_id']} ({brief(case['title'], 40)})" if titled else str(case["case_id"])
