"""Diagnosis by experiment: search one case, prove the fix, then try it on the others."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from evalake.diagnosis.changes import Changes, Kind, obeys
from evalake.diagnosis.fixes import advice, on_case, tried_on_sample, variant_fix
from evalake.diagnosis.groups import REPEATS, Explanation, Group, Keep
from evalake.diagnosis.lab import Lab, Unscored
from evalake.diagnosis.noise import Noise
from evalake.diagnosis.search import (
    NO_REPEAT,
    ControlFailed,
    Found,
    Inconclusive,
    NotRepeated,
    Search,
    members,
)
from evalake.diagnosis.subjects import Subject
from evalake.diagnosis.wording import how_to_undo, sentence, what_changed
from evalake.records.diagnoses import Cause, Diagnosis
from evalake.runner.progress import for_each
from evalake.targets.variant import Variant

_MOST_FAILED_CONTROLS = 3
_SAMPLE = 3
"""Undoing a change mostly endangers the cases that it improved, and those are tried first."""
_CAUSES: dict[Kind, Cause] = {
    "prompt": "prompt_issue",
    "tool": "tool_issue",
    "model": "model_issue",
    "code": "unknown",
}


class Experiments:
    """The cases that one production variant passes and the candidate fails.

    A case that no experiment decides is left with the reason in its `no_experiment`.
    """

    def __init__(self, lab: Lab, production: Variant, subjects: Sequence[Subject], keep: Keep):
        self._lab, self._production, self._keep = lab, production, keep
        self._pending = {subject.case.id: subject for subject in subjects}
        self._noise = Noise().after([s.good for s in subjects], [s.bad for s in subjects])

    async def run(self) -> None:
        await self._screen()
        failed_controls = 0
        while self._pending:
            subject = self._pending.pop(next(iter(self._pending)))
            try:
                if failed_controls == _MOST_FAILED_CONTROLS:
                    raise Inconclusive("production's settings no longer pass the cases before it")
                explanation = await self._explain(subject)
            except NotRepeated as why:
                self._keep(subject, _by_chance(why))
            except ControlFailed as why:
                failed_controls += 1
                subject.no_experiment = f"{why}, so the cause is not in the settings"
            except Inconclusive as why:
                subject.no_experiment = str(why)
            else:
                failed_controls = 0
                group = Group(self._lab, explanation, self._noise, self._settle)
                await group.gather(list(self._pending.values()))
                self._noise = group.noise

    def _settle(self, subject: Subject, diagnosis: Diagnosis) -> None:
        del self._pending[subject.case.id]
        self._keep(subject, diagnosis)

    async def _screen(self) -> None:
        """In a noisy suite, first set aside, all at once, the failures that do not repeat."""
        lab, noise = self._lab, self._noise
        unsure = [each for each in self._pending.values() if not each.confirmed]
        if len(unsure) >= REPEATS * lab.records.unsteady:
            return

        async def repeat(subject: Subject) -> None:
            with suppress(Inconclusive):
                candidate = self._ready(subject).whole
                case, fresh = subject.case, subject.fresh
                if await lab.passes(candidate, case, noise, fresh, accept=NO_REPEAT, reject=2):
                    self._settle(subject, _by_chance(NotRepeated(fresh)))

        await for_each(unsure, repeat, lab.linked.session.limits.concurrency)

    @cached_property
    def _changes(self) -> Changes:
        return Changes(self._production, self._lab.candidate)

    def _ready(self, subject: Subject) -> Changes:
        """Raises Inconclusive where no experiment may be made."""
        if reason := _why_not(self._production, self._lab.candidate):
            raise Inconclusive(reason)
        if not self._changes.listed:
            raise Inconclusive("no setting differs from production's")
        for variant in (self._lab.candidate, self._production):
            self._lab.require(variant, subject.case)
        return self._changes

    async def _explain(self, subject: Subject) -> Explanation:
        lab, production, changes = self._lab, self._production, self._ready(subject)
        try:
            search, found = await self._search(changes, subject)
        except Unscored:
            # One model may refuse the other's parameters.
            tied = Changes(production, lab.candidate, tied=True)
            if len(tied.listed) == len(changes.listed):
                raise
            changes = tied
            search, found = await self._search(changes, subject)
        self._noise = self._noise.after(*search.sorted_trials(found.causes))

        blamed = _union(found.causes)
        cause = _CAUSES[changes.kind(blamed)]
        undone = changes.culprits(_union([changes.put_back(each) for each in found.causes]))
        fixed = changes.variant(found.kept)
        if cause == "unknown":
            fix = advice(cause, "Compare the code that answers for the two sides.")
        else:
            fix = variant_fix(lab, fixed, cause, how_to_undo(undone))
            if found.proved:
                fix = await tried_on_sample(lab, fix, fixed, self._noise, _SAMPLE)
            else:
                fix.detail = "That is too unsteady to prove it."
        diagnosis = Diagnosis(
            cause=cause,
            basis="experiment",
            evidence=_evidence(changes, found, search),
            fix=on_case(fix, search.seen[found.kept]),
            culprits=changes.culprits(blamed),
            needs_review=not found.proved,
            group=subject.case.id,
            finished=not lab.stopped,
        )
        self._keep(subject, diagnosis)
        return Explanation(subject, changes, found, diagnosis, fix)

    async def _search(self, changes: Changes, subject: Subject) -> tuple[Search, Found]:
        search = Search(
            len(changes.listed),
            lambda taken: self._lab.trial(changes.variant(taken), subject.case),
            self._noise.for_case(subject.good, subject.bad),
            subject.fresh,
            changes.put_back,
        )
        return search, await search.find()


def _by_chance(why: NotRepeated) -> Diagnosis:
    fix = advice("unknown", "Nothing to put back: the case is flaky. Give it more trials.")
    return Diagnosis(cause="unknown", basis="experiment", evidence=sentence(str(why)), fix=fix)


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
