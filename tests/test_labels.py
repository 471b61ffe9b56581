import pytest

from evalake.records import Grade, majority_label, trial_label, trial_score

PASSED, FAILED = Grade.of(True), Grade.of(False)
SKIPPED, ERRORED = Grade.skipped(""), Grade.errored("")


def judged(score):
    return Grade("passed" if score >= 0.7 else "failed", score, source="judge")


@pytest.mark.parametrize(
    ("grades", "label", "score"),
    [
        ([PASSED, SKIPPED], "pass", 1.0),
        ([PASSED, PASSED, FAILED], "fail", 0.4),
        ([PASSED, judged(0.6)], "fail", 0.8),
        ([PASSED, judged(0.75)], "warn", 0.875),
        ([judged(0.8)], "pass", 0.8),
        ([FAILED, ERRORED], "fail", 0.0),
        ([PASSED, ERRORED], "errored", None),
        ([SKIPPED], "not_evaluated", None),
    ],
)
def test_a_trials_label_and_score(grades, label, score):
    assert (trial_label(grades), trial_score(grades, label)) == (label, score)


@pytest.mark.parametrize(
    ("labels", "label"),
    [
        ("pass pass fail", "pass"),
        ("pass fail", "fail"),
        ("pass warn", "warn"),
        ("pass warn fail", "warn"),
        ("pass errored", "pass"),
        ("fail errored errored", "errored"),
        ("not_evaluated errored", "errored"),
        ("not_evaluated", "not_evaluated"),
    ],
)
def test_a_result_takes_the_majority_and_a_tie_the_worse(labels, label):
    assert majority_label(labels.split()) == label
