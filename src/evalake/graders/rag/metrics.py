"""The RAG metrics, by word overlap or by a judge."""

from collections.abc import Sequence
from typing import ClassVar, Literal

from evalake.graders.judges import evidence
from evalake.graders.judges.judge import Hearing, estimate_verdicts
from evalake.graders.rag import questions
from evalake.graders.rag.base import JudgedMetric, Measure, Metric, Sample, Support
from evalake.graders.rag.citations import citations, context_names
from evalake.graders.words import (
    claims_nothing,
    cover,
    entities,
    sentences,
    statements,
    tokens,
    word_f1,
    words,
)
from evalake.parsing.settings import Share
from evalake.parsing.text import show
from evalake.records import Case, Context

_NO_CLAIM = "the answer makes no claim to check"


class ContextPrecision(JudgedMetric, frozen=True, kw_only=True):
    """Whether the relevant contexts come first: the mean precision at each relevant rank.

    Without `judge`, a context is relevant when `doc_threshold` of its words are in the question
    and the expected answer, or 0.3 of theirs are in it. Passes from 0.5.
    """

    type = "context-precision"
    needs: ClassVar = {"contexts", "question"}
    pass_mark = 0.5

    doc_threshold: Share = 0.1

    def measure(self, sample: Sample) -> Measure:
        wanted = words(f"{sample.question}\n{sample.reference}")
        known = set(wanted)
        relevant = [
            bool(held and wanted)
            and (cover(held, known) >= self.doc_threshold or cover(wanted, set(held)) >= 0.3)
            for held in (words(context.text) for context in sample.contexts)
        ]
        return _precision(relevant, sample.contexts)

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        texts = [context.text for context in sample.contexts]
        question = questions.relevance(sample.question, sample.reference or None, texts)
        rulings = await hearing.ask(question) if texts else []
        return _precision([each.verdict == questions.RELEVANT for each in rulings], sample.contexts)


class ContextRecall(JudgedMetric, frozen=True, kw_only=True):
    """The share of the expected answer's sentences that the contexts support.

    Without `judge`, that is when 0.6 of a sentence's words are in them. Passes from 0.6, and is
    skipped with no expected answer.
    """

    type = "context-recall"
    needs: ClassVar = {"contexts", "reference"}
    pass_mark = 0.6

    def measure(self, sample: Sample) -> Measure:
        return self._of(_overlap(sample.reference, sample.context_words, 0.6))

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        return self._of(await _judged(hearing, sample, sample.reference, sample.documents))

    def _of(self, support: Support) -> Measure:
        return support.measure("expected sentences found", "the expected answer makes no claim")


class Groundedness(JudgedMetric, frozen=True, kw_only=True):
    """The share of the answer's sentences that the contexts support.

    Without `judge`, that is when `sentence_threshold` of a sentence's words are in them. Passes
    from 0.7. Skipped when the answer makes no claim, as when it only says that it does not know.
    """

    type = "groundedness"
    aliases = ("faithfulness",)
    needs: ClassVar = {"contexts", "answer"}
    pass_mark = 0.7

    sentence_threshold: Share = 0.5

    def measure(self, sample: Sample) -> Measure:
        if claims_nothing(sample.answer):
            return Measure(None, _NO_CLAIM)
        support = _overlap(sample.answer, sample.context_words, self.sentence_threshold)
        return support.measure("sentences supported", _NO_CLAIM)

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        if claims_nothing(sample.answer):
            return Measure(None, _NO_CLAIM)
        support = await _judged(hearing, sample, sample.answer, sample.documents)
        return support.measure("claims supported", _NO_CLAIM)


class AnswerRelevance(JudgedMetric, frozen=True, kw_only=True):
    """Whether the answer addresses the question.

    Without `judge`, the share of the question's words in the answer, averaged with the word F1
    against the expected answer when there is one. Passes from 0.2, or with `judge` from 0.7.
    """

    type = "answer-relevance"
    aliases = ("answer-relevancy",)
    needs: ClassVar = {"question", "answer"}
    pass_mark, judged_mark = 0.2, 0.7

    def measure(self, sample: Sample) -> Measure:
        if not sample.answer.strip():
            return Measure(0.0, "the answer is empty")
        covered = cover(words(sample.question), set(words(sample.answer)))
        reason = f"the answer has {covered:.0%} of the question's words"
        if not sample.reference:
            return Measure(covered, reason)
        f1 = word_f1(sample.answer, sample.reference)
        return Measure((covered + f1) / 2, f"{reason}, and a word F1 of {f1:.2f} with the expected")

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        conversation = evidence.conversation_section(sample.case, sample.transcript)
        verdict = await hearing.ask(questions.answer_relevance(conversation, sample.answer))
        return Measure(verdict.score, verdict.reason)


