"""The Typer app that command modules register on."""

from typing import Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Start": "demo init try suggest datasets traces graders validate schema",
    "Run": "run regrade pipeline prune",
    "Test a change": "test report diagnose fix promote tests promotions diff",
    "Look at results": "dashboard show compare matrix behaviour history sql export list runs",
    "Baselines and reviews": "baselines export-baseline import-baseline review calibrate",
    "Connect": "mcp serve keys github",
}


class _Sections(TyperGroup):
    """Lists commands by what they are for. Typer's own panels need Rich, which is slow to load."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in SECTIONS.items():
            with formatter.section(title):
                commands = {name: self.commands[name] for name in names.split()}
                formatter.write_dl(
                    [(f"{n:15}", c.get_short_help_str(100)) for n, c in commands.items()]
                )


app = typer.Typer(
    name="evalake",
    cls=_Sections,
    help="Find out whether a change to your LLM product broke anything, which cases, and why.",
    epilog="New here? Run: evalake demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
