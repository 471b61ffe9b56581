import os
import signal
import threading

import evalake
from evalake.api.jobs import get_job
from evalake.server import work
from evalake.server.keys import Keys
from tests.support.langfuse import PUBLIC, SECRET, FakeLangfuse
from tests.support.project import wait_until
from tests.support.service import Service, openai_reply
from tests.support.shop import BAD, CASES, GOOD, shop_model, write_shop


def test_a_blocked_change_has_the_fields_that_ci_reads_and_ships_only_with_a_reason(shop, api):
    change = {"system_prompt": BAD, "code_sha": "abc123", "params": {"temperature": 0}}
    started = api("POST", "/projects/shop/test-change", change)
    test, path = api.wait(started), f"/change-tests/{started['test_id']}"

    assert (started["label"], started["baseline_label"]) == (test["label"], test["baseline_label"])
    assert (test["gate"]["verdict"], test["counts"]["regressed"]) == ("blocked", 1)
    assert (test["baseline_summary"]["passed"], test["candidate_summary"]["avg_score"]) == (2, 0.5)
    [row] = test["rows"]
    assert (row["item_id"], row["kind"]) == ("shop:refund", "regressed")
    assert row["rca"]["result"]["diagnosis"]["cause"] == "prompt_issue"
    assert "no fix to a test" in api.refusal("POST", f"/rca/{row['rca']['id']}/apply-test-fix")
    assert api("GET", f"{path}/export.json")["verdict"] == "blocked"
    assert "refund" in api.send("GET", f"{path}/export.csv").text
    assert api("GET", "/change-tests?project_id=shop")["change_tests"][0]["verdict"] == "blocked"

    assert "say why" in api.refusal("POST", f"{path}/promote")
    api.wait(api("POST", f"{path}/promote", {"reason": "The policy is gone"}))
    shipped = api("GET", "/versions/shop:v2")
    assert (shipped["is_production"], shipped["system_prompt"]) == (True, BAD)
    assert api("GET", "/versions/shop:v2/diff") == {"changes": []}


def test_a_stage_or_single_case_never_ships(shop, api):
    api("PUT", "/projects/shop", {"gate": {"stages": {"smoke": {}}}})
    version = api("POST", "/versions", {"project_id": "shop", "system_prompt": BAD})["id"]
    smoke = api("POST", "/change-tests", {"version_id": version, "stage": "smoke"})
    one = api("POST", "/change-tests", {"version_id": version, "item_ids": ["shop:hello"]})

    assert [api.wait(each)["gate"]["verdict"] for each in (smoke, one)] == ["ready", "partial"]
    assert api.wait(one)["partial"] == {"cases": 1, "of": 2}
    assert "never ships" in api.refusal("POST", f"/change-tests/{smoke['test_id']}/promote")


def test_a_test_survives_the_server_and_its_own_process_being_killed(
    project, workspace, model, serving
):
    released = threading.Event()

    def slow_on_hello(request):
        return (request.prompt != "Hello" or released.wait(120)) and shop_model(request)

    def answers_journalled():
        journals = workspace.store_path.glob("runs/*/trials.jsonl")
        return sum(each.read_text().count("\n") for each in journals)

    model.handler = slow_on_hello
    write_shop(project, model.url)
    key = Keys(workspace).create("ci", "member")[1]
    with serving(key) as (server, api):
        started = api("POST", "/projects/shop/test-change", {"system_prompt": GOOD + "Smile."})
        path = f"/change-tests/{started['test_id']}"
        wait_until(lambda: answers_journalled() == 2)
        wait_until(lambda: api("GET", path)["progress"]["stage"] == "trials")
        assert api("GET", path)["gate"]["verdict"] == "pending"
        api.refusal("POST", f"{path}/promote", status=409)
        server.kill()
    os.kill(get_job(started["job_id"]).pid, signal.SIGKILL)
    released.set()

    with serving(key) as (_, api):
        assert api.wait(started)["gate"]["verdict"] == "ready"
    assert sum("refund" in request.prompt for request in model.requests) == 2


def test_jobs_are_limited_and_can_be_cancelled_and_resumed(shop, api, model, monkeypatch):
    monkeypatch.setattr(work, "MAX_JOBS", 1)
    model.handler = lambda request: model.closing.wait(120) and "late"
    job = api("POST", "/projects/shop/baseline")
    api.refusal("POST", "/projects/shop/try", status=429)

    api("POST", f"/jobs/{job['id']}/cancel")
    assert api.wait(job)["status"] == "cancelled"
    model.handler = shop_model
    assert api.wait(api("POST", f"/jobs/{job['id']}/resume"))["status"] == "finished"
    assert api("GET", "/projects/shop")["production_run_id"]


