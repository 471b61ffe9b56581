import shutil
from collections import Counter

import evalake
from evalake.reports.diagnoses import diagnosis_parts
from tests.diagnosis.conftest import BAD, EDITED, when
from tests.support.service import openai_reply

FIFTY = [f"c{n}" for n in range(50)]


def lines_blamed(diagnoses):
    return {case_id: each.culprits[0].after for case_id, each in diagnoses.items()}


def test_fifty_cases_cost_a_sample_more_than_one_and_say_which_were_not_run(desk):
    desk.write(EDITED, cases=60)
    desk.breaks = when("c0")
    one = desk.test().diagnosis_calls
    shutil.rmtree(desk.root / ".evalake")
    desk.breaks = when(*FIFTY)

    test = desk.test()

    found = desk.diagnosed()
    assert lines_blamed(found) == dict.fromkeys(FIFTY, BAD)
    assert test.diagnosis_calls <= one + 12
    run = desk.cli.sql(
        f"select case_id from trials where run_id = '{found['c0'].diagnosis_run_id}'"
    )
    inferred = set(FIFTY) - {row["case_id"] for row in run}
    assert len(inferred) == 39
    assert inferred == {case_id for case_id, each in found.items() if each.basis == "sample"}
    assert {found[case_id].fix.status for case_id in inferred} == {"untested"}
    assert "39 of them were not run again" in evalake.change_test_report(test.test_id, "md")


def test_a_case_that_fails_in_another_way_is_in_the_sample(desk):
    desk.write(EDITED, cases=60)
    odd = when("c23", has="Sign off.")
    many = when(*(set(FIFTY) - {"c23"}))
    desk.breaks = lambda sent: openai_reply("Bye.") if odd(sent) else many(sent)

    desk.test()

    found = desk.diagnosed()
    assert lines_blamed(found) == dict.fromkeys(FIFTY, BAD) | {"c23": "Sign off."}
    assert {each.basis for each in found.values()} == {"experiment"}


def test_every_case_finds_what_a_sample_hid_and_repeats_no_trial(desk):
    desk.write(EDITED, cases=60)
    desk.breaks = when(*FIFTY)
    desk.test()
    hidden = next(key for key, each in desk.diagnosed().items() if each.basis == "sample")
    odd, many = when(hidden, has="Sign off."), when(*(set(FIFTY) - {hidden}))
    desk.breaks = lambda sent: odd(sent) or many(sent)
    before = desk.calls

    assert desk.cli("diagnose", "--every-case").code == 0

    found = desk.diagnosed()
    assert lines_blamed(found) == dict.fromkeys(FIFTY, BAD) | {hidden: "Sign off."}
    assert {(each.basis, each.fix.status) for each in found.values()} == {
        ("experiment", "confirmed")
    }
    assert "c0" not in {request.prompt for request in desk.service.requests[before:]}


def test_a_case_that_is_asked_for_by_name_is_run(desk):
    desk.write(EDITED, cases=60)
    desk.breaks = when(*FIFTY)
    desk.test()
    inferred = next(key for key, each in desk.diagnosed().items() if each.basis == "sample")

    assert desk.diagnosed(case_ids=[inferred])[inferred].basis == "experiment"


def test_under_noise_a_further_case_costs_few_trials_and_is_not_called_proved(desk):
    desk.write(EDITED, cases=40, gate={"confirm": False}, concurrency=1)
    broken = when(*(f"c{n}" for n in range(30)))
    desk.breaks = broken
    desk.test(diagnose=False)
    before = desk.calls
    desk.breaks = lambda sent: broken(sent) != ((desk.calls - before) % 10 == 2)

    found = desk.diagnosed().values()

    assert [each.culprits[0].after for each in found] == [BAD] * 30
    assert desk.calls - before <= 30 + 2 * 29  # a search, and two trials a further case
    for each in found:
        assert (each.fix.status == "confirmed") == (each.case_id == each.group)


