"""Finding stored trials that still answer today's cases."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
from msgspec.structs import replace

from evalake.errors import InputError
from evalake.evaluations.evaluation import Evaluation
from evalake.records import Case, Run, Trial, total
from evalake.records.change_tests import Reuse
from evalake.storage.store import Store
from evalake.targets.variant import Variant


class Column(NamedTuple):
    """One variant of one finished run."""

    run: Run
    variant: str


@dataclass
class StoredTrials:
    """The stored trials that one variant takes over, case by case."""

    store: Store
    variant: Variant
    cases: Sequence[Case]
    keep_errors: bool = False
    """Errored trials are taken too, where nothing can replace them."""
    requests: dict[str, str] = field(init=False, default_factory=dict)
    """What the variant would be asked, for each case that it can be asked at all."""
    chosen: dict[str, list[tuple[Column, list[int]]]] = field(init=False, default_factory=dict)
    _costs: dict[str, list[float | None]] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        for case in self.cases:
            with suppress(InputError):  # its template names a field that the case lacks
                self.requests[case.id] = self.variant.request_hash(case)

    def count(self, case_id: str) -> int:
        return len(self._costs.get(case_id, ()))

    def take(self, columns: Iterable[Column], wanted: int, *, pool: bool = False) -> None:
        """Give each case the first column with `wanted` trials of it, else that with the most.

        With `pool`, the columns are added together until it has that many.
        """
        for column in columns:
            short = [case_id for case_id in self.requests if self.count(case_id) < wanted]
            if not short:
                break
            for case_id, costs in self._matching(column, short).items():
                if pool:
                    self.chosen.setdefault(case_id, []).append((column, list(costs)))
                    self._costs.setdefault(case_id, []).extend(costs.values())
                elif len(costs) > self.count(case_id):
                    self.chosen[case_id] = [(column, list(costs))]
                    self._costs[case_id] = list(costs.values())

    def columns(self) -> list[Column]:
        used = (column for parts in self.chosen.values() for column, _ in parts)
        return list({(each.run.run_id, each.variant): each for each in used}.values())

    def trials(self) -> Iterator[Trial]:
        """The chosen trials, as the variant's own, numbered from 0."""
        for column in self.columns():
            numbers = {}
            for case_id, parts in self.chosen.items():
                origins = [(each, number) for each, listed in parts for number in listed]
                for position, (each, number) in enumerate(origins):
                    if each is column:
                        numbers[case_id, number] = position
            for page in self.store.trials(column.run, column.variant, {c for c, _ in numbers}):
                for trial in page:
                    if (trial.case_id, trial.trial) in numbers:
                        yield replace(
                            trial,
                            variant=self.variant.name,
                            trial=numbers[trial.case_id, trial.trial],
                            request_hash=self.requests[trial.case_id],
                            reused_from=trial.reused_from or column.run.run_id,
                        )

    def summary(self, graders_hash: str, ran_cases: int) -> Reuse:
        today = {case.id: case.content_hash for case in self.cases}
        regraded = 0
        for column in self.columns():
            mine = [case_id for case_id, parts in self.chosen.items() if parts[0][0] is column]
            then = self._hashes(column.run, "content_hash")
            same_graders = column.run.graders_hash == graders_hash
            regraded += sum(not same_graders or then.get(each) != today[each] for each in mine)
        costs = [cost for each in self._costs.values() for cost in each]
        return Reuse(
            run_ids=list(dict.fromkeys(column.run.run_id for column in self.columns())),
            cases=len(self.chosen),
            trials=len(costs),
            regraded_cases=regraded,
            ran_cases=ran_cases,
            saved_usd=total(costs),
        )

    def _matching(self, column: Column, case_ids: list[str]) -> dict[str, dict[int, float | None]]:
        """The cost of each trial, by case and number, that was asked what today's case asks."""
        rows = self.store.scan("trials", column.run).filter(variant=pl.lit(column.variant))
        if not self.keep_errors:
            rows = rows.filter(pl.col("error").is_null())
        asked = {case_id: self.requests[case_id] for case_id in case_ids}
        same_input = set()
        if self.variant.spec.target == "recorded" and self.variant.spec.recorded is None:
            # The dataset holds the answers, and a changed answer is what is being tested.
            then = self._hashes(column.run, "input_hash")
            same_input = {case.id for case in self.cases if then.get(case.id) == case.input_hash}
        found: dict[str, dict[int, float | None]] = defaultdict(dict)
        wanted = rows.select("case_id", "trial", "request_hash", "cost_usd").collect()
        for case_id, number, request, cost in wanted.iter_rows():
            if case_id in asked and (asked[case_id] == request or case_id in same_input):
                found[case_id][number] = cost
        return found

    def _hashes(self, run: Run, kind: str) -> dict[str, str]:
        return dict(self.store.scan("cases", run).select("case_id", kind).collect().iter_rows())


def columns_of(variant: Variant, evaluation: Evaluation, store: Store) -> list[Column]:
    """The variant's snapshot in every finished full run of this environment, newest first."""
    return [
        Column(run, summary.variant)
        for run in store.runs(evaluation.name)
        if run.status == "finished" and run.full_suite and run.trials_run_id is None
        if run.environment == evaluation.environment.name and not run.pruned_at
        for summary in run.variants
        if summary.variant_hash == variant.hash
    ]
