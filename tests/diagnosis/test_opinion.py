import re

import pytest

import evalake
from benchmarks.diagnosis_steps import measure
from tests.diagnosis.conftest import RULES, last_step, tool, vote
from tests.support.service import in_turn


def judged(desk, *votes, checks=('says: "Friday"',), **answer):
    desk.judge = in_turn(*votes)
    desk.record({"checks": list(checks)}, {"output": "Soon.", **answer}, judge=desk.model("judge"))
    return desk.diagnosed()["c"]


def test_three_votes_that_agree_are_enough(desk):
    found = judged(desk, vote())

    assert (found.cause, found.basis, found.step) == ("model_issue", "opinion", 2)
    assert (found.votes, found.needs_review, desk.calls) == ({"model_issue": 3}, False, 3)
    assert "a model's opinion" in desk.cli("diagnose").out
    assert desk.cli.sql("select distinct role from calls") == [{"role": "diagnosis"}]


def test_a_split_brings_more_votes(desk):
    found = judged(desk, vote(), vote("prompt_issue"), vote())

    assert (found.votes, found.needs_review) == ({"model_issue": 4, "prompt_issue": 1}, False)


def test_a_lasting_split_is_marked_for_review_and_still_counts_as_a_failure(desk):
    found = judged(desk, *[vote("test_issue"), vote()] * 3, vote("test_issue"))

    assert (found.cause, found.needs_review, desk.calls) == ("test_issue", True, 7)
    assert evalake.get_diagnoses().true_pass_rate == 0


@pytest.mark.parametrize("bad", [vote(quote="Never said"), vote(quote=" "), vote(step=3), "Hm."])
def test_a_vote_without_real_evidence_is_no_vote(desk, bad):
    found = judged(desk, bad)

    assert (found.cause, found.basis) == ("unknown", "none")
    assert "could not be read" in found.evidence


def test_the_model_is_not_blamed_for_a_value_that_it_never_saw(desk):
    blame = vote(needed_value="Friday")
    shown = [{"name": "get_order", "arguments": {}, "result": {"arrives": "friday"}}]

    assert judged(desk, blame).cause == "missing_information"
    assert judged(desk, blame, tool_calls=shown).cause == "model_issue"


def test_the_same_failure_in_another_run_is_not_paid_for_again(desk):
    judged(desk, vote())
    judged(desk, vote())
    assert desk.calls == 3

    desk.diagnosed(again=True)
    assert desk.calls == 6


@pytest.mark.parametrize(
    ("checks", "kind"),
    [
        (['one of: "Friday", "soon"'], "test"),
        (['not: "guaranteed"'], "advice"),
        (["matches: /soon|never/i"], "advice"),
        (["nonsense here"], "advice"),
        ([], "advice"),
    ],
)
def test_proposed_checks_must_still_fail_a_bad_answer(desk, checks, kind):
    found = judged(desk, vote("expectation_issue", checks=checks, bad_answer="Never."))

    assert found.fix.kind == kind


@pytest.mark.parametrize(
    ("proposal", "status"),
    [
        (vote("prompt_issue", 3, "no", new_prompt_text="Say ok."), "confirmed"),
        (
            vote("prompt_issue", 3, "no", old_prompt_text=RULES[2], new_prompt_text="Say ok."),
            "confirmed",
        ),
        (vote("tool_issue", 3, "no", tool="find", tool_description="Say ok."), "confirmed"),
        (vote("prompt_issue", 3, "no", new_prompt_text="Try harder."), "failed"),
        (vote("prompt_issue", 3, "no", new_prompt_text="Say ok. ${HOME}"), "untested"),
    ],
)
def test_a_proposed_fix_for_a_case_that_never_passed_is_re_run(desk, proposal, status):
    desk.write(v2={"tools": [tool("find")]}, judge=desk.model("judge"))
    desk.breaks = lambda sent: sent["case"] == "c1" and "Say ok." not in str(sent)
    desk.judge = lambda prompt: proposal
    evalake.run("desk.yaml", variants=["v2"])

    found = desk.diagnosed()["c1"]

    assert (found.basis, found.fix.status) == ("opinion", status)
    if status == "confirmed":
        evalake.apply_fix(found.diagnosis_id)
        assert desk.cli("run", "desk.yaml", "--variant", "v2").code == 0


def test_the_judge_sees_the_passing_answer_of_a_fixed_deployment(desk):
    desk.cli.write("old.jsonl", [{"id": "c", "output": "On Friday."}])
    variants = {"v1": {"recorded": "old.jsonl"}, "v2": {"recorded": "answers.jsonl"}}
    desk.judge = lambda prompt: vote()
    settings = {"variants": variants, "production": "v1", "judge": desk.model("judge")}
    desk.record({"checks": ['says: "Friday"']}, {"output": "Soon."}, **settings)

    assert desk.test().regressions[0].diagnosis["basis"] == "opinion"
    assert "On Friday." in desk.service.requests[0].prompt


def test_agentrx_runs_end_to_end_and_is_scored_on_the_step(desk, shared_data):
    def judge(prompt):
        number, text = last_step(prompt)
        return vote(step=7, quote=text[:40]) if number >= 7 else "too short"

    desk.judge = judge

    rows = measure(shared_data / "agentrx", desk.model("judge"))

    assert len(rows) == 14
    assert {(found.basis, found.step) for _, _, found in rows} == {("opinion", 7)}
    assert [case_id for case_id, step, found in rows if step == found.step] == ["2"]
    prompts = [request.prompt for request in desk.service.requests]
    assert any(re.search(r"Step 7:\n.*\nCurrently, there are 11 available", p) for p in prompts)
