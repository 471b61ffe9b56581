import dagster as dg
import pytest

import evalake
from evalake.api import nights
from evalake.pipelines import definitions
from tests.pipelines.support import holders
from tests.support.service import Response, Service, error_reply, openai_reply


@pytest.fixture(autouse=True)
def scheduled(shop, monkeypatch):
    monkeypatch.setenv("HOOK", shop.webhook)
    shop.write(10, schedule={"webhook": "${HOOK}"})


def night(project, *options):
    return project("pipeline", "run", "support", "--night", *options, "--json")


def baselines(project):
    return {row["name"]: row["run_id"] for row in project.sql("from baselines where is_current")}


def test_a_ready_night_moves_only_nightly_and_costs_one_call_a_case(project, shop):
    first = night(project)
    assert (first.code, first.json["night"]["verdict"]) == (0, "ready"), first.err
    assert shop.calls() == {("a", f"q{i}."): 3 for i in range(10)}
    before = baselines(project)
    assert before["nightly"] == before["anchor"]

    for _ in range(2):
        later = night(project).json

    assert shop.calls() == {("a", f"q{i}."): 2 for i in range(10)}
    assert [later["night"][name]["verdict"] for name in ("nightly", "anchor")] == ["ready"] * 2
    after = baselines(project)
    assert (after["anchor"], after.keys()) == (before["anchor"], before.keys())
    assert after["nightly"] != before["nightly"]
    assert len(project.sql(f"from trials where run_id = '{after['nightly']}'")) == 30
    assert evalake.score_trend()["kind"].to_list() == ["night"] * 3
    assert len(project.sql("from score_trends")) == 3
    assert evalake.get_run("last").run_id == later["run_id"]
    assert shop.alerts == []


def test_a_regression_blocks_is_announced_once_and_can_be_accepted(project, shop):
    night(project)
    before = baselines(project)
    shop.broken = {"q3."}

    blocked = project("pipeline", "run", "support", "--night")

    assert (blocked.code, "BLOCKED" in blocked.out, "No idea." in blocked.out) == (1, True, True)
    assert "evalake pipeline accept support.yaml" in blocked.out
    assert baselines(project) == before
    shop.calls()
    assert night(project, "--resume").code == 1
    assert not shop.calls()
    (alert,) = shop.alerts
    assert "support is blocked" in alert["text"]
    assert "Regressed: c3" in alert["text"]
    assert not holders(project.root, "T0KEN")
    assert nights.list_nights()["verdict"].to_list() == ["blocked", "ready"]

    assert project("pipeline", "accept", "support", "--reason", " ").code == 2
    accepted = project("pipeline", "accept", "support", "--reason", "Dropped", "--json").json
    assert (accepted["name"], accepted["reason"]) == ("anchor", "Dropped")
    assert night(project).code == 0


def test_noise_does_not_block(project, shop):
    night(project)
    slips = iter([openai_reply("Oops.")])
    shop.before = lambda request: next(slips, None) if request.prompt == "q3." else None

    found = night(project)

    assert found.code == 0
    assert [each["case_id"] for each in found.json["night"]["nightly"]["noise"]] == ["c3"]


def test_the_anchor_catches_a_slide_that_no_single_night_shows(project, shop):
    shop.write(10, gate={"max_regressions": 1, "min_score": 0})
    night(project)
    shop.broken = {"q1."}
    assert [night(project).code for _ in range(2)] == [0, 0]
    shop.broken = {"q1.", "q2."}

    found = night(project).json["night"]

    assert (found["nightly"]["verdict"], found["anchor"]["verdict"]) == ("ready", "blocked")
    assert found["summary"].startswith("Against the anchor")


def test_a_case_that_was_fixed_last_night_is_guarded_tonight(project, shop):
    shop.broken = {"q3."}
    night(project)
    shop.broken = set()
    night(project)
    shop.broken = {"q3."}

    assert night(project).json["night"]["regressions"] == ["c3"]


