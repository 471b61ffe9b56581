"""What the decision knows about a case after its first trials."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from evalake.records import Label


class Outcome(Protocol):
    """The part of a `Result` that the decision reads."""

    @property
    def label(self) -> Label: ...
    @property
    def score(self) -> float | None: ...
    @property
    def passed_trials(self) -> int: ...
    @property
    def failed_trials(self) -> int: ...


class Pair(Struct, gc=False):
    """One case on production and on the candidate."""

    case_id: str
    production: Outcome | None
    """None for a new case that production cannot run."""
    candidate: Outcome
    suspect: bool = False
    """It lost its pass. Under `confirm: false`, it regressed in any way."""
    errored: bool = False
    """The two sides cannot be compared, or the candidate could not be scored."""
    unanswered: bool = False
    """The candidate's recording has no answer for it."""
    tags: tuple[str, ...] = ()
    reused: bool = False
    """Production's trials come from an earlier run."""
    no_rerun: str | None = None
    """Why the case must not or cannot be run again."""

    @property
    def compared(self) -> bool:
        before = self.production.score if self.production else None
        return not self.errored and None not in (before, self.candidate.score)

    def has_tag(self, tags: Sequence[str]) -> bool:
        """Tags match whatever their letter case, so that `Safety` is never overlooked."""
        return any(mine.casefold() == tag.casefold() for mine in self.tags for tag in tags)
