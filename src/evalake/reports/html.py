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
    file.writelines(environment().get_template(template).generate(nonce=token_hex(16), **values))


@cache
def environment(*folders: Path) -> Environment:
    """The reports' templates and filters, after the templates of these folders."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    templates = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update({name: getattr(text, name) for name in (*_FILTERS, "score_change")})
    return templates
