"""What a suite finds."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from evalake.graders.views import Dumps
from evalake.records import GradeSource


class GradeStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    ERRORED = "errored"


class CaseStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_EVALUATED = "not_evaluated"
    ERRORED = "errored"


class GradeResult(Dumps, Struct, frozen=True, kw_only=True, gc=False):
    """One grader's finding on one case. A skipped or errored one has no score."""

    name: str
    status: GradeStatus
    reason: str = ""
    feedback: str | None = None
    score: float | None = None
    threshold: float | None = None
    label: str | None = None
    confidence: float | None = None
    evidence: list[str] = []
    metadata: dict[str, Any] = {}
    source: GradeSource = "deterministic"


class CaseResult(Dumps, Struct, frozen=True, kw_only=True):
    case_id: str
    status: CaseStatus
    grades: list[GradeResult]


class EvalResult(Dumps, Struct, frozen=True, kw_only=True):
    """A case is evaluated when it passed or failed. An errored one is in no rate."""

    total_cases: int
    evaluated_cases: int
    not_evaluated_cases: int
    passed_cases: int
    failed_cases: int
    errored_cases: int
    pass_rate: float
    """0 when no case was evaluated."""
    skipped_grades: int
    errored_grades: int
    case_results: list[CaseResult]
    metadata: dict[str, Any]