def test_a_budget_that_ends_inside_the_sample_is_carried_on_with_no_second_search(desk):
    desk.write(EDITED, cases=30)
    desk.breaks = when(*FIFTY[:25])
    desk.test(diagnose=False)
    shutil.copytree(desk.root, copy := desk.root / "copy")
    whole = evalake.diagnose(workspace=copy).calls

    cut = desk.diagnosed(budget=whole - 5)
    found = evalake.diagnose()

    assert {each.basis for each in cut.values()} == {"experiment", "none"}
    assert found.calls == whole
    assert {(each.group, each.finished) for each in found.diagnoses} == {("c0", True)}


def test_every_case_cut_short_loses_no_diagnosis_and_is_carried_on(desk):
    desk.write(EDITED, cases=30)
    desk.breaks = when(*FIFTY[:25])
    desk.test()

    cut = desk.cli("diagnose", "--every-case", "--budget", 3)

    assert cut.code == 3
    assert "Cut short" in cut.out
    assert cut.out.count("Prompt issue") == 1
    assert {each.cause for each in evalake.get_diagnoses().diagnoses} == {"prompt_issue"}
    found = desk.diagnosed(every_case=True).values()
    assert {(each.group, each.basis, each.finished) for each in found} == {
        ("c0", "experiment", True)
    }


def test_a_case_that_writes_is_left_out_and_the_sample_still_stands_for_the_rest(desk):
    def answer(request):
        case, prompt = request.json["message"], request.json["system_prompt"]
        calls = [{"name": "cancel_order", "arguments": {}}] if case in ("c7", "c8") else []
        return {"reply": "no" if case in FIFTY[:28] and BAD in prompt else "ok", "calls": calls}

    desk.service.handler = answer
    side = {
        "endpoint": {"url": desk.service.url, "tool_calls_path": "calls"},
        "serves_versions": True,
    }
    variants = {v: side | {"system_file": f"{v}.md"} for v in ("v1", "v2")}
    desk.write(EDITED, cases=32, variants=variants)
    desk.test(diagnose=False)
    desk.service.requests.clear()

    found = desk.diagnosed()

    assert Counter(each.basis for each in found.values()) == {
        "experiment": 11,
        "sample": 15,
        "none": 2,
    }
    assert "cancel_order" in found["c7"].evidence
    assert not {"c7", "c8"} & {request.json["message"] for request in desk.service.requests}


def test_a_summary_does_not_pass_inferred_cases_off_as_shown_or_confirmed(desk):
    desk.write(EDITED, cases=30)
    desk.breaks = when(*FIFTY[:25])
    test = desk.test()

    report = evalake.change_test_report(test.test_id, "md")
    [table] = diagnosis_parts(evalake.get_diagnoses().diagnoses, cards=0, rows=1)

    assert "shown by experiment on 11, inferred for 14" in report
    assert "Confirmed on 1 of the 25 cases." in report
    assert table.rows[0][2] == "shown by experiment on 11, inferred for 14"


def test_naming_every_regression_as_a_resumed_job_does_can_keep_the_sample(desk):
    desk.write(EDITED, cases=30)
    desk.breaks = when(*FIFTY[:25])
    desk.test(diagnose=False)

    found = desk.diagnosed(case_ids=FIFTY[:25], every_case=False)

    assert Counter(each.basis for each in found.values()) == {"experiment": 11, "sample": 14}


def test_every_case_with_no_key_is_refused_and_the_diagnoses_stand(desk, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "a-key-for-the-desk")
    key = {"api_key": "${DESK_KEY}"}
    desk.write(EDITED, v1=key, v2=key, cases=30)
    desk.breaks = when(*FIFTY[:25])
    desk.test()
    monkeypatch.delenv("DESK_KEY")

    refused = desk.cli("diagnose", "--every-case")

    assert {each.cause for each in evalake.get_diagnoses().diagnoses} == {"prompt_issue"}
    assert refused.code == 2
    assert "DESK_KEY" in refused.err
