"""The failing cases to diagnose, each with what is stored about it."""

from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from evalake.diagnosis.noise import count
from evalake.evaluations.evaluation import Evaluation
from evalake.gate.reuse import Column
from evalake.gate.sides import restored
from evalake.records import PASSING, Case, Grade, GradedTrial, Transcript, Trial
from evalake.records.change_tests import ChangeTest, Counts
from evalake.storage.store import Store
from evalake.targets.variant import Variant

_KEPT_TRIALS = 5
_SAMPLE_CHOICES = 12


@dataclass(kw_only=True)
class Subject:
    case: Case
    trials: list[GradedTrial] = field(default_factory=list)
    """Those that did not pass, failures first."""
    passing: GradedTrial | None = None
    """Production's if it has one, else a lucky trial of the variant itself."""
    production: Variant | None = None
    """A variant that passes the case."""
    good: Counts = field(default_factory=Counts)
    bad: Counts = field(default_factory=Counts)
    fresh: Counts = field(default_factory=Counts)
    """The candidate's trials since the one that failed."""
    confirmed: bool = False
    """The gate has shown the failure to repeat."""
    drift: bool = False
    no_experiment: str = "no other variant is known to pass this case"

    @property
    def transcript(self) -> Transcript:
        return self.trials[0].trial.transcript

    @property
    def failed_grades(self) -> list[Grade]:
        return [grade for grade in self.trials[0].grades if grade.status == "failed"]


@dataclass
class Records:
    """Reads one column of a run, and the columns that may pass what it fails."""

    evaluation: Evaluation
    store: Store
    column: Column
    others: Sequence[Column]
    test: ChangeTest | None
    candidate: Variant = field(init=False)
    writes: dict[str, str] = field(init=False, default_factory=dict)
    """By case, a write tool that it has run outside a sandbox."""

    def __post_init__(self) -> None:
        self.candidate = self._variant(self.column)

    @property
    def name(self) -> str:
        """The candidate's, in the evaluation's file."""
        return self.test.candidate_name if self.test else self.column.variant

    def subjects(self, case_ids: Collection[str]) -> list[Subject]:
        run, name = self.column
        found = {case.id: Subject(case=case) for case in self.store.cases(run, case_ids)}
        for graded in self._graded(self.column, found):
            subject = found[graded.trial.case_id]
            _tally(subject.bad, graded)
            if graded.label in PASSING:
                subject.passing = graded
            else:
                subject.trials.append(graded)
                subject.trials.sort(key=lambda each: each.label != "fail")
                del subject.trials[_KEPT_TRIALS:]
        for other in self.others:
            self._add_production(other, [s for s in found.values() if s.production is None])
        for subject in found.values():
            # The pair of trials that picked the case out says nothing of how steady it is.
            subject.good.passed -= subject.good.passed > 0
            subject.bad.failed -= subject.bad.failed > 0
        for suspect in (*self.test.regressions, *self.test.noise) if self.test else ():
            if suspect.case_id in found:
                subject = found[suspect.case_id]
                fresh = suspect.production.passed + suspect.production.failed
                subject.good = suspect.production if fresh else subject.good
                fresh = suspect.candidate.passed + suspect.candidate.failed
                subject.bad = suspect.candidate if fresh else subject.bad
                subject.fresh = copy(suspect.candidate)
                subject.confirmed = suspect.confirmed
        for case_id in set(self.test.drift if self.test else ()) & found.keys():
            found[case_id].drift = True
        sides = (self.candidate, *(each.production for each in found.values()))
        if any(side and side.deployment for side in sides):
            for run_id in self.test.confirmation_run_ids if self.test else ():
                for page in self.store.trials(self.store.run(run_id), None, found):
                    for trial in page:
                        own = trial.variant == name
                        self.note(trial, None if own else found[trial.case_id].production)
        return sorted(found.values(), key=lambda subject: not subject.confirmed)

    @cached_property
    def unsteady(self) -> int:
        """How many cases are flaky, or fail on production and pass on the candidate."""
        flaky = results_of(self.store, self.column).filter("flaky")["case_id"]
        return len({*flaky, *self._gained}) + len(self.test.noise if self.test else ())

    @cached_property
    def _gained(self) -> set[str]:
        results = results_of(self.store, self.column).filter(pl.col("label").is_in(PASSING))
        failed = [results_of(self.store, c).filter(label=pl.lit("fail")) for c in self.others[:1]]
        return {case_id for each in failed for case_id in each["case_id"]} & set(results["case_id"])

    def sample(self) -> list[Case]:
        """Cases that pass steadily, for trying a fix on. Those that the change fixed come first."""
        results = results_of(self.store, self.column).filter(
            pl.col("label").is_in(PASSING), ~pl.col("flaky")
        )
        passing = results["case_id"].to_list()
        if not passing and not self.column.run.full_suite and not self.candidate.deployment:
            # A test of one case has none. Nothing is known of the rest, but a model cannot write.
            tested = set(results_of(self.store, self.column)["case_id"])
            return [case for case in self.evaluation.cases if case.id not in tested][
                :_SAMPLE_CHOICES
            ]
        spread = passing[:: max(1, len(passing) // _SAMPLE_CHOICES)][:_SAMPLE_CHOICES]
        chosen = dict.fromkeys([*[each for each in passing if each in self._gained][:3], *spread])
        if self.candidate.deployment:
            for column in (self.column, *self.others):
                list(self._graded(column, chosen))  # notes their writes
        cases = {case.id: case for case in self.store.cases(self.column.run, chosen)}
        return [cases[case_id] for case_id in chosen if case_id not in self.writes]

    def note(self, trial: Trial, variant: Variant | None = None) -> None:
        """What one side wrote, a mix of the two may write too."""
        for each in (self.candidate, variant or self.candidate):
            if tool := each.unsafe_write(trial.transcript):
                self.writes[trial.case_id] = tool

    def _add_production(self, column: Column, subjects: Sequence[Subject]) -> None:
        passed = set(
            results_of(self.store, column).filter(pl.col("label").is_in(PASSING))["case_id"]
        )
        hashes = self.store.scan("cases", column.run).select("case_id", "content_hash").collect()
        content = dict(hashes.iter_rows())
        found = {
            each.case.id: each
            for each in subjects
            if each.case.id in passed and content[each.case.id] == each.case.content_hash
        }
        variant = self._variant(column) if found else None
        for graded in self._graded(column, found, variant):
            subject = found[graded.trial.case_id]
            subject.production = variant
            _tally(subject.good, graded)
            if graded.label in PASSING:
                subject.passing = graded

    def _graded(
        self, column: Column, case_ids: Collection[str], variant: Variant | None = None
    ) -> Iterator[GradedTrial]:
        for page in self.store.graded(column.run, column.variant, case_ids) if case_ids else ():
            for graded in page:
                self.note(graded.trial, variant)
                yield graded

    def _variant(self, column: Column) -> Variant:
        snapshots = self.store.snapshots(column.run)
        return restored(self.evaluation, next(s for s in snapshots if s.variant == column.variant))


def results_of(store: Store, column: Column) -> pl.DataFrame:
    results = store.scan("results", column.run).filter(variant=pl.lit(column.variant))
    return results.select("case_id", "label", "flaky").collect()


def _tally(counts: Counts, graded: GradedTrial) -> None:
    if graded.label in (*PASSING, "fail"):
        count(counts, graded.label != "fail")
