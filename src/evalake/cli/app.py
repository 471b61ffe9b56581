"""The Typer app that command modules register on."""

import typer

app = typer.Typer(
    name="evalake",
    help="Find out whether a change to your LLM product broke anything, which cases, and why.",
    epilog="New here? Run: evalake demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
