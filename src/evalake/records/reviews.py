"""A review: what a person or an agent thinks of one result."""

from typing import Literal

from evalake.records.entries import Entry

Rating = Literal["good", "bad"]
Reviewer = Literal["person", "agent"]

MAX_NOTE_LENGTH = 2_000


class Review(Entry, kw_only=True):
    """The review of one result after a change to it. The newest entry of a result holds."""

    table = "reviews"

    run_id: str
    variant: str
    case_id: str
    rating: Rating | None = None
    """None while the result is unreviewed, even if it has a note."""
    by: Reviewer | None = None
    """Who gave the rating."""
    note: str | None = None
    note_by: Reviewer | None = None
