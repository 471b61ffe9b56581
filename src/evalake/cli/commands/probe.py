"""`evalake try`."""

import json
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evalake.cli.app import app
from evalake.cli.options import AllowProduction, Environment
from evalake.cli.output import UNDECIDED, Json, print_json, say
from evalake.errors import InputError
from evalake.reports.text import cut

if TYPE_CHECKING:
    from evalake.api.probe import Probe
    from evalake.records import ToolCall

_SHOWN_CHARACTERS = 4000


def _option(name: str, metavar: str, meaning: str) -> Any:
    return typer.Option(name, metavar=metavar, help=meaning)


@app.command(
    "try",
    epilog='Examples: evalake try support "Where is my order?" --variant v2\n\n'
    'evalake try --url http://127.0.0.1:9000/chat "Hello"',
)
def try_(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="An evaluation. Leave out with --url.")
    ] = None,
    message: Annotated[
        str | None, typer.Argument(metavar="MESSAGE", help="By default, the first case's.")
    ] = None,
    variant: Annotated[str | None, _option("--variant", "V", "By default, production.")] = None,
    environment: Environment = None,
    allow_production: AllowProduction = False,
    url: Annotated[str | None, _option("--url", "URL", "An endpoint that is in no file.")] = None,
    request_format: Annotated[
        str | None, _option("--format", "F", "With --url: default, openai or custom.")
    ] = None,
    body: Annotated[str | None, _option("--body", "JSON", "With --url: a template.")] = None,
    reply_path: Annotated[
        str | None, _option("--reply-path", "PATH", "With --url: where the reply is.")
    ] = None,
    api_key: Annotated[
        str | None, _option("--api-key", "KEY", "With --url: a bearer key, or '${NAME}'.")
    ] = None,
    headers: Annotated[
        list[str] | None, _option("--header", "'NAME: VALUE'", "With --url: a header.")
    ] = None,
    model: Annotated[str | None, _option("--model", "NAME", "With --url: sent along.")] = None,
    as_json: Json = False,
) -> None:
    """Send one message, and show the raw reply and what was read from it."""
    from evalake.api.probe import try_evaluation, try_variant
    from evalake.parsing.settings import build
    from evalake.targets.spec import VariantSpec

    endpoint = {"format": request_format, "body": body, "reply_path": reply_path}
    with redirect_stdout(sys.stderr):
        if url is not None:
            if message is not None or variant or environment:
                raise InputError("With --url, give only a message: no file, --variant or -e.")
            given = {"url": url, "api_key": api_key, "headers": _headers(headers or [])}
            spec = build(VariantSpec, {"endpoint": endpoint | given, "model": model})
            probe = try_variant(spec, file)
        elif file is None:
            raise InputError("Name an evaluation, or give an endpoint with --url.")
        elif any((*endpoint.values(), api_key, headers, model)):
            raise InputError("The endpoint options go with --url. A file has its own.")
        else:
            probe = try_evaluation(
                file,
                message,
                variant=variant,
                environment=environment,
                allow_production=allow_production,
            )
    if as_json:
        print_json(probe)
    else:
        _show(probe)
    if probe.error is not None:
        raise typer.Exit(UNDECIDED)


def _headers(lines: list[str]) -> dict[str, str]:
    if not all(":" in line for line in lines):
        raise InputError("Write a header as --header 'Name: value'.")
    return {name.strip(): value.strip() for name, _, value in (h.partition(":") for h in lines)}


def _show(probe: Probe) -> None:
    _section(f"Sent to {probe.variant}", [probe.message])
    if probe.raw is not None:
        _section("Raw reply", [cut(_text(probe.raw, indent=2), _SHOWN_CHARACTERS)])
    if probe.reply is not None:
        _section("Reply", [probe.reply or "(empty)"])
    if probe.raw is not None or probe.error is None:
        _section("Also read", _also_read(probe))
    _section("Ignored", probe.ignored)
    _section("Likely reply paths", probe.likely_reply_paths)
    if probe.error is not None:
        say(f"Failed: {probe.error}", "red")


def _also_read(probe: Probe) -> list[str]:
    read = probe.transcript
    if read.tool_calls is None:
        lines = ["tool calls: not reported, so tool use cannot be checked"]
    else:
        more = ", and there may be more" if read.tool_calls_cut else ""
        lines = [f"tool calls: {len(read.tool_calls)}{more}", *map(_call, read.tool_calls)]
    tokens = f"{read.input_tokens} in, {read.output_tokens} out"
    facts = {
        "contexts": read.contexts and ", ".join(context.id for context in read.contexts),
        "model turns": len(read.turns),
        "tokens": read.input_tokens is not None and tokens,
        "cost": read.cost_usd is not None and f"${read.cost_usd:.6f}",
        "reply time": read.latency_ms is not None and f"{read.latency_ms:,.0f} ms",
        "session": read.session_id,
        "intent": read.intent,
        "sandbox": read.sandbox and "yes",
        "trace id": read.trace_id,
    }
    return lines + [f"{name}: {value}" for name, value in facts.items() if value]


def _call(call: ToolCall) -> str:
    outcome = _text(call.result) if call.error is None else f"error: {call.error}"
    return cut(f"  {call.name}({_text(call.arguments)}) -> {outcome}", 200)


def _section(title: str, lines: list[str]) -> None:
    if lines:
        say(title, "bold")
        for line in "\n".join(lines).split("\n"):
            say(f"  {line}")
        say()


def _text(value: Any, indent: int | None = None) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=indent)
