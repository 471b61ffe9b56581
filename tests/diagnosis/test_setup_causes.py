import pytest

import evalake
from tests.diagnosis.conftest import tool
from tests.support.service import error_reply, openai_reply


def order(number, **more):
    return [{"name": "get_order", "arguments": {"order_id": number}, **more}]


@pytest.mark.parametrize(
    ("case", "answer", "cause"),
    [
        (
            {"checks": ['says: "refund"', 'not: "REFUND"']},
            {"output": "A refund."},
            "expectation_issue",
        ),
        (
            {"checks": ["calls get_order", "never calls get_order"]},
            {"output": "Soon.", "tool_calls": order("A12")},
            "expectation_issue",
        ),
        (
            {"expected_tool_calls": order("A21")},
            {"output": "Soon.", "tool_calls": order("A12")},
            "expectation_issue",
        ),
        ({"checks": ['equals: "Paris"']}, {"output": "**paris**."}, "grading_issue"),
    ],
)
def test_a_wrong_test_is_corrected_and_left_out_of_the_true_pass_rate(desk, case, answer, cause):
    desk.record(case, answer)

    found = evalake.diagnose()
    [diagnosis] = found.diagnoses
    evalake.apply_fix(diagnosis.diagnosis_id)

    assert (diagnosis.cause, diagnosis.fix.kind) == (cause, "test")
    assert (found.pass_rate, found.true_pass_rate, found.setup_failures) == (0, None, 1)
    assert desk.cli("run", "desk.yaml").code == 0
    desk.cli.write("answers.jsonl", [{"id": "c", "output": "Not Paris.", "tool_calls": []}])
    assert desk.cli("run", "desk.yaml").code == 1


def test_a_correction_that_would_switch_the_test_off_is_not_offered(desk):
    desk.record({"checks": ['says: "refund"', 'not: "refund"']}, {"output": "No."})

    found = desk.diagnosed()["c"]

    assert (found.cause, found.fix.kind, found.fix.edits) == ("expectation_issue", "advice", [])
    assert "advice" in desk.cli("fix", found.diagnosis_id).err


@pytest.mark.parametrize(
    ("case", "answer"),
    [
        ({"checks": ['equals: "5"']}, {"output": "-5"}),
        ({"checks": ['equals: "5"']}, {"output": ".5"}),
        ({"checks": [{"type": "contains", "expected": "ok"}]}, {"output": "LOOK"}),
        ({"checks": ['one of: "refund", "credit"', 'not: "refund"']}, {"output": "A refund."}),
        ({"expected_tool_calls": order("A12")}, {"output": "Soon.", "tool_calls": order("A21")}),
    ],
)
def test_a_wrong_answer_is_not_blamed_on_the_test(desk, case, answer):
    desk.record(case, answer)

    found = evalake.diagnose()

    assert (found.diagnoses[0].cause, found.true_pass_rate) == ("unknown", 0)


def test_what_could_not_be_scored_is_explained_without_a_call(desk):
    results = {"get_order": {"order_id": "B99", "status": "lost"}}
    cases = [
        {"id": "down", "input": "down", "checks": ['says: "ok"']},
        {"id": "no-result", "input": "A12", "checks": ['says: "ok"']},
        {"id": "other-order", "input": "A12", "checks": ['says: "ok"'], "tool_results": results},
        {"id": "no-tool", "input": "x", "checks": ["calls get_user"]},
        {"id": "undefined", "input": "x"},
        {"id": "fine", "input": "x", "checks": ['says: "ok"']},
    ]
    desk.write(cases=cases, graders=[], v2={"tools": [tool("get_order")]})

    def breaks(sent):
        if sent["case"] == "A12" and len(sent["messages"]) == 2:
            return openai_reply(tool_calls=[("get_order", {"order_id": "A12"})])
        return error_reply(500) if sent["case"] == "down" else sent["case"] == "A12"

    desk.breaks = breaks
    evalake.run("desk.yaml", variants=["v2"])
    before = desk.calls

    found = desk.diagnosed() | desk.diagnosed(case_ids=["undefined"])

    assert {case_id: each.cause for case_id, each in found.items()} == {
        "down": "run_broke",
        "no-result": "test_issue",
        "other-order": "test_issue",
        "no-tool": "tool_issue",
        "undefined": "product_decision",
    }
    rates = evalake.get_diagnoses()
    assert (rates.pass_rate, rates.true_pass_rate, desk.calls) == (1 / 3, 1 / 2, before)


def test_a_set_up_cause_changes_no_verdict(desk):
    desk.write(["Shout."], graders=[{"type": "exact-match", "expected": "ok"}])
    desk.breaks = lambda sent: (
        sent["case"] == "c1" and len(sent["lines"]) == 1 and openai_reply("OK")
    )

    test = desk.test()

    assert (test.verdict, test.regressions[0].diagnosis["cause"]) == ("blocked", "grading_issue")
    assert (test.candidate_summary.pass_rate, test.true_pass_rate) == (11 / 12, 1)
