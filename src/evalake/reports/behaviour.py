"""The behaviour and tool-actions comparisons, as sections of a report."""

from collections.abc import Sequence

from evalake.records.behaviour import Behaviour, Line
from evalake.reports import text
from evalake.reports.parts import Card, Section, Table, Toned

TITLES = {
    "model_calls": "model calls",
    "tool_calls": "tool calls",
    "repeated_calls": "repeated identical calls",
    "retries": "retries after a tool error",
    "clarifying_questions": "clarifying questions",
    "answer_length": "answer length, characters",
    "refusals": "refusals",
    "unexpected_refusals": "unexpected refusals",
    "handoffs": "handoffs to a person",
    "unexpected_handoffs": "unexpected handoffs",
    "writes": "writes",
    "new_writes": "writes with a new tool",
    "unconfirmed_writes": "unconfirmed writes",
    "false_claims": "false claims of an action",
    "tool_errors": "tool errors",
}
_RISKY = ("new_writes", "unconfirmed_writes", "false_claims")


def behaviour_sections(
    compared: Behaviour | None,
    sides: tuple[str, str] = ("production", "candidate"),
    *,
    every_line: bool = False,
) -> list[Section]:
    """Cases are listed for the flagged and the risky lines, or with `every_line` for all."""
    if compared is None or not compared.cases:
        return []
    scope = f"Means per case, over the {text.plural(compared.cases, 'case')} that both answered."
    lines = _parts(compared.lines, compared.cases, sides, every_line)
    sections = [Section("Behaviour", [scope, *lines])]
    if compared.tool_kinds or any(line.before or line.after for line in compared.actions):
        actions = _parts(compared.actions, compared.cases, sides, every_line)
        writes = [name for name, kind in compared.tool_kinds.items() if kind == "write"]
        named = ", ".join(writes) or "no tool"
        kinds = f"Counted as writes: {named}. If that is wrong, set tool_kinds."
        sections.append(Section("Tool actions", [kinds, *actions]))
    return sections


def figure(value: float | None) -> str:
    """A mean that reads 0 only when it is."""
    if value is None:
        return text.UNKNOWN
    if value >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.2f}" if value >= 0.01 else f"{max(value, 0.0001):.4f}"


def _parts(
    lines: Sequence[Line], cases: int, sides: tuple[str, str], every_line: bool
) -> list[str | Table | Card]:
    known = [line for line in lines if (line.before, line.after) != (None, None)]
    numbers = (*sides, "cases up", "cases down")
    rows = [
        (
            TITLES[line.measure]
            + (f" ({text.plural(line.cases, 'case')})" if 0 < line.cases < cases else ""),
            figure(line.before),
            figure(line.after),
            *(f"{n:,}" if line.cases else text.UNKNOWN for n in (line.cases_up, line.cases_down)),
            Toned(f"⚑ {line.flag}", "flag") if line.flag else "",
        )
        for line in known
    ]
    parts: list[str | Table | Card] = [Table(("line", *numbers, "flag"), rows, numbers)]
    if unknown := [TITLES[line.measure] for line in lines if line not in known]:
        parts.append(f"Not recorded: {', '.join(unknown)}.")
    # Where no case expects a refusal, the unexpected refusals are the refusals over again.
    cases_of = {f"unexpected_{line.measure}": line.moved for line in known}
    moved = [line for line in known if line.moved and line.moved != cases_of.get(line.measure)]
    urgent = [line for line in moved if line.flag or (line.measure in _RISKY and line.cases_up)]
    if urgent:
        parts.append(_moved(urgent, sides))
    if every_line and (others := [line for line in moved if line not in urgent]):
        parts.append(_moved(others, sides)._replace(fold="Cases that moved on unflagged lines"))
    return parts


def _moved(lines: Sequence[Line], sides: tuple[str, str]) -> Table:
    rows = [
        (
            "" if position else TITLES[line.measure],
            f"{case.case_id}: {case.title}" if case.title else case.case_id,
            figure(case.before),
            figure(case.after),
            case.example,
        )
        for line in lines
        for position, case in enumerate(line.moved)
    ]
    return Table(("moved most", "case", *sides, "example"), rows, sides)
