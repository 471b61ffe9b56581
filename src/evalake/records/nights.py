"""A night: production, run again and gated."""

from typing import Literal

from evalake.records.entries import Entry

NIGHTLY = "nightly"
"""The baseline that every ready night moves."""
ANCHOR = "anchor"
"""The baseline that holds still, so that a slow slide adds up."""


class Night(Entry, kw_only=True):
    """What came of a night. The newest entry of a `night_id` holds."""

    table = "nights"

    night_id: str
    evaluation: str
    environment: str | None = None
    verdict: Literal["ready", "blocked", "undecided", "broken"]
    """`broken` when it ended before it could be gated."""
    summary: str
    run_id: str | None = None
    nightly_test_id: str | None = None
    """The change test against `nightly`. None when the anchor had moved since."""
    anchor_test_id: str | None = None
    regressions: tuple[str, ...] = ()
    """The cases that regressed against either."""
    cost_usd: float | None = None
    """Of the run and its gates."""
    notified: bool = False
    """The webhook has been told."""
    webhook_error: str | None = None

    @property
    def test_ids(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (self.nightly_test_id, self.anchor_test_id))))
