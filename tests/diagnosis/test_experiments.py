import csv
import io
import json
import random
import shutil
from pathlib import Path

import pytest

import evalake
import evalake.demo
from benchmarks import diagnosis as benchmark
from tests.diagnosis.conftest import BAD, EDITED, tool, when
from tests.support.service import Service, error_reply


def test_a_change_test_names_the_line_and_proves_the_fix(desk):
    desk.write(
        EDITED,
        v1={"tools": [tool("get_order")]},
        v2={"model": "openai/new", "params": {"top_p": 0.5}, "tools": [tool("get_order", "?")]},
    )
    desk.breaks = when("c3")

    output = desk.cli("test", "desk.yaml", "--candidate", "v2", "--json")

    test = output.json
    found = test["regressions"][0]["diagnosis"]
    assert (output.code, found["cause"], found["basis"]) == (1, "prompt_issue", "experiment")
    assert [(c["change"], c["line"], c["after"]) for c in found["culprits"]] == [("added", 10, BAD)]
    assert BAD in found["evidence"]
    assert found["fix"]["status"] == "confirmed"
    assert f"-{BAD}\n" in found["fix"]["patch"]
    assert test["calls"] == desk.calls
    assert test["diagnosis_calls"] <= 30
    assert desk.cli.sql("select count(*) as n from calls") == [{"n": desk.calls}]
    assert desk.cli.sql("select case_id, cause from diagnoses") == [
        {"case_id": "c3", "cause": "prompt_issue"}
    ]
    sample = desk.cli.sql(
        "select distinct case_id from trials join runs using (run_id) where kind = 'diagnosis'"
    )
    assert len(sample) == 4
    assert (desk.root / "v2.md").read_text().splitlines() == EDITED


def test_applying_a_fix_makes_the_test_ready_and_keeps_the_other_edits(desk):
    desk.write(EDITED)
    (desk.root / "v2.md").write_bytes("\r\n".join([*EDITED, ""]).encode())
    desk.breaks = when("c3")
    found = desk.test().regressions[0].diagnosis

    assert desk.cli("fix", found["diagnosis_id"]).code == 0

    kept = [line for line in EDITED if line != BAD]
    assert (desk.root / "v2.md").read_bytes() == "\r\n".join([*kept, ""]).encode()
    assert desk.test().verdict == "ready"


@pytest.mark.parametrize("file", ["v2.md", "desk.yaml"])
def test_a_fix_is_refused_once_what_it_was_proved_on_has_changed(desk, file):
    desk.write(EDITED, v2={"model": "openai/new"})
    desk.breaks = when("c3")
    found = desk.test().regressions[0].diagnosis
    path = desk.root / file
    path.write_text(path.read_text().replace("Sign off", "Bye").replace("/new", "/newer"))
    before = (desk.root / "v2.md").read_text()

    output = desk.cli("fix", found["diagnosis_id"])

    assert output.code == 2
    assert "has changed since it was diagnosed" in output.err
    assert (desk.root / "v2.md").read_text() == before


@pytest.mark.parametrize(
    ("cause", "setting", "breaks"),
    [
        ("model_issue", "model", lambda sent: sent["model"] == "new"),
        ("model_issue", "params.top_p", lambda sent: "top_p" in sent),
        ("tool_issue", "tools.b", lambda sent: tool("b", "?") in sent["tools"]),
        ("tool_issue", "tools.c", lambda sent: tool("c") not in sent["tools"]),
    ],
)
def test_a_setting_is_named_and_its_fix_keeps_the_files_comments(desk, cause, setting, breaks):
    desk.write(
        EDITED,
        v1={"tools": [tool("a"), tool("c"), tool("b")]},
        v2={"model": "openai/new", "params": {"top_p": 0.5}, "tools": [tool("a"), tool("b", "?")]},
    )
    desk.breaks = lambda sent: sent["case"] == "c1" and breaks(sent)

    found = desk.test().regressions[0].diagnosis
    evalake.apply_fix(found["diagnosis_id"])

    assert (found["cause"], [c["setting"] for c in found["culprits"]]) == (cause, [setting])
    assert (desk.root / "desk.yaml").read_text().startswith("# the help desk\n")
    assert desk.test().verdict == "ready"