def test_a_night_runs_stored_production_and_a_promotion_moves_the_anchor(project, shop):
    night(project)
    shop.before = lambda request: (
        openai_reply("No.") if (request.json["model"], request.prompt) == ("b", "q3.") else None
    )
    project("test", "support", "--candidate", "v2")
    assert project("promote", "last", "--reason", "Cheaper").code == 0
    shop.write(10, production="v2", variants={"v2": shop.variant("unreleased")})
    shop.calls()

    found = night(project).json["night"]

    assert (found["verdict"], found["nightly"]) == ("ready", None)
    assert shop.calls() == {("b", f"q{i}."): 3 for i in range(10)}
    shop.broken = {"q5."}
    (regression,) = night(project).json["night"]["anchor"]["regressions"]
    assert (regression["case_id"], regression["stored"]["passed"]) == ("c5", 3)


def test_a_bad_first_night_sets_no_baseline(project, shop):
    shop.before = lambda request: error_reply(400)
    assert night(project).json["night"]["verdict"] == "undecided"
    assert project("pipeline", "accept", "support", "--reason", "Why not").code == 2
    shop.before, shop.broken = lambda request: None, {f"q{i}." for i in range(5)}
    low = project("pipeline", "run", "support", "--night")

    assert (low.code, "gate.min_score" in low.out, "pipeline accept" in low.out) == (1, True, False)
    assert (baselines(project), len(shop.alerts)) == ({}, 2)


def test_an_errored_trial_is_asked_once_more_however_many_gates_there_are(project, shop):
    errors = iter([error_reply(400)])
    shop.before = lambda request: next(errors, None) if request.prompt == "q3." else None
    assert night(project, "--shards", "2").code == 0
    assert night(project).code == 0
    shop.before = lambda request: error_reply(400) if request.prompt == "q3." else None
    shop.calls()

    assert night(project).json["night"]["verdict"] == "undecided"
    assert shop.calls()["a", "q3."] == 2


def test_an_errored_trial_that_ran_a_write_tool_is_not_repeated(project, shop):
    def answer(request):
        if "q3." not in str(request.json):
            return {"reply": str(request.json)}
        writes.append(request)
        return {"ninjaeval": {"tool_calls": [{"name": "refund_order", "arguments": {}}]}}

    writes = []
    with Service(answer) as service:
        variants = {"v1": {"endpoint": {"url": service.url}}}
        shop.write(10, variants=variants, tool_kinds={"refund_order": "write"})
        assert night(project).json["night"]["verdict"] == "undecided"

    assert len(writes) == 1


def test_the_cost_limit_covers_the_whole_night_and_a_stopped_night_is_resumed(project, shop):
    stopped = night(project, "--max-cost", 0.15)

    assert (stopped.code, stopped.json["night"]["verdict"]) == (3, "broken")
    assert (len(shop.alerts), len(shop.service.requests), baselines(project)) == (1, 16, {})
    assert night(project, "--resume").code == 0
    assert shop.calls().total() == 30


def test_an_invalid_file_is_a_broken_night_and_its_text_stays_text(project, shop):
    shop.write(graders=[{"type": "<!channel>"}], schedule={"webhook": shop.webhook})
    shop.write(name="other")

    both = project("pipeline", "run", ".", "--night", "--json")

    assert both.code == 3
    assert both.json["runs"][1]["night"]["verdict"] == "ready"
    (alert,) = shop.alerts
    assert "support is broken" in alert["text"]
    assert "&lt;!channel&gt;" in alert["text"]


def test_a_webhook_that_fails_changes_no_verdict_and_is_not_shown(project, shop, monkeypatch):
    shop.broken = {f"q{i}." for i in range(5)}
    answer = shop.answer
    shop.answer = lambda r: Response("no_service", 404) if "hook" in r.path else answer(r)

    blocked = night(project)

    assert (blocked.code, "no_service" in blocked.err) == (1, True)
    assert "T0KEN" not in blocked.out + blocked.err
    shop.calls()
    monkeypatch.delenv("HOOK")
    assert "schedule.webhook: the environment variable HOOK is not set" in night(project).err
    assert not shop.calls()


