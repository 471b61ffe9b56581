"""The baselines that nights are gated against.

They are never run again, so each needs three trials a case to tell noise from a break.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

import polars as pl
from msgspec.structs import replace

from evalake.evaluations.evaluation import Evaluation
from evalake.gate.advice import STORED_TRIALS
from evalake.gate.reuse import Column, StoredTrials
from evalake.gate.sides import baseline_snapshot, find_baseline, restored
from evalake.gate.top_up import top_up
from evalake.models.session import Session
from evalake.records import PASSING, Baseline, Run, Snapshot, Trial
from evalake.records.change_tests import PRODUCTION
from evalake.records.nights import ANCHOR, NIGHTLY
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.stages import execute
from evalake.storage.store import Store


@dataclass(frozen=True)
class NightBaselines:
    nightly: Baseline | None
    anchor: Baseline | None
    """The last promotion or acceptance; before either, the first night."""

    @classmethod
    def of(cls, evaluation: Evaluation, store: Store) -> NightBaselines:
        nightly, *anchors = (
            find_baseline(store, evaluation.name, evaluation.environment.name, name)
            for name in (NIGHTLY, ANCHOR, PRODUCTION)
        )
        return cls(nightly, _newest(*anchors))

    @property
    def latest(self) -> Baseline | None:
        """A `nightly` from before the anchor moved describes what has been replaced."""
        return _newest(self.nightly, self.anchor)


@dataclass(frozen=True)
class Filler:
    evaluation: Evaluation
    store: Store
    session: Session
    allow_production: bool
    on_progress: OnProgress

    async def baseline_run(self, night: Run, earlier: Baseline | None = None) -> Run:
        """The night's trials, then the newest of `earlier`, then fresh ones, up to three a case."""
        (snapshot,) = self.store.snapshots(night)
        if earlier and (column := self._column(earlier, snapshot)):
            night = await self._pooled(night, snapshot, column)
        return await self._topped_up(night, snapshot)

    async def top_up_anchor(self, anchor: Baseline | None, night: Run) -> None:
        """A promoted model may have one trial a case. A ready night shows it to be unchanged."""
        (snapshot,) = self.store.snapshots(night)
        if not anchor or anchor.name != PRODUCTION or snapshot.target != "model":
            return
        if column := self._column(anchor, snapshot):
            made = await self._topped_up(column.run, replace(snapshot, variant=column.variant))
            # Dated with the promotion, so that it never outranks a later one.
            dated = anchor.created_at + timedelta(microseconds=1)
            self.store.append(replace(anchor, name=ANCHOR, run_id=made.run_id, created_at=dated))

    def _column(self, baseline: Baseline, snapshot: Snapshot) -> Column | None:
        """The baseline's column, if it is of this snapshot."""
        stored = baseline_snapshot(self.store, baseline, snapshot.variant)
        if stored.variant_hash != snapshot.variant_hash or snapshot.target == "recorded":
            return None
        return Column(self.store.run(baseline.run_id), stored.variant)

    async def _topped_up(self, run: Run, snapshot: Snapshot) -> Run:
        made, _ = await top_up(
            self.evaluation,
            run,
            [snapshot],
            self.store,
            self.session,
            every_target=True,
            allow_production=self.allow_production,
            on_progress=self.on_progress,
        )
        return made

    async def _pooled(self, night: Run, snapshot: Snapshot, earlier: Column) -> Run:
        """So a night costs one trial a case, not three."""
        if night.trials >= STORED_TRIALS:
            return night
        for run in self.store.runs(night.evaluation):
            if (run.kind, run.status, run.parent_run_id) == ("baseline", "finished", night.run_id):
                return run
        evaluation, tonight = self.evaluation, Column(night, snapshot.variant)
        variant = restored(evaluation, snapshot)
        # Earlier failures of a case that passes now would hide its next break.
        fixed = self._passing(tonight) - self._passing(earlier)
        alone = StoredTrials(self.store, variant, [c for c in evaluation.cases if c.id in fixed])
        joined = StoredTrials(
            self.store, variant, [c for c in evaluation.cases if c.id not in fixed]
        )
        alone.take([tonight], STORED_TRIALS)
        joined.take([tonight, earlier], STORED_TRIALS, pool=True)

        def newest() -> Iterator[Trial]:
            yield from alone.trials()
            yield from (trial for trial in joined.trials() if trial.trial < STORED_TRIALS)

        plan = Plan(
            evaluation=evaluation,
            variants=[variant],
            cases=evaluation.cases,
            trials=STORED_TRIALS,
            kind="baseline",
            parent_run_id=night.run_id,
            grading=evaluation.grading_with([variant.model] if variant.model else []),
            reused=newest(),
            trial_counts=lambda *_: 0,
        )
        evaluation.check((), (), grading=plan.grading, limits=self.session.limits)
        pooled = await execute(plan, self.store, self.session, on_progress=self.on_progress)
        return pooled if pooled.status == "finished" else night

    def _passing(self, column: Column) -> set[str]:
        results = self.store.scan("results", column.run).filter(variant=pl.lit(column.variant))
        passing = results.filter(pl.col("label").is_in(PASSING))
        return set(passing.select("case_id").collect()["case_id"])


def _newest(*baselines: Baseline | None) -> Baseline | None:
    return max(filter(None, baselines), key=lambda each: each.created_at, default=None)
