"""The stages of one partition, each of which can run alone, in any process.

A partition is a run. A finished run never changes, so refreshing one of its stages makes a run
that descends from it, and the partition then stands for that.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

from evalake.api import nights, runs
from evalake.api.common import open_store
from evalake.api.comparisons import matrix
from evalake.api.nights.baselines import NightBaselines
from evalake.api.nights.webhook import webhook_address
from evalake.api.terms import DEFAULT_TERMS, Terms, in_session
from evalake.comparison.matrix import Matrix
from evalake.errors import InputError, NothingSelected, Stopped
from evalake.evaluations.evaluation import Evaluation, dataset_hash
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.graders.grading import Grading
from evalake.models.session import Session
from evalake.models.spec import Limits
from evalake.records import Baseline, Run, content_hash, new_id
from evalake.records.nights import Night
from evalake.runner.config import RunConfig, plan_run, reusable
from evalake.runner.grades import grade_trials
from evalake.runner.plan import Plan
from evalake.runner.progress import OnProgress
from evalake.runner.shards import Shards
from evalake.runner.stages import commit, writing_run
from evalake.runner.trials import collect_trials
from evalake.storage.names import Selection
from evalake.storage.store import Store
from evalake.storage.writer import RunWriter

PREVIEW_CASES = 10


def run_id_of(evaluation: str, partition: str) -> str:
    """evalake's own keys are run ids. One that was typed in Dagster's UI may be anything."""
    if re.fullmatch(r"(run|night)-(\d{8}-\d{6}-[0-9a-f]{6}|[0-9a-f]{16})", partition):
        return partition
    kind = "night" if partition.startswith("night") else "run"
    return f"{kind}-{content_hash([evaluation, partition], 8)}"


@dataclass
class Stages:
    evaluation: Evaluation
    partition: str
    terms: Terms = DEFAULT_TERMS
    shards: Shards = field(default_factory=Shards)
    on_progress: OnProgress = None
    failure: BaseException | None = None
    """What ended a stage, for a caller in the same process."""

    @property
    def first_id(self) -> str:
        return run_id_of(self.evaluation.name, self.partition)

    @property
    def is_night(self) -> bool:
        return self.first_id.startswith("night")

    @property
    def store(self) -> Store:
        return open_store(self.evaluation.workspace)

    @cached_property
    def plan(self) -> Plan:
        """Checked, so that whatever can be refused is refused before any call."""
        evaluation, plan = self.evaluation, self._unchecked
        evaluation.check(
            plan.variants,
            plan.cases,
            grading=plan.grading,
            allow_production=self.terms.allow_production,
            limits=self._limits,
        )
        if not plan.cases:
            raise NothingSelected(f"{evaluation.source.name} has no cases.")
        if self.is_night:
            with evaluation.source.placing():
                webhook_address(ScheduleSpec.of(evaluation.spec.schedule))
        return plan

    def latest(self) -> Run | None:
        """The run that the partition stands for now."""
        family: dict[str, Run] = {}
        for run in reversed(self.store.runs(self.evaluation.name)):
            parent = family.get(run.parent_run_id or "")
            if run.run_id == self.first_id or (parent and _refreshes(run, parent)):
                family[run.run_id] = run
        return next(reversed(family.values()), None)

    def trials(self) -> Run:
        """Get every answer that the partition lacks: those never made, errored or outdated."""
        plan, run = self.plan, self.latest()
        run_id, source = self.first_id, None
        if run and run.status == "finished":
            if self._has_every_answer(run):
                return run
            run_id, source = new_id(plan.kind), run
            plan = replace(plan, parent_run_id=run.run_id)
        elif run:
            run_id = run.run_id
            source = self.store.run(run.parent_run_id) if run.parent_run_id else None
            plan = replace(plan, parent_run_id=run.parent_run_id)
        if source and not source.pruned_at:
            plan = replace(plan, reused=reusable(plan, source, self.store))

        async def work(writer: RunWriter, session: Session) -> None:
            answerer = self.shards.answerer(plan)
            await collect_trials(plan, writer, session, self.on_progress, answerer)
            writer.run.cost_usd = session.spent_usd or None
            writer.save()

        return self._write(plan.new_run(run_id), work)

    def grades(self) -> Run:
        """Grade the stored answers and finish the run. No target is called, or needs its key."""
        run, cases, grading = self.latest(), self.evaluation.cases, self._grading
        if run is None or not (run.trials_run_id or run.parts.get("trials")):
            raise InputError("This partition lacks answers. Materialize its trials first.")
        same_cases = run.dataset_hash == dataset_hash(cases)
        if run.status == "finished":
            errored = any(each.errored for variant in run.variants for each in variant.graders)
            if same_cases and run.graders_hash == grading.hash and not errored:
                return run
            return self._regraded(run)
        if not same_cases:
            raise InputError(
                "The cases have changed since they were answered. Materialize the trials again:"
                " only the changes are paid for."
            )
        run.graders_hash, run.warnings = grading.hash, list(grading.warnings)

        async def work(writer: RunWriter, session: Session) -> None:
            if session.limits.max_cost is not None:
                writer.write_calls()  # the cap is on the whole run
            session.budget.spent_usd = run.cost_usd or 0.0
            await grade_trials(grading, cases, self.store, writer, session, self.on_progress)
            commit(self.store, writer)

        return self._write(run, work)

    def matrix(self) -> Matrix:
        """The worst cases, against the newest baseline of nights or else the file's production."""
        run, production = self.finished(), self.evaluation.spec.production
        against = None
        if baseline := NightBaselines.of(self.evaluation, self.store).latest:
            against = Selection(self.store.run(baseline.run_id), baseline.variant, baseline)
        elif len(run.variants) > 1 and any(each.variant == production for each in run.variants):
            against = Selection(run, production)
        return matrix(
            Selection(run),
            baseline=against,
            filter="regressed" if against else "failed",
            sort="delta" if against else "score",
            limit=PREVIEW_CASES,
            workspace=self.evaluation.workspace,
        )

    def gate(self) -> Night:
        return nights.gate_night(
            self.evaluation, self.first_id, self.finished(), self.terms, self.on_progress
        )

    def baseline(self) -> Baseline | None:
        """It gates the night itself if need be, so that no selection of assets skips the gate."""
        return nights.advance_nightly(self.evaluation, self.gate(), self.terms, self.on_progress)

    def finished(self) -> Run:
        run = self.latest()
        if run is None or run.status != "finished":
            raise InputError("This partition lacks grades. Materialize its grades first.")
        return run

    @cached_property
    def _unchecked(self) -> Plan:
        if self.is_night:
            return nights.plan_night(self.evaluation)
        return plan_run(self.evaluation, RunConfig())

    @cached_property
    def _grading(self) -> Grading:
        grading = self._unchecked.grading or self.evaluation.grading
        self.evaluation.check((), (), grading=grading, limits=self._limits)
        return grading

    @property
    def _limits(self) -> Limits:
        return self.terms.limits(self.evaluation)

    def _has_every_answer(self, run: Run) -> bool:
        plan, columns = self.plan, ("variant", "variant_hash", "case_id", "request_hash", "trial")
        stored = self.store.scan("trials", run).select(*columns, "error").collect()
        wanted = {
            (variant.name, variant.hash, case.id, variant.request_hash(case), number, None)
            for case in plan.cases
            for variant in plan.variants
            for number in range(plan.trial_count(variant, case))
        }
        return wanted == set(stored.iter_rows())

    def _regraded(self, run: Run) -> Run:
        return _unless_stopped(
            runs.regrade(
                run.run_id,
                file=self.evaluation.path,
                concurrency=self.terms.concurrency,
                max_cost=self.terms.max_cost,
                on_progress=self.on_progress,
                workspace=self.evaluation.workspace,
            ).run
        )

    def _write(self, run: Run, work: Callable[[RunWriter, Session], Awaitable[None]]) -> Run:
        async def writing(session: Session) -> None:
            with writing_run(self.store, run) as writer:
                await work(writer, session)

        in_session(self._limits, writing, quick=self._unchecked.wants_quick_loop)
        return _unless_stopped(run)


def _refreshes(run: Run, parent: Run) -> bool:
    if run.kind == "regrade":
        return run.status == "finished" and len(run.variants) == len(parent.variants)
    return run.kind in ("run", "night") and not run.selection


def _unless_stopped(run: Run) -> Run:
    if run.stop_reason:
        raise Stopped(run.stop_reason)
    return run
