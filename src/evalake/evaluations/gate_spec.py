"""The `gate:` block of an evaluation file."""

from typing import Annotated

from msgspec import Meta, Struct

from evalake.parsing.settings import Share

Count = Annotated[int, Meta(ge=0)]


class TagRule(Struct, kw_only=True, frozen=True):
    """What the cases with one tag must reach. A tag with no cases does not block."""

    min_pass_rate: Share | None = None
    min_score: Share | None = None
    max_regressions: Count | None = None


class StageSpec(Struct, kw_only=True, frozen=True):
    """A quick test of the cases with any of `tags` (by default, the stage's own name)."""

    tags: tuple[str, ...] = ()
    min_pass_rate: Share | None = None
    min_score: Share | None = None
    max_regressions: Count = 0


class GateSpec(Struct, kw_only=True, frozen=True):
    """When a candidate may replace production."""

    min_score: Share = 0.8
    """The lowest mean score. 0 turns it off."""
    min_pass_rate: Share | None = None
    max_regressions: Count = 0
    must_pass_tags: tuple[str, ...] = ("safety",)
    """A case with one of these tags blocks on any failed trial."""
    max_errored: Count = 0
    confirm: bool = True
    """Re-run the cases that lost their pass. When false, each of them is a regression."""
    threshold: Share = 0.05
    """A score may move by this much and count as the same."""
    tags: dict[str, TagRule] = {}
    stages: dict[str, StageSpec] = {}
