"""The run of a change test: the candidate's first trials beside production's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from evalake.evaluations.evaluation import Evaluation
from evalake.gate.reuse import Column, StoredTrials
from evalake.gate.sides import Sides, production_columns
from evalake.graders.grading import Grading
from evalake.models.session import Session
from evalake.models.spec import Limits
from evalake.records import Case, Run, content_hash
from evalake.records.change_tests import ChangeTest
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.stages import execute
from evalake.storage.store import Store
from evalake.targets.variant import Variant


@dataclass(kw_only=True)
class FirstTrials:
    evaluation: Evaluation
    store: Store
    sides: Sides
    production: Variant
    cases: Sequence[Case]
    trials: int
    partial: bool
    answered: Column | None = None
    """The candidate's trials, where a finished run has them already."""

    @cached_property
    def grading(self) -> Grading:
        """Today's graders, for both sides. A judge grades neither side's own model."""
        models = [each.model for each in (self.production, self.sides.candidate) if each.model]
        return self.evaluation.grading_with(models)

    @cached_property
    def stored(self) -> StoredTrials:
        """What production need not answer again."""
        runs = self.sides.production_runs
        stored = StoredTrials(self.store, self.production, self.cases, keep_errors=not runs)
        columns = production_columns(self.sides, self.evaluation, self.store)
        stored.take(columns, self.trials if runs else 1)
        return stored

    @cached_property
    def asked(self) -> dict[str, int]:
        """How many trials production must have of each case that it still has to answer."""
        production, stored = self.production, self.stored
        if not self.sides.production_runs and production.spec.recorded is None:
            return {}
        wanted = {
            case.id: production.trial_count(case, self.trials)
            for case in self.cases
            if case.id in stored.requests and production.has_answer(case)
        }
        return {case_id: n for case_id, n in wanted.items() if stored.count(case_id) < n}

    def check(self, allow_production: bool, limits: Limits) -> None:
        def check(variant: Variant, cases: Sequence[Case]) -> None:
            self.evaluation.check(
                [variant],
                cases,
                grading=self.grading,
                allow_production=allow_production,
                limits=limits,
            )

        check(self.sides.candidate, self.cases)
        if self.sides.production_runs:
            check(self.production, [case for case in self.cases if case.id in self.stored.requests])

    def unfinished(self) -> Run | None:
        """The run of this same test, if its last attempt did not reach the end."""
        for run in self.store.runs(self.evaluation.name):
            if run.selection.get("change_test") != self._key or run.status == "running":
                continue
            if run.status == "interrupted":
                return run
            today, ends = self._plan().new_run(), self.store.entries(ChangeTest, run_id=run.run_id)
            same = (run.dataset_hash, run.graders_hash) == (today.dataset_hash, today.graders_hash)
            return run if same and (not ends or ends[-1].stop_reason) else None
        return None

    async def run(self, session: Session, unfinished: Run | None, on_progress: OnProgress) -> Run:
        if unfinished and unfinished.status == "finished":
            return unfinished
        return await execute(
            self._plan(),
            self.store,
            session,
            run_id=unfinished.run_id if unfinished else None,
            on_progress=on_progress,
        )

    @cached_property
    def _key(self) -> str:
        return content_hash(
            [
                [(each.name, each.hash) for each in (self.production, self.sides.candidate)],
                self.evaluation.environment.name,
                self.sides.baseline and self.sides.baseline.run_id,
                self.answered and self.answered.run.run_id,
                self.partial and [case.id for case in self.cases],
                self.trials,
            ]
        )

    def _plan(self) -> Plan:
        candidate = self.sides.candidate
        # Its errors stand: asking again would pay once for each gate, and could repeat a write.
        own = StoredTrials(
            self.store, candidate, self.cases if self.answered else (), keep_errors=True
        )
        own.take([self.answered] if self.answered else (), 1)

        def trial_counts(variant: Variant, case: Case) -> int:
            if variant is candidate:
                return 0 if own.count(case.id) else candidate.trial_count(case, self.trials)
            return self.asked.get(case.id, 0)

        return Plan(
            evaluation=self.evaluation,
            variants=[self.production, candidate],
            cases=self.cases,
            trials=self.trials,
            kind="test",
            parent_run_id=self.answered.run.run_id if self.answered else None,
            selection={"change_test": self._key, "partial": self.partial},
            grading=self.grading,
            reused=chain(self.stored.trials(), own.trials()),
            trial_counts=trial_counts,
            retry_errored=True,
        )