def test_a_model_that_refuses_the_others_parameters_does_not_stop_the_search(desk):
    desk.write(EDITED, v1={"params": {"temperature": 0}}, v2={"model": "openai/new"})

    def breaks(sent):
        if (sent["model"] == "new") == ("temperature" in sent):
            return error_reply(400, "Unsupported parameter")
        return sent["case"] == "c1" and sent["model"] == "new"

    desk.breaks = breaks

    found = desk.test().regressions[0].diagnosis

    assert (found["cause"], found["fix"]["status"]) == ("model_issue", "confirmed")


def test_a_key_goes_only_to_its_own_address(desk):
    with Service(desk.service.handler) as other:
        elsewhere = {"base_url": other.url, "api_key": "key-of-the-new", "model": "openai/new"}
        desk.write(EDITED, v1={"api_key": "key-of-the-old"}, v2=elsewhere)
        desk.breaks = when("c3")

        assert desk.test().regressions[0].diagnosis["cause"] == "prompt_issue"

    assert {r.headers["Authorization"] for r in other.requests} == {"Bearer key-of-the-new"}
    assert {r.headers["Authorization"] for r in desk.service.requests} == {"Bearer key-of-the-old"}


def test_a_fix_that_breaks_a_passing_case_is_not_confirmed_or_applied(desk):
    desk.write(EDITED, cases=40)
    desk.breaks = lambda sent: sent["case"] == ("c3" if BAD in sent["lines"] else "c38")

    found = desk.test().regressions[0].diagnosis

    assert found["fix"]["status"] == "failed"
    assert '"c38"' in found["fix"]["detail"]
    with pytest.raises(evalake.InputError, match="did not hold"):
        evalake.apply_fix(found["diagnosis_id"])


def test_a_test_of_one_case_still_tries_its_fix_on_others(desk):
    desk.write(EDITED)
    desk.breaks = when("c3")

    fix = desk.test(case_ids=["c3"]).regressions[0].diagnosis["fix"]

    assert "3 passing cases still passed" in fix["detail"]


def test_a_failure_that_does_not_repeat_is_not_blamed_on_a_line(desk):
    desk.write(EDITED, gate={"confirm": False})
    unlucky = ["c5"]

    def breaks(sent):
        once = sent["case"] in unlucky and BAD in sent["lines"] and unlucky.pop()
        return bool(once) or when("c3")(sent)

    desk.breaks = breaks

    found = {each.case_id: each.diagnosis for each in desk.test().regressions}

    assert (found["c3"]["cause"], found["c5"]["cause"]) == ("prompt_issue", "unknown")
    assert "does not repeat" in found["c5"]["evidence"]


def test_a_spent_budget_says_so_and_the_next_attempt_pays_for_nothing_twice(desk):
    desk.write(EDITED)
    desk.breaks = when("c3")
    whole = desk.test().diagnosis_calls
    test = desk.test(diagnose=False)
    before = desk.calls

    cut = desk.cli("diagnose", test.test_id, "--budget", 4, "--json")
    assert (cut.code, desk.calls - before) == (3, 4)
    assert "budget of 4" in cut.json["diagnoses"][0]["evidence"]

    assert desk.diagnosed()["c3"].cause == desk.diagnosed()["c3"].cause == "prompt_issue"
    assert desk.calls - before == whole
    assert test.regressions[0].diagnosis is None
    assert evalake.get_change_test(test.test_id).regressions[0].diagnosis["cause"] == "prompt_issue"


def test_max_cost_covers_the_gate_and_diagnosis_together(desk):
    price = {"price": {"input": 1000, "output": 0}}  # a cent a call
    desk.write(EDITED, v1=price, v2=price)
    desk.breaks = when("c3")
    cap = desk.test(diagnose=False).cost_usd
    shutil.rmtree(desk.root / ".evalake")

    test = desk.test(max_cost=cap + 0.5)
    assert test.regressions[0].diagnosis["finished"]
    shutil.rmtree(desk.root / ".evalake")
    test = desk.test(max_cost=test.cost_usd - 0.05)

    assert test.verdict == "blocked"
    assert "cost limit" in test.regressions[0].diagnosis["evidence"]


@pytest.mark.parametrize("broken", ["inquiry.setup_cause", "inquiry.Records"])
def test_a_crash_in_diagnosis_leaves_the_verdict(desk, monkeypatch, broken):
    desk.write(EDITED)
    desk.breaks = when("c3")
    monkeypatch.setattr(f"evalake.diagnosis.{broken}", None)

    output = desk.cli("test", "desk.yaml", "--candidate", "v2")

    assert output.code == 1
    assert "Diagnosis broke" in output.out
    assert evalake.get_change_test().verdict == "blocked"


