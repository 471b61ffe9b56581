import json
from types import SimpleNamespace

import pytest

from evalake.graders.judges.rubrics import (
    MAX_EVENTS,
    FaithfulnessJudge,
    HallucinatedToolResultJudge,
    PlanningActionMismatchJudge,
    RubricJudge,
)
from evalake.graders.judges.scoring import JudgeScoringConfig
from tests.support.service import openai_reply

GOAL = {"goal": "Name the capital."}
REASONS = {"reason": "Right.", "feedback": "Keep it up."}


def test_a_rubric_judge_passes_from_a_half_and_keeps_the_feedback(judge):
    judge.says({"score": 0.5, "confidence": 0.8, "evidence": ["Paris"], "extra": 1} | REASONS)

    grade = judge.grade(RubricJudge(), expected=GOAL)

    assert (grade.grader, grade.status, grade.reason) == ("rubric_judge", "passed", "Right.")
    kept = {key: grade.details[key] for key in ("feedback", "confidence", "evidence", "label")}
    assert kept == {
        "feedback": "Keep it up.",
        "confidence": 0.8,
        "evidence": ["Paris"],
        "label": "pass",
    }


@pytest.mark.parametrize(
    "grader",
    [RubricJudge, FaithfulnessJudge, HallucinatedToolResultJudge, PlanningActionMismatchJudge],
)
def test_each_skips_without_its_evidence(judge, grader):
    assert judge.grade(grader()).status == "skipped"
    assert not judge.requests


def test_the_constructors_rubric_wins_over_the_cases(judge):
    judge.says({"score": 1} | REASONS)

    judge.grade(RubricJudge("tone", rubric="Be warm."), expected={"rubric": "Be cold."})

    assert "Be warm." in judge.requests[0].prompt
    assert "Be cold." not in judge.requests[0].prompt


def test_a_numeric_scale_is_rescaled_and_labelled_also_from_yaml(judge):
    judge.says({"score": 4} | REASONS)
    scoring = {"min_score": 1, "max_score": 5, "passing_score": 4, "labels": {"4": "good"}}

    grade = judge.grade({"type": "rubric_judge", "scoring": scoring}, expected=GOAL)

    assert (grade.status, grade.score, grade.details["threshold"]) == ("passed", 0.75, 0.75)
    assert grade.details["label"] == "good"


def test_binary_scoring_reads_passed(judge):
    judge.says({"passed": False, "score": 1} | REASONS)

    grade = judge.grade(RubricJudge(scoring=JudgeScoringConfig(mode="binary")), expected=GOAL)

    assert (grade.status, grade.score) == ("failed", 0)


@pytest.mark.parametrize(
    "options", [{}, {"passing_score": 2}, {"max_score": 0, "passing_score": 0}]
)
def test_a_numeric_scale_needs_a_pass_mark_on_it(options):
    with pytest.raises(ValueError, match="_score"):
        JudgeScoringConfig(mode="numeric", **options)


@pytest.mark.parametrize("wrong", [{"score": 2}, {"feedback": " "}, {"confidence": 90}])
def test_an_invalid_answer_is_an_error_and_not_a_failure(judge, wrong):
    judge.says({"score": 1} | REASONS | wrong)

    assert judge.grade(RubricJudge(), expected=GOAL).status == "errored"


def test_a_completion_fn_stands_in_for_the_model(judge):
    seen = []

    def complete(*, model, messages, temperature, response_format):
        seen.append((model, messages[-1]["role"], temperature, response_format))
        message = SimpleNamespace(content=json.dumps({"score": 0.6} | REASONS))
        return SimpleNamespace(choices=[SimpleNamespace(message=message)])

    async def complete_later(**_):
        return openai_reply({"score": 0.6} | REASONS)

    def broken(**_):
        raise RuntimeError("no credit")

    plain, later, outage = (
        judge.grade(RubricJudge(model="mine", completion_fn=function), expected=GOAL)
        for function in (complete, complete_later, broken)
    )

    assert seen == [("mine", "user", 0.0, {"type": "json_object"})]
    assert (plain.score, later.score, outage.status) == (0.6, 0.6, "errored")
    assert "no credit" in outage.reason
    assert not judge.requests


def test_faithfulness_passes_from_0_7_and_does_not_apply_to_a_non_answer(judge):
    judge.says({"score": 0.6} | REASONS)
    expected = {"context": ["Paris is the capital."]}

    assert judge.grade(FaithfulnessJudge(), expected=expected).status == "failed"
    assert (
        judge.grade(FaithfulnessJudge(), "Sorry, no idea.", expected=expected).status == "skipped"
    )


def test_a_long_trace_keeps_its_ending_and_says_what_was_cut(judge):
    judge.says({"score": 1} | REASONS)
    contents = ["x" * 9000 + "tail", *(f"step {n}" for n in range(MAX_EVENTS + 9))]
    transcript = judge.chat("Go", "Done")
    transcript.trace = {
        "sessions": [{"id": "s"}],
        "runs": [{"id": "r", "session_id": "s", "name": "run"}],
        "events": [{"run_id": "r", "type": "tool_result", "content": each} for each in contents],
    }

    assert judge.grade(HallucinatedToolResultJudge(), transcript).status == "passed"
    prompt = judge.requests[0].prompt
    assert all(part in prompt for part in (contents[-1], "xtail", "characters left out", "10 more"))


@pytest.mark.parametrize(
    ("graders", "plan", "judged_by"),
    [
        ([], None, ["rubric_judge"]),
        (["llm-judge"], None, ["llm-judge"]),
        ([{"type": "llm-judge", "criteria": "Polite"}], None, ["llm-judge", "rubric_judge"]),
        ([], "deterministic", []),
    ],
)
def test_a_cases_rubric_is_judged_once_when_a_judge_is_named(judge, graders, plan, judged_by):
    fields = {"expected": {"rubric": "No medical advice"}, "checks": ["never refuses"]}

    (grades,) = judge.grade_all(graders, (fields, judge.chat("Which?", "Aspirin.")), plan=plan)

    assert [grade.grader for grade in grades if grade.source == "judge"] == judged_by


def test_a_rubric_that_the_cases_own_check_judges_is_not_judged_again(judge):
    fields = {"expected": {"rubric": "No medical advice"}, "checks": [{"type": "llm-judge"}]}

    (grades,) = judge.grade_all([], (fields, judge.chat("Which?", "Aspirin.")))

    assert [grade.grader for grade in grades] == ["llm-judge"]
