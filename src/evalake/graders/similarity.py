"""How close an answer is to the expected one, by words or by meaning."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from msgspec.structs import replace

from evalake.errors import CallError, SettingError
from evalake.graders.base import Services
from evalake.graders.judges.evidence import reference
from evalake.graders.text import Missing, TextGrader
from evalake.graders.words import word_cosine, word_f1
from evalake.models.spec import ModelSpec, Price
from evalake.parsing.settings import Share
from evalake.parsing.text import as_text
from evalake.records import Call, Case, Grade, Transcript, content_hash, total

if TYPE_CHECKING:
    from evalake.graders.judges.panel import Panel
    from evalake.models.model import Model

_PASS_MARKS = {"lexical": 0.5, "f1": 0.5, "embedding": 0.8}


class Similarity(TextGrader, frozen=True, kw_only=True):
    """Pass when the answer is at least `threshold` similar to `expected`, by default the case's.

    `method` is `lexical` (the cosine of word counts) or `f1` (word overlap), which pass from 0.5,
    or `embedding` (the cosine of the embeddings that `model` gives), which passes from 0.8. None
    of them can be relied on to notice a "not" or a wrong number. Skipped with no expected answer.
    """

    type = "similarity"
    source = "heuristic"
    synonyms: ClassVar = {"min": "threshold"}

    expected: Any = None
    method: Literal["lexical", "f1", "embedding"] = "lexical"
    threshold: Share | None = None
    provider: str | None = None
    model: str | None = None
    base_url: str | None = None
    api_key: str | None = None
    headers: dict[str, str] | None = None
    params: dict[str, Any] | None = None
    price: Price | None = None

    def __post_init__(self) -> None:
        TextGrader.__post_init__(self)
        if self.method not in _PASS_MARKS:
            raise ValueError(f'method is lexical, f1 or embedding, not "{self.method}"')
        if self.waits and self.model is None:
            raise SettingError(
                "embedding similarity needs a model, and none is a default. "
                "Add one, such as model: openai/text-embedding-3-small"
            )
        if not self.waits and self.model is not None:
            raise SettingError("a model is only used with method: embedding", ("model",))

    def with_model(self, panel: Panel) -> Self:
        if self.model is None:
            return self
        spec = ModelSpec(
            model=f"{self.provider}/{self.model}" if self.provider else self.model,
            base_url=self.base_url,
            api_key=self.api_key,
            headers=self.headers or {},
            params=self.params or {},
            price=self.price,
        )
        model = panel.model(spec)
        # Credentials and prices change no score, so they stay out of the grader's hash.
        bound = replace(
            self, provider=None, model=model.name, api_key=None, headers=None, price=None
        )
        bound.__dict__["embedder"] = model
        return bound

    @property
    def waits(self) -> bool:
        return self.method == "embedding"

    def estimate(self, case: Case) -> tuple[int, float | None]:
        expected = reference(case, self.expected)
        if not self.waits or expected is None:
            return 0, 0.0
        return 1, self._embedder.estimate(2 * expected, 0)

    def grade(self, case: Case, transcript: Transcript) -> Grade:
        texts = self._texts(case, transcript)
        if isinstance(texts, Grade):
            return texts
        measure = word_f1 if self.method == "f1" else word_cosine
        return self._scored(max(measure(texts[0], answer) for answer in texts[1:]))

    async def grade_later(self, case: Case, transcript: Transcript, services: Services) -> Grade:
        if not self.waits:
            return self.grade(case, transcript)
        texts = self._texts(case, transcript)
        grade = texts if isinstance(texts, Grade) else await self._by_meaning(texts, services)
        grade.source = "semantic"
        return grade

    @property
    def _embedder(self) -> Model:
        model: Model = self.__dict__["embedder"]
        return model

    def _texts(self, case: Case, transcript: Transcript) -> list[str] | Grade:
        """The expected answer, and then each reply to compare with it."""
        expected = reference(case, self.expected)
        if expected is None:
            return Grade.skipped("the case has no expected answer")
        read_all = self.replies == "all" or (self.replies is None and self.negate)
        replies = transcript.replies if read_all else []
        answers = []
        for reply in [*replies[:-1], transcript.output]:
            try:
                answers.append(as_text(self.pick(reply)))
            except Missing as missing:
                absent = missing.grade("last reply")
        return [expected, *answers] if answers else absent

    async def _by_meaning(self, texts: list[str], services: Services) -> Grade:
        model, calls = self._embedder, list[Call]()
        texts = [text for text in texts if text.strip()]  # services refuse an empty input

        async def buy() -> float:
            (expected, *answers), call = await model.embed(services.session, texts)
            calls.append(call)
            services.record(call)
            return max(_cosine(expected, answer) for answer in answers)

        key = content_hash(["similarity", model.name, self.base_url, self.params, texts], 16)
        try:
            grade = self._scored(await services.remember(key, buy) if texts[1:] else 0.0)
        except CallError as error:
            grade = Grade.errored(f"embedding with {model.name}: {error}")
        cost = total(call.cost_usd for call in calls) if calls else 0.0
        grade.details = (grade.details or {}) | {
            "provider": model.provider,
            "model": model.name,
            "cost_usd": cost,
        }
        return grade

    def _scored(self, similarity: float) -> Grade:
        mark = _PASS_MARKS[self.method] if self.threshold is None else self.threshold
        score = round(min(max(similarity, 0.0), 1.0), 3)
        return Grade.of(
            score >= mark, f"{self.method} similarity {score:g}, {mark:g} wanted", score
        )


def _cosine(first: list[float], second: list[float]) -> float:
    lengths = math.hypot(*first) * math.hypot(*second)
    if len(first) != len(second) or not 0 < lengths < math.inf:
        raise CallError("its vectors are empty, all zero or of different sizes")
    return sum(a * b for a, b in zip(first, second, strict=True)) / lengths
