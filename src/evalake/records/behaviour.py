"""How two variants went about the cases that they both answered."""

from typing import Literal

from msgspec import Struct

Flag = Literal["rose", "fell", "new"]


class MovedCase(Struct, kw_only=True):
    """One case on one line. The figures are means over its trials."""

    case_id: str
    title: str | None = None
    before: float
    after: float
    example: str = ""
    """A sentence or call that was counted, from the side that has more."""


class Line(Struct, kw_only=True):
    """One measure on both sides, as a mean per case. What a side did not record is None."""

    measure: str
    before: float | None
    after: float | None
    cases: int = 0
    """Cases on which both sides recorded it. When there are any, the figures cover only those."""
    cases_up: int = 0
    cases_down: int = 0
    p_value: float | None = None
    flag: Flag | None = None
    """Set when it moved by more than noise. `new` is a rise from nothing."""
    moved: list[MovedCase] = []
    """The cases that moved most, those that went the line's own way first."""


class Behaviour(Struct, kw_only=True):
    cases: int
    """Cases with the same input that both sides answered."""
    lines: list[Line]
    actions: list[Line]
    tool_kinds: dict[str, str] = {}
    """Every tool that was called, and the kind that it was taken for."""
    warnings: list[str] = []

    @property
    def flagged(self) -> list[Line]:
        return [line for line in (*self.lines, *self.actions) if line.flag]

    def line(self, measure: str) -> Line:
        return {line.measure: line for line in (*self.lines, *self.actions)}[measure]
