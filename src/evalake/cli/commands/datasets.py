"""`evalake datasets`."""

import json
import sys
from typing import Annotated, Any

import typer

from evalake.cli.app import app
from evalake.cli.output import Json, brief, print_json, say, table
from evalake.errors import InputError

datasets = typer.Typer(help="See how a dataset is read, or add a case to it.", no_args_is_help=True)
app.add_typer(datasets, name="datasets")

_SHOWN_COLUMNS = 6

Dataset = Annotated[
    str, typer.Argument(metavar="FILE", help="A path, or the name of a file in datasets/.")
]


@datasets.command(epilog="Example: evalake datasets show cases.xlsx --sheet Returns")
def show(
    dataset: Dataset,
    limit: Annotated[int, typer.Option(min=0, help="Cases to print. 0 prints all.")] = 20,
    kind: Annotated[str | None, typer.Option("--format", help="If not the suffix's.")] = None,
    sheet: Annotated[str | None, typer.Option(help="A workbook's sheet.")] = None,
    query: Annotated[str | None, typer.Option(help="A SELECT, for SQLite.")] = None,
    records_path: Annotated[str | None, typer.Option(help="JSONPath to the records.")] = None,
    id_field: Annotated[str | None, typer.Option(help="The column of ids.")] = None,
    as_json: Json = False,
) -> None:
    """Check a whole dataset, and print its first cases as evalake reads them."""
    from evalake.api.datasets import read_dataset
    from evalake.parsing.text import as_text

    cases = read_dataset(
        dataset, format=kind, sheet=sheet, query=query, records_path=records_path, id_field=id_field
    )
    columns = list({"id": None} | {name: None for case in cases for name in case.fields})
    shown = cases[: limit or None]
    if as_json:
        print_json({"cases": len(cases), "columns": columns, "rows": [c.fields for c in shown]})
        return
    first = columns[:_SHOWN_COLUMNS]
    table(
        first,
        (
            [None if (v := case.get(name)) is None else brief(as_text(v)) for name in first]
            for case in shown
        ),
    )
    say(f"\n{len(shown):,} of {len(cases):,} cases. Columns: {', '.join(columns)}")


@datasets.command(
    epilog="Example: evalake datasets add cases.jsonl input='Cancel my booking' expected=cancel"
)
def add(
    dataset: Dataset,
    fields: Annotated[
        list[str] | None, typer.Argument(metavar="NAME=TEXT", help="The case's fields.")
    ] = None,
    row: Annotated[
        str | None, typer.Option(help="The case as a JSON object, or - for standard input.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Append one case to a JSONL, CSV or TSV file, which is made when missing."""
    from evalake.api.datasets import add_case

    case = {} if row is None else _parse_row(sys.stdin.read() if row == "-" else row)
    for field in fields or ():
        name, equals, text = field.partition("=")
        if field.lstrip().startswith("{"):
            case |= _parse_row(field)
        elif not equals or not name.strip():
            raise InputError(f'Write "{field}" as NAME=TEXT, such as input="Cancel my booking".')
        elif name in case:
            raise InputError(f'"{name}" is given twice.')
        else:
            case[name] = text
    added = add_case(dataset, case)
    if as_json:
        print_json(added)
        return
    say(f"Added case {added.cases:,} to {added.path}.")
    if added.new_columns:
        say(f"New columns: {', '.join(added.new_columns)}")


def _parse_row(text: str) -> dict[str, Any]:
    from evalake.datasets.documents import json_error
    from evalake.parsing.json import load_json

    try:
        case = load_json(text.lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise json_error("--row", error) from None
    if not isinstance(case, dict):
        raise InputError('--row takes one JSON object, such as {"input": "Hello"}.')
    return case
