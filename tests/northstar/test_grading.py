"""`expected` objects and plans on the path that `evalake run` takes."""

import json
from pathlib import Path

import pytest

from evalake.datasets import DatasetSpec, load_cases
from evalake.errors import InputError
from evalake.graders.expectations import PLANS
from evalake.graders.grading import Grading
from evalake.parsing.messages import case_transcript
from evalake.records import Case, ToolCall, Transcript, trial_label

LABELS = {"pass": "passed", "fail": "failed", "not_evaluated": "not_evaluated"}


def statuses(expected, transcript, plan=None):
    grading = Grading([], base_dir=Path(), plan=plan)
    grades = grading.grade(Case(id="a", fields={"expected": expected}), transcript)
    return {grade.grader: grade.status for grade in grades}


@pytest.mark.parametrize("prefix", ["", "trace_"])
def test_reference_statuses(shared_data, prefix):
    folder = shared_data / "northstar-oracle"
    cases = load_cases(DatasetSpec(path=f"{prefix}cases.jsonl"), folder)
    if prefix:
        specs = [{"type": name, "name": name} for name in PLANS["trace"][:7]]
        grading = Grading(specs, base_dir=folder)
    else:
        grading = Grading([], base_dir=folder, plan="deterministic")
    grading.check(cases)

    lines = (folder / f"{prefix}expected.jsonl").read_text().splitlines()
    for case, line in zip(cases, lines, strict=True):
        grades = grading.grade(case, case_transcript(case))
        assert json.loads(line) == {
            "id": case.id,
            "status": LABELS[trial_label(grades)],
            "grades": {grade.grader: grade.status for grade in grades},
        }


def test_a_live_reply_is_graded_on_the_fields_that_the_case_has():
    call = ToolCall("get_order", {"id": "B7"}, {"status": "shipped"})
    transcript = Transcript(output="Its status: shipped.", tool_calls=[call], latency_ms=900)
    expected = {
        "required_tools": "get_order",
        "require_tool_output_reference": True,
        "maxLatencyMs": "500",
    }
    assert statuses(expected, transcript) == {
        "required_tools": "passed",
        "tool_output_referenced": "passed",
        "latency_under": "failed",
    }


def test_a_target_that_reports_no_tool_calls_errors_the_tool_graders():
    expected = {"forbidden_tools": ["refund"], "tool_arguments": [], "contains": "hi"}
    assert statuses(expected, Transcript(output="Hi")) == {
        "forbidden_tools": "errored",
        "tool_arguments_match": "errored",
        "contains": "passed",
    }


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"contians": "a"}, 'Did you mean "contains"'),
        ({"trace": {"max_step_cost": 1}}, 'Did you mean "max_step_cost_usd"'),
        ({"contains": ["a", ""]}, '"contains" has an empty text'),
        ({"ground_truth": " "}, '"ground_truth" has an empty text'),
        ({"max_tool_calls": -1}, "expected.max_tool_calls"),
    ],
)
def test_a_wrong_expectation_is_refused_before_any_call(expected, message):
    with pytest.raises(InputError, match=message):
        Grading([], base_dir=Path()).check([Case(id="a", fields={"expected": expected})])


def test_an_expected_object_of_other_data_is_an_answer():
    answer = {"title": "Hi", "content": "There"}
    assert statuses(answer, Transcript(output=json.dumps(answer))) == {"exact-match": "passed"}


def test_an_unknown_plan_names_the_nearest():
    with pytest.raises(InputError, match='Did you mean "quality"'):
        statuses({}, Transcript(), plan="qualty")
