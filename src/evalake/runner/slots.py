"""Which of a plan's trials the journal already holds, and where."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from evalake.records import Case, Trial
from evalake.runner.plan import Plan
from evalake.storage.journal import Journal
from evalake.targets.variant import Variant

# A page is what is held in memory at once, and what one Parquet part holds.
PAGE_TRIALS = 10_000
PAGE_BYTES = 16_000_000


class Slot(NamedTuple):
    variant: Variant
    case: Case
    trial: int


class Slots:
    """An index of the journal. It keeps offsets, so memory does not grow with the answers."""

    def __init__(self, plan: Plan, journal: Journal[Trial]) -> None:
        self.plan, self.journal = plan, journal
        self.spent_usd = 0.0
        """What earlier attempts at this run paid."""
        self._order = {variant.name: index for index, variant in enumerate(plan.variants)}
        self._offsets: dict[str, dict[int, int]] = defaultdict(dict)
        self._errored: set[tuple[str, int]] = set()
        for offset, trial in journal:
            if trial.reused_from is None:
                self.spent_usd += sum(call.cost_usd or 0.0 for call in trial.transcript.calls)
            if plan.matches(trial):
                self._index(trial, offset)

    def is_answered(self, variant: str, case_id: str, trial: int) -> bool:
        key = self._key(variant, trial)
        return key in self._offsets[case_id] and (case_id, key) not in self._errored

    def add(self, trial: Trial) -> None:
        self._index(trial, self.journal.append(trial))

    def open(self) -> Iterator[Slot]:
        """The trials with no answer yet, case by case.

        An errored trial is no answer, unless asking again could repeat a write.
        """
        for case in self.plan.cases:
            for variant in self.plan.variants:
                for trial in range(self.plan.trial_count(variant, case)):
                    if not self.is_answered(variant.name, case.id, trial):
                        yield Slot(variant, case, trial)

    @property
    def answered(self) -> int:
        return sum(map(len, self._offsets.values())) - len(self._errored)

    def pages(self) -> Iterator[list[Trial]]:
        """Every trial, in the order of case, variant and trial. A page holds whole cases."""
        page: list[Trial] = []
        size = 0
        for case in self.plan.cases:
            for _, offset in sorted(self._offsets[case.id].items()):
                trial, length = self.journal.read(offset)
                page.append(trial)
                size += length
            if len(page) >= PAGE_TRIALS or size >= PAGE_BYTES:
                yield page
                page, size = [], 0
        if page:
            yield page

    def _key(self, variant: str, trial: int) -> int:
        return self._order[variant] << 24 | trial

    def _index(self, trial: Trial, offset: int) -> None:
        key = self._key(trial.variant, trial.trial)
        self._offsets[trial.case_id][key] = offset
        variant = self.plan.variants[self._order[trial.variant]]
        if trial.transcript.error is None or variant.unsafe_write(trial.transcript):
            self._errored.discard((trial.case_id, key))
        else:
            self._errored.add((trial.case_id, key))
