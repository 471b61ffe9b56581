"""Keeping users' and models' text inert in each format, and writing numbers one way."""

import re

from evalake.parsing.text import plural as plural  # templates find their filters here

UNKNOWN = "–"

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#+=-]))")
# GitHub notifies on @name and links #12, GH-12 and bare addresses even after a backslash.
_LINKED = re.compile(
    r"(?<=@)(?=\w)|(?<=#)(?=\d)|(?<=\bgh-)(?=\d)|(?<=:)(?=//)|(?<=www)(?=\.)", re.I
)


def csv_cell(value: object) -> object:
    """A cell that no spreadsheet runs as a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    risky = _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if risky else value


def xml_text(text: str) -> str:
    """The text with a mark in place of each character that XML forbids even when escaped."""
    return _NOT_XML.sub("\ufffd", text)


def markdown(text: str) -> str:
    """One line that shows as typed, in a table too: no markup, HTML, image, link or mention."""
    line = _MARKDOWN.sub(r"\\\g<0>", " ".join(xml_text(text).split()))
    line = _BLOCK_START.sub(r"\g<0>\\", _LINKED.sub("\u2060", line), count=1)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_block(text: str, language: str = "text") -> str:
    """A fenced block that the text cannot close."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}{language}\n{xml_text(text)}\n{fence}"


def markdown_row(*cells: object) -> str:
    """A table row from cells that are already escaped."""
    return f"| {' | '.join(map(str, cells))} |\n"


def markdown_header(*names: str) -> str:
    return markdown_row(*names) + markdown_row(*["---"] * len(names))


def cut(text: str, limit: int) -> str:
    """At most `limit` characters of the text, and a mark that says how many are left out."""
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… [{plural(len(text) - limit, 'more character')}]"


def rate(value: float | None) -> str:
    """A percentage that is 0% or 100% only when it really is."""
    if value is None:
        return UNKNOWN
    return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.1%}"


def score(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}"


def score_change(value: float | None) -> str:
    return UNKNOWN if value is None else f"{round(value, 2) + 0.0:+.2f}"


def points(value: float | None) -> str:
    """A difference between two rates, in percentage points."""
    return UNKNOWN if value is None else f"{round(value * 100, 1) + 0.0:+.1f}"


def p_value(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:.3g}" if value else "<1e-300"


def cost(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if 0 < usd < 0.0001:
        return "<$0.0001"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms < 999.5:
        return "<1 ms" if ms < 1 else f"{ms:.0f} ms"
    if ms < 59_950:
        return f"{ms / 1000:.1f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
