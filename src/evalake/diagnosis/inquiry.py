"""Diagnosing cases: set-up causes, then experiments, then a model's opinion."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from evalake.diagnosis.experiments import Experiments
from evalake.diagnosis.fixes import advice
from evalake.diagnosis.inspection import setup_cause, system_cause
from evalake.diagnosis.lab import Lab
from evalake.diagnosis.proposals import by_opinion
from evalake.diagnosis.subjects import Records, Subject
from evalake.errors import CallError, InputError, Stopped
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.reuse import Column
from evalake.graders.judges.panel import Panel
from evalake.graders.judges.spec import JudgeSpec, read_judge
from evalake.models.model import Model
from evalake.models.session import Session
from evalake.parsing.functions import describe_error
from evalake.records import new_id, now
from evalake.records.change_tests import ChangeTest
from evalake.records.diagnoses import Diagnosis
from evalake.runner.linked import LinkedRun
from evalake.runner.progress import Meter, OnProgress, Progress, for_each
from evalake.runner.verdicts import TrialServices
from evalake.storage.store import Store

BUDGET = 500
BUDGET_PER_CASE = 2

_MOST_FAILURES = 5
"""After this many cases in a row with no usable vote, the judge is asked no more."""


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    evaluation: Evaluation
    column: Column
    case_ids: Collection[str]
    """Cases that do not pass in the column."""
    others: Sequence[Column] = ()
    """Columns that may pass them, production first."""
    test: ChangeTest | None = None
    judge: JudgeSpec | None = None
    """In place of the evaluation's."""
    budget: int | None = None
    again: bool = False
    """Reuse none of the trials and votes of earlier attempts."""
    every_case: bool = False
    """Let no sample stand for other cases."""
    standing: Collection[str] = ()
    """Cases that keep the diagnosis they have, if the budget ends before they get another."""
    allow_production: bool = False


async def run_inquiry(
    inquiry: Inquiry, store: Store, session: Session, on_progress: OnProgress = None
) -> None:
    """Store one diagnosis per case. If it is cut short, what it has found is stored too."""
    evaluation, run = inquiry.evaluation, inquiry.column.run
    records = Records(evaluation, store, inquiry.column, inquiry.others, inquiry.test)
    subjects = records.subjects(inquiry.case_ids)
    sides = [records.candidate, *{each.production for each in subjects if each.production}]
    tested = [side.model for side in sides if side.model]
    grading = evaluation.grading_with(tested)
    evaluation.check([], [], grading=grading, calls=False)
    if standing := next((each for each in subjects if each.case.id in inquiry.standing), None):
        # Else a missing key would put `unknown` in place of what experiments have found.
        evaluation.check(
            sides,
            [standing.case],
            grading=grading,
            allow_production=inquiry.allow_production,
            limits=session.limits,
        )
    earlier = [
        each
        for each in store.runs(evaluation.name)[::-1]
        if (each.kind, each.parent_run_id, each.status) == ("diagnosis", run.run_id, "finished")
    ]
    linked = LinkedRun(
        evaluation, "diagnosis", run.run_id, store, session, grading=grading, fresh_verdicts=True
    )
    lab = Lab(
        records,
        linked,
        BUDGET + BUDGET_PER_CASE * len(subjects) if inquiry.budget is None else inquiry.budget,
        earlier,
        again=inquiry.again,
        every_case=inquiry.every_case,
        allow_production=inquiry.allow_production,
    )
    progress = Progress(linked.run.run_id, "diagnosis", len(subjects))
    work = _Work(inquiry, lab, subjects, Meter(progress, on_progress, lambda: session.spent_usd))
    try:
        async with linked:
            await work.run(tested)
    finally:
        if work.found:
            store.append(*work.entries())


