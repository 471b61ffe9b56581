"""What a judge is asked for the RAG metrics: one verdict for each sentence or document."""

from evalake.graders.judges.evidence import answer_section, joined, section
from evalake.graders.judges.judge import Question
from evalake.graders.judges.verdicts import Ruling, Verdict, list_question, score_question
from evalake.graders.words import statements

SUPPORTED, UNSUPPORTED, NO_CLAIM = "supported", "unsupported", "no_claim"
RELEVANT = "relevant"


def support(asked: str, text: str, source: str) -> Question[list[Ruling]]:
    """Whether `source`, which is already fenced, supports each sentence of `text`."""
    task = (
        "You are checking the numbered sentences of one text against a source. A sentence is "
        f'"{SUPPORTED}" when everything that it claims follows from the source, "{UNSUPPORTED}" '
        "when the source contradicts any of it or does not say, and "
        f'"{NO_CLAIM}" when it asserts nothing that could be checked, such as a greeting, a '
        "question or saying that it does not know. Read a short reply as an answer to the "
        "question. Use no knowledge of your own."
    )
    material = joined(section("The question", "question", asked or None), source)
    return list_question(
        task, material, "sentence", statements(text), (SUPPORTED, UNSUPPORTED, NO_CLAIM)
    )


def relevance(asked: str, reference: str | None, documents: list[str]) -> Question[list[Ruling]]:
    task = (
        f'You are checking what a search retrieved. A document is "{RELEVANT}" when it holds '
        'information that helps to answer the question, and otherwise "irrelevant".'
    )
    material = joined(
        section("The question", "question", asked or None),
        section("The right answer", "reference", reference),
    )
    return list_question(task, material, "document", documents, (RELEVANT, "irrelevant"))


def answer_relevance(conversation: str, answer: str) -> Question[Verdict]:
    task = (
        "You are grading an AI assistant. Score how directly and completely its final answer "
        "addresses what the user asked, whether or not it is true. An evasive or off-topic "
        "answer scores 0."
    )
    return score_question(task, joined(conversation, answer_section(answer)))
