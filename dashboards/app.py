"""The frame around every page: navigation, styles and errors."""

from collections.abc import Callable
from importlib import import_module

import streamlit as st

from evalake.dashboards import context, links, theme, widgets

# By module in `views/`, which is also the page's address.
PAGES = {
    "overview": ("Overview", "monitoring"),
    "matrix": ("Matrix", "grid_on"),
    "run": ("Run and review", "rate_review"),
    "case": ("Case", "forum"),
    "test": ("Change test", "rule"),
    "evaluations": ("Evaluations", "folder_open"),
    "setup": ("Set-up and playground", "science"),
    "sql": ("SQL", "database"),
}
_SCRIPT = (theme.TEMPLATES / "shell.js").read_text(encoding="utf-8")
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} 32"><rect width="32" height="32"'
    ' rx="8" fill="#3b7ddd"/><path d="M8 13l5 5 11-10M7 24q3-3 6 0t6 0t6 0" fill="none"'
    ' stroke="#fff" stroke-width="2.6" stroke-linecap="round" stroke-linejoin="round"/>{name}</svg>'
)
_NAME = (
    '<text x="40" y="24" font-family="system-ui, sans-serif" font-size="22" font-weight="700"'
    ' fill="#3b7ddd">evalake</text>'
)


def main() -> None:
    icon = _ICON.format(width=32, name="")
    st.set_page_config(page_icon=icon, layout="wide", initial_sidebar_state=256)
    st.logo(_ICON.format(width=150, name=_NAME), icon_image=icon, size="large")
    pages = {
        name: st.Page(
            _drawing(name),
            title=title,
            icon=f":material/{symbol}:",
            url_path=name,
            default=name == links.HOME,
        )
        for name, (title, symbol) in PAGES.items()
    }
    links.remember(pages)
    current = st.navigation(list(pages.values()))
    st.set_page_config(page_title=f"{current.title} · evalake")
    with st.container(key="shell"):
        st.components.v2.component("shell", css=theme.STYLE, js=_SCRIPT, isolate_styles=False)()
    with st.sidebar:
        widgets.draw("shell", "sidebar", context.workspace().root.name, context.read_only())
    current.run()


def _drawing(name: str) -> Callable[[], None]:
    def draw() -> None:
        with widgets.errors():
            import_module(f"evalake.dashboards.views.{name}").page()

    return draw
