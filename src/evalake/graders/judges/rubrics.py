"""The judges that read a case's `expected` object and its trace."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec

from evalake.errors import SettingError
from evalake.graders.base import Grader, Services
from evalake.graders.judges import evidence
from evalake.graders.judges.evidence import joined, section
from evalake.graders.judges.judge import FunctionJudge, Hearing, Judge, estimate_verdicts, hear
from evalake.graders.judges.panel import Panel
from evalake.graders.judges.scoring import JudgeScoringConfig
from evalake.graders.trace_reader import Event, Span, read_trace
from evalake.graders.words import claims_nothing
from evalake.parsing.expected import expected_of
from evalake.parsing.settings import Share
from evalake.parsing.text import as_text
from evalake.records import Case, Grade, Transcript

MAX_SPANS, MAX_EVENTS, MAX_CONTENT = 80, 120, 3_000


class _RubricBase(Grader, frozen=True):
    source = "judge"
    task: ClassVar[str]
    pass_mark: ClassVar[float] = 0.7

    name: str | None = None
    judge: Any = None
    model: str | None = None
    threshold: Share | None = None
    temperature: float | None = None
    scoring: JudgeScoringConfig | None = None
    completion_fn: Any = None

    def __post_init__(self) -> None:
        if self.name is None:
            msgspec.structs.force_setattr(self, "name", self.type.replace("-", "_"))
        if self.threshold is not None and self.scoring is None and not 0 <= self.threshold <= 1:
            raise ValueError("threshold must be from 0 to 1. For another scale, set scoring")

    def with_model(self, panel: Panel) -> Self:
        if isinstance(self.judge, Judge):
            return self
        if self.judge is not None and self.model is not None:
            raise SettingError('give "judge" or "model", not both', ("model",))
        if self.completion_fn is None:
            judge = panel.judge(self.judge or self.model, self.temperature)
        elif callable(self.completion_fn):
            judge = FunctionJudge(self.completion_fn, self.model, self.temperature or 0.0)
        else:
            raise SettingError("this must be a function, given from Python", ("completion_fn",))
        return msgspec.structs.replace(self, judge=judge, completion_fn=None)

    @property
    def waits(self) -> bool:
        return True

    def estimate(self, case: Case) -> tuple[int, float | None]:
        return estimate_verdicts(self.judge, case)

    def material(self, case: Case, transcript: Transcript) -> str | Grade:
        """What the judge is shown, or the grade when there is nothing to ask."""
        raise NotImplementedError

    def criteria(self, case: Case) -> str:
        return ""

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        material = self.material(case, transcript)
        if isinstance(material, Grade):
            material.source = "judge"
            return material
        mark = self.pass_mark if self.threshold is None else self.threshold
        scoring = self.scoring or JudgeScoringConfig(passing_score=mark)
        question = scoring.question(self.task, material, self.criteria(case))

        async def decide(hearing: Hearing) -> Grade:
            found = await hearing.ask(question)
            passed = found.score >= scoring.pass_mark
            grade = Grade.of(passed, found.reason, scoring.rescaled(found.score))
            grade.details = {
                "threshold": scoring.rescaled(scoring.pass_mark),
                "raw_score": found.score,
                "label": found.label or ("pass" if passed else "fail"),
                "feedback": found.feedback,
                "confidence": found.confidence,
                "evidence": found.evidence,
            }
            return grade

        return await hear(self.judge, services, decide)


class RubricJudge(_RubricBase, frozen=True, kw_only=True):
    """A model scores the answer against `rubric`, else the case's `expected.rubric` or `goal`.

    Passes from `threshold` (0.5), or by `scoring`. Skipped when there is no rubric or goal.
    """

    type = "rubric-judge"
    pass_mark = 0.5
    task = (
        "You are grading an AI assistant. Score how well its final answer, and what it did on "
        "the way, meets the rubric. Do not reward length or confidence."
    )

    rubric: str | None = None

    def criteria(self, case: Case) -> str:
        return f"The rubric:\n{self.rubric or expected_of(case).rubric or 'Meet the goal.'}"

    def material(self, case: Case, transcript: Transcript) -> str | Grade:
        expected = expected_of(case)
        if not (self.rubric or expected.rubric or expected.goal):
            return Grade.skipped("the case has no expected.goal or expected.rubric")
        return _with_documents(case, transcript)


class FaithfulnessJudge(_RubricBase, frozen=True, kw_only=True):
    """A model scores how far the contexts and tool results support the answer.

    Passes from `threshold` (0.7), or by `scoring`. Skipped when there are no contexts or tool
    results, and when the answer only says that it does not know.
    """

    type = "faithfulness-judge"
    task = (
        "You are checking an AI assistant for faithfulness. Score how far the factual claims of "
        "its final answer are supported by the documents and tool results. Use no knowledge of "
        "your own: a claim that they contradict or do not mention lowers the score."
    )

    def material(self, case: Case, transcript: Transcript) -> str | Grade:
        has_results = any(m.role == "tool" for m in transcript.messages) or any(
            call.result is not None or call.error for call in transcript.tool_calls or ()
        )
        if not has_results and evidence.documents(case, transcript) is None:
            return Grade.skipped("there are no contexts or tool results")
        if claims_nothing(transcript.output or ""):
            return Grade.skipped("the answer makes no claim to check")
        return _with_documents(case, transcript)


class _TraceJudge(_RubricBase, frozen=True, kw_only=True):
    def material(self, case: Case, transcript: Transcript) -> str | Grade:
        trace = read_trace(case, transcript)
        if trace is None:
            return Grade.skipped("there is no trace")
        return joined(
            section("The goal", "goal", expected_of(case).goal),
            section("The spans of the trace", "spans", _lines(trace.spans, MAX_SPANS)),
            section("Its events, in order", "events", _lines(trace.events, MAX_EVENTS)),
            evidence.answer_section(transcript.output),
        )


class HallucinatedToolResultJudge(_TraceJudge, frozen=True):
    """A model scores whether the trace's `tool_result` events back what the answer says of them.

    Passes from `threshold` (0.7), or by `scoring`. Skipped without a trace.
    """

    type = "hallucinated-tool-result-judge"
    task = (
        "You are checking an AI agent's trace. Score how far everything that its final answer "
        "presents as found or done by a tool is backed by a tool_result event. An invented or "
        "altered result gets the worst score. Where the trace says that a part was left out, do "
        "not count its absence against the agent."
    )


class PlanningActionMismatchJudge(_TraceJudge, frozen=True):
    """A model scores whether the agent's actions follow the reasoning that it stated.

    Passes from `threshold` (0.7), or by `scoring`. Skipped without a trace.
    """

    type = "planning-action-mismatch-judge"
    task = (
        "You are checking an AI agent's trace. Score how far its actions follow the plans and "
        "reasoning that it stated. A change of plan that it explains is no mismatch. Where the "
        "trace says that a part was left out, do not count its absence against the agent."
    )


def _with_documents(case: Case, transcript: Transcript) -> str:
    return joined(
        section("The goal", "goal", expected_of(case).goal),
        section("The right answer", "reference", evidence.reference(case)),
        evidence.documents_section(evidence.documents(case, transcript)),
        evidence.conversation_section(case, transcript),
        evidence.answer_section(transcript.output),
    )


def _lines(steps: Sequence[Span] | Sequence[Event], limit: int) -> str:
    """One JSON line for each step. Past a limit the middle goes, and the judge is told."""
    lines = []
    for step in steps:
        fields = msgspec.to_builtins(step, enc_hook=str)
        del fields["run_id"]
        line = as_text(fields)
        if (over := len(line) - MAX_CONTENT) > 0:
            half = MAX_CONTENT // 2
            line = f"{line[:half]} [truncated: {over} characters left out] {line[-half:]}"
        lines.append(line)
    if (over := len(lines) - limit) > 0:
        lines[limit // 2 : limit // 2 + over] = [f"[truncated: {over} more left out here]"]
    return "\n".join(lines)
