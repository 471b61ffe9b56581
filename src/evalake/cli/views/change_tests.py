"""A change test's report in the terminal."""

from collections.abc import Sequence

from evalake.cli.output import Cell, say, style_of, table, warn
from evalake.records.change_tests import ChangeTest
from evalake.reports import text
from evalake.reports.change_test import facts, headline, sections
from evalake.reports.parts import Card, Section, Table, Toned

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}
_SHOWN_TEXT = 400
_SHOWN_FINDING = 2_000


def show_test(test: ChangeTest, *, next_step: bool = True) -> None:
    say(f"{headline(test).upper()}: {test.summary}", f"bold {style_of(test.verdict)}")
    say("  ".join(facts(test)), "dim")
    show_sections(test.warnings, sections(test, cards=5, rows=15))
    if not next_step:
        return
    if test.verdict == "ready" and test.full_suite:
        say(f"\nShip it with: evalake promote {test.test_id}")
    elif test.run_id:
        say(f"\nThe whole report: evalake report {test.test_id} --export report.html")


def show_sections(warnings: Sequence[str], found: Sequence[Section]) -> None:
    if warnings:
        say()
        warn(warnings)
    for section in found:
        say(f"\n{section.title}", "bold underline")
        show_parts(section.parts)


def show_parts(parts: Sequence[str | Table | Card]) -> None:
    for position, part in enumerate(parts):
        if isinstance(part, str):
            say(part)
            continue
        if position:
            say()
        if isinstance(part, Table):
            table(part.headers, [list(map(_cell, row)) for row in part.rows], right=part.numbers)
        else:
            _show_card(part)


def _show_card(card: Card) -> None:
    if card.status:
        say(f"{card.title} ({card.status})", style_of(card.status.tone))
    else:
        say(card.title, "bold")
    for name, value, block in card.fields:
        if block == "diff":
            for line in value.splitlines():
                say(f"  {line}", _DIFF_STYLES.get(line[:1]))
        else:
            limit = _SHOWN_TEXT if block else _SHOWN_FINDING
            say(f"  {name:<11} " + text.cut(value, limit).replace("\n", "\n" + " " * 14))


def _cell(cell: str | Toned) -> Cell:
    return (cell.word, style_of(cell.tone)) if isinstance(cell, Toned) else cell
