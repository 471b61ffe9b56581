"""The tables of a run. Each file also has a `run_id` column."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from evalake.records import (
    Call,
    Case,
    Grade,
    GradedTrial,
    Message,
    Result,
    Run,
    Snapshot,
    Transcript,
    Trial,
)
from evalake.storage.frames import from_json, to_json


class CaseRow(Struct, gc=False):
    case_id: str
    position: int
    title: str | None
    tags: tuple[str, ...]
    input_hash: str
    content_hash: str
    fields: str

    @classmethod
    def of(cls, case: Case, position: int) -> CaseRow:
        fields = to_json(case.fields) or "{}"
        return cls(
            case.id, position, case.title, case.tags, case.input_hash, case.content_hash, fields
        )

    def case(self) -> Case:
        return Case(
            id=self.case_id,
            fields=from_json(self.fields),
            title=self.title,
            tags=self.tags,
            input_hash=self.input_hash,
            content_hash=self.content_hash,
            place=f'stored case "{self.case_id}"',
        )


class _Rest(Struct, omit_defaults=True):
    """What a transcript holds beyond the columns of its row."""

    transcript: Transcript
    ends_with_output: bool = False
    """The closing reply was left out of `messages`: it is the `output` column."""


_decode_rest = msgspec.json.Decoder(_Rest).decode

Grades = dict[tuple[str, str, int], list[Grade]]
"""By variant, case and trial."""


class TrialRow(Struct, gc=False):
    variant: str
    case_id: str
    trial: int
    output: str | None
    error: str | None
    latency_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    variant_hash: str
    request_hash: str
    reused_from: str | None
    transcript: str | None

    @classmethod
    def of(cls, trial: Trial) -> TrialRow:
        t = trial.transcript
        closed = bool(t.messages) and t.messages[-1] == Message("assistant", t.output or "")
        rest = msgspec.structs.replace(
            t,
            messages=t.messages[:-1] if closed else t.messages,
            output=None,
            error=None,
            latency_ms=None,
            input_tokens=None,
            output_tokens=None,
            cost_usd=None,
            calls=[],
        )
        return cls(
            trial.variant,
            trial.case_id,
            trial.trial,
            t.output,
            t.error,
            t.latency_ms,
            t.input_tokens,
            t.output_tokens,
            t.cost_usd,
            trial.variant_hash,
            trial.request_hash,
            trial.reused_from,
            to_json(_Rest(rest, closed)),
        )

    def restore(self) -> Trial:
        """The trial, without its paid calls: those are in the `calls` table."""
        rest = _decode_rest(self.transcript) if self.transcript else _Rest(Transcript())
        t = rest.transcript
        if rest.ends_with_output:
            t.messages.append(Message("assistant", self.output or ""))
        t.output, t.error, t.latency_ms = self.output, self.error, self.latency_ms
        t.input_tokens, t.output_tokens, t.cost_usd = (
            self.input_tokens,
            self.output_tokens,
            self.cost_usd,
        )
        return Trial(
            self.variant,
            self.case_id,
            self.trial,
            self.variant_hash,
            self.request_hash,
            t,
            self.reused_from,
        )

    def graded(self, grades: Grades) -> GradedTrial:
        key = self.variant, self.case_id, self.trial
        return GradedTrial.of(self.restore(), grades.get(key, []))


class GradeRow(Struct, gc=False):
    variant: str
    case_id: str
    trial: int
    grader: str
    status: str
    score: float | None
    reason: str
    source: str
    grader_hash: str
    details: str | None

    @classmethod
    def of(cls, trial: Trial, grade: Grade) -> GradeRow:
        return cls(
            trial.variant,
            trial.case_id,
            trial.trial,
            grade.grader,
            grade.status,
            grade.score,
            grade.reason,
            grade.source,
            grade.grader_hash,
            None if grade.details is None else to_json(grade.details),
        )

    def restore(self) -> Grade:
        return Grade(
            self.status,  # type: ignore[arg-type]
            self.score,
            self.reason,
            self.source,  # type: ignore[arg-type]
            self.grader,
            self.grader_hash,
            from_json(self.details),
        )


class ToolCallRow(Struct, gc=False):
    variant: str
    case_id: str
    trial: int
    position: int
    name: str
    arguments: str | None
    result: str | None
    error: str | None
    duration_ms: float | None
    attempt: int | None
    agent: str | None

    @classmethod
    def all_of(cls, trial: Trial) -> Iterator[ToolCallRow]:
        for position, call in enumerate(trial.transcript.tool_calls or ()):
            result = call.result if isinstance(call.result, str) else to_json(call.result)
            yield cls(
                trial.variant,
                trial.case_id,
                trial.trial,
                position,
                call.name,
                to_json(call.arguments),
                result,
                call.error,
                call.duration_ms,
                call.attempt,
                call.agent,
            )


class _Calls(Struct, gc=False):
    calls: list[Call] = []


class TrialCalls(Struct, gc=False):
    """A journalled trial, read for its paid calls alone."""

    variant: str
    case_id: str
    trial: int
    transcript: _Calls
    reused_from: str | None = None


class CallRow(Struct, gc=False):
    variant: str | None
    case_id: str | None
    trial: int | None
    role: str
    model: str | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    latency_ms: float | None

    @classmethod
    def of(cls, call: Call, trial: Trial | TrialCalls | None = None) -> CallRow:
        return cls(
            trial.variant if trial else None,
            trial.case_id if trial else None,
            trial.trial if trial else None,
            call.role,
            call.model,
            call.input_tokens,
            call.output_tokens,
            call.cost_usd,
            call.latency_ms,
        )


class VerdictRow(Struct, gc=False):
    """What a judge said, under the hash of what it was asked."""

    key: str
    output_hash: str
    """Of the answer that was judged, so that an exported baseline can take its verdicts along."""
    verdict: str


class RunRow(Struct, kw_only=True):
    """The manifest, for readers of Parquet."""

    evaluation: str
    status: str
    kind: str
    started_at: datetime
    finished_at: datetime | None
    pruned_at: datetime | None
    stop_reason: str | None
    environment: str | None
    production_environment: bool
    variables: dict[str, Any]
    commit: str | None
    parent_run_id: str | None
    trials_run_id: str | None
    full_suite: bool
    dataset_hash: str
    graders_hash: str
    cases: int
    trials: int
    calls: int
    unpriced_calls: int
    cost_usd: float | None

    @classmethod
    def of(cls, run: Run) -> RunRow:
        return cls(**{name: getattr(run, name) for name in cls.__struct_fields__})


class SummaryRow(Struct, kw_only=True):
    """One variant of a run, for trends."""

    variant: str
    variant_hash: str
    cases: int
    passed: int
    failed: int
    errored: int
    not_evaluated: int
    flaky: int
    pass_rate: float | None
    mean_score: float | None
    latency_p50_ms: float | None
    latency_p95_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    judge_cost_usd: float | None
    graders: list[Any]

    @classmethod
    def all_of(cls, run: Run) -> list[SummaryRow]:
        return [
            cls(**{name: getattr(each, name) for name in cls.__struct_fields__})
            for each in run.variants
        ]


TABLES: dict[str, type[Struct]] = {
    "runs": RunRow,
    "summaries": SummaryRow,
    "cases": CaseRow,
    "variants": Snapshot,
    "trials": TrialRow,
    "tool_calls": ToolCallRow,
    "grades": GradeRow,
    "results": Result,
    "calls": CallRow,
    "verdicts": VerdictRow,
}
# A run that only graded again has no files of these: it points at those of `trials_run_id`.
ANSWER_TABLES = ("trials", "tool_calls")
