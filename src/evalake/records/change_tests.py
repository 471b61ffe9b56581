"""A change test: all that a report or page needs besides the trials."""

# Ruff does not see that an Entry is a Struct, whose empty defaults are copied.
# ruff: noqa: RUF012

from typing import Any, Literal

from msgspec import Struct

from evalake.records.behaviour import Behaviour
from evalake.records.diagnoses import Diagnosis
from evalake.records.entries import Entry
from evalake.records.grades import Label
from evalake.records.runs import Snapshot, VariantSummary

Verdict = Literal["ready", "blocked", "undecided", "partial"]
SuspectStatus = Literal["confirmed", "unconfirmed", "drift", "noise"]
CaseKind = Literal[
    "regressed",
    "noise",
    "got_worse",
    "score_drop",
    "new_failure",
    "errored",
    "fixed",
    "score_gain",
    "new",
    "deleted",
    "same",
]

PRODUCTION = "production"
"""The baseline whose entries are production and its history."""


class Rule(Struct, kw_only=True):
    """One rule of the gate, named as in the file, and its finding."""

    rule: str
    passed: bool
    detail: str
    effect: Literal["blocked", "undecided"] | None = None
    """What it makes of the verdict when it did not pass."""


class Counts(Struct):
    """Scored trials."""

    passed: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return f"{self.passed}/{self.passed + self.failed}"


class FailedGrade(Struct):
    grader: str
    reason: str


class Suspect(Struct, kw_only=True):
    """A case that lost its pass, and what came of it. Long texts are cut."""

    case_id: str
    title: str | None = None
    tags: tuple[str, ...] = ()
    status: SuspectStatus
    confirmed: bool
    reason: str
    """Why it has this status."""
    stored: Counts
    """Production's first trials."""
    production: Counts
    """Production's fresh trials."""
    candidate: Counts
    """The candidate's fresh trials."""
    input: str = ""
    production_output: str | None = None
    candidate_output: str | None = None
    failed_grades: list[FailedGrade] = []
    diagnosis: dict[str, Any] | None = None
    """The fields of a `Diagnosis`, once there is one."""


class CaseChange(Struct, kw_only=True, gc=False):
    """One case on both sides."""

    case_id: str
    title: str | None = None
    tags: tuple[str, ...] = ()
    kind: CaseKind
    flaky: bool = False
    production_label: Label | None = None
    candidate_label: Label | None = None
    production_score: float | None = None
    candidate_score: float | None = None
    note: str = ""
    """What is new in a new failure, or why the case errored."""


class Slide(Struct, kw_only=True):
    """The paired test over the suite: candidate minus production, on the first trials."""

    cases: int = 0
    delta: float | None = None
    """In pass rate."""
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    """Two-sided, as in every comparison."""
    drop_p_value: float = 1.0
    """One-sided, and allowing for unequal numbers of trials. The slide rule goes by this one."""
    score_delta: float | None = None
    score_p_value: float | None = None
    in_pass_rate: bool = False
    in_score: bool = False
    followed: bool = False
    """It took the suspects' fresh trials to show the slide."""
    could_miss: float = 1.0
    """A drop in pass rate smaller than this could have gone unseen."""


class TagRow(Struct, kw_only=True):
    tag: str
    cases: int
    production_passed: int
    candidate_passed: int
    production_score: float | None
    candidate_score: float | None
    regressions: int


class ModelFigures(Struct, kw_only=True):
    """One side of a model swap. What is not known is None, never 0."""

    model: str | None
    cases: int
    """Those that were scored."""
    passed: int
    mean_score: float | None
    cost_per_case_usd: float | None
    cost_per_pass_usd: float | None
    judge_cost_per_case_usd: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    tokens_per_case: float | None


class ModelSwap(Struct, kw_only=True):
    production: ModelFigures
    candidate: ModelFigures
    sentence: str


class SettingChange(Struct, kw_only=True):
    """One setting that differs between two variants."""

    setting: str
    before: Any = None
    after: Any = None
    diff: str | None = None
    """A unified diff, for text of several lines."""


class Reuse(Struct, kw_only=True):
    """What production's stored trials spared."""

    run_ids: list[str] = []
    cases: int = 0
    trials: int = 0
    regraded_cases: int = 0
    """Reused cases whose answers were graded again, because a check or the judge changed."""
    ran_cases: int = 0
    """Cases that production had to answer now."""
    saved_usd: float | None = None
    """What the reused answers had cost. None when that is not known."""


class ChangeTest(Entry, kw_only=True):
    """Production against a candidate, gated. The newest entry of a `test_id` holds."""

    table = "change_tests"

    test_id: str
    evaluation: str
    environment: str | None = None
    verdict: Verdict
    summary: str = ""
    """Why, in one sentence."""
    stage: str | None = None
    full_suite: bool = True
    cases: int = 0
    suite_cases: int = 0
    """Cases in the dataset, of which a stage or partial test ran only `cases`."""
    run_id: str | None = None
    """The finished run that holds both sides' first trials, in the columns `production.variant`
    and `candidate.variant`. None when the test ended before that."""
    confirmation_run_ids: list[str] = []
    stop_reason: str | None = None
    """Why it could make no more calls. The same test, run again, carries on from there."""
    path: str = ""
    """The evaluation's file, from the workspace."""
    baseline: str | None = None
    """The stored baseline that stood for production."""
    production: Snapshot | None = None
    candidate: Snapshot
    candidate_name: str = ""
    """The variant of the file that the candidate is, or was made from."""
    overrides: list[str] = []
    """The settings in which the candidate differs from the file."""
    production_source: str = ""
    """Where production came from, in words."""
    production_summary: VariantSummary | None = None
    candidate_summary: VariantSummary | None = None
    rerun: Literal["both", "candidate", "none"] = "none"
    """The sides that could be run again to confirm a suspect."""
    rounds: int = 0
    rules: list[Rule] = []
    regressions: list[Suspect] = []
    """Every suspect that was not cleared."""
    noise: list[Suspect] = []
    drift: list[str] = []
    """Cases on which production's own snapshot no longer does what it did."""
    slide: Slide | None = None
    counts: dict[str, int] = {}
    """Cases by kind, and `flaky`."""
    changes: list[CaseChange] = []
    """The cases that are flaky or not `same`."""
    by_tag: list[TagRow] = []
    diff: list[SettingChange] = []
    model_swap: ModelSwap | None = None
    behaviour: Behaviour | None = None
    reuse: Reuse | None = None
    calls: int = 0
    """Calls that this test paid for, those of confirmation and diagnosis included."""
    confirmation_trials: int = 0
    cost_usd: float | None = None
    warnings: list[str] = []

    # Diagnoses have a table of their own. These are filled from it when a test is read.
    other_diagnoses: list[Diagnosis] = []
    """Those of failing cases that are no regressions."""
    true_pass_rate: float | None = None
    """The candidate's, without the `setup_failures`: cases that the test or the run made fail."""
    setup_failures: int = 0
    diagnosis_calls: int = 0
