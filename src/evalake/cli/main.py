"""The `evalake` command."""

import gc
import pkgutil
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from evalake.cli import commands
from evalake.cli.app import app
from evalake.cli.output import BAD_INPUT, UNDECIDED, print_json, say
from evalake.errors import EvalakeError, InputError
from evalake.garbage import collect_rarely
from evalake.parsing.secrets import redact

for module in pkgutil.iter_modules(commands.__path__):
    import_module(f"{commands.__name__}.{module.name}")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"evalake {version('evalake')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def _require_text(args: Sequence[str]) -> None:
    # Python hands over bytes that are no text as lone surrogates, which nothing can store.
    for arg in args:
        if arg.encode(errors="ignore").decode() != arg:
            raise InputError(f"The argument {arg!a} is not UTF-8 text.")


def invoke(args: Sequence[str]) -> int:
    """Run a command in this process, and return its exit code."""
    try:
        _require_text(args)
        app(list(args), prog_name="evalake")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except EvalakeError as error:
        message = redact(str(error))
        say(f"Error: {message}", "red", err=True)
        if "--json" in args:
            print_json({"error": message})
        return BAD_INPUT if isinstance(error, InputError) else UNDECIDED
    return 0


def main() -> None:
    collect_rarely()
    try:
        sys.exit(invoke(sys.argv[1:]))
    except Exception:
        from traceback import format_exc

        # Python's own exit code for a crash is 1, which CI would read as "a case failed".
        say(redact(format_exc()), err=True)
        sys.exit(UNDECIDED)
    finally:
        # Python's last search for garbage takes a while, but it closes the user's open files.
        if "evalake.targets.python" not in sys.modules:
            gc.freeze()
