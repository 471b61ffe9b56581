"""Finding the smallest sets of changes that break a case, from trials that may mislead.

Changes are numbered, and a set of them is a bit mask: 0 is production and all ones the candidate.
Changes are added to production in order, and a bisection finds the one at which the case starts to
fail. If that one does no harm alone, the changes before it are bisected for its partner.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from itertools import accumulate
from math import exp, inf, log
from operator import add
from typing import NamedTuple

from evalake.diagnosis.noise import PROOF, PROOF_LEAD, Noise, count, settle
from evalake.records.change_tests import Counts

MAX_TRIALS = 150
NO_REPEAT = 20.0
"""The odds at which a failure is put down to chance."""

_DOUBTS = (0.15, 0.03, 0.003)
"""How unsure a bisection may end. A lucky trial can mislead it, so each new start asks for more."""
_WORTH_TRYING = 0.4
"""The chance at which a change is tried alone."""
_ALONE = 0.8
"""The share of causes that are one change."""
_NO_CHANGE = 3
"""That no change breaks the case is this many times as likely as that a given one does."""
_PROBABLY = 5.0
"""The odds that are enough for a step that a later one checks."""
_LIKELY = 10.0
# Settings between the two sides can be less steady than either side.
_LEAST_NOISE = 0.1


class Inconclusive(Exception):
    """No experiment can decide. The message says why, as a clause."""


class ControlFailed(Inconclusive):
    """Production's own settings no longer pass."""


class NotRepeated(Inconclusive):
    def __init__(self, counts: Counts) -> None:
        super().__init__(
            f"the failure does not repeat: the same settings passed {counts} new trials"
        )


class Found(NamedTuple):
    causes: list[int]
    """Each breaks the case when added to production, and none has a change to spare."""
    kept: int
    """The candidate with the causes put back. It passes."""
    proved: bool = True
    """False when it passes more often than the candidate, but too unsteadily for proof."""


def members(changes: int) -> list[int]:
    return [number for number in range(changes.bit_length()) if changes >> number & 1]


