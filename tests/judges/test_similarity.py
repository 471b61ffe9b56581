import os

import pytest

from evalake.errors import SettingError
from tests.support.service import embeddings_reply, error_reply


def by_meaning(url, **options):
    model = {"provider": "openai", "model": "all-MiniLM-L6-v2", "base_url": url}
    return {"type": "similarity", "method": "embedding"} | model | options


@pytest.mark.parametrize(
    ("options", "answer", "expected", "status", "score"),
    [
        ({}, "Red red apples", "the red pears", "passed", 0.632),
        ({"method": "f1"}, "Red red apples", "the red pears", "failed", 0.4),
        ({"method": "f1", "min": 0.4}, "Red red apples", "the red pears", "passed", 0.4),
        ({"expected": "apples", "extract": "Answer: (.*)"}, "Answer: apples", "pears", "passed", 1),
        ({}, "No.", "no", "passed", 1),
        ({}, "", "pears", "failed", 0),
        ({}, "apples", None, "skipped", None),
    ],
)
def test_word_similarity(judge, options, answer, expected, status, score):
    grade = judge.grade({"type": "similarity"} | options, answer, expected=expected)

    assert (grade.status, grade.score, grade.source) == (status, score, "heuristic")


def test_embeddings_are_bought_once_and_counted(judge):
    judge.service.handler = lambda _: embeddings_reply([[2, 0], [4, 3]])
    graders = [by_meaning(judge.service.url), by_meaning(judge.service.url, threshold=0.9)]

    (grades,) = judge.grade_all(graders, ({"expected": "a month"}, judge.chat("?", "30 days")))

    assert [(g.status, g.score, g.source) for g in grades] == [
        ("passed", 0.8, "semantic"),
        ("failed", 0.8, "semantic"),
    ]
    assert [request.json["input"] for request in judge.requests] == [["a month", "30 days"]]
    assert [call.role for call in judge.calls] == ["embedding"]


@pytest.mark.parametrize("reply", [error_reply(500), embeddings_reply([[0, 0], [1, 0]])])
def test_a_broken_embedding_is_an_error(judge, reply):
    judge.service.handler = lambda _: reply

    assert judge.grade(by_meaning(judge.service.url), expected="Paris").status == "errored"


def test_no_embedding_model_is_a_default(judge):
    with pytest.raises(SettingError, match="needs a model"):
        judge.grade({"type": "similarity", "method": "embedding"}, expected="Paris")


def test_a_real_model_tells_a_paraphrase_from_another_subject(judge):
    url = os.environ.get("EVALAKE_TEST_EMBEDDINGS_URL")
    if not url:
        pytest.skip("set EVALAKE_TEST_EMBEDDINGS_URL to an OpenAI-format all-MiniLM-L6-v2 server")
    expected = "You can get a refund within 30 days of purchase."

    same, paraphrase, unrelated = (
        judge.grade(by_meaning(url), answer, expected=expected)
        for answer in (
            expected,
            "Purchases are refundable for thirty days.",
            "Our office is closed on Sundays.",
        )
    )

    assert same.score == 1
    assert unrelated.score < 0.3 < 0.7 < paraphrase.score < 1
