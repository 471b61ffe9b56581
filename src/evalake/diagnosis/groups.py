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


class Group:
    """Tries one explanation's fix on other cases, and hands those that it explains to `keep`."""

    def __init__(self, lab: Lab, explanation: Explanation, noise: Noise, keep: Keep) -> None:
        self._lab, self._explained, self._keep = lab, explanation, keep
        self.noise = noise
        self._cases = 0
        self._with_fix: dict[str, Counts] = {}
        self._joined: set[str] = set()

    async def gather(self, others: Sequence[Subject]) -> None:
        self._cases = len(others)
        if len(others) > 2 * _SAMPLE and self._explained.found.proved and not self._lab.every_case:
            sample = most_varied(others, self._explained.subject, _SAMPLE)
            await self._try(sample, prove=False)
            rest = [each for each in others if each.case.id not in self._joined]
            if len(self._joined) == len(sample):
                for subject in rest:
                    self._keep(subject, self._inferred())
                return
            self.noise = self.noise.after([self._with_fix[each] for each in self._joined], [])
            others = rest
        await self._try(others, prove=True)

    async def _try(self, subjects: Sequence[Subject], *, prove: bool) -> None:
        lab, tried = self._lab, self._with_fix
        fixed = self._explained.changes.variant(self._explained.found.kept)

        async def once(subject: Subject) -> None:
            with suppress(Inconclusive):
                passed = await lab.trial(fixed, subject.case)
                count(tried.setdefault(subject.case.id, Counts()), passed)

        async def decide(subject: Subject) -> None:
            counts, noise = tried[subject.case.id], self.noise.for_case(subject.good, subject.bad)
            with suppress(Inconclusive):
                if not await self._shares(subject, noise, reject, repeats):
                    return
                # The fix is proved already. Under noise, doing so again takes five trials a case.
                steady = noise.steady and not counts.failed
                odds = PROOF if prove and steady else _SHARES
                passes = partial(lab.passes, fixed, subject.case, noise, counts)
                if await passes(accept=odds / alike, reject=reject):
                    proved = (
                        noise.steady and not counts.failed and noise.odds(counts) * alike >= PROOF
                    )
                    self._joined.add(subject.case.id)
                    self._keep(subject, self._shared(counts, proved))

        width = lab.linked.session.limits.concurrency
        # If the budget ends the round, the cases that need no more trials are still kept.
        with suppress(Stopped):
            await for_each([each for each in subjects if each.case.id not in tried], once, width)
        # The more other cases the fix helps, the less a pass of one more is likely to be luck.
        helped = sum(each.passed > each.failed for each in tried.values())
        alike = max(1.0, (helped - 1) / (len(tried) - helped + 0.5))
        # To give up wrongly on a case of the sample costs a trial of every other case.
        reject = (4 if prove else 40) * alike
        # Noise makes about as many cases gain a pass as lose one.
        expected = helped * self._cases / max(len(tried), 1)
        repeats = max(1.0, expected / (lab.records.unsteady + 0.5))
        waiting = [subject for subject in subjects if subject.case.id in tried]
        if prove:
            with suppress(Inconclusive, Stopped):
                await self._measure_luck(waiting[: helped // 4], PROOF / alike)
        await for_each(waiting, decide, width)

    async def _measure_luck(self, subjects: Sequence[Subject], odds: float) -> None:
        """A few more failures of the candidate can spare every case a second trial of the fix."""
        for subject in subjects:
            if not self.noise.steady or self.noise.odds(Counts(1, 0)) >= odds:
                return
            passed = await self._lab.trial(self._explained.changes.whole, subject.case)
            count(subject.fresh, passed)
            self.noise = self.noise.after([], [Counts(passed, not passed)])

    async def _shares(self, subject: Subject, noise: Noise, reject: float, repeats: float) -> bool:
        """Whether the case seems to pass with the fix, and needs every part of it.

        `repeats` are the odds beforehand that it fails with no fix.
        """
        changes, (causes, kept, _) = self._explained.changes, self._explained.found

        async def passes(taken: int, counts: Counts, accept: float, reject: float) -> bool:
            variant = changes.variant(taken)
            return await self._lab.passes(
                variant, subject.case, noise, counts, accept=accept, reject=reject
            )

        if not await passes(kept, self._with_fix[subject.case.id], 2, reject):
            return False
        if len(causes) > 1:
            for cause in causes:
                if await passes(kept | changes.put_back(cause), Counts(), 20, 50):
                    return False
        elif not subject.confirmed:
            everything = kept | changes.put_back(causes[0])
            return not await passes(everything, subject.fresh, NO_REPEAT, REPEATS / repeats)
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
