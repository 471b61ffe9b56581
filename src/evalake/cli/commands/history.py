"""Commands that look at the workspace and the store."""

import sys
from typing import Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import OnlyEvaluation, RunName
from evalake.cli.output import Cell, Json, print_json, say, say_more, table, when
from evalake.reports import text

Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N.")]
SHOWN_RUNS = 30
SHOWN_ROWS = 200
_NO_RUNS = "No runs yet. Start one with: evalake run FILE"


@app.command("list", epilog="Example: evalake list")
def list_command(as_json: Json = False) -> None:
    """List the evaluations of this workspace."""
    from evalake.api.history import list_evaluations

    found = list_evaluations()
    if as_json:
        return print_json(found)
    if found.is_empty():
        return say("No evaluations here. Make one with: evalake init")
    rows = found.to_dicts()
    table(
        ["name", "file", "cases", "graders", "variants"],
        [
            (
                r["name"],
                r["path"],
                r["cases"],
                r["graders"],
                ("invalid", "red") if r["error"] else ", ".join(r["variants"]),
            )
            for r in rows
        ],
        right=["cases", "graders"],
    )
    for error in found["error"].drop_nulls():
        say(error, "red")
    return None


@app.command(epilog="Example: evalake runs support")
def runs(evaluation: OnlyEvaluation = None, limit: Limit = None, as_json: Json = False) -> None:
    """List runs, newest first."""
    from evalake.api.history import list_runs

    found = list_runs(evaluation)
    if as_json:
        return print_json(found[:limit])
    if found.is_empty():
        return say(_NO_RUNS)
    rows: list[list[Cell]] = []
    for r in found[: limit or SHOWN_RUNS].to_dicts():
        finished = r["status"] == "finished"
        environment = (
            (f"{r['environment']} (PRODUCTION)", "red")
            if r["production_environment"]
            else r["environment"]
        )
        rows.append(
            [
                r["run_id"],
                r["evaluation"],
                r["kind"] + ("" if r["full_suite"] else ", partial"),
                (r["status"], "" if finished else "yellow"),
                environment,
                *(
                    f"{r[count]:,}" if finished else None
                    for count in ("passed", "failed", "errored")
                ),
                text.cost(r["cost_usd"]),
            ]
        )
    numbers = ["passed", "failed", "errored", "cost"]
    table(["run", "evaluation", "kind", "status", "environment", *numbers], rows, right=numbers)
    return say_more(found.height - len(rows))


@app.command(epilog="Example: evalake history support --by-grader")
def history(
    evaluation: OnlyEvaluation = None,
    by_grader: Annotated[bool, typer.Option("--by-grader", help="A row per grader.")] = False,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Show pass rates and scores over the runs of the full suite."""
    import polars as pl

    from evalake.api.history import score_trend

    found = score_trend(evaluation, by_grader=by_grader)
    run_ids = found["run_id"].unique(maintain_order=True)
    newest = run_ids.tail(limit or (len(run_ids) if as_json else SHOWN_RUNS))
    shown = found.filter(pl.col("run_id").is_in(newest.implode()))
    if as_json:
        return print_json(shown)
    if found.is_empty():
        return say(_NO_RUNS)
    rows = [
        (
            when(r["started_at"]),
            r["run_id"],
            "/".join(filter(None, (r["evaluation"], r["environment"]))),
            r["variant"],
            *([r["grader"]] if by_grader else []),
            f"{r['passed']:,} of {r['passed'] + r['failed']:,}",
            text.rate(r["pass_rate"]),
            text.score(r["mean_score"]),
            r["errored"],
            (", ".join(what for what in ("graders", "dataset") if r[f"{what}_changed"]), "yellow"),
        )
        for r in shown.to_dicts()
    ]
    numbers = ["passed", "pass rate", "score", "errored"]
    table(
        ["started", "run", "evaluation", "variant", *["grader"] * by_grader, *numbers, "changed"],
        rows,
        right=numbers,
    )
    return say_more(len(run_ids) - len(newest))


@app.command(epilog="Example: evalake baselines")
def baselines(as_json: Json = False) -> None:
    """List the named baselines."""
    from evalake.api.history import list_baselines

    found = list_baselines()
    if as_json:
        return print_json(found)
    if found.is_empty():
        return say("No baselines yet. Save one with: evalake run FILE --save-baseline NAME")
    return table(
        ["name", "evaluation", "environment", "run", "variant", "saved"],
        [
            (
                r["name"],
                r["evaluation"],
                r["environment"],
                r["run_id"],
                r["variant"] or "all",
                when(r["created_at"]),
            )
            for r in found.to_dicts()
        ],
    )


@app.command(epilog="Example: evalake show last:v2 refund-late")
def show(
    run: RunName = "last",
    case_id: Annotated[str | None, typer.Argument(metavar="CASE", help="A case's id.")] = None,
    as_json: Json = False,
) -> None:
    """Show a run, or one case of it with every answer and grade."""
    from evalake.api.results import get_result, get_run
    from evalake.cli.views.runs import show_case, show_run

    if case_id is None:
        result = get_run(run)
        return print_json(result.to_json()) if as_json else show_run(result)
    detail = get_result(run, case_id)
    return print_json(detail) if as_json else show_case(detail)


@app.command(epilog='Example: evalake sql "select variant, avg(score) from results group by 1"')
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, or - to read it from standard input.")],
    as_json: Json = False,
) -> None:
    """Query the store with read-only DuckDB. `show tables` lists the views."""
    from evalake.api import history

    query = sys.stdin.read() if query == "-" else query
    if as_json:
        return print_json(history.sql(query))
    found = history.sql(query, limit=SHOWN_ROWS + 1)
    rows = [
        [value if value is None else text.cut(str(value), 300) for value in row]
        for row in found.rows()
    ]
    table(
        found.columns,
        rows[:SHOWN_ROWS],
        right=[c for c, kind in found.schema.items() if kind.is_numeric()],
    )
    if len(rows) > SHOWN_ROWS:
        say(f"The first {SHOWN_ROWS} rows. --json gives them all.")
    return None
