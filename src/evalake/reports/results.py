"""A stored run as a stream of results, each with its case and trials."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evalake.records import Case, GradedTrial, Result, Run
from evalake.reports.wording import grade_line
from evalake.storage.store import Store


class FullResult(NamedTuple):
    case: Case
    result: Result
    trials: list[GradedTrial]

    @property
    def typical(self) -> GradedTrial:
        """The first trial that has the result's label."""
        return next((t for t in self.trials if t.label == self.result.label), self.trials[0])

    @property
    def problems(self) -> list[str]:
        """Why the typical trial did not plainly pass, the deciding cause first."""
        trial = self.typical
        if (error := trial.trial.transcript.error) is not None:
            return [error]
        if trial.label == "not_evaluated":
            return [grade_line(grade) for grade in trial.grades] or ["No grader applies."]
        statuses = ("failed", "errored")
        return [grade_line(g) for status in statuses for g in trial.grades if g.status == status]


def read_results(
    store: Store,
    run: Run,
    variant: str | None = None,
    case_ids: Collection[str] | None = None,
    *,
    brief: bool = False,
) -> Iterator[FullResult]:
    """Case by case in dataset order, holding one page of the store at a time."""
    for page in store.graded(run, variant, case_ids, brief=brief):
        trials: dict[tuple[str, str], list[GradedTrial]] = defaultdict(list)
        for graded in page:
            trials[graded.trial.case_id, graded.trial.variant].append(graded)
        cases = {case.id: case for case in store.cases(run, {case_id for case_id, _ in trials})}
        for result in store.results(run, variant, cases):
            yield FullResult(cases[result.case_id], result, trials[result.case_id, result.variant])
