import pytest

from evalake.comparison.changes import (
    changed_graders,
    compare_results,
    count_changes,
    pass_rate_difference,
    results_frame,
    worst_first,
)
from evalake.errors import InputError
from evalake.records import (
    Grade,
    GradedTrial,
    GraderSummary,
    Result,
    Transcript,
    Trial,
    VariantSummary,
)


def check(status, grader="check"):
    return Grade(status, {"passed": 1.0, "failed": 0.0}.get(status), grader=grader)


def similar(score, status="passed"):
    return Grade(status, score, source="heuristic", grader="similarity")


def judged(score):
    return Grade("passed", score, source="judge", grader="judge")


PASS, FAIL, ERROR, SKIP = ([check(s)] for s in ("passed", "failed", "errored", "skipped"))


def result(case_id, *trials):
    trial = Trial("v", case_id, 0, "", "", Transcript(output="an answer"))
    return Result.of([GradedTrial.of(trial, grades) for grades in trials])


def side(hashes=None, **cases):
    return results_frame([result(name, grades) for name, grades in cases.items()], hashes or {})


@pytest.mark.parametrize(
    ("before", "after", "change", "detail"),
    [
        (PASS, PASS, "same", None),
        (FAIL, FAIL, "same", None),
        (PASS, FAIL, "regressed", "lost_pass"),
        ([judged(0.7)], FAIL, "regressed", "lost_pass"),
        ([similar(0.51)], [similar(0.49, "failed")], "regressed", "lost_pass"),
        (FAIL, PASS, "improved", "fixed"),
        (FAIL, [judged(0.7)], "improved", "fixed"),
        ([judged(0.79)], [judged(0.8)], "improved", "fixed"),
        ([judged(0.8)], [judged(0.79)], "regressed", "got_worse"),
        ([similar(0.9)], [similar(0.8)], "regressed", "score_drop"),
        ([similar(0.4, "failed")], [similar(0.1, "failed")], "regressed", "score_drop"),
        ([similar(0.8)], [similar(0.9)], "improved", "score_gain"),
        ([*FAIL, check("passed", "tone")], [*FAIL, check("failed", "tone")], "same", "new_failure"),
        (PASS, ERROR, "errored", None),
        (ERROR, PASS, "errored", None),
        (ERROR, FAIL, "errored", None),
        (PASS, SKIP, "errored", None),
        (SKIP, SKIP, "errored", None),
        ([*PASS, check("passed", "tools")], [*PASS, check("skipped", "tools")], "errored", None),
        ([*PASS, check("failed", "tools")], [*PASS, check("skipped", "tools")], "errored", None),
        ([*PASS, check("skipped", "tools")], [*PASS, check("skipped", "tools")], "same", None),
        ([*PASS, judged(1)], [*FAIL, check("errored", "judge")], "regressed", "lost_pass"),
    ],
)
def test_what_became_of_a_case(before, after, change, detail):
    cell = compare_results(side(a=before), side(a=after)).row(0, named=True)

    assert (cell["change"], cell["detail"]) == (change, detail)
    assert (cell["delta"] is None) == (cell["pass_delta"] is None) == (change == "errored")


@pytest.mark.parametrize("hundredths", [0, 1, 5, 7, 10, 29, 35, 57])
def test_a_change_of_exactly_the_threshold_is_the_same(hundredths):
    low = side(**{f"c{n}": [similar(n / 100)] for n in range(101 - hundredths)})
    high = side(**{f"c{n}": [similar((n + hundredths) / 100)] for n in range(101 - hundredths)})

    for before, after in ((low, high), (high, low)):
        assert set(compare_results(before, after, hundredths / 100)["change"]) == {"same"}


@pytest.mark.parametrize("threshold", [-0.1, 5, float("nan")])
def test_a_threshold_outside_the_range_of_scores_is_refused(threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        compare_results(side(a=PASS), side(a=PASS), threshold)


def test_cases_line_up_by_id_and_edited_ones_are_flagged():
    baseline = side({"kept": "1", "edited": "1", "gone": "1"}, gone=PASS, edited=PASS, kept=PASS)
    candidate = side(
        {"kept": "1", "edited": "2", "added": "1"}, added=ERROR, kept=PASS, edited=FAIL
    )

    cells = compare_results(baseline, candidate)

    assert cells.select("case_id", "change", "case_changed").rows() == [
        ("added", "new", False),
        ("kept", "same", False),
        ("edited", "regressed", True),
        ("gone", "missing", False),
    ]


def test_an_empty_side_leaves_nothing_to_compare():
    cells = compare_results(side(), side(a=PASS))

    assert count_changes(cells)["new"] == 1
    assert pass_rate_difference(cells).delta is None


def test_several_trials_are_compared_by_their_share_of_passes():
    baseline = results_frame([result("a", PASS, PASS, PASS, PASS), result("b", PASS)], {})
    candidate = results_frame([result("a", PASS, FAIL, ERROR), result("b", ERROR)], {})

    paired = pass_rate_difference(compare_results(baseline, candidate))

    assert (paired.cases, paired.delta) == (1, -0.5)


def test_lost_passes_come_before_bigger_drops():
    baseline = side(small=[similar(1)], big=[similar(1)], lost=[similar(0.51)])
    candidate = side(small=[similar(0.9)], big=[similar(0.5)], lost=[similar(0.49, "failed")])

    assert list(worst_first(compare_results(baseline, candidate))["case_id"]) == [
        "lost",
        "big",
        "small",
    ]


def test_a_grader_with_another_configuration_is_flagged():
    def summary(**hashes):
        counts = {"passed": 1, "failed": 0, "skipped": 0, "errored": 0, "mean_score": 1}
        graders = [
            GraderSummary(grader=name, grader_hash=hash_, source="judge", **counts)
            for name, hash_ in hashes.items()
        ]
        return VariantSummary(variant="v", variant_hash="", graders=graders)

    assert changed_graders(summary(tone="1", facts="1"), summary(tone="2", facts="1")) == ["tone"]
