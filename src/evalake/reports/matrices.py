"""A matrix as CSV, JSON, Markdown or HTML."""

from collections.abc import Callable, Iterator
from typing import IO

from evalake.comparison.matrix import Matrix
from evalake.comparison.summaries import PLAIN_RULE
from evalake.reports import files, text, wording
from evalake.reports.matrix_page import write_page
from evalake.reports.text import markdown, markdown_header, markdown_row


def write_csv(file: IO[str], matrix: Matrix) -> None:
    fields = ("label", "score", "change")
    header = [f"{column.column} {field}" for column in matrix.columns for field in fields]
    rows = (
        [
            *(row["case_id"], row["title"], ", ".join(row["tags"])),
            *(cell and cell[field] for cell in row["cells"] for field in fields),
        ]
        for row in matrix.iter_rows(paged=False)
    )
    files.write_csv(file, ["case_id", "title", "tags", *header], rows)


def write_json(file: IO[str], matrix: Matrix) -> None:
    head = matrix.head()
    head["view"].update(offset=0, limit=None)
    head["by_tag"] = matrix.by_tag.to_dicts()
    files.write_json(file, head, "rows", matrix.iter_rows(paged=False))


def write_markdown(file: IO[str], matrix: Matrix) -> None:
    file.write(f"# Matrix: {markdown(wording.evaluations(matrix.columns))}\n\n")
    if matrix.baseline:
        file.write(f"Baseline {matrix.baseline}, threshold {matrix.threshold:g}. {PLAIN_RULE}\n\n")
    file.writelines(markdown_summary(matrix))
    file.writelines(markdown_cases(matrix))


def markdown_summary(matrix: Matrix) -> Iterator[str]:
    for warning in matrix.warnings:
        yield f"> **Note:** {markdown(warning)}\n\n"
    yield markdown_header(
        "Variant", "Passed", "Pass rate", "Mean score", "Errored", "Flaky", "Latency p50", "Cost"
    )
    for column in matrix.columns:
        yield markdown_row(
            *(markdown(column.column), wording.passes(column), text.rate(column.pass_rate)),
            *(text.score(column.mean_score), column.errored, column.flaky),
            *map(markdown, (text.duration(column.latency_p50_ms), text.cost(column.cost_usd))),
        )
    if changes := [(column.column, column.change) for column in matrix.columns if column.change]:
        names = ("regressed", "improved", "missing", "new", "errored")
        yield "\n## Against the baseline\n\n"
        yield markdown_header(
            "Variant", "Baseline", *map(str.capitalize, names), "Mean score", "Pass rate"
        )
        for name, change in changes:
            counts = [count for each, count in change.counts.items() if each in names]
            yield markdown_row(
                *(markdown(name), markdown(change.baseline), *counts),
                *(text.score_change(change.score_delta), markdown(wording.difference(change))),
            )


def markdown_cases(matrix: Matrix) -> Iterator[str]:
    names = [markdown(column.column) for column in matrix.columns]
    if matrix.tags:
        yield "\n## By tag\n\n" + markdown_header("Tag", "Cases", *names)
        for tag, cases, cells in wording.tag_rows(matrix):
            yield markdown_row(markdown(tag), cases, *map(wording.tag_text, cells))
    narrowed = wording.narrowing(matrix.view)
    only = f", by {markdown(narrowed)}" if narrowed else ""
    yield f"\n## Cases\n\n{text.plural(matrix.total, 'case')}{only}. Key: {wording.KEY}.\n\n"
    yield markdown_header("Case", "Tags", *names)
    for row in matrix.iter_rows(paged=False):
        case = ": ".join(dict.fromkeys(filter(None, (row["case_id"], row["title"]))))
        tags = ", ".join(row["tags"])
        yield markdown_row(markdown(case), markdown(tags), *map(wording.cell_text, row["cells"]))


WRITERS: dict[str, Callable[[IO[str], Matrix], None]] = {
    ".csv": write_csv,
    ".json": write_json,
    ".md": write_markdown,
    ".html": write_page,
}
