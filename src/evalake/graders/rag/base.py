"""What the RAG metrics share: what they read, and how a measure becomes a grade."""

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from msgspec.structs import replace

from evalake.graders.base import Services
from evalake.graders.judges import evidence
from evalake.graders.judges.judge import Hearing, estimate_verdicts, hear
from evalake.graders.rag.citations import context_names, without_citations
from evalake.graders.text import Missing, TextGrader
from evalake.graders.words import words
from evalake.parsing.settings import Share
from evalake.parsing.text import as_text, show
from evalake.records import Case, Context, Grade, Transcript

if TYPE_CHECKING:
    from evalake.graders.judges.panel import Panel

_ORIGINS = {"retrieved": "on the retrieved contexts", "case": "on the case's own contexts"}


class Sample(NamedTuple):
    """What the metrics read. Whatever a metric `needs` is there."""

    question: str
    answer: str
    reference: str
    contexts: list[Context]
    case: Case
    transcript: Transcript

    @property
    def context_words(self) -> set[str]:
        return {word for context in self.contexts for word in words(context.text)}

    @property
    def documents(self) -> str:
        return evidence.documents_section(evidence.documents(self.case, self.transcript))


class Measure(NamedTuple):
    score: float | None
    """None when there is nothing to measure."""
    reason: str


class Support(NamedTuple):
    """How many sentences were checked, and those that the source does not support."""

    checked: int
    unsupported: list[str]

    @property
    def share(self) -> float:
        return 1 - len(self.unsupported) / self.checked if self.checked else 0.0

    def measure(self, of: str, otherwise: str) -> Measure:
        if not self.checked:
            return Measure(None, otherwise)
        reason = f"{self.checked - len(self.unsupported)} of {self.checked} {of}"
        missed = "; ".join(map(show, self.unsupported[:3]))
        return Measure(self.share, f"{reason}, but not {missed}" if missed else reason)


class Metric(TextGrader, frozen=True, kw_only=True):
    source = "heuristic"
    synonyms: ClassVar = {"min": "threshold"}
    needs: ClassVar[set[str]]
    pass_mark: ClassVar[float]
    reads_citations: ClassVar[bool] = False
    """Otherwise they are taken out of the answer, since `[doc-1]` claims nothing."""

    threshold: Share | None = None
    expected: Any = None

    def measure(self, sample: Sample) -> Measure:
        raise NotImplementedError

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        sample = self._sample(case, transcript)
        if isinstance(sample, Grade):
            return sample
        return self._scored(self.measure(sample), sample, self.pass_mark)

    def _sample(self, case: Case, transcript: Transcript) -> Sample | Grade:
        found = evidence.documents(case, transcript)
        reference = evidence.reference(case, self.expected)
        question = evidence.question(case, transcript)
        if "contexts" in self.needs and found is None:
            return Grade.skipped("the target reports no contexts, and the case has none")
        if "reference" in self.needs and reference is None:
            return Grade.skipped("the case has no expected answer")
        if "question" in self.needs and not question.strip():
            return Grade.skipped("the case has no question")
        said = "\n".join(transcript.replies) if self.replies == "all" else transcript.output
        try:
            answer = as_text(self.pick(said)) if "answer" in self.needs else ""
        except Missing as missing:
            return missing.grade("last reply")
        contexts = found.contexts if found else []
        if not self.reads_citations:
            answer = without_citations(answer, context_names(contexts))
        return Sample(question, answer, reference or "", contexts, case, transcript)

    def _scored(self, measure: Measure, sample: Sample, default_mark: float) -> Grade:
        if measure.score is None:
            return Grade.skipped(measure.reason)
        mark = default_mark if self.threshold is None else self.threshold
        score = round(measure.score, 3)
        grade = Grade.of(score >= mark, measure.reason, score)
        grade.details = {"threshold": mark}
        if "contexts" in self.needs:
            origin = "case" if sample.transcript.contexts is None else "retrieved"
            grade.reason = f"{_ORIGINS[origin]}: {grade.reason}"
            grade.details["contexts"] = origin
        return grade


class JudgedMetric(Metric, frozen=True, kw_only=True):
    """Measured by word overlap, unless `judge` is true or names a model."""

    judged_mark: ClassVar[float | None] = None

    judge: Any = None

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        raise NotImplementedError

    def with_model(self, panel: Panel) -> Self:
        return replace(self, judge=panel.judge(self.judge)) if self.waits else self

    @property
    def waits(self) -> bool:
        return self.judge not in (None, False)

    def estimate(self, case: Case) -> tuple[int, float | None]:
        return estimate_verdicts(self.judge, case) if self.waits else (0, 0.0)

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        if not self.waits:
            return self.grade(case, transcript)
        sample = self._sample(case, transcript)
        if isinstance(sample, Grade):
            sample.source = "judge"
            return sample

        async def decide(hearing: Hearing) -> Grade:
            measure = await self.ask(sample, hearing)
            return self._scored(measure, sample, self.judged_mark or self.pass_mark)

        return await hear(self.judge, services, decide)