class AnswerCorrectness(JudgedMetric, frozen=True, kw_only=True):
    """Whether the answer says what the expected answer says, sentence by sentence.

    `mode` is `precision` (the answer's sentences that the expected answer supports), `recall`
    (the reverse) or their `f1`. Without `judge`, half of a sentence's words must be found.
    Passes from 0.7, and is skipped with no expected answer.
    """

    type = "answer-correctness"
    needs: ClassVar = {"answer", "reference"}
    pass_mark = 0.7

    mode: Literal["f1", "precision", "recall"] = "f1"

    def estimate(self, case: Case) -> tuple[int, float | None]:
        calls = 2 if self.mode == "f1" else 1
        return estimate_verdicts(self.judge, case, calls) if self.waits else (0, 0.0)

    def measure(self, sample: Sample) -> Measure:
        if not words(sample.reference):
            same = word_f1(sample.answer, sample.reference)
            return Measure(same, f"word F1 of {same:.2f} with {show(sample.reference)}")
        pairs = self._pairs(sample).items()
        return _f1({side: _overlap(text, set(words(other)), 0.5) for side, (text, other) in pairs})

    async def ask(self, sample: Sample, hearing: Hearing) -> Measure:
        sides = {}
        for side, (text, other) in self._pairs(sample).items():
            source = evidence.section("The source", "source", other)
            sides[side] = await _judged(hearing, sample, text, source)
        return _f1(sides)

    def _pairs(self, sample: Sample) -> dict[str, tuple[str, str]]:
        answer, reference = sample.answer, sample.reference
        both = {"precision": (answer, reference), "recall": (reference, answer)}
        return {side: pair for side, pair in both.items() if self.mode in ("f1", side)}


class ContextEntityRecall(Metric, frozen=True, kw_only=True):
    """The share of `entities` that the contexts mention, as whole words in any case.

    By default they are the expected answer's capitalised names and its numbers. Passes from 0.8,
    and is skipped when there are none.
    """

    type = "context-entity-recall"
    needs: ClassVar = {"contexts"}
    pass_mark = 0.8

    entities: list[str] | None = None

    def measure(self, sample: Sample) -> Measure:
        wanted = entities(sample.reference) if self.entities is None else self.entities
        held = "\n".join(_spaced(context.text) for context in sample.contexts)
        support = Support(len(wanted), [each for each in wanted if _spaced(each) not in held])
        return support.measure("entities found", "there are no entities to look for")


class Citation(Metric, frozen=True, kw_only=True):
    """The share of the answer's `[x]` markers that name a context, by id or by position from 1.

    All must, unless `threshold` is lower. An answer with none fails, unless `required` is false.
    """

    type = "citation"
    needs: ClassVar = {"contexts", "answer"}
    pass_mark = 1.0
    reads_citations = True

    required: bool = True

    def measure(self, sample: Sample) -> Measure:
        known = context_names(sample.contexts)
        cited = citations(sample.answer, known)
        if not cited:
            return Measure(float(not self.required), "the answer cites nothing")
        support = Support(len(cited), [each for each in cited if each not in known])
        return support.measure("citations name a context", "")


def _spaced(text: str) -> str:
    return f" {' '.join(tokens(text))} "


def _overlap(text: str, source: set[str], least: float) -> Support:
    checked = sentences(text)
    return Support(len(checked), [each for each in checked if cover(words(each), source) < least])


async def _judged(hearing: Hearing, sample: Sample, text: str, source: str) -> Support:
    if not statements(text):
        return Support(0, [])
    rulings = await hearing.ask(questions.support(sample.question, text, source))
    checked = [each for each in rulings if each.verdict != questions.NO_CLAIM]
    return Support(len(checked), [e.text for e in checked if e.verdict == questions.UNSUPPORTED])


def _precision(relevant: Sequence[bool], contexts: Sequence[Context]) -> Measure:
    ranks = [rank for rank, is_relevant in enumerate(relevant, 1) if is_relevant]
    if not ranks:
        return Measure(0.0, "none is relevant" if contexts else "nothing was retrieved")
    score = sum(hits / rank for hits, rank in enumerate(ranks, 1)) / len(ranks)
    named = ", ".join(contexts[rank - 1].id for rank in ranks[:10])
    return Measure(score, f"{len(ranks)} of {len(contexts)} relevant ({named})")


def _f1(sides: dict[str, Support]) -> Measure:
    """The harmonic mean of the sides. An answer with no claim scores 0: one was expected."""
    shares = [support.share for support in sides.values()]
    score = len(shares) / sum(1 / share for share in shares) if all(shares) else 0.0
    reasons = [
        f"{side}: {support.measure('sentences', 'nothing is claimed').reason}"
        for side, support in sides.items()
    ]
    return Measure(score, ". ".join(reasons))
