"""A stored run as a stream of results, each with its case and trials."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from evalake.records import Case, GradedTrial, Result, Run
from evalake.reports.wording import grade_line
from evalake.storage.store import Store
from evalake.storage.tables import TrialRow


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
    for page in store.trial_rows(run, variant, case_ids, brief=brief):
        rows: dict[tuple[str, str], list[TrialRow]] = defaultdict(list)
        for row in page:
            rows[row.case_id, row.variant].append(row)
        cases = {case.id: case for case in store.cases(run, {case_id for case_id, _ in rows})}
        grades = store.grades(run, variant, cases)
        for result in store.results(run, variant, cases):
            trials = [row.graded(grades) for row in rows[result.case_id, result.variant]]
            yield FullResult(cases[result.case_id], result, trials)