class _Work:
    def __init__(self, inquiry: Inquiry, lab: Lab, subjects: list[Subject], meter: Meter) -> None:
        self._inquiry, self._lab, self._subjects, self._meter = inquiry, lab, subjects, meter
        self.found: dict[str, Diagnosis] = {}

    async def run(self, tested: Sequence[Model]) -> None:
        try:
            await self._inspect_and_experiment()
            await self._ask(tested)
        except Exception as error:  # what was paid for must still be committed
            stopped = isinstance(error, Stopped)
            why = f"stopped: {error}" if stopped else f"broke: {describe_error(error)}"
            left = _unknown(f"Diagnosis {why}.", "Carry on with: evalake diagnose", False)
            for subject in self._open():
                if not (stopped and subject.case.id in self._inquiry.standing):
                    self._keep(subject, left)

    def entries(self) -> list[Diagnosis]:
        inquiry, linked = self._inquiry, self._lab.linked
        batch, created_at = new_id("diagnosis"), now()
        return [
            replace(
                found,
                created_at=created_at,
                diagnosis_id=f"{batch}-{number}",
                evaluation=inquiry.evaluation.name,
                environment=inquiry.evaluation.environment.name,
                path=inquiry.evaluation.source.name,
                test_id=inquiry.test.test_id if inquiry.test else None,
                run_id=inquiry.column.run.run_id,
                variant=inquiry.column.variant,
                variant_hash=self._lab.candidate.hash,
                variant_name=self._lab.records.name,
                case_id=case_id,
                diagnosis_run_id=linked.run.run_id if linked.started else None,
            )
            for number, (case_id, found) in enumerate(self.found.items(), 1)
        ]

    async def _inspect_and_experiment(self) -> None:
        lab = self._lab
        for subject in self._subjects:
            if found := await setup_cause(lab, subject):
                self._keep(subject, found)
            elif subject.drift and lab.candidate.spec.target == "model":
                self._keep(subject, _drifted(subject))
        for production in dict.fromkeys(each.production for each in self._open()):
            if production is not None:
                alike = [each for each in self._open() if each.production is production]
                await Experiments(lab, production, alike, self._keep).run()
        for subject in self._open():
            if found := system_cause(lab, subject):
                self._keep(subject, found)

    async def _ask(self, tested: Sequence[Model]) -> None:
        lab, linked = self._lab, self._lab.linked
        # An experiment that points at the code has not said which layer is at fault.
        coded = {key for key, d in self.found.items() if d.cause == "unknown" and d.culprits}
        vague = [subject for subject in self._subjects if subject.case.id in coded]
        for subject in vague:
            subject.no_experiment = "it is the code that differs, and no setting"
        if not (subjects := [*self._open(), *vague]):
            return
        try:
            judge = self._judge(tested)
        except InputError as error:
            for subject in self._open():
                self._keep(subject, _undecided(subject, str(error)))
            return

        failures: list[CallError] = []

        async def ask(subject: Subject) -> None:
            salt = linked.run.run_id if lab.again else None
            services = TrialServices(linked.verdicts, subject.trials[0].trial, salt)
            try:
                if len(failures) >= _MOST_FAILURES:
                    raise CallError(str(failures[0]))
                self._keep(subject, await by_opinion(lab, judge, services, subject))
                failures.clear()
            except CallError as error:
                failures.append(error)
                if subject.case.id not in self.found:
                    self._keep(subject, _undecided(subject, f"{judge.name} failed: {error}"))

        await for_each(subjects, ask, linked.session.limits.concurrency)

    def _judge(self, tested: Sequence[Model]) -> Model:
        evaluation = self._inquiry.evaluation
        spec = self._inquiry.judge or evaluation.spec.judge
        if not spec:
            raise InputError("the evaluation names no judge")
        panel = Panel(read_judge(spec), tested, evaluation.context.variables)
        panel.judge()
        [model] = panel.models
        model.check()
        if self._lab.linked.session.limits.max_cost is not None:
            model.check_priced()
        return model

    def _open(self) -> list[Subject]:
        return [each for each in self._subjects if each.case.id not in self.found]

    def _keep(self, subject: Subject, diagnosis: Diagnosis) -> None:
        if subject.case.id not in self.found:
            self._meter.count(False)
        self.found[subject.case.id] = diagnosis


def _unknown(evidence: str, next_step: str, finished: bool = True) -> Diagnosis:
    fix = advice("unknown", next_step)
    return Diagnosis(cause="unknown", basis="none", evidence=evidence, fix=fix, finished=finished)


def _undecided(subject: Subject, no_opinion: str) -> Diagnosis:
    return _unknown(
        f"No experiment decided: {subject.no_experiment}. No model gave an opinion:"
        f" {no_opinion.rstrip('.')}.",
        "Make an experiment possible, or get a model's opinion: evalake diagnose --judge MODEL",
    )


def _drifted(subject: Subject) -> Diagnosis:
    return Diagnosis(
        cause="model_issue",
        basis="experiment",
        evidence="Production's own settings passed this case when they were stored, and fail it"
        " now. Nothing that is sent has changed, so what answers to the model's name has.",
        fix=advice("model_issue", "Pin a dated version of the model, or adapt the prompt to it."),
    )
