"""Which other cases share the cause that was found on one."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from evalake.diagnosis.changes import Changes
from evalake.diagnosis.fixes import on_case
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.likeness import most_varied
from evalake.diagnosis.noise import PROOF, Noise, count
from evalake.diagnosis.search import NO_REPEAT, Found, Inconclusive
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import what_changed
from evalake.errors import Stopped
from evalake.parsing.text import plural
from evalake.records.change_tests import Counts
from evalake.records.diagnoses import Diagnosis, Fix
from evalake.runner.progress import for_each

Keep = Callable[[Subject, Diagnosis], None]

REPEATS = 8
"""The odds at which a failure is taken to repeat."""
_SHARES = 8
"""The odds at which a case is taken to share a cause."""
_SAMPLE = 10
"""Of more than twice this many cases, these are tried first, and may stand for the rest."""


class Explanation(NamedTuple):
    subject: Subject
    changes: Changes
    found: Found
    diagnosis: Diagnosis
    fix: Fix
    """Before it says anything of one case."""


class _Odds(NamedTuple):
    """What one trial of the fix on each case says of any one of them."""

    shares: float
    """That it shares the cause."""
    repeats: float
    """That it fails again with no fix."""
    reject: float
    """Against its passing with the fix, at which it is given up."""


class Group:
    """Tries one explanation's fix on other cases, and hands those that it explains to `keep`."""

    def __init__(self, lab: Lab, explanation: Explanation, noise: Noise, keep: Keep) -> None:
        self._lab, self._explained, self._keep = lab, explanation, keep
        self.noise = noise
        self._fixed = explanation.changes.variant(explanation.found.kept)
        self._cases = 0
        self._with_fix: dict[str, Counts] = {}
        self._joined: set[str] = set()

    async def gather(self, others: Sequence[Subject]) -> None:
        # A case that may not be run can neither be in a sample nor be spoken for by one.
        others = [each for each in others if not self._lab.unsafe_write(self._fixed, each.case)]
        self._cases = len(others)
        if len(others) > 2 * _SAMPLE and self._explained.found.proved and not self._lab.every_case:
            sample = most_varied(others, self._explained.subject, _SAMPLE)
            await self._try(sample, prove=False)
            others = [each for each in others if each.case.id not in self._joined]
            if len(self._joined) == len(sample):
                inferred = self._inferred()
                for subject in others:
                    self._keep(subject, inferred)
                return
            self.noise = self.noise.after([self._with_fix[each] for each in self._joined], [])
        await self._try(others, prove=True)

    async def _try(self, subjects: Sequence[Subject], *, prove: bool) -> None:
        """One trial of the fix on each case, then as many more as each needs."""
        width = self._lab.linked.session.limits.concurrency
        untried = [each for each in subjects if each.case.id not in self._with_fix]
        # If the budget ends the round, the cases that need no more trials are still kept.
        with suppress(Stopped):
            await for_each(untried, self._try_once, width)
        tried = [each for each in subjects if each.case.id in self._with_fix]
        helped = sum(each.passed > each.failed for each in self._with_fix.values())
        odds = self._odds(helped, prove)
        if prove:
            with suppress(Inconclusive, Stopped):
                await self._measure_luck(tried[: helped // 4], PROOF / odds.shares)
        await for_each(tried, partial(self._decide, odds=odds, prove=prove), width)

    async def _try_once(self, subject: Subject) -> None:
        with suppress(Inconclusive):
            passed = await self._lab.trial(self._fixed, subject.case)
            count(self._with_fix.setdefault(subject.case.id, Counts()), passed)

    def _odds(self, helped: int, prove: bool) -> _Odds:
        tried = len(self._with_fix)
        # The more other cases the fix helps, the less a pass of one more is likely to be luck.
        shares = max(1.0, (helped - 1) / (tried - helped + 0.5))
        # Noise makes about as many cases gain a pass as lose one.
        expected = helped * self._cases / max(tried, 1)
        repeats = max(1.0, expected / (self._lab.records.unsteady + 0.5))
        # To give up wrongly on a case of the sample costs a trial of every other case.
        return _Odds(shares, repeats, reject=(4 if prove else 40) * shares)

    async def _measure_luck(self, subjects: Sequence[Subject], odds: float) -> None:
        """A few more failures of the candidate can spare every case a second trial of the fix."""
        for subject in subjects:
            if not self.noise.steady or self.noise.odds(Counts(1, 0)) >= odds:
                return
            passed = await self._lab.trial(self._explained.changes.whole, subject.case)
            count(subject.fresh, passed)
            self.noise = self.noise.after([], [Counts(passed, not passed)])

    async def _decide(self, subject: Subject, odds: _Odds, prove: bool) -> None:
        counts = self._with_fix[subject.case.id]
        noise = self.noise.for_case(subject.good, subject.bad)
        passes = partial(
            self._lab.passes, self._fixed, subject.case, noise, counts, reject=odds.reject
        )

        def steady() -> bool:
            return noise.steady and not counts.failed

        with suppress(Inconclusive):
            if not await passes(accept=2) or not await self._needs_fix(subject, noise, odds):
                return
            # The fix is proved already. Under noise, doing so again takes five trials a case.
            if await passes(accept=(PROOF if prove and steady() else _SHARES) / odds.shares):
                proved = steady() and noise.odds(counts) * odds.shares >= PROOF
                self._joined.add(subject.case.id)
                self._keep(subject, self._shared(counts, proved))

    async def _needs_fix(self, subject: Subject, noise: Noise, odds: _Odds) -> bool:
        """Whether the case fails without any one part of the fix."""
        changes, (causes, kept, _) = self._explained.changes, self._explained.found

        async def passes_with(cause: int, counts: Counts, accept: float, reject: float) -> bool:
            variant = changes.variant(kept | changes.put_back(cause))
            return await self._lab.passes(
                variant, subject.case, noise, counts, accept=accept, reject=reject
            )

        if len(causes) == 1:  # without the fix it is the candidate, which the gate may have tried
            return subject.confirmed or not await passes_with(
                causes[0], subject.fresh, accept=NO_REPEAT, reject=REPEATS / odds.repeats
            )
        for cause in causes:
            if await passes_with(cause, Counts(), accept=20, reject=50):
                return False
        return True

    def _shared(self, counts: Counts, proved: bool) -> Diagnosis:
        diagnosis = self._explained.diagnosis
        evidence = f"{self._found()} With the fix, this case passed {counts} new trials too."
        fix = self._explained.fix if proved else self._unproved("That is too few for proof.")
        return replace(diagnosis, evidence=evidence, fix=on_case(fix, counts))

    def _inferred(self) -> Diagnosis:
        evidence = (
            f"{self._found()} Of the {plural(self._cases, 'other case')}, the fix was tried on the"
            f" {_SAMPLE} that differ most, and repaired them all. This one was not run again."
        )
        fix = self._unproved("It was not tried on this case.")
        return replace(self._explained.diagnosis, basis="sample", evidence=evidence, fix=fix)

    def _found(self) -> str:
        diagnosis = self._explained.diagnosis
        return f'{what_changed(diagnosis.culprits)} That was found on the case "{diagnosis.group}".'

    def _unproved(self, why: str) -> Fix:
        fix, group = self._explained.fix, self._explained.diagnosis.group
        if fix.status != "confirmed":
            return fix
        return replace(fix, status="untested", detail=f'{why} It was proved on "{group}".')