def test_cases_with_any_id_are_edited_in_their_own_file(project, shop, api):
    added = api("POST", "/datasets/shop/cases", {"id": "a/b: ü#~", "input": "Hi", "city": "Oslo"})
    path = f"/cases/{added['item_id']}"

    edited = api("PUT", path, added | {"checks": ["contains: help"], "city": None})

    assert (edited["id"], edited["checks"], edited.get("city")) == (
        "a/b: ü#~",
        ["contains: help"],
        None,
    )
    assert "contains: help" in (project.root / "cases.jsonl").read_text()
    assert api("GET", "/datasets/shop/cases?offset=2")["cases"][0]["item_id"] == added["item_id"]
    api.refusal("POST", "/datasets/shop/cases", {"id": "hello", "input": "Again"})
    api.refusal("PUT", path, {"checks": ["is nice"]})
    api("DELETE", path)
    api.refusal("DELETE", path, status=404)


def test_saving_a_case_warns_of_a_field_that_no_grader_reads(project, shop, api):
    case = {"id": "slip", "input": "Hi", "chekcs": ["says: hello"], "impact": "high"}
    added = api("POST", "/datasets/shop/cases", case)
    imported = api("POST", "/projects/shop/datasets", {"cases": [{"input": "Bye"}]})
    fixed = added | {"chekcs": None, "checks": ["says: hello"]}

    assert 'Did you mean "checks"?' in added["grading_warnings"][0]
    assert imported["grading_warnings"][0] == added["grading_warnings"][0]
    assert "chekcs" not in str(api("PUT", f"/cases/{added['item_id']}", fixed))
    [stored] = api("GET", "/datasets/shop/cases?offset=2&limit=1")["cases"]
    assert stored["impact"] == "high" and "grading_warnings" not in stored


def test_settings_are_checked_and_the_file_keeps_its_comments(project, shop, api):
    file = project.root / "shop.yaml"
    file.write_text("# Ask before changing\n" + file.read_text())
    settings = {"trials": 2, "graders": ['not: "oops"'], "judge": {"model": "anthropic/claude-x"}}

    saved = api("PUT", "/projects/shop", settings)

    assert (saved["trials"], saved["graders"], saved["judge"]) == (
        2,
        ['not: "oops"'],
        "anthropic/claude-x",
    )
    assert file.read_text().startswith("# Ask before changing\n")
    assert "min_score" in api.refusal("PUT", "/projects/shop", {"gate": {"min_scor": 1}})
    api.refusal("POST", "/projects", {"id": "Shop"}, status=409)


def test_deleting_a_project_needs_an_owner_and_leaves_no_history(project, workspace, shop, api):
    api("POST", "/projects", {"id": "bot"})
    api("POST", "/versions", {"project_id": "bot", "model": "openai/local"})
    api("POST", "/projects/bot/datasets", {"cases": CASES})
    for name in ("bot", "shop"):
        evalake.promote(evalake.change_test(name, system=GOOD + "Smile.").test_id)
    owner, api.key = api.key, Keys(workspace).create("ci", "member")[1]
    api.refusal("DELETE", "/projects/bot", {"confirm": "bot"}, status=403)
    api.key = owner
    api.refusal("DELETE", "/projects/bot")
    api.refusal("DELETE", "/projects/bot", {"confirm": "shop"})

    api("DELETE", "/projects/bot", {"confirm": "bot"})

    assert [each["id"] for each in api("GET", "/projects")["projects"]] == ["shop"]
    assert not (project.root / "datasets" / "bot.jsonl").exists()
    for view in ("runs", "baselines", "change_tests"):
        assert project.sql(f"select distinct evaluation from {view}") == [{"evaluation": "shop"}]
    assert api("POST", "/projects", {"id": "bot"})["production_run_id"] is None


def test_suggested_cases_can_be_posted_as_they_come(shop, api, model):
    draft = {"title": "Late", "inputs": {"input": "Is it late?"}, "behaviour": "Helps."}
    model.handler = lambda _: openai_reply(
        {"cases": [draft | {"checks": ['not: "never"'], "tags": []}]}
    )

    probe = api.wait(api("POST", "/projects/shop/suggest-cases", {"model": "openai/writer"}))

    added = api("POST", "/projects/shop/datasets", {"cases": probe["result"]["cases"]})
    assert len(added["item_ids"]) == 1


