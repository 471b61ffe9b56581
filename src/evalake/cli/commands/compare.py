"""`evalake compare` and `evalake matrix`."""

from pathlib import Path
from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import Against, RunName
from evalake.cli.output import Json, print_json, print_json_rows, say

_ROWS_SHOWN = 50

Threshold = Annotated[
    float, typer.Option(metavar="X", help="A score that moves by more than this has changed.")
]


@app.command()
def compare(
    run: RunName,
    baseline: Against,
    threshold: Threshold = 0.05,
    max_regressions: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many regressions still pass.")
    ] = 0,
    fail_on_missing: Annotated[
        bool, typer.Option("--fail-on-missing", help="Fail when a baseline's case is not in RUN.")
    ] = False,
    max_latency_rise: Annotated[
        float | None,
        typer.Option(metavar="PCT", help="Fail when p50 or p95 latency rises by more."),
    ] = None,
    max_tokens_rise: Annotated[
        float | None, typer.Option(metavar="PCT", help="Fail when total tokens rise by more.")
    ] = None,
    max_score_drop: Annotated[
        float | None, typer.Option(metavar="X", help="Fail when a grader's mean falls by more.")
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Cases per list, worst first (10; all in JSON)."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare a stored run with a baseline, case by case. Makes no calls.

    Exits 1 when too many cases regressed, and 3 when errors leave that undecided.

    \b
    evalake compare last --baseline main
    evalake compare last:v2 --baseline last:v1 --max-regressions 3
    """
    from evalake.api import comparisons
    from evalake.cli.views.comparisons import show_comparison

    result = comparisons.compare(
        run,
        baseline,
        threshold=threshold,
        max_regressions=max_regressions,
        fail_on_missing=fail_on_missing,
        max_latency_rise_pct=max_latency_rise,
        max_tokens_rise_pct=max_tokens_rise,
        max_score_drop=max_score_drop,
    )
    if as_json:
        print_json(result.to_json(limit))
    else:
        show_comparison(result, limit)
    raise typer.Exit(result.exit_code)


@app.command()
def matrix(
    runs: Annotated[
        list[str] | None,
        typer.Argument(metavar="RUN", help="Up to 20 runs, or RUN:VARIANT. Default: last."),
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Set each cell against this run's.")
    ] = None,
    threshold: Threshold = 0.05,
    filter: Annotated[
        str,
        typer.Option(
            metavar="F",
            help="all, failed, errored or flaky. With a baseline: regressed, improved,"
            " new_failure, missing, new or changed.",
        ),
    ] = "all",
    tag: Annotated[str | None, typer.Option(metavar="T", help="Only cases with this tag.")] = None,
    search: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only cases with this in their id or title.")
    ] = None,
    sort: Annotated[
        str,
        typer.Option(
            metavar="S",
            help="case, score (lowest first), highest or failures. With a baseline: delta"
            " (biggest drop first) or gain.",
        ),
    ] = "case",
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="Sort by this column's cells alone.")
    ] = None,
    descending: Annotated[
        bool | None, typer.Option("--desc/--asc", help="The direction of the sort.")
    ] = None,
    offset: Annotated[int, typer.Option(min=0, metavar="N", help="Rows to skip.")] = 0,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Rows to show (50; all in JSON).")
    ] = None,
    by_tag: Annotated[bool, typer.Option("--by-tag", help="Add the table of tags.")] = False,
    export: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Save every matching row: .csv, .json, .md or .html."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show stored runs as cases by variants. Makes no calls.

    \b
    evalake matrix last --baseline last:v1 --filter regressed --sort delta
    evalake matrix support-v1 support-v2 --export matrix.html
    """
    from evalake.api import comparisons, exports
    from evalake.cli.views.comparisons import show_matrix

    result = comparisons.matrix(
        runs or "last",
        baseline=baseline,
        threshold=threshold,
        filter=filter,
        tag=tag,
        search=search,
        sort=sort,
        column=column,
        descending=descending,
        offset=offset,
        limit=_ROWS_SHOWN if limit is None and not as_json else limit,
    )
    if export:
        exports.export_matrix(result, export)
    if as_json:
        tags = {"by_tag": result.by_tag} if by_tag else {}
        saved = {"export": str(export)} if export else {}
        print_json_rows(result.head() | tags | saved, result.iter_rows())
    elif export:
        say(f"Wrote {export}. Cases: {result.total:,}.")
    else:
        show_matrix(result, by_tag)
