"""Where diagnosis makes its trials: within a budget, never twice, and never repeating a write."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from evalake.diagnosis.noise import Noise, settle
from evalake.diagnosis.search import Inconclusive
from evalake.diagnosis.subjects import Records
from evalake.errors import InputError, Stopped
from evalake.gate.confirmation import not_repeated
from evalake.records import PASSING, Case, Run
from evalake.records.change_tests import Counts
from evalake.runner.linked import LinkedRun
from evalake.targets.variant import Variant


class Unscored(Inconclusive):
    """Some settings give the case neither a pass nor a failure."""


class Lab:
    """`budget` counts trials and votes. The trials of `earlier` attempts are used up first."""

    def __init__(
        self,
        records: Records,
        linked: LinkedRun,
        budget: int,
        earlier: Sequence[Run],
        *,
        again: bool,
        every_case: bool,
        allow_production: bool,
    ) -> None:
        self.records, self.linked, self.budget, self.again = records, linked, budget, again
        self.evaluation, self.candidate = records.evaluation, records.candidate
        self.every_case = every_case
        self.spent = 0
        self.stopped = False
        """A trial was refused for want of budget."""
        self._allow_production = allow_production
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._refusals: dict[str, str | None] = {}
        self._paid: defaultdict[tuple[str, str], deque[bool]] = defaultdict(deque)
        for run in earlier:
            reusable = not again and run.graders_hash == linked.grading.hash
            for page in linked.store.graded(run):
                for each in page:
                    records.note(each.trial)
                    if reusable and each.label in (*PASSING, "fail"):
                        self._paid[each.trial.variant_hash, each.trial.case_id].append(
                            each.label in PASSING
                        )

    @cached_property
    def sample(self) -> list[Case]:
        return self.records.sample()

    def spend(self) -> None:
        if self.spent >= self.budget:
            raise Stopped(f"its budget of {self.budget:,} trials and votes is spent")
        self.spent += 1

    def require(self, variant: Variant, case: Case) -> None:
        """Raise Inconclusive if the variant cannot be called, such as for want of a key."""
        if variant.hash not in self._refusals:
            self._refusals[variant.hash] = None
            try:
                self.evaluation.check(
                    [variant],
                    [case],
                    grading=self.linked.grading,
                    allow_production=self._allow_production,
                    limits=self.linked.session.limits,
                )
            except InputError as error:
                self._refusals[variant.hash] = str(error).rstrip(".")
        if refusal := self._refusals[variant.hash]:
            raise Inconclusive(refusal)

    def unsafe_write(self, variant: Variant, case: Case) -> str | None:
        """The tool that another trial might run again outside a sandbox."""
        return self.records.writes.get(case.id) if variant.deployment else None

    async def trial(self, variant: Variant, case: Case) -> bool:
        """Whether one more trial passes."""
        if paid := self._paid[variant.hash, case.id]:
            return paid.popleft()
        async with self._turns[case.id]:  # so that a write is seen before the next trial starts
            try:
                return await self._new_trial(variant, case)
            except Stopped:
                self.stopped = True
                raise

    async def _new_trial(self, variant: Variant, case: Case) -> bool:
        for _ in range(2):
            if tool := self.unsafe_write(variant, case):
                raise Inconclusive(f"{not_repeated(tool)} (declare one with `sandbox: true`)")
            self.spend()
            [graded] = await self.linked.attempt([(variant, case)])
            self.records.note(graded.trial, variant)
            if graded.label in (*PASSING, "fail"):
                return graded.label in PASSING
        reasons = (grade.reason for grade in graded.grades if grade.status == "errored")
        why = graded.trial.transcript.error or next(reasons, "no grader applied")
        raise Unscored(f"a trial could not be scored: {why.rstrip('.')}")

    async def passes(
        self, variant: Variant, case: Case, noise: Noise, counts: Counts, **bounds: Any
    ) -> bool:
        return await settle(noise, counts, partial(self.trial, variant, case), **bounds)