def test_a_run_is_diagnosed_against_the_variant_that_passes(desk):
    desk.write(EDITED)
    desk.breaks = when("c3", "c4")
    evalake.run("desk.yaml")

    found = desk.diagnosed(case_ids=["c4"])

    assert [(d.case_id, d.variant, d.cause) for d in found.values()] == [
        ("c4", "v2", "prompt_issue")
    ]
    assert 'Did you mean "c4"' in desk.cli("diagnose", "--case", "c4x").err
    assert "nothing to diagnose" in desk.cli("diagnose", "--case", "c5").err


def test_every_report_says_what_was_found_and_how(desk):
    desk.write(EDITED)
    desk.breaks = when("c3")
    test = desk.test()

    reports = {f: evalake.change_test_report(test.test_id, f) for f in ("md", "html", "csv", "xml")}

    for report in reports.values():
        assert "shown by experiment" in report
        assert "Never apologise" in report
    assert "<b>" not in reports["html"]
    assert "True pass rate" in reports["md"]
    rows = {row["case_id"]: row for row in csv.DictReader(io.StringIO(reports["csv"]))}
    assert (rows["c3"]["cause"], rows["c3"]["fix_status"]) == ("prompt_issue", "confirmed")


def service(desk, writes=lambda body: False, **declared):
    """An endpoint that follows the prompt that it is sent."""

    def answer(request):
        body = request.json
        broken = body["message"] == "c3" and BAD in body["system_prompt"]
        calls = [{"name": "cancel_order", "arguments": {}}] if writes(body) else []
        return {"reply": "no" if broken else "ok", "tool_calls": calls}

    desk.service.handler = answer
    desk.write(EDITED)
    endpoint = {"url": desk.service.url, "tool_calls_path": "tool_calls"}
    variants = {
        v: {"endpoint": endpoint, "system_file": f"{v}.md", **declared} for v in ("v1", "v2")
    }
    desk.write(EDITED, variants=variants)
    evalake.run("desk.yaml")
    desk.service.requests.clear()


def test_a_deployment_is_experimented_on_only_if_it_serves_versions(desk):
    service(desk)

    found = desk.diagnosed()["c3"]

    assert (found.cause, desk.calls) == ("unknown", 0)
    assert "serves_versions" in found.evidence
    assert "no judge" in found.evidence


def test_a_write_is_repeated_only_in_a_sandbox(desk):
    service(desk, lambda body: body["message"] == "c3", serves_versions=True)
    assert "cancel_order" in desk.diagnosed()["c3"].evidence
    assert desk.calls == 0

    service(desk, lambda body: body["message"] == "c3", serves_versions=True, sandbox=True)
    assert desk.diagnosed()["c3"].cause == "prompt_issue"


def test_a_fix_is_not_tried_on_cases_that_write(desk):
    service(desk, lambda body: body["message"] not in ("c3", "c7"), serves_versions=True)

    assert desk.diagnosed()["c3"].fix.status == "confirmed"
    assert {request.json["message"] for request in desk.service.requests} == {"c3", "c7"}


def test_a_write_that_an_experiment_meets_ends_the_experiments_for_good(desk):
    def writes(body):
        return ("Be cheerful." in body["system_prompt"]) != ("Sign off." in body["system_prompt"])

    service(desk, writes, serves_versions=True)

    desk.diagnosed()
    desk.diagnosed(again=True)

    assert sum(writes(request.json) for request in desk.service.requests) == 1


def test_the_sample_bots_dropped_line_is_named(desk):
    shutil.copytree(Path(evalake.demo.__file__).parent / "sample", desk.root, dirs_exist_ok=True)

    test = evalake.change_test("support.yaml", candidate="v2")

    assert len(test.regressions) == 2
    for suspect in test.regressions:
        [culprit] = suspect.diagnosis["culprits"]
        assert culprit["before"].startswith("Only pending orders can be cancelled.")
        assert suspect.diagnosis["fix"]["status"] == "confirmed"
    assert json.loads(evalake.change_test_report(test, "json"))["true_pass_rate"] == 0.85


def test_planted_pairs_are_found_through_a_real_change_test():
    model, tally = benchmark.ScriptedModel(), benchmark.Tally()
    scene = benchmark.scenario(random.Random(0), ["pair", "line+model", "either"])

    with model.service:
        benchmark.run(model, scene, tally)

    assert tally.faults == 3
    assert tally.exact == tally.right_cause == tally.confirmed == tally.regressions
    assert tally.confirmed_wrongly == 0
