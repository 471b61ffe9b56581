"""Self-contained HTML pages. Each template in `templates/` extends `base.html`."""

from functools import cache
from pathlib import Path
from secrets import token_hex
from typing import IO, TYPE_CHECKING

from evalake.reports import text

if TYPE_CHECKING:
    from jinja2 import Environment

_FILTERS = ("cost", "cut", "duration", "p_value", "plural", "points", "rate", "score")


def write_html(file: IO[str], template: str, **values: object) -> None:
    """Stream a template, escaping every value. Only scripts that carry its `nonce` can run."""
    file.writelines(_environment().get_template(template).generate(nonce=token_hex(16), **values))


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update({name: getattr(text, name) for name in (*_FILTERS, "score_change")})
    return environment
