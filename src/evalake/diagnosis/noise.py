"""How far one trial can be believed, and repeating it until it can."""

from collections.abc import Awaitable, Callable, Iterable
from math import exp, lgamma
from typing import NamedTuple

from evalake.records.change_tests import Counts

MAX_REPEATS = 24
PROOF = 1_000.0
"""The odds at which a fix is said to make a case pass."""
PROOF_LEAD = 4
"""And how far its passes must outnumber its failures: a few steady trials can hide some noise."""

# Cases differ, so no number of trials pins one case's rate closer than this many flips would.
_MOST_FLIPS = 4.0


class Flips(NamedTuple):
    """A Beta belief about how often a trial goes the other way. It starts at one in ten."""

    flipped: float = 0.5
    steady: float = 4.5

    def after(self, flipped: int, steady: int) -> Flips:
        # A side that flipped nearly always would turn the evidence round.
        flips = min(self.flipped + flipped, 2 * (self.steady + steady))
        scale = min(1.0, _MOST_FLIPS / flips)
        return Flips(flips * scale, (self.steady + steady) * scale)

    @property
    def rate(self) -> float:
        return self.flipped / (self.flipped + self.steady)

    def log_chance(self, flipped: int, steady: int) -> float:
        return _log_beta(self.flipped + flipped, self.steady + steady) - _log_beta(*self)


class Noise(NamedTuple):
    good: Flips = Flips()
    """Of settings that pass the case."""
    bad: Flips = Flips()
    """Of settings that break it."""

    def after(self, good: Iterable[Counts], bad: Iterable[Counts]) -> Noise:
        passing, broken = _added(good), _added(bad)
        return Noise(
            self.good.after(passing.failed, passing.passed),
            self.bad.after(broken.passed, broken.failed),
        )

    def for_case(self, good: Counts, bad: Counts) -> Noise:
        """This noise, but a case's own where the case has shown itself to be less steady."""
        own = Noise().after([good], [bad])
        return Noise(
            own.good if good.failed and own.good.rate > self.good.rate else self.good,
            own.bad if bad.passed and own.bad.rate > self.bad.rate else self.bad,
        )

    @property
    def steady(self) -> bool:
        """No trial has been seen to flip."""
        return max(self.good.flipped, self.bad.flipped) <= Flips().flipped

    def odds(self, counts: Counts) -> float:
        """How much likelier these trials are from settings that pass than from broken ones."""
        good = self.good.log_chance(counts.failed, counts.passed)
        return exp(min(good - self.bad.log_chance(counts.passed, counts.failed), 100))


def count(counts: Counts, passed: bool) -> None:
    counts.passed += passed
    counts.failed += not passed


async def settle(
    noise: Noise,
    counts: Counts,
    trial: Callable[[], Awaitable[bool]],
    *,
    accept: float = 20.0,
    reject: float = 20.0,
    lead: int = 1,
) -> bool:
    """Whether the settings pass: trials are added to `counts` until the odds reach a bound.

    Settings that are still in doubt after `MAX_REPEATS` trials do not pass, nor do any whose
    passes are not `lead` more than their failures, however low `accept` is.
    """
    while (odds := noise.odds(counts)) < max(accept, 2) or counts.passed - counts.failed < lead:
        if odds <= 1 / reject or counts.passed + counts.failed >= MAX_REPEATS:
            return False
        count(counts, await trial())
    return True


def _added(counts: Iterable[Counts]) -> Counts:
    listed = list(counts)
    return Counts(sum(each.passed for each in listed), sum(each.failed for each in listed))


def _log_beta(a: float, b: float) -> float:
    return lgamma(a) + lgamma(b) - lgamma(a + b)
