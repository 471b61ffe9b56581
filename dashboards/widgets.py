"""What pages draw with. Users' and models' text stays text in all of it.

Streamlit reads labels, captions, tooltips and toasts as Markdown: pass any text that is not ours
through `label` first. The options of a selectbox, `st.text` and `st.code` are plain already.
"""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import msgspec
import streamlit as st
from jinja2 import Environment

from evalake.dashboards import context, links, theme
from evalake.errors import EvalakeError
from evalake.parsing.secrets import redact
from evalake.reports import text as texts, wording
from evalake.reports.html import environment

Tone = Literal["note", "good", "warn", "bad"]

_FORMATS = {"md": "Markdown", "xml": "JUnit", "parquet": "Parquet"}


def draw(template: str, macro: str, *args: Any, **keywords: Any) -> None:
    """Draw a macro of `templates/<template>.html`, with every value escaped."""
    module = _templates().get_template(f"{template}.html").module
    st.html(f'<div class="ev">{getattr(module, macro)(*args, **keywords)}</div>')


def header(title: str, *facts: str | None, eyebrow: str | None = None) -> None:
    draw("shell", "header", title, facts, eyebrow)


def heading(title: str, hint: str | None = None) -> None:
    draw("shell", "heading", title, hint)


def text(value: object, *, muted: bool = False) -> None:
    """Text, such as an answer, exactly as it is. Other values show as JSON."""
    draw("shell", "text", value, muted)


def link(shown: str, page: str, **params: object) -> None:
    draw("shell", "link", shown, links.href(page, **params))


def tabs(names: Mapping[str, str]) -> str:
    """Tabs held in the parameter `tab`. Returns the open one, so that only it need be drawn."""
    current = next((name for name in names if name == links.param("tab")), next(iter(names)))
    options = [(name, shown, None) for name, shown in names.items()]
    draw("shell", "choices", "tab", options, current, look="tabs")
    return current


def notice(message: str, tone: Tone = "note") -> None:
    draw("shell", "notice", message, tone)


def empty(title: str, hint: str, *commands: str, setup: bool = False) -> None:
    """What stands in for a view that has nothing to show: why, and what would fill it."""
    draw("shell", "empty", title, hint, commands, setup and not context.read_only())


def allow_production(production: bool, key: str | None = None) -> bool:
    """Asks before anything calls an environment that is marked production."""
    return production and st.checkbox(
        ":red[**Allow calls to the production environment**]", key=key
    )


def label(value: str) -> str:
    """One line that Streamlit's Markdown shows as typed, `:smile:` and `:red[...]` included."""
    return re.sub(r"(?<=:)(?=[^\s\u2060])", "\u2060", texts.markdown(value))


def download(shown: str, file_name: str, write: Callable[[Path], object]) -> None:
    """A button that saves what `write` puts at a path. Nothing is made until it is pressed."""
    file_name = re.sub(r"[^\w.-]+", "-", file_name)[-120:]

    def content() -> bytes:
        with TemporaryDirectory() as folder:
            write(path := Path(folder, file_name))
            return path.read_bytes()

    st.download_button(
        shown, content, file_name, on_click="ignore", icon=":material/download:", width="stretch"
    )


def exports(name: str, suffixes: Iterable[str], write: Callable[[Path], object]) -> None:
    """A menu of downloads, one per suffix. `write` picks the format by the suffix."""
    with st.popover("Export", icon=":material/download:"):
        for suffix in suffixes:
            download(_FORMATS.get(suffix, suffix.upper()), f"{name}.{suffix}", write)


@contextmanager
def errors() -> Iterator[None]:
    """Show an error as a message, and carry on after the block. Callbacks need their own."""
    try:
        yield
    except EvalakeError as error:
        notice(redact(str(error)), "bad")
    except Exception:
        logging.getLogger("evalake.dashboard").exception("A page could not be drawn")
        notice("Something went wrong. The terminal that runs the dashboard has the details.", "bad")


def short_id(id_: str) -> str:
    """The random end of a run's or a test's id."""
    return id_.rpartition("-")[2]


def as_text(value: object, indent: int = 2) -> str:
    if isinstance(value, str):
        return value
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=str), indent=indent).decode()


@cache
def _templates() -> Environment:
    templates = environment(theme.TEMPLATES)
    templates.filters.update(
        as_text=as_text,
        as_line=lambda value: as_text(value, indent=0),
        number=lambda count: f"{count:,}",
        words=wording.words,
        when=lambda at: f"{at:%Y-%m-%d %H:%M} UTC",
        short_id=short_id,
    )
    templates.globals.update(
        href=links.href, here=links.here, tested_case=links.tested_case, wording=wording
    )
    return templates
