"""`evalake traces`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalake.cli.app import app
from evalake.cli.output import UNDECIDED, Json, brief, print_json, say, table
from evalake.reports.text import plural

if TYPE_CHECKING:
    from evalake.api.traces import Imported

traces = typer.Typer(help="Turn production traces into cases.", no_args_is_help=True)
app.add_typer(traces, name="traces")

_SHOWN_TRACES = 50

Out = Annotated[
    str | None,
    typer.Option("--out", "-o", metavar="FILE", help="The JSONL dataset to append to."),
]
As = Annotated[str, typer.Option("--as", help="cases (drafts), or transcripts to grade.")]
Only = Annotated[str | None, typer.Option(help="errors, low_scores, or flagged for either.")]
Below = Annotated[float, typer.Option(help="A score under this is low.")]
Score = Annotated[str | None, typer.Option(metavar="NAME", help="Count only this score.")]


@traces.command("import", epilog="Example: evalake traces import spans.json --out drafts.jsonl")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="Files or folders.")],
    out: Out = None,
    kind: As = "cases",
    only: Only = None,
    below: Below = 0.5,
    score: Score = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many traces.")] = None,
    as_json: Json = False,
) -> None:
    """Read Langfuse exports and OTLP JSON files (GenAI or OpenInference)."""
    from evalake.api.traces import import_traces

    imported = import_traces(
        files,
        out=out,
        kind=kind,
        only=only,
        below=below,
        score=score,
        limit=limit,
        keep=None if as_json else _SHOWN_TRACES,
    )
    _report(imported, as_json)


@traces.command(
    epilog="Example: evalake traces langfuse --region eu --only flagged --out drafts.jsonl"
)
def langfuse(
    region: Annotated[str | None, typer.Option(help="eu, us, jp or hipaa.")] = None,
    url: Annotated[str | None, typer.Option(help="Your own server.")] = None,
    trace: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="This trace. May be repeated.")
    ] = None,
    days: Annotated[float, typer.Option(help="How far back to look.")] = 7,
    out: Out = None,
    kind: As = "cases",
    only: Only = None,
    below: Below = 0.5,
    score: Score = None,
    limit: Annotated[int, typer.Option(min=1, help="At most this many traces.")] = 50,
    as_json: Json = False,
) -> None:
    """Read recent traces from Langfuse, with LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY."""
    from evalake.api.traces import import_langfuse

    imported = import_langfuse(
        region=region,
        url=url,
        trace_ids=trace or (),
        days=days,
        out=out,
        kind=kind,
        only=only,
        below=below,
        score=score,
        limit=limit,
    )
    _report(imported, as_json)


def _report(imported: Imported, as_json: bool) -> None:
    if as_json:
        print_json(imported)
    elif not imported.traces:
        say("No traces match.")
    else:
        table(
            ["trace", "question", "reply", "tool calls", "flags"],
            (
                [
                    each.trace_id,
                    each.question and brief(each.question, 40),
                    each.reply and brief(each.reply, 40),
                    brief(", ".join(each.tool_calls), 40) or None,
                    ", ".join(each.flags) or None,
                ]
                for each in imported.traces[:_SHOWN_TRACES]
            ),
        )
        if imported.path is None:
            say(f"\nFound {plural(imported.found, 'trace')}. Save with: --out FILE.jsonl")
        else:
            known = f" It already had {imported.skipped:,}." if imported.skipped else ""
            say(f"\nAdded {plural(imported.added, 'case')} to {imported.path}.{known}")
    if imported.without_input:
        say(
            f"Left out {plural(len(imported.without_input), 'trace')} with no user message. "
            "Turn on content capture in your tracing, or import with: --as transcripts",
            err=True,
        )
        if len(imported.without_input) == imported.found:
            raise typer.Exit(UNDECIDED)
