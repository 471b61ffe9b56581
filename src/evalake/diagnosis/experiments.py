"""Diagnosis by experiment: search one case, prove the fix, then try it on the others."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from evalake.diagnosis.changes import Changes, Kind, obeys
from evalake.diagnosis.fixes import advice, on_case, tried_on_sample, variant_fix
from evalake.diagnosis.lab import Lab, Unscored
from evalake.diagnosis.noise import PROOF, Noise, count
from evalake.diagnosis.search import ControlFailed, Found, Inconclusive, Search, members
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import how_to_undo, what_changed
from evalake.records.change_tests import Counts
from evalake.records.diagnoses import Cause, Diagnosis, Fix
from evalake.runner.progress import for_each
from evalake.targets.variant import Variant

Keep = Callable[[Subject, Diagnosis], None]

_CAUSES: dict[Kind, Cause] = {
    "prompt": "prompt_issue",
    "tool": "tool_issue",
    "model": "model_issue",
    "code": "unknown",
}


class _Explanation(NamedTuple):
    changes: Changes
    found: Found
    diagnosis: Diagnosis
    fix: Fix
    """Before it says anything of one case."""


class Experiments:
    """The cases that one production variant passes and the candidate fails.

    A case that no experiment decides is left with the reason in its `no_experiment`.
    """

    def __init__(self, lab: Lab, production: Variant, subjects: Sequence[Subject], keep: Keep):
        self._lab, self._production, self._keep = lab, production, keep
        self._pending = {subject.case.id: subject for subject in subjects}
        self._good = [subject.good for subject in subjects]
        self._bad = [subject.bad for subject in subjects]

    async def run(self) -> None:
        while self._pending:
            subject = self._pending.pop(next(iter(self._pending)))
            try:
                explanation = await self._explain(subject)
            except Inconclusive as why:
                subject.no_experiment = str(why)
                if isinstance(why, ControlFailed):
                    subject.no_experiment += ", so the cause is not in the settings"
            else:
                await self._try_on_others(explanation)

    async def _explain(self, subject: Subject) -> _Explanation:
        lab, production = self._lab, self._production
        if reason := _why_not(production, lab.candidate):
            raise Inconclusive(reason)
        changes = Changes(production, lab.candidate)
        if not changes.listed:
            raise Inconclusive("no setting differs from production's")
        for variant in (lab.candidate, production):
            lab.require(variant, subject.case)
        try:
            search, found = await self._search(changes, subject)
        except Unscored:
            # One model may refuse the other's parameters.
            tied = Changes(production, lab.candidate, tied=True)
            if len(tied.listed) == len(changes.listed):
                raise
            changes = tied
            search, found = await self._search(changes, subject)
        self._good.append(search.seen[found.kept])
        self._bad += [search.seen[each] for each in found.causes if len(changes.listed) > 1]

        blamed = _union(found.causes)
        cause = _CAUSES[changes.kind(blamed)]
        undone = changes.culprits(_union([changes.put_back(each) for each in found.causes]))
        fixed = changes.variant(found.kept)
        if cause == "unknown":
            fix = advice(cause, "Compare the code that answers for the two sides.")
        else:
            fix = variant_fix(lab, fixed, cause, how_to_undo(undone))
            fix = await tried_on_sample(lab, fix, fixed, self._noise())
        diagnosis = Diagnosis(
            cause=cause,
            basis="experiment",
            evidence=_evidence(changes, found, search),
            fix=on_case(fix, search.seen[found.kept]) if fix.kind != "advice" else fix,
            culprits=changes.culprits(blamed),
            group=subject.case.id,
            finished=fix.kind == "advice" or fix.status != "untested",
        )
        self._keep(subject, diagnosis)
        return _Explanation(changes, found, diagnosis, fix)

    async def _search(self, changes: Changes, subject: Subject) -> tuple[Search, Found]:
        search = Search(
            len(changes.listed),
            lambda taken: self._lab.trial(changes.variant(taken), subject.case),
            self._noise().for_case(subject.good, subject.bad),
            subject.bad if subject.confirmed else Counts(),
            changes.put_back,
        )
        return search, await search.find()

    async def _try_on_others(self, explanation: _Explanation) -> None:
        lab, (changes, found, diagnosis, fix) = self._lab, explanation
        fixed, pooled = changes.variant(found.kept), self._noise()
        tried: dict[str, Counts] = {}

        async def first(subject: Subject) -> None:
            try:
                passed = await lab.trial(fixed, subject.case)
            except Inconclusive:
                return
            count(tried.setdefault(subject.case.id, Counts()), passed)
            # Kept at once where one trial is proof enough, in case the budget ends this round.
            if passed and pooled.for_case(subject.good, subject.bad).odds(Counts(1)) >= PROOF:
                await decide(subject)

        async def decide(subject: Subject, prior: float = 1.0) -> None:
            counts, noise = tried[subject.case.id], pooled.for_case(subject.good, subject.bad)
            try:
                bounds = {"accept": PROOF / prior, "reject": 5 * prior}
                if not await lab.passes(fixed, subject.case, noise, counts, **bounds):
                    return
                if not await self._fails_without(explanation, subject, noise):
                    return
            except Inconclusive:
                return
            del self._pending[subject.case.id]
            evidence = (
                f"{what_changed(diagnosis.culprits)} That was found on the case"
                f' "{diagnosis.group}". With the fix, this case passed {counts} new trials too.'
            )
            own = fix if fix.kind == "advice" else on_case(fix, counts)
            self._keep(subject, replace(diagnosis, evidence=evidence, fix=own))

        width = lab.linked.session.limits.concurrency
        await for_each(list(self._pending.values()), first, width)
        # The more cases the fix helps, the less a pass of one more is likely to be luck.
        helped = sum(each.passed for each in tried.values())
        prior = max(1.0, helped / (len(tried) - helped + 1))
        waiting = [each for each in self._pending.values() if each.case.id in tried]
        await for_each(waiting, lambda subject: decide(subject, prior), width)

    async def _fails_without(self, explained: _Explanation, subject: Subject, noise: Noise) -> bool:
        """Whether the case needs every part of the fix."""
        changes, (causes, kept) = explained.changes, explained.found
        if len(causes) == 1 and subject.confirmed:
            return True
        for cause in causes:
            variant = changes.variant(kept | changes.put_back(cause))
            if await self._lab.passes(variant, subject.case, noise, Counts()):
                return False
        return True

    def _noise(self) -> Noise:
        return Noise.of(self._good, self._bad)


def _why_not(production: Variant, candidate: Variant) -> str | None:
    if "recorded" in (production.spec.target, candidate.spec.target):
        return "recorded answers cannot be run again"
    if candidate.deployment and production.deployment == candidate.deployment:
        switches = obeys(production) or obeys(candidate)
    else:
        switches = obeys(production) and obeys(candidate)
    if switches:
        return None
    if candidate.deployment or production.deployment:
        return (
            "the deployed code is not known to follow the prompt and model that it is sent"
            " (declare that with `serves_versions: true`)"
        )
    return "a side's stored settings can no longer be run as they were"


def _union(sets: Sequence[int]) -> int:
    return sum({1 << number for each in sets for number in members(each)})


def _evidence(changes: Changes, found: Found, search: Search) -> str:
    parts = []
    for cause in found.causes:
        together = len(members(cause)) > 1
        alone = (
            "only these changes, which break it only together," if together else "only this change"
        )
        parts.append(
            f"{what_changed(changes.culprits(cause))} Production with {alone} passed"
            f" {search.seen[cause]} trials."
        )
    return f"{' '.join(parts)} The candidate with the fix passed {search.seen[found.kept]}."
