"""How well a grader agrees with labels that are trusted more."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from evalake.records import Label, Status, majority_label
from evalake.records.reviews import Rating
from evalake.stats import wilson_interval

_LABELS: dict[Status, Label] = {
    "passed": "pass",
    "failed": "fail",
    "errored": "errored",
    "skipped": "not_evaluated",
}


class Finding(NamedTuple):
    status: Status
    score: float | None
    reason: str


class Labelled(Struct, kw_only=True):
    """One grader's finding on one labelled answer."""

    variant: str
    case_id: str
    label: Rating
    note: str | None = None
    status: Status
    score: float | None = None
    reason: str = ""


class Confusion(Struct, kw_only=True):
    """How many answers had each label and verdict."""

    good_passed: int = 0
    good_failed: int = 0
    good_errored: int = 0
    bad_passed: int = 0
    bad_failed: int = 0
    bad_errored: int = 0

    @property
    def good(self) -> int:
        return self.good_passed + self.good_failed + self.good_errored

    @property
    def bad(self) -> int:
        return self.bad_passed + self.bad_failed + self.bad_errored

    @property
    def agreed(self) -> int:
        return self.good_passed + self.bad_failed

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, with an error as a third verdict. None when the labels are all alike."""
        if not self.good or not self.bad:
            return None
        n = self.good + self.bad
        passed, failed = self.good_passed + self.bad_passed, self.good_failed + self.bad_failed
        by_chance = self.good * passed + self.bad * failed
        return (n * self.agreed - by_chance) / (n * n - by_chance)


class Threshold(Struct, kw_only=True):
    """A pass mark, and how the grader would have done with it on these same answers."""

    threshold: float
    agreement: float
    kappa: float


class GraderCalibration(Struct, kw_only=True):
    """One grader against the labels. An error never agrees; a skipped grade is left out."""

    grader: str
    source: str | None
    compared: int
    agreed: int
    errored: int
    skipped: int
    agreement: float | None
    interval: tuple[float, float] | None
    """95% interval of the agreement."""
    kappa: float | None
    confusion: Confusion
    best_threshold: Threshold | None
    """None when the grader only passes or fails, or the labels are all alike."""
    disagreements: list[Labelled]
    """Bad answers that passed, then good ones that failed, then errors."""


def majority_finding(trials: Sequence[Finding]) -> Finding:
    """One grader's finding on a result, by the rule that gives a result its label."""
    label = majority_label([_LABELS[each.status] for each in trials])
    typical = next(each for each in trials if _LABELS[each.status] == label)
    scores = [each.score for each in trials if each.score is not None]
    return typical if typical.score is None else typical._replace(score=sum(scores) / len(scores))


def calibrate_grader(
    grader: str, findings: Sequence[Labelled], source: str | None = None, *, thresholds: bool = True
) -> GraderCalibration:
    compared = [each for each in findings if each.status != "skipped"]
    confusion = Confusion(**Counter(f"{each.label}_{each.status}" for each in compared))
    wrong = [e for e in compared if e.status != ("passed" if e.label == "good" else "failed")]
    order = {"passed": 0, "failed": 1, "errored": 2}
    n = len(compared)
    return GraderCalibration(
        grader=grader,
        source=source,
        compared=n,
        agreed=confusion.agreed,
        errored=confusion.good_errored + confusion.bad_errored,
        skipped=len(findings) - n,
        agreement=confusion.agreed / n if n else None,
        interval=wilson_interval(confusion.agreed, n) if n else None,
        kappa=confusion.kappa,
        confusion=confusion,
        best_threshold=_best_threshold(compared, confusion) if thresholds else None,
        disagreements=sorted(wrong, key=lambda each: order[each.status]),
    )


def _best_threshold(findings: Sequence[Labelled], actual: Confusion) -> Threshold | None:
    """The pass mark with the highest kappa, which passing everything cannot win."""
    scored = sorted((e.score, e.label) for e in findings if e.score is not None)
    if actual.kappa is None:
        return None
    good = sum(label == "good" for _, label in scored)
    table = Confusion(
        good_passed=good,
        bad_passed=len(scored) - good,
        good_errored=actual.good - good,
        bad_errored=actual.bad - (len(scored) - good),
    )
    candidates = []
    below = None
    for score, group in groupby(scored, key=lambda pair: pair[0]):
        if below is not None:
            agreement = table.agreed / len(findings)
            candidates.append((table.kappa or 0.0, agreement, _between(below, score)))
        for _, label in group:
            if label == "good":
                table.good_passed, table.good_failed = table.good_passed - 1, table.good_failed + 1
            else:
                table.bad_passed, table.bad_failed = table.bad_passed - 1, table.bad_failed + 1
        below = score
    if not candidates:
        return None
    kappa, agreement, threshold = max(candidates)
    return Threshold(threshold=threshold, agreement=agreement, kappa=kappa)


def _between(fails: float, passes: float) -> float:
    """A short number, near the middle, that only the higher score reaches."""
    middle = (fails + passes) / 2
    return next(
        (t for digits in range(2, 7) if fails < (t := round(middle, digits)) <= passes), passes
    )