def test_a_langfuse_trace_becomes_a_draft_case(shop, api, monkeypatch):
    with Service(FakeLangfuse()) as langfuse:
        monkeypatch.setenv("LANGFUSE_BASE_URL", langfuse.url)
        monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", PUBLIC)
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET)
        trace = api("GET", "/projects/shop/langfuse/traces?only=errors")["traces"][0]
        case = api("GET", f"/projects/shop/langfuse/traces/{trace['trace_id']}/case")

    assert api("POST", "/datasets/shop/cases", case)["input"] == trace["question"]


def test_a_matrix_page_is_the_python_calls(shop, api):
    evalake.run("shop")
    page = evalake.matrix("shop", limit=1, offset=1).to_json()
    assert api("GET", "/matrix?run=shop&limit=1&offset=1") == page


def test_a_failing_case_is_diagnosed_on_demand_and_its_test_fixed(shop, api):
    strict = {"id": "strict", "input": "Hi", "checks": ['equals: "Happy to help!"']}
    api("POST", "/datasets/shop/cases", strict)
    started = api("POST", "/projects/shop/test-change", {"system_prompt": GOOD + "Smile."})
    assert api.wait(started)["rows"] == []
    analyze = f"/change-tests/{started['test_id']}/analyze"
    api.refusal("POST", analyze, {"item_ids": ["shop:nothing"]}, status=404)

    api.wait(api("POST", analyze, {"item_ids": ["shop:strict"]}))
    [row] = api.wait(started)["rows"]
    applied = api("POST", f"/rca/{row['rca']['id']}/apply-test-fix")

    assert row["rca"]["result"]["diagnosis"]["kind"] == "setup"
    assert api.wait(started)["true_pass_rate"] == 1
    assert applied["files"] == ["cases.jsonl"]
    assert evalake.run("shop").outcome == "passed"


def test_an_endpoint_is_baselined_tested_and_promoted_with_its_saved_key(api):
    def bot(request):
        allowed = request.headers["Authorization"] == "Bearer first-secret-1"
        return {"reply": "Within 30 days." if allowed else "Who are you?"}

    with Service(bot) as service:
        assert api("PUT", "/projects/bot", {"trials": 2})["trials"] == 2
        api.refusal("PUT", "/projects/..~2Fbot", {}, status=404)
        api("POST", "/versions", {"project_id": "bot", "endpoint": {"url": service.url}})
        headers = {"Authorization": "Bearer first-secret-1"}
        api("PUT", "/projects/bot/endpoint-headers", headers)
        api("POST", "/projects/bot/datasets", {"cases": CASES})
        first = api.wait(api("POST", "/projects/bot/test-change", {"system_prompt": "Hi"}))
        assert "POST /projects/{id}/baseline" in first["gate"]["summary"]
        assert '{"reason"' in api.refusal("POST", f"/change-tests/{first['test_id']}/promote")
        assert api.wait(api("POST", "/projects/bot/baseline"))["result"]["verdict"] == "passed"

        started = api("POST", "/projects/bot/test-change", {"code_sha": "abc123"})
        assert api.wait(started)["gate"]["verdict"] == "ready"
        shipped = api.wait(api("POST", f"/change-tests/{started['test_id']}/promote"))

    assert shipped["result"]["label"] == "v1"
    assert evalake.list_promotions("bot")[0].test_id == started["test_id"]


def test_an_unknown_field_is_refused_with_the_nearest_one(shop, api):
    said = api.refusal("POST", "/projects/shop/test-change", {"system_promt": "Hi"})
    assert 'Did you mean "system_prompt"?' in said


def test_a_refusal_names_the_requests_fields_and_no_command_line_option(shop, api):
    assert api.refusal("GET", "/change-tests/last", status=404).endswith("POST /change-tests")
    assert "no stage" in api.refusal("POST", "/projects/shop/test-change", {"stage": "nope"})
    evalake.run("shop.yaml")

    assert api.refusal("GET", "/matrix?filter=regressed").endswith("add `baseline`.")
    assert 'set `sort` to "score"' in api.refusal("GET", "/matrix?column=v1")