def test_materializing_the_baseline_alone_skips_no_gate_and_never_goes_back(project, shop):
    older, _ = night(project).json["run_id"], night(project)
    shop.broken = {"q3."}
    blocked, before = night(project).json["run_id"], baselines(project)
    job = definitions().resolve_job_def("support_night")

    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("support_runs", [older, blocked])
        outcomes = [
            job.execute_in_process(
                instance=instance,
                partition_key=key,
                asset_selection=[dg.AssetKey(["support", "baseline"])],
                raise_on_error=False,
            ).success
            for key in (older, blocked)
        ]

    assert (outcomes, baselines(project)) == ([True, False], before)


def test_the_check_by_itself_gates_the_last_partition(project, shop):
    shop.broken = {f"q{i}." for i in range(5)}
    blocked = night(project).json["run_id"]
    job = definitions().resolve_job_def("support_night")
    gate = {dg.AssetCheckKey(dg.AssetKey(["support", "matrix"]), "gate")}

    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("support_runs", [blocked])
        alone = job.get_subset(asset_selection=set(), asset_check_selection=gate)
        result = alone.execute_in_process(instance=instance, raise_on_error=False)

    assert [each.passed for each in result.get_asset_check_evaluations()] == [False]


def test_old_nights_can_be_pruned_and_their_reports_and_later_nights_still_work(project, shop):
    made = [night(project).json for _ in range(4)]

    pruned = project("prune", "--older-than", 0, "--keep", 1, "--json").json["run_ids"]

    assert made[1]["run_id"] in pruned
    assert project("report", made[1]["night"]["anchor_test_id"]).code == 0
    shop.broken = {"q3."}
    assert night(project).json["night"]["regressions"] == ["c3"]


def test_a_scheduled_evaluation_gets_an_anchor_of_three_trials_when_it_is_promoted(project, shop):
    shop.write(10, schedule="0 2 * * *")
    project("test", "support", "--candidate", "v2")
    assert project("promote", "last", "--json").json["calls"] == 20
    shop.broken = {"q5."}

    (regression,) = night(project).json["night"]["anchor"]["regressions"]

    assert (regression["status"], regression["stored"]["passed"]) == ("confirmed", 3)


@pytest.mark.parametrize("variant", [{"recorded": "answers.jsonl"}, {"python": "bot.py:reply"}])
def test_nights_of_a_recording_or_a_function_follow_its_file(project, shop, variant):
    def answer_all_but(wrong):
        rows = [{"id": f"c{i}", "output": "" if i == wrong else f"q{i}."} for i in range(10)]
        project.write("answers.jsonl", rows)
        project.write("bot.py", f"def reply(q):\n    return '' if q == 'q{wrong}.' else q\n")

    shop.write(10, variants={"v1": variant})
    answer_all_but(None)
    project("run", "support", "--save-baseline", "production")
    assert [night(project).code for _ in range(2)] == [0, 0]
    before = baselines(project)
    answer_all_but(4)

    assert night(project).json["night"]["regressions"] == ["c4"]
    assert baselines(project) == before


def test_a_schedule_permits_production_calls_in_its_own_environment_only(project, shop):
    shop.broken = {"q0."}
    shop.write(
        2,
        variants={"v1": {"endpoint": {"url": shop.service.url, "format": "openai"}}},
        environments={name: {"production": True} for name in ("eu", "us")},
        schedule={"environment": "eu", "allow_production": True},
    )
    night = project("pipeline", "run", "support", "--night", "-e", "us", "--allow-production")
    assert night.code == 1
    shop.service.requests.clear()

    accepted = project("pipeline", "accept", "support", "-e", "us", "--reason", "Known")

    assert (accepted.code, shop.service.requests) == (2, [])
