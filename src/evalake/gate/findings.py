"""A test's run, read as pairs for the decision and as findings for its report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, get_args

import polars as pl
from msgspec.structs import replace

from evalake.comparison.changes import compare_results
from evalake.evaluations.gate_spec import GateSpec
from evalake.gate.pairs import Pair
from evalake.parsing.text import as_text, excerpt
from evalake.records import PASSING, Case, GradedTrial, Result, Run
from evalake.records.change_tests import CaseChange, CaseKind, FailedGrade, Suspect, TagRow
from evalake.storage.frames import rows_of
from evalake.storage.store import Store

_KEPT_TEXT = 2_000
_KEPT_REASON = 500
_SAME: dict[str, Any] = {
    "change": "same",
    "detail": None,
    "new_failures": [],
    "unchecked_graders": [],
}
"""Stands for the cell of every case that did not move, which is nearly all."""


class Findings:
    """Both columns of a finished run, compared by the plain rule."""

    def __init__(
        self,
        store: Store,
        run: Run,
        production: str,
        candidate: str,
        cases: Sequence[Case],
        spec: GateSpec,
    ) -> None:
        self.store, self.run, self.spec = store, run, spec
        self.production, self.candidate = production, candidate
        self.cases = {case.id: case for case in cases}
        self.before: dict[str, Result] = {}
        self.after: dict[str, Result] = {}
        self._moved: dict[str, dict[str, Any]] = {}
        # A part holds whole cases.
        for part in store.frames("results", run):
            results = part.with_columns(content_hash=pl.lit(""))
            before, after = (results.filter(variant=pl.lit(v)) for v in (production, candidate))
            self.before |= {each.case_id: each for each in rows_of(Result, before)}
            self.after |= {each.case_id: each for each in rows_of(Result, after)}
            cells = compare_results(before, after, spec.threshold).select("case_id", *_SAME)
            moved = cells.filter((pl.col("change") != "same") | pl.col("detail").is_not_null())
            self._moved |= {row["case_id"]: row for row in moved.to_dicts()}

    def pairs(self, reused: Collection[str], answered: Callable[[Case], bool]) -> list[Pair]:
        pairs = []
        for case_id, after in self.after.items():
            cell, case = self._moved.get(case_id, _SAME), self.cases[case_id]
            lost = cell["detail"] == "lost_pass"
            pairs.append(
                Pair(
                    case_id,
                    self.before.get(case_id),
                    after,
                    suspect=lost if self.spec.confirm else cell["change"] == "regressed",
                    errored=self._errored(case_id),
                    unanswered=not answered(case),
                    tags=case.tags,
                    reused=case_id in reused,
                )
            )
        return pairs

    def graded(self, case_ids: Collection[str]) -> Iterator[GradedTrial]:
        for page in self.store.graded(self.run, None, case_ids) if case_ids else ():
            yield from page

    def described(self, suspects: Sequence[Suspect]) -> list[Suspect]:
        """Each with its input, production's passing answer and the candidate's failing one."""
        found = {
            each.case_id: replace(
                each, title=self.cases[each.case_id].title, tags=self.cases[each.case_id].tags
            )
            for each in suspects
        }
        for graded in self.graded(found):
            suspect, transcript = found[graded.trial.case_id], graded.trial.transcript
            output = excerpt(transcript.output or "", _KEPT_TEXT)
            if graded.trial.variant == self.production:
                if suspect.production_output is None or graded.label in PASSING:
                    suspect.production_output = output
            elif suspect.candidate_output is None or not suspect.failed_grades:
                asked = [m.content for m in transcript.messages if m.role == "user"]
                given = self.cases[suspect.case_id].get("input")
                text = "\n".join(asked) or ("" if given is None else as_text(given))
                suspect.input, suspect.candidate_output = excerpt(text, _KEPT_TEXT), output
                suspect.failed_grades = [
                    FailedGrade(grade.grader, excerpt(grade.reason, _KEPT_REASON))
                    for grade in graded.grades
                    if grade.status == "failed"
                ]
        return list(found.values())

    def changes(self, suspects: Sequence[Suspect]) -> list[CaseChange]:
        """Every case that was run, in dataset order."""
        kinds: dict[str, CaseKind] = {
            each.case_id: "noise" if each.status == "noise" else "regressed" for each in suspects
        }
        errors = self._errors()
        changes = []
        for case_id, after in self.after.items():
            cell, before = self._moved.get(case_id, _SAME), self.before.get(case_id)
            kind, note = kinds.get(case_id) or cell["detail"] or cell["change"], ""
            if self._errored(case_id):
                unchecked = ", ".join(cell["unchecked_graders"] or after.unscored_graders)
                kind, note = "errored", errors.get(case_id) or f"not scored by {unchecked}"
            elif kind == "errored":
                kind = "same"
            elif kind == "new_failure":
                note = ", ".join(cell["new_failures"])
            changes.append(
                CaseChange(
                    case_id=case_id,
                    title=self.cases[case_id].title,
                    tags=after.tags,
                    kind=kind,
                    flaky=after.flaky or bool(before and before.flaky),
                    production_label=before.label if before else None,
                    candidate_label=after.label,
                    production_score=before.score if before else None,
                    candidate_score=after.score,
                    note=excerpt(note, _KEPT_REASON),
                )
            )
        return changes

    def _errored(self, case_id: str) -> bool:
        before, after = self.before.get(case_id), self.after[case_id]
        if before is None or before.label == "not_evaluated":
            # No grader applied to production either, so no evidence was lost.
            return after.label == "errored"
        return bool(self._moved.get(case_id, _SAME)["change"] == "errored")

    def _errors(self) -> dict[str, str]:
        """One error per case: a call's rather than a grader's."""
        trials = self.store.scan("trials", self.run).filter(pl.col("error").is_not_null())
        grades = self.store.scan("grades", self.run).filter(status="errored")
        frames = (
            grades.select("case_id", "variant", pl.format("{}: {}", "grader", "reason")),
            trials.select("case_id", "variant", "error"),
        )
        return {
            case_id: f"{variant}: {text}"
            for frame in frames
            for case_id, variant, text in frame.collect().iter_rows()
        }


def count_kinds(changes: Sequence[CaseChange]) -> dict[str, int]:
    counts: Counter[str] = Counter(each.kind for each in changes)
    counts["flaky"] = sum(each.flaky for each in changes)
    return {kind: counts[kind] for kind in (*get_args(CaseKind), "flaky")}


def by_tag(changes: Sequence[CaseChange]) -> list[TagRow]:
    tagged = defaultdict(list)
    for each in changes:
        for tag in each.tags:
            tagged[tag].append(each)
    return [
        TagRow(
            tag=tag,
            cases=len(rows),
            production_passed=sum(row.production_label in PASSING for row in rows),
            candidate_passed=sum(row.candidate_label in PASSING for row in rows),
            production_score=mean([row.production_score for row in rows]),
            candidate_score=mean([row.candidate_score for row in rows]),
            regressions=sum(row.kind == "regressed" for row in rows),
        )
        for tag, rows in sorted(tagged.items())
    ]


def mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
