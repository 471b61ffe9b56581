"""Extra trials for another run, made a few at a time to confirm or diagnose what it found."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from functools import cached_property
from types import TracebackType
from typing import Literal, Self

from evalake.errors import Stopped
from evalake.evaluations.evaluation import Evaluation
from evalake.graders.grading import Grading
from evalake.models.session import Session
from evalake.records import Call, Case, GradedTrial, Run, Snapshot, Trial, VariantSummary
from evalake.runner.grades import grade_page
from evalake.runner.plan import new_run
from evalake.runner.progress import for_each
from evalake.runner.slots import Slot
from evalake.runner.trials import attempt
from evalake.runner.verdicts import Verdicts
from evalake.runner.writes import learn_writes
from evalake.storage.store import Store
from evalake.storage.tables import CallRow
from evalake.storage.writer import RunWriter
from evalake.targets.variant import Variant


class LinkedRun:
    """A run with trials, grades and calls, and no results. It is committed on leaving the block.

    If an earlier one for the same parent was interrupted, its answers are used up first. One
    that made no call is not stored.
    """

    def __init__(
        self,
        evaluation: Evaluation,
        kind: Literal["confirmation", "diagnosis"],
        parent_run_id: str,
        store: Store,
        session: Session,
        *,
        grading: Grading | None = None,
        fresh_verdicts: bool = False,
    ) -> None:
        self.store, self.session = store, session
        learn_writes(evaluation, store)
        self.grading = grading or evaluation.grading
        self.run: Run = new_run(evaluation, kind, (), (), self.grading)
        self.run.parent_run_id, self.run.full_suite = parent_run_id, False
        for earlier in store.runs(evaluation.name):
            if (earlier.status, earlier.kind, earlier.parent_run_id) == (
                "interrupted",
                kind,
                parent_run_id,
            ):
                self.run.run_id = earlier.run_id
        self.graded: list[GradedTrial] = []
        self._fresh_verdicts = fresh_verdicts
        self._writer: RunWriter | None = None
        self._cases: dict[str, Case] = {}
        self._snapshots: dict[str, Snapshot] = {}
        self._numbers: Counter[tuple[str, str]] = Counter()
        self._unused: dict[tuple[str, str, str, str], deque[Trial]] = defaultdict(deque)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._writer:
            try:
                if error is None:
                    self._commit(self._writer)
            finally:
                self._writer.__exit__(kind, error, trace)

    async def attempt(self, pairs: Sequence[tuple[Variant, Case]]) -> list[GradedTrial]:
        """One fresh, graded trial per pair, in order. Variants that differ need their own names.

        Raises `Stopped` when the budget runs out.
        """
        writer = self.writer
        trials: dict[int, Trial] = {}

        async def answer(index: int) -> None:
            variant, case = pairs[index]
            self._cases[case.id], self._snapshots[variant.name] = case, variant.snapshot
            if unused := self._unused[
                variant.name, variant.hash, case.id, variant.request_hash(case)
            ]:
                trials[index] = unused.popleft()
                return
            number = self._numbers[variant.name, case.id]
            self._numbers[variant.name, case.id] += 1
            trials[index] = await attempt(Slot(variant, case, number), self.session)
            writer.trials.append(trials[index])

        try:
            await for_each(range(len(pairs)), answer, self.session.limits.concurrency)
            graded = await self.grade([trials[index] for index in range(len(pairs))], self._cases)
        except Stopped:
            self.graded += [GradedTrial.of(trial, []) for trial in trials.values()]
            raise
        self.graded += graded
        return graded

    async def grade(
        self, trials: Sequence[Trial], cases: dict[str, Case], grading: Grading | None = None
    ) -> list[GradedTrial]:
        """Grade any trials, with any grading. Judges' calls are counted on this run."""
        grading = grading or self.grading
        verdicts = self.verdicts if grading.waits else None
        return await grade_page(
            grading, trials, cases, verdicts, salt=self._salt if self._fresh_verdicts else None
        )

    def record(self, call: Call) -> None:
        """Count a paid call that is part of no trial."""
        self.writer.calls.append(CallRow.of(call))

    @property
    def started(self) -> bool:
        """Whether it will be stored."""
        return self._writer is not None

    @property
    def writer(self) -> RunWriter:
        if self._writer is None:
            self._writer = RunWriter(self.store, self.run).__enter__()
            for _, trial in self._writer.trials:
                cell = trial.variant, trial.case_id
                self._numbers[cell] = max(self._numbers[cell], trial.trial + 1)
                self._unused[
                    trial.variant, trial.variant_hash, trial.case_id, trial.request_hash
                ].append(trial)
        return self._writer

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.store, self.writer, self.session)

    def _salt(self, trial: Trial) -> str:
        return f"{self.run.run_id}/{trial.variant}/{trial.case_id}/{trial.trial}"

    def _commit(self, writer: RunWriter) -> None:
        snapshots = list(self._snapshots.values())
        self.run.cases = len(self._cases)
        self.run.variants = [
            VariantSummary(variant=s.variant, variant_hash=s.variant_hash) for s in snapshots
        ]
        writer.write_inputs(list(self._cases.values()), snapshots)
        writer.write_trials([each.trial for each in self.graded])
        writer.write_grades(self.graded)
        writer.write_calls()
        writer.commit()
