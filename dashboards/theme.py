"""Streamlit's theme, in the colours of the HTML reports, so that a colour has one meaning."""

import re
from pathlib import Path
from typing import Any

from evalake import reports

REPORT_TEMPLATES = Path(reports.__file__).with_name("templates")
TEMPLATES = Path(__file__).with_name("templates")

_BASE = (REPORT_TEMPLATES / "base.css").read_text(encoding="utf-8")
_PAIRS = re.findall(r"--(\w+): light-dark\((#\w+), (#\w+)\)", _BASE)
COLOURS = {
    "light": {name: light for name, light, _ in _PAIRS},
    "dark": {name: dark for name, _, dark in _PAIRS},
}
_ROOT, _RULES = _BASE.replace("color-scheme: light dark;", "").split("}", 1)
_OWN = "".join(
    (TEMPLATES / name).read_text(encoding="utf-8")
    for name in ("style.css", "pages.css", "editing.css")
)
# Nested, so that the reports' rules reach our HTML and leave Streamlit's own alone.
STYLE = _ROOT + "} .ev {" + _RULES + "}" + _OWN

# Variants are told apart by hues that mean nothing else: no green, red, amber or violet.
SERIES = ["#3b7ddd", "#18a2b8", "#8a94a6", "#d070b0", "#a58262", "#7fb2f0", "#5a6b8c"]

_ROLES = {
    "backgroundColor": "page",
    "secondaryBackgroundColor": "card",
    "sidebar.backgroundColor": "card",
    "sidebar.secondaryBackgroundColor": "page",
    "textColor": "text",
    "borderColor": "line",
    "linkColor": "accent",
    "greenColor": "good",
    "redColor": "bad",
    "yellowColor": "warn",
    "violetColor": "odd",
}
OPTIONS: dict[str, Any] = {
    "theme.light.primaryColor": COLOURS["light"]["accent"],
    "theme.dark.primaryColor": SERIES[0],
    "theme.font": "system-ui, sans-serif",
    "theme.baseFontSize": 14,
    "theme.baseRadius": "8px",
    "theme.showWidgetBorder": True,
    "theme.showSidebarBorder": True,
    "theme.chartCategoricalColors": SERIES,
    **{
        f"theme.{mode}.{option}": colours[role]
        for mode, colours in COLOURS.items()
        for option, role in _ROLES.items()
    },
}