class Search:
    """`trial(changes)` runs the case once on production plus those, and says whether it passed.

    `put_back(cause)` picks the changes that a fix undoes. `failing` are trials of the candidate
    that played no part in choosing the case.
    """

    def __init__(
        self,
        size: int,
        trial: Callable[[int], Awaitable[bool]],
        noise: Noise,
        failing: Counts,
        put_back: Callable[[int], int] = lambda cause: cause,
    ) -> None:
        self._all = (1 << size) - 1
        self._run, self._put_back, self._given = trial, put_back, failing
        self._noise = self._known = noise
        self.seen: defaultdict[int, Counts] = defaultdict(Counts)
        self.seen[self._all] = Counts(failing.passed, failing.failed)
        self.trials = 0

    async def find(self) -> Found:
        await self._require_failure(reject=2)
        causes: list[int] = []
        kept, dropped = self._all, set()
        while kept:
            cause = await self._smallest(members(kept))
            fixed = kept & ~self._put_back(cause)
            self._noise = self._known.after(*self.sorted_trials([*causes, cause], but=fixed))
            # A fix that works bears out both the cause and production. Only doubt pays for more.
            if not await self._proves(fixed, reject=20):
                if cause not in dropped and await self._passes(cause, accept=2, reject=200):
                    dropped.add(cause)
                    continue
                await self._require_control()
            causes, kept = [*causes, cause], fixed
            if await self._proves(kept):
                return await self._without_spare_causes(causes, kept)
            if self._noise.odds(self.seen[kept]) >= _LIKELY:
                return Found(causes, kept, proved=False)
        raise Inconclusive(f"the case is too unsteady: production passed {self.seen[0]} new trials")

    def sorted_trials(
        self, causes: Sequence[int], but: int | None = None
    ) -> tuple[list[Counts], list[Counts]]:
        """New trials that should have passed if these are the causes, and those that should not."""
        sides: tuple[list[Counts], list[Counts]] = ([], [])
        for changes, counts in (self.seen | {self._all: self._repeats()}).items():
            if changes != but:
                sides[any(changes & cause == cause for cause in causes)].append(counts)
        return sides

    def _repeats(self) -> Counts:
        seen = self.seen[self._all]
        return Counts(seen.passed - self._given.passed, seen.failed - self._given.failed)

    async def _require_failure(self, reject: float) -> None:
        if await self._passes(self._all, NO_REPEAT, reject):
            raise NotRepeated(self.seen[self._all])
        self._noise = self._known.after([], [self._repeats()])

    async def _require_control(self) -> None:
        if not await self._passes(0, accept=2, reject=200):
            raise ControlFailed(f"production's settings passed only {self.seen[0]} new trials")

    async def _smallest(self, changes: list[int]) -> int:
        for doubt in _DOUBTS:
            found, rest = 0, changes
            while rest:
                position, complete = await self._bisect(found, rest, doubt)
                if position == len(rest):
                    break
                found, rest = found | 1 << rest[position], rest[:position]
                if complete:
                    return await self._without_spare_changes(found)
            await self._require_failure(reject=3 / doubt)
        raise Inconclusive("no set of the changes broke the case steadily")

    async def _bisect(self, base: int, changes: Sequence[int], doubt: float) -> tuple[int, bool]:
        """The position of the change at which the case starts to fail; past the end if none.

        And whether that change, added to `base`, breaks the case with no further partner.
        """
        cuts = list(accumulate((1 << each for each in changes), int.__or__, initial=base))[1:]
        alone = [base | 1 << each for each in changes]
        while True:
            enough, partnered = self._chances(cuts, alone)
            chances = list(map(add, enough, partnered, strict=True))
            best = chances.index(max(chances))
            if max(enough[best], partnered[best]) >= 1 - doubt:
                return best, enough[best] > partnered[best]
            # A change that fails alone is both in the right place and without a partner.
            if enough[best] >= _WORTH_TRYING or chances[best] >= 1 - doubt / 2:
                tried = alone[best]
            else:
                below = list(accumulate(chances[:-1]))
                tried = cuts[min(range(len(cuts)), key=lambda at: abs(below[at] - 0.5))]
            count(self.seen[tried], await self._trial(tried))

    def _chances(self, cuts: list[int], alone: list[int]) -> tuple[list[float], list[float]]:
        """By position, that the case starts to fail there: with no partner, and with one."""
        slip = max(self._noise.good.rate, _LEAST_NOISE)
        luck = min(max(self._noise.bad.rate, _LEAST_NOISE), 0.9 - slip)
        if luck <= 0:
            raise Inconclusive("the case is too unsteady")
        per_pass, per_failure = log((1 - slip) / luck), log(slip / (1 - luck))

        def passing(changes: int) -> float:
            counts = self.seen.get(changes) or Counts()
            return counts.passed * per_pass + counts.failed * per_failure

        # Each position further on turns one more cut from broken to passing.
        first, *later, none = accumulate(map(passing, cuts), initial=0.0)
        own = map(passing, alone[1:])
        enough = [first, *(score - next(own) + log(_ALONE) for score in later), -inf]
        # The first change has nothing before it to be its partner.
        partnered = [-inf, *(score + log(1 - _ALONE) for score in later), none + log(_NO_CHANGE)]
        top = max(*enough, *partnered)
        weights = [exp(score - top) for score in (*enough, *partnered)]
        whole = sum(weights)
        chances = [weight / whole for weight in weights]
        return chances[: len(enough)], chances[len(enough) :]

    async def _without_spare_changes(self, cause: int) -> int:
        for number in members(cause):
            if (rest := cause & ~(1 << number)) and not await self._passes(rest, _PROBABLY, 30):
                cause = rest
        return cause

    async def _without_spare_causes(self, causes: list[int], kept: int) -> Found:
        """Drop a cause that the candidate's other changes make up for."""
        for cause in causes[:-1]:
            if await self._proves(more := kept | self._put_back(cause)):
                causes, kept = [each for each in causes if each != cause], more
        return Found(causes, kept)

    async def _proves(self, changes: int, reject: float = 200) -> bool:
        # Having found a cause makes it likelier than not that undoing it is enough.
        return await self._passes(changes, accept=PROOF / 2, reject=reject, lead=PROOF_LEAD)

    async def _passes(self, changes: int, accept: float, reject: float, lead: int = 1) -> bool:
        trial, counts = partial(self._trial, changes), self.seen[changes]
        return await settle(self._noise, counts, trial, accept=accept, reject=reject, lead=lead)

    async def _trial(self, changes: int) -> bool:
        if self.trials >= MAX_TRIALS:
            raise Inconclusive(f"{MAX_TRIALS} trials did not narrow it down")
        self.trials += 1
        return await self._run(changes)
