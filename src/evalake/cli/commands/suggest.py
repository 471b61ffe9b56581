"""`evalake suggest`."""

import re
import shlex
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evalake.cli.app import app
from evalake.cli.options import Environment, File
from evalake.cli.output import Json, print_json, say
from evalake.errors import InputError
from evalake.parsing.files import read_text
from evalake.reports.text import cost, plural

if TYPE_CHECKING:
    from evalake.records.suggestions import Suggestions

_EXAMPLE = 'evalake suggest support.yaml --rules "Never promise a refund." --model openai/gpt-4o'


@app.command(epilog=f"Examples: {_EXAMPLE}\n\nevalake suggest support.yaml --pick 1,3-5")
def suggest(
    file: File,
    rules: Annotated[
        list[str] | None, typer.Option("--rules", "--rule", help="What the product must (not) do.")
    ] = None,
    rules_file: Annotated[Path | None, typer.Option(help="A text file of rules.")] = None,
    variant: Annotated[str | None, typer.Option(help="Whose prompt. Default: production.")] = None,
    count: Annotated[int, typer.Option(help="How many cases to draft.")] = 8,
    model: Annotated[str | None, typer.Option(help="Who drafts. Default: the judge.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Where --model is served.")] = None,
    api_key: Annotated[str | None, typer.Option(help="Its key, such as '${MY_KEY}'.")] = None,
    environment: Environment = None,
    pick: Annotated[
        str | None, typer.Option(help="Add these of the last drafts: 1,3-5 or all. Makes no call.")
    ] = None,
    to: Annotated[Path | None, typer.Option(help="Add them here, not to the dataset.")] = None,
    as_json: Json = False,
) -> None:
    """Draft starter cases from a prompt and your rules, and add the ones that you pick."""
    from evalake.api.suggestions import add_suggested_cases, suggest_cases

    if pick is not None:
        if rules or rules_file or model or variant:
            raise InputError(
                "--pick chooses from drafts that you have seen. Draft first without it."
            )
        added = add_suggested_cases(file, _numbers(pick), to=to)
        if as_json:
            print_json(added)
        else:
            known = f" ({added.skipped} already there)" if added.skipped else ""
            say(f"Added {plural(added.added, 'case')}{known} to {added.path}.")
        return
    if to is not None:
        raise InputError("--to goes with --pick.")
    if (base_url or api_key) and not model:
        raise InputError("--base-url and --api-key go with --model.")
    suggestions = suggest_cases(
        file,
        rules="\n".join([*(rules or ()), *([read_text(rules_file)] if rules_file else ())]) or None,
        variant=variant,
        count=count,
        model=model and {"model": model, "base_url": base_url, "api_key": api_key},
        environment=environment,
    )
    print_json(suggestions) if as_json else _print_drafts(suggestions, file)


def _numbers(pick: str) -> Iterable[int] | None:
    if pick.strip().lower() == "all":
        return None
    ranges = []
    for part in re.split(r"[\s,;]+", pick.strip(" ,")):
        match = re.fullmatch(r"(\d{1,6})(?:[-–](\d{1,6}))?", part)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f'--pick takes numbers such as 1,3-5, or all, not "{pick}".')
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return chain(*ranges)


def _print_drafts(suggestions: Suggestions, file: str) -> None:

    for draft in suggestions.drafts:
        tags = f"  [{', '.join(draft.row['tags'])}]" if draft.row["tags"] else ""
        say(f"{draft.number}. {draft.title}{tags}", "bold")
        for name, text in draft.inputs.items():
            say(f"   {name}: {text}")
        say(f"   should: {draft.behaviour}")
        for check in draft.checks:
            say(f"   check: {check}")
        for check in draft.dropped_checks:
            say(f"   left out: {check}", "yellow")
        if not draft.row["checks"]:
            say("   It has no check, and the evaluation names no judge for it.", "yellow")
        say()
    paid = "" if suggestions.cost_usd is None else f" for {cost(suggestions.cost_usd)}"
    say(f"{suggestions.model} drafted {plural(len(suggestions.drafts), 'case')}{paid}.")
    say(
        f"Keep some with: evalake suggest {shlex.quote(file)} --pick NUMBERS (such as 1,3-5 or all)"
    )
