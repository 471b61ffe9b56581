"""Plans, and the suite that runs graders over a dataset."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from evalake.errors import InputError
from evalake.garbage import collector_paused
from evalake.graders.expectations import DEFAULT_PLAN, plan_names
from evalake.graders.judges import read_judge, standalone
from evalake.graders.judges.panel import Panel
from evalake.graders.views import EvalCase
from evalake.loops import run_sync
from evalake.models.spec import Limits
from evalake.northstar import graders as deterministic, judges
from evalake.northstar.base import Grader, SuiteGrader, suite_grader
from evalake.northstar.cases import Dataset
from evalake.northstar.graders import FieldGrader
from evalake.northstar.judges import CompletionFn, Judge, JudgeModel
from evalake.northstar.results import CaseResult, CaseStatus, EvalResult, GradeResult, GradeStatus
from evalake.northstar.runs import Subject
from evalake.parsing.settings import build

Cases = Dataset | Iterable[EvalCase | dict[str, Any]]

_BATCH = 256
_CLASSES: dict[str, Any] = {
    cls.name: cls
    for module in (deterministic, judges)
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, SuiteGrader) and hasattr(cls, "name")
}
# The first of these that some grade has decides the case.
_DECIDING = (
    (GradeStatus.FAILED, CaseStatus.FAILED),
    (GradeStatus.ERRORED, CaseStatus.ERRORED),
    (GradeStatus.PASSED, CaseStatus.PASSED),
)


def grader_plan(
    name: str, *, completion_fn: CompletionFn | None = None, judge_model: JudgeModel | None = None
) -> list[Grader]:
    """The graders of `deterministic`, `quality`, `agentic` or `trace`."""
    return [
        cls(model=judge_model, completion_fn=completion_fn) if issubclass(cls, Judge) else cls()
        for cls in map(_CLASSES.__getitem__, plan_names(name))
    ]


def default_graders() -> list[Grader]:
    """The eleven graders of the `deterministic` plan."""
    return grader_plan(DEFAULT_PLAN)


def trace_graders(
    *, completion_fn: CompletionFn | None = None, judge_model: JudgeModel | None = None
) -> list[Grader]:
    """The nine graders of the `trace` plan."""
    return grader_plan("trace", completion_fn=completion_fn, judge_model=judge_model)


class EvalSuite:
    """Grades recorded conversations with a plan's graders, or with the `graders` given.

    `judge_model` serves every judge that names no model. Judges and code graders run on
    `concurrency` cases at once. Nothing is written to disk.
    """

    def __init__(
        self,
        graders: Iterable[Grader] | None = None,
        *,
        plan: str = DEFAULT_PLAN,
        metadata: Mapping[str, Any] | None = None,
        judge_model: JudgeModel | None = None,
        concurrency: int = Limits().concurrency,
    ) -> None:
        planned = grader_plan(plan)
        self.graders = planned if graders is None else list(graders)
        self.plan = plan if graders is None else "custom"
        self.metadata = dict(metadata or {})
        self._judge = None if judge_model is None else read_judge(judge_model)
        self._limits = build(Limits, {"concurrency": concurrency})
        self._ready()

    def run(self, dataset: Cases) -> EvalResult:
        """Grade every case. It also works where an event loop is running, as in a notebook."""
        cases, graders = _cases(dataset), self._ready()
        if any(grader.waits for grader in graders):
            return run_sync(self.run_async(cases))
        of_fields = [grader for grader in graders if isinstance(grader, FieldGrader)]
        if not graders or of_fields != graders:
            results = [
                _case_result(subject, [grader.result(subject) for grader in graders])
                for subject in map(Subject.of, cases)
            ]
            return self._summary(results, graders)
        with collector_paused():
            return self._summary(list(_in_batches(cases, of_fields)), graders)

    async def run_async(self, dataset: Cases) -> EvalResult:
        """The same, on the caller's event loop."""
        cases, graders = _cases(dataset), self._ready()
        results: dict[int, CaseResult] = {}
        remaining = enumerate(cases)

        async def work() -> None:
            for index, case in remaining:
                subject = Subject.of(case)
                waiting = [each for each in graders if each.waits]
                later = (each.result_later(subject, services) for each in waiting)
                found = iter(await asyncio.gather(*later))
                grades = [next(found) if each.waits else each.result(subject) for each in graders]
                results[index] = _case_result(subject, grades)

        async with standalone(self._limits) as services:
            await asyncio.gather(*(work() for _ in range(self._limits.concurrency)))
        return self._summary([results[index] for index in range(len(cases))], graders)

    def _ready(self) -> list[SuiteGrader]:
        panel = Panel(self._judge)
        return [
            suite_grader(grader).with_judges(panel, self._judge is not None)
            for grader in self.graders
        ]

    def _summary(self, results: list[CaseResult], graders: Sequence[SuiteGrader]) -> EvalResult:
        cases = Counter([result.status for result in results])
        grades = [grade.status for result in results for grade in result.grades]
        evaluated = cases[CaseStatus.PASSED] + cases[CaseStatus.FAILED]
        return EvalResult(
            total_cases=len(results),
            evaluated_cases=evaluated,
            not_evaluated_cases=cases[CaseStatus.NOT_EVALUATED],
            passed_cases=cases[CaseStatus.PASSED],
            failed_cases=cases[CaseStatus.FAILED],
            errored_cases=cases[CaseStatus.ERRORED],
            pass_rate=cases[CaseStatus.PASSED] / evaluated if evaluated else 0.0,
            skipped_grades=grades.count(GradeStatus.SKIPPED),
            errored_grades=grades.count(GradeStatus.ERRORED),
            case_results=results,
            metadata={
                "plan": self.plan,
                "grader_names": [grader.name for grader in graders],
                "created_at": datetime.now(UTC).isoformat(),
                **self.metadata,
            },
        )


def _cases(dataset: Cases) -> Dataset:
    if isinstance(dataset, str | Mapping) or not isinstance(dataset, Iterable):
        raise InputError(
            "run() takes a Dataset or a list of cases. Load a file with Dataset.from_path."
        )
    return dataset if isinstance(dataset, Dataset) else Dataset(dataset)


def _in_batches(dataset: Dataset, graders: Sequence[FieldGrader]) -> Iterator[CaseResult]:
    """One grader at a time over a batch: its code stays warm, which saves a fifth of the time."""
    for start in range(0, len(dataset), _BATCH):
        subjects = list(map(Subject.of, dataset.cases[start : start + _BATCH]))
        columns = [grader.results(subjects) for grader in graders]
        yield from map(_case_result, subjects, map(list, zip(*columns, strict=True)), strict=True)


def _case_result(subject: Subject, grades: list[GradeResult]) -> CaseResult:
    statuses = [grade.status for grade in grades]
    for found, status in _DECIDING:
        if found in statuses:
            return CaseResult(case_id=subject.recorded.id, status=status, grades=grades)
    return CaseResult(case_id=subject.recorded.id, status=CaseStatus.NOT_EVALUATED, grades=grades)
