"""Grades, and the rules that turn them into scores and labels."""

from collections.abc import Sequence
from typing import Any, Literal, Self

from msgspec import Struct

from evalake.records.transcripts import Trial, total

Status = Literal["passed", "failed", "skipped", "errored"]
GradeSource = Literal["deterministic", "heuristic", "semantic", "judge"]
Label = Literal["pass", "warn", "fail", "errored", "not_evaluated"]

PASSING: tuple[Label, ...] = ("pass", "warn")
FAILED_CHECK_CAP = 0.40
WARN_BELOW = 0.8


class Grade(Struct, omit_defaults=True, gc=False):
    """One grader's finding on one trial. A skipped or errored grade has no score."""

    status: Status
    score: float | None = None
    reason: str = ""
    source: GradeSource = "deterministic"
    grader: str = ""
    """The grader's stable name, unique among the grades of a trial."""
    grader_hash: str = ""
    details: dict[str, Any] | None = None
    """Plain JSON, such as a judge's model and raw reply."""

    @classmethod
    def of(cls, passed: bool, reason: str = "", score: float | None = None) -> Self:
        """A scored grade. The score is 1 or 0 unless one is given."""
        return cls(
            "passed" if passed else "failed", float(passed) if score is None else score, reason
        )

    @classmethod
    def skipped(cls, reason: str) -> Self:
        return cls("skipped", None, reason)

    @classmethod
    def errored(cls, reason: str) -> Self:
        return cls("errored", None, reason)


def trial_label(grades: Sequence[Grade], call_errored: bool = False) -> Label:
    statuses = {grade.status for grade in grades}
    if "failed" in statuses:
        return "fail"
    if call_errored or "errored" in statuses:
        return "errored"
    if "passed" not in statuses:
        return "not_evaluated"
    for grade in grades:
        if grade.source == "judge" and grade.score is not None and grade.score < WARN_BELOW:
            return "warn"
    return "pass"


def trial_score(grades: Sequence[Grade], label: Label) -> float | None:
    """The mean of the scored grades, capped when a deterministic one failed."""
    scores = [grade.score for grade in grades if grade.score is not None]
    if not scores or label == "errored":
        return None
    mean = sum(scores) / len(scores)
    if label == "fail" and any(
        g.status == "failed" and g.source == "deterministic" for g in grades
    ):
        return min(mean, FAILED_CHECK_CAP)
    return mean


def majority_label(labels: Sequence[Label]) -> Label:
    """The label of most scored trials. A tie takes the worse."""
    passes, warns, fails = labels.count("pass"), labels.count("warn"), labels.count("fail")
    errors = labels.count("errored")
    if 2 * errors > len(labels):
        return "errored"
    if passes + warns + fails == 0:
        return "errored" if errors else "not_evaluated"
    if fails >= passes + warns:
        return "fail"
    return "pass" if passes > warns else "warn"


class GradedTrial(Struct, gc=False):
    trial: Trial
    grades: list[Grade]
    label: Label
    score: float | None

    @classmethod
    def of(cls, trial: Trial, grades: list[Grade]) -> Self:
        label = trial_label(grades, trial.transcript.error is not None)
        return cls(trial, grades, label, trial_score(grades, label))


class Result(Struct, kw_only=True, gc=False):
    """One case on one variant, over its trials. Usage and timing are means per trial."""

    variant: str
    case_id: str
    label: Label
    score: float | None
    flaky: bool
    tags: tuple[str, ...]
    trials: int
    passed_trials: int
    failed_trials: int
    errored_trials: int
    lowest_score: float | None
    """The lowest score of any grade."""
    failed_graders: tuple[str, ...]
    """Those that failed in any trial."""
    failed_tools: tuple[str, ...]
    """Tools that gave an error in any trial."""
    scored_graders: tuple[str, ...]
    unscored_graders: tuple[str, ...]
    """Those that ran, and were skipped or errored in every trial."""
    latency_ms: float | None
    tokens: float | None
    cost_usd: float | None

    @classmethod
    def of(cls, graded: Sequence[GradedTrial], tags: tuple[str, ...] = ()) -> Self:
        """Combine the trials, at least one, of one case on one variant."""
        labels = [each.label for each in graded]
        label = majority_label(labels)
        passed, failed = labels.count("pass") + labels.count("warn"), labels.count("fail")
        grades = [grade for each in graded for grade in each.grades]
        scored = {g.grader: None for g in grades if g.score is not None}
        answered = [t for each in graded if (t := each.trial.transcript).error is None]
        return cls(
            variant=graded[0].trial.variant,
            case_id=graded[0].trial.case_id,
            label=label,
            score=None if label == "errored" else _mean([each.score for each in graded]),
            flaky=passed > 0 and failed > 0,
            tags=tags,
            trials=len(graded),
            passed_trials=passed,
            failed_trials=failed,
            errored_trials=labels.count("errored"),
            lowest_score=min([g.score for g in grades if g.score is not None], default=None),
            failed_graders=tuple({g.grader: None for g in grades if g.status == "failed"}),
            failed_tools=tuple(
                {c.name: None for t in answered for c in t.tool_calls or () if c.error is not None}
            ),
            scored_graders=tuple(scored),
            unscored_graders=tuple({g.grader: None for g in grades if g.grader not in scored}),
            latency_ms=_mean([t.latency_ms for t in answered]),
            tokens=_mean([total((t.input_tokens, t.output_tokens)) for t in answered]),
            cost_usd=_mean([t.cost_usd for t in answered]),
        )


def _mean(values: Sequence[float | None]) -> float | None:
    if len(values) == 1:
        return values[0]
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
