"""The scale of a rubric judge, and the reply that such a judge gives."""

import math
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from evalake.graders.judges.asking import object_schema
from evalake.graders.judges.judge import Question
from evalake.graders.judges.verdicts import NUMBER, TEXT, read_label, read_number, read_string


class Assessment(NamedTuple):
    score: float
    """On the judge's own scale."""
    reason: str
    feedback: str
    label: str | None
    confidence: float | None
    evidence: list[str]


class JudgeScoringConfig(Struct, frozen=True):
    """A judge's scale. Grades report the score and the pass mark rescaled to 0 to 1."""

    mode: Literal["numeric", "binary"] = "numeric"
    min_score: float = 0.0
    max_score: float = 1.0
    passing_score: float | None = None
    labels: dict[Any, str] = {}
    """Names for exact scores."""

    def __post_init__(self) -> None:
        if self.mode not in ("numeric", "binary"):
            raise ValueError(f'mode is "numeric" or "binary", not "{self.mode}"')
        # As JSON has them, with text for keys.
        force_setattr(self, "labels", {_key(score): name for score, name in self.labels.items()})
        if self.mode == "binary":
            return
        low, high = self.min_score, self.max_score
        if not -math.inf < low < high < math.inf:
            raise ValueError("max_score must be above min_score")
        if self.passing_score is None or not low <= self.passing_score <= high:
            raise ValueError(f"numeric scoring needs a passing_score from {low:g} to {high:g}")

    @property
    def pass_mark(self) -> float:
        return 1.0 if self.mode == "binary" or self.passing_score is None else self.passing_score

    def rescaled(self, score: float) -> float:
        if self.mode == "binary":
            return score
        return round((score - self.min_score) / (self.max_score - self.min_score), 9)

    def question(self, task: str, material: str, criteria: str) -> Question[Assessment]:
        if self.mode == "binary":
            verdict, described = {"passed": {"type": "boolean"}}, '"passed": true | false'
        else:
            names = "".join(f"; {n} is {name}" for n, name in sorted(self.labels.items()))
            scale = f"from {self.min_score:g} (worst) to {self.max_score:g} (best){names}"
            verdict, described = {"score": NUMBER}, f'"score": <a number {scale}>'
        form = (
            '{"evidence": ["<a short quote>", ...], "reason": "<why, briefly>", "feedback": '
            f'"<what would improve the answer, never blank>", {described}, "confidence": <0 to 1>}}'
        )
        texts = {"evidence": {"type": "array", "items": TEXT}, "reason": TEXT, "feedback": TEXT}
        schema = object_schema({**texts, **verdict, "confidence": NUMBER})
        return Question(task, material, form, schema, self._read, criteria)

    def _read(self, reply: dict[str, Any]) -> Assessment:
        if self.mode == "binary":
            score = float(read_label(reply, "passed", ("true", "false")) == "true")
        else:
            score = read_number(reply, "score", self.min_score, self.max_score)
        evidence = reply.get("evidence") or []
        if not isinstance(evidence, list) or not all(isinstance(e, str) for e in evidence):
            raise ValueError('"evidence" must be a list of texts')
        label = self.labels.get(_key(score), reply.get("label"))
        return Assessment(
            score,
            read_string(reply, "reason"),
            read_string(reply, "feedback"),
            label if isinstance(label, str) else None,
            None if reply.get("confidence") is None else read_number(reply, "confidence"),
            evidence,
        )


def _key(score: Any) -> str:
    try:
        return f"{float(score):g}"
    except ValueError:
        raise ValueError(f'labels name scores, such as {{5: excellent}}, not "{score}"') from None
