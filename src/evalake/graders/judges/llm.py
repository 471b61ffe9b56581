"""The judge of any criteria, or of the user's own prompt."""

import re
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from evalake.graders.base import Services
from evalake.graders.judges import evidence
from evalake.graders.judges.evidence import joined, section
from evalake.graders.judges.judge import Hearing, Question, estimate_verdicts, hear
from evalake.graders.judges.panel import Panel
from evalake.graders.judges.verdicts import Verdict, label_question, score_question
from evalake.graders.text import Missing, TextGrader
from evalake.parsing.expected import expected_of
from evalake.parsing.settings import Share
from evalake.parsing.text import as_text
from evalake.records import Case, Grade, Transcript

_TASK = (
    "You are grading an AI assistant. Judge how well its final answer, and what it said and did "
    "on the way, meets the criteria. The best score means that they are fully met, and the worst "
    "that they are not met at all. Do not reward length or confidence."
)
_OWN_TASK = "You are grading an AI assistant, by the instructions that come before the material."
_BY_REFERENCE = "The assistant does what the reference describes, or gives an equivalent answer."

# An answer is never pasted into the instructions: these point to its fenced block instead.
_POINTERS = {
    "output": "[the assistant's final answer, below]",
    "conversation": "[the conversation, below]",
    "contexts": "[the documents, below]",
}
_POINTER = re.compile(rf"\{{\{{\s*({'|'.join(_POINTERS)})\s*\}}\}}")


class LlmJudge(TextGrader, frozen=True, kw_only=True):
    """A model scores the answer against `criteria`, and it passes from `threshold`.

    The judge sees the whole conversation, the tool calls, the contexts and the reference answer
    (`expected`, by default the case's). With no criteria it judges by the reference. Your own
    `prompt` can name its `verdict_field` and `reason_field`, and either `labels` (each with its
    score from 0 to 1) or a `scale`. The verdict field alone decides.
    """

    type = "llm-judge"
    source = "judge"
    synonyms: ClassVar = {"rubric": "criteria", "min": "threshold"}

    criteria: str | list[str] | None = None
    expected: Any = None
    threshold: Share = 0.7
    judge: Any = None
    prompt: str | None = None
    verdict_field: str | None = None
    reason_field: str = "reasoning"
    labels: dict[str, float | bool] | None = None
    scale: tuple[float, float] | None = None
    show_system: bool = False

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        if self.scale is not None and not self.scale[0] < self.scale[1]:
            raise ValueError("scale is the worst score and then the best, such as [1, 5]")
        if self.reason_field == self._verdict_field:
            raise ValueError("verdict_field and reason_field must differ")
        if self.labels is None:
            return
        scores = self.labels.values()
        if self.scale is not None:
            raise ValueError("give labels or scale, not both")
        if len({label.strip().casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("two labels differ only in letter case")
        if len(scores) < 2 or not all(0 <= score <= 1 for score in scores):
            raise ValueError("give each label a score from 0 to 1, such as {pass: 1, fail: 0}")

    @classmethod
    def rewrite(cls, options: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(prompt := options.get("prompt"), str):
            return options
        return options | {"prompt": _POINTER.sub(lambda match: _POINTERS[match[1]], prompt)}

    def with_model(self, panel: Panel) -> Self:
        return replace(self, judge=panel.judge(self.judge))

    @property
    def waits(self) -> bool:
        return True

    def estimate(self, case: Case) -> tuple[int, float | None]:
        return estimate_verdicts(self.judge, case)

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        reference = evidence.reference(case, self.expected)
        criteria = self._criteria(case, reference)
        if not criteria:
            return Grade.skipped("there are no criteria, and the case has no expected answer")
        # An agent may do its work in tool calls and say nothing.
        only_acted = transcript.output is None and bool(transcript.tool_calls)
        try:
            answer = self.pick("" if only_acted else transcript.output)
        except Missing as missing:
            return missing.grade("last reply")
        material = joined(
            section("The reference: a right answer, or what should happen", "reference", reference),
            evidence.documents_section(evidence.documents(case, transcript)),
            evidence.conversation_section(case, transcript, self.show_system),
            evidence.answer_section(as_text(answer)),
        )

        async def decide(hearing: Hearing) -> Grade:
            score, reason, label = await hearing.ask(self._question(criteria, material))
            grade = Grade.of(score >= self.threshold, reason or "the judge gave no reason", score)
            grade.details = {"threshold": self.threshold} | ({"label": label} if label else {})
            return grade

        return await hear(self.judge, services, decide)

    @property
    def _verdict_field(self) -> str:
        return self.verdict_field or ("verdict" if self.labels else "score")

    def _criteria(self, case: Case, reference: str | None) -> str:
        criteria = self.criteria
        if isinstance(criteria, list):
            criteria = "\n".join(f"- {each}" for each in criteria)
        if not criteria and not self.prompt:
            expected = expected_of(case)
            criteria = expected.rubric or expected.goal or (reference and _BY_REFERENCE)
        return joined(self.prompt or "", f"The criteria:\n{criteria}" if criteria else "")

    def _question(self, criteria: str, material: str) -> Question[Verdict]:
        task = _OWN_TASK if self.prompt else _TASK
        fields = self._verdict_field, self.reason_field
        if self.labels:
            scores = {label: float(score) for label, score in self.labels.items()}
            return label_question(task, material, criteria, *fields, scores)
        return score_question(task, material, criteria, *fields, self.scale or (0, 1))
