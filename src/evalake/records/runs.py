"""A run, and what it tested."""

import os
from datetime import UTC, datetime
from typing import Any, Literal

from msgspec import Struct

from evalake.errors import InputError, NotFoundError, suggest

RunStatus = Literal["running", "interrupted", "finished"]
RunKind = Literal["run", "regrade", "test", "night", "baseline", "confirmation", "diagnosis"]

# Extra trials made for another run. They have no results, so they never count in a rate.
LINKED_KINDS: tuple[RunKind, ...] = ("confirmation", "diagnosis")

TREND_KINDS: tuple[RunKind, ...] = ("run", "regrade", "test", "night")


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    """An id that sorts by time, such as `run-20270104-201500-3fa9c1`."""
    return f"{prefix}-{now():%Y%m%d-%H%M%S}-{os.urandom(3).hex()}"


class Snapshot(Struct, frozen=True, kw_only=True):
    """A variant as it stood: its settings with files read in, and no secret."""

    variant: str
    variant_hash: str
    """Covers everything that can change an answer, and not the name, note or credentials."""
    target: Literal["model", "endpoint", "python", "recorded"]
    model: str | None = None
    commit: str | None = None
    note: str | None = None
    settings: dict[str, Any] = {}


class GraderSummary(Struct, kw_only=True):
    """One grader's grades on one variant."""

    grader: str
    grader_hash: str
    source: str
    passed: int
    failed: int
    skipped: int
    errored: int
    mean_score: float | None


class VariantSummary(Struct, kw_only=True):
    """One variant's results in a run. Rates cover the `passed + failed` cases that were scored."""

    variant: str
    variant_hash: str
    cases: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    not_evaluated: int = 0
    flaky: int = 0
    pass_rate: float | None = None
    mean_score: float | None = None
    pass_hat_k: dict[int, float | None] = {}
    pass_at_k: dict[int, float | None] = {}
    cases_at_k: dict[int, int] = {}
    """How many cases had k scored trials, and so count in the two rates above."""
    latency_p50_ms: float | None = None
    latency_p95_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    """What its answers cost, reused ones too."""
    judge_cost_usd: float | None = None
    """What this run paid to grade them."""
    graders: list[GraderSummary] = []


class Run(Struct, kw_only=True):
    """A run's manifest. Once it says `finished`, the run never changes."""

    run_id: str
    evaluation: str
    status: RunStatus = "running"
    kind: RunKind = "run"
    started_at: datetime
    finished_at: datetime | None = None
    stop_reason: str | None = None
    path: str | None = None
    """The evaluation's file, from the workspace."""
    environment: str | None = None
    production_environment: bool = False
    variables: dict[str, Any] = {}
    commit: str | None = None
    parent_run_id: str | None = None
    trials_run_id: str | None = None
    """The run that holds the answers, when this one only graded them again."""
    full_suite: bool = True
    dataset_hash: str = ""
    graders_hash: str = ""
    cases: int = 0
    trials: int = 1
    """Trials asked for, per case and variant."""
    selection: dict[str, Any] = {}
    """The options that chose its variants and cases, so that it can be resumed."""
    calls: int = 0
    """Calls that this run paid for."""
    unpriced_calls: int = 0
    cost_usd: float | None = None
    """What the priced calls cost. None when no call had a price."""
    warnings: list[str] = []
    variants: list[VariantSummary] = []
    parts: dict[str, int] = {}
    """How many Parquet files it has of each table."""
    pruned_at: datetime | None = None
    """When its transcripts were freed."""

    @property
    def duration_ms(self) -> float | None:
        if self.finished_at is None:
            return None
        return (self.finished_at - self.started_at).total_seconds() * 1000

    def require_transcripts(self) -> None:
        if self.pruned_at:
            raise InputError(
                f"The transcripts of run {self.run_id} were pruned on {self.pruned_at:%Y-%m-%d}."
                f" Its results and grades remain: evalake matrix {self.run_id}"
            )

    def summary(self, variant: str) -> VariantSummary:
        for summary in self.variants:
            if summary.variant == variant:
                return summary
        hint = suggest(variant, [each.variant for each in self.variants])
        raise NotFoundError(f'Run {self.run_id} has no variant "{variant}". {hint}')
