import random

import pytest

from evalake.graders.words import claims_nothing, entities, sentences, word_cosine, word_f1, words
from evalake.records import Context
from tests.support.service import openai_reply

POLICY = "Refunds take 30 days after purchase."
WEATHER = "Sunny weather forecast tomorrow."
CASE = {"question": "How long do refunds take?", "contexts": [WEATHER, POLICY]}
FOUR_CLAIMS = "Refunds take 30 days. Shipping is free. We pay in gold. Cats are welcome."


def verdicts(*labels):
    return {"verdicts": [{"number": n, "verdict": label} for n, label in enumerate(labels, 1)]}


def test_words_and_sentences():
    assert words("The naïve CAFÉ's 5 dogs, x_y") == ["naive", "cafe", "5", "dogs"]
    assert sentences("It costs 3.50 now! So it is.\nGood") == ["It costs 3.50 now!", "Good"]
    assert entities("The Eiffel Tower, in Paris, cost 7,800 in 1889.") == [
        "Eiffel Tower",
        "Paris",
        "7,800",
        "1889",
    ]
    assert word_f1("退款需要三十天", "退款需要十天") == pytest.approx(12 / 13)


def test_overlap_is_symmetric_bounded_and_full_for_equal_texts():
    chance = random.Random(3)
    pool = ["no", "the", "a", "refund", "days", "30", "Café", "退款"]
    for _ in range(300):
        a, b = (" ".join(chance.choices(pool, k=chance.randint(1, 6))) for _ in "ab")
        for measure in (word_cosine, word_f1):
            assert 0 <= round(measure(a, b), 9) == round(measure(b, a), 9) <= 1
            assert measure(a, a) == pytest.approx(1)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sorry, no idea.", True),
        ("I’m sorry, but I don’t know the refund policy.", True),
        ("I couldn't find that in the documents.", True),
        ("  ", True),
        ("I don't know, but the fee is $500.", False),
        ("I'm not sure. Refunds take 90 days.", False),
        ("You cannot cancel.", False),
        ("No.", False),
    ],
)
def test_what_counts_as_making_no_claim(answer, expected):
    assert claims_nothing(answer) is expected


@pytest.mark.parametrize(
    ("grader", "answer", "reference", "status", "score"),
    [
        ({"type": "context-precision"}, "", None, "passed", 0.5),
        ({"type": "context-precision", "min": 0.6}, "", None, "failed", 0.5),
        ({"type": "context-recall"}, "", "Refunds take 30 days. Bring a receipt.", "failed", 0.5),
        ({"type": "context-recall"}, "", None, "skipped", None),
        ({"type": "groundedness"}, FOUR_CLAIMS, None, "failed", 0.25),
        ({"type": "faithfulness"}, "Refunds take 30 days.", None, "passed", 1),
        ({"type": "groundedness"}, "Refunds take 30 days. [doc-2] [1, 2]", None, "passed", 1),
        ({"type": "groundedness"}, "Refunds take 30 days. [Cats too]", None, "failed", 0.5),
        ({"type": "answer-correctness"}, f"{POLICY} [doc-2](http://a.b/c)", POLICY, "passed", 1),
        ({"type": "faithfulness"}, "Sorry, no idea.", None, "skipped", None),
        ({"type": "answer-relevance"}, "Refunds take 30 days.", None, "passed", 0.667),
        ({"type": "answer-relevance"}, "Refunds take 30 days.", "30 days", "passed", 0.667),
        ({"type": "answer-relevance"}, WEATHER, POLICY, "failed", 0),
        ({"type": "answer-correctness"}, FOUR_CLAIMS, POLICY, "failed", 0.4),
        ({"type": "answer-correctness", "mode": "recall"}, FOUR_CLAIMS, POLICY, "passed", 1),
        ({"type": "answer-correctness", "mode": "precision"}, "", POLICY, "failed", 0),
        ({"type": "answer-correctness"}, "Yes.", "No.", "failed", 0),
        ({"type": "context-entity-recall"}, "", "In 30 days, or 3 in Spain.", "failed", 0.333),
        ({"type": "context-entity-recall", "entities": ["REFUNDS"]}, "", None, "passed", 1),
        ({"type": "context-entity-recall"}, "", "about a month", "skipped", None),
        ({"type": "citation"}, "30 days [doc-2][1], see [us](http://x.test).", None, "passed", 1),
        ({"type": "citation"}, "30 days [2, 3].", None, "failed", 0.5),
        ({"type": "citation"}, "30 days.", None, "failed", 0),
        ({"type": "citation", "required": False}, "30 days.", None, "passed", 1),
    ],
)
def test_metrics_without_a_judge(judge, grader, answer, reference, status, score):
    grade = judge.grade(grader, answer, expected=reference, **CASE)

    assert (grade.status, grade.score, grade.source) == (status, score, "heuristic")
    assert not judge.requests


def test_what_was_really_retrieved_replaces_the_cases_contexts(judge):
    def grade(retrieved, **fields):
        transcript = judge.chat("How long?", "Refunds take 30 days.")
        transcript.contexts = retrieved
        return judge.grade({"type": "groundedness"}, transcript, **fields)

    own, wrong, nothing = (grade(each, **CASE) for each in (None, [Context("w", WEATHER)], []))

    assert (own.score, wrong.score, nothing.score) == (1, 0, 0)
    assert (own.details["contexts"], wrong.details["contexts"]) == ("case", "retrieved")
    assert own.reason.startswith("on the case's own contexts")
    assert wrong.reason.startswith("on the retrieved contexts")
    assert grade(None).status == "skipped"


@pytest.mark.parametrize(
    ("kind", "replies", "score"),
    [
        ("context-precision", [verdicts("irrelevant", "relevant")], 0.5),
        ("context-recall", [verdicts("supported")], 1),
        ("groundedness", [verdicts("supported", "unsupported", "unsupported", "no_claim")], 0.333),
        ("groundedness", [verdicts(*["no_claim"] * 4)], None),
        ("answer-relevance", [{"score": 0.5}], 0.5),
        (
            "answer-correctness",
            [verdicts("supported", *["unsupported"] * 3), verdicts("supported")],
            0.4,
        ),
    ],
)
def test_metrics_with_a_judge(judge, kind, replies, score):
    judge.says(*replies)

    grade = judge.grade({"type": kind, "judge": True}, FOUR_CLAIMS, expected=POLICY, **CASE)

    assert (grade.score, grade.source, grade.details["model"]) == (score, "judge", "openai/judge")
    assert grade.status != "errored"
    assert len(judge.calls) == len(replies)


def test_judged_relevance_has_a_higher_pass_mark(judge):
    judge.says({"score": 0.5})

    assert judge.grade({"type": "answer-relevance", "judge": True}).status == "failed"


@pytest.mark.parametrize(
    "reply",
    [
        openai_reply(verdicts("supported"), finish_reason="length"),
        openai_reply(verdicts("supported")),
        openai_reply(verdicts(*["supported"] * 5)),
        openai_reply(verdicts("supported", "supported", "supported", "partly")),
        openai_reply({"verdicts": [{"number": 1, "verdict": "supported"}] * 4}),
    ],
)
def test_every_claim_needs_its_own_verdict(judge, reply):
    judge.service.handler = lambda _: reply

    grade = judge.grade({"type": "faithfulness", "judge": True}, FOUR_CLAIMS, **CASE)

    assert (grade.status, grade.score) == ("errored", None)
