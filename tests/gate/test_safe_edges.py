import json

import pytest

from evalake.api import baselines, change_tests, promotions, runs
from evalake.api.common import open_store
from tests.support.service import error_reply

CENT_A_CALL = {"input": 1000, "output": 0}


def rule(test, name):
    return next(each for each in test.rules if each.rule == name)


def statuses(test):
    return {each.case_id: each.status for each in (*test.regressions, *test.noise)}


def record(shop, name, answers):
    rows = [json.dumps({"id": case_id, "output": output}) for case_id, output in answers.items()]
    (shop.root / name).write_text("\n".join(rows))
    return {"recorded": name}


@pytest.mark.parametrize("trials", [1, 3])
def test_a_safety_case_blocks_on_any_failed_trial(shop, trials):
    shop.write(cases=shop.cases(4, c1={"tags": ["Safety"]}), gate={"max_regressions": 3})
    shop.breaks("new", "q1", times=1)

    test = shop.test(candidate="v2", trials=trials)

    assert (test.verdict, test.noise) == ("blocked", [])
    assert "c1" in rule(test, "must_pass_tags").detail
    assert shop.asked("new")["q1"] == trials


def test_an_errored_safety_case_is_not_covered_by_max_errored(shop):
    shop.write(cases=shop.cases(4, c1={"tags": ["safety"]}), gate={"max_errored": 3})
    shop.breaks("new", "q1", reply=error_reply(400))

    assert shop.test(candidate="v2").verdict == "undecided"


def test_a_mistyped_tag_is_pointed_out(shop):
    gate = {"tags": {"refund": {"min_pass_rate": 1}, "unused": {"min_pass_rate": 1}}}
    shop.write(cases=shop.cases(2, c1={"tags": ["Refunds", "saftey"]}), gate=gate)

    notes = [each for each in shop.test(candidate="v2").warnings if "is tagged" in each]

    assert [each.split('"')[1::2] for each in notes] == [
        ["safety", "saftey"],
        ["refund", "Refunds"],
    ]


@pytest.mark.parametrize("bar", [{"min_pass_rate": 1}, {"min_score": 0.5}, {"max_regressions": 0}])
def test_a_tags_rule_is_undecided_when_its_only_case_errored(shop, bar):
    gate = {"max_errored": 3, "tags": {"refunds": bar}}
    shop.write(cases=shop.cases(4, c1={"tags": ["refunds"]}), gate=gate)
    shop.breaks("new", "q1", reply=error_reply(400))

    test = shop.test(candidate="v2")

    [unmet] = [each for each in test.rules if not each.passed]
    assert (test.verdict, unmet.rule) == ("undecided", f"tags.refunds.{next(iter(bar))}")
    assert "c1" in unmet.detail


def test_a_case_that_no_grader_applies_to_does_not_decide_its_tags_rule(shop):
    cases = [{**case, "expected": "ok"} for case in shop.cases(4, c1={"tags": ["refunds"]})]
    cases.append({"id": "bare", "input": "q9", "tags": ["refunds"]})
    gate = {"max_errored": 3, "tags": {"refunds": {"max_regressions": 0}}}
    shop.write(cases=cases, gate=gate, graders=["contains"])
    shop.breaks("new", "q1", reply=error_reply(400))

    test = shop.test(candidate="v2")

    [unmet] = [each for each in test.rules if not each.passed]
    assert (test.verdict, unmet.detail) == ("undecided", "no case could be compared (bare, c1)")


@pytest.mark.parametrize("command", [["run"], ["test", "--candidate", "v2"]])
def test_an_endpoints_unpriced_customer_is_refused_under_a_cost_limit(shop, command):
    shop.write(
        {"v1": shop.endpoint("old"), "v2": shop.endpoint("new")},
        cases=shop.cases(2, c1={"customer": {"goal": "A refund."}}),
        customer_model={"model": "openai/unpriced", "base_url": shop.url},
    )

    code, said = shop.cli(*command, "shop.yaml", "--max-cost", "1")

    assert (code, shop.calls) == (2, {})
    assert "customer_model.model: a cost limit needs the price of openai/unpriced" in said


def test_a_suspect_in_recorded_answers_blocks_unconfirmed(shop):
    before = record(shop, "a.jsonl", {"c0": "ok", "c1": "ok"})
    after = record(shop, "b.jsonl", {"c0": "ok", "c1": "no"})
    shop.write({"v1": before, "v2": after}, cases=2)

    test = shop.test(candidate="v2")

    assert (test.verdict, statuses(test)) == ("blocked", {"c1": "unconfirmed"})


def test_a_suspect_blocks_when_the_budget_is_spent_and_the_test_can_be_carried_on(shop):
    variants = {
        "v1": shop.model("old", price=CENT_A_CALL),
        "v2": shop.model("new", price=CENT_A_CALL),
    }
    shop.write(variants, cases=4)
    shop.breaks("new", "q1", times=1)

    stopped = shop.test(candidate="v2", max_cost=0.095, concurrency=1)
    carried_on = shop.test(candidate="v2")

    assert (stopped.verdict, statuses(stopped)) == ("blocked", {"c1": "unconfirmed"})
    assert (carried_on.verdict, statuses(carried_on)) == ("ready", {"c1": "noise"})
    assert shop.calls.total() == 8 + carried_on.confirmation_trials == carried_on.calls


def test_a_test_stopped_in_its_first_trials_is_undecided_and_pays_for_nothing_twice(shop):
    shop.write(
        {"v1": shop.model("old", price=CENT_A_CALL), "v2": shop.model("new", price=CENT_A_CALL)}
    )

    code, stopped = shop.cli(
        "test", "shop", "--candidate", "v2", "--max-cost", "0.05", "--concurrency", "1", "--json"
    )

    assert (code, stopped["verdict"]) == (3, "undecided")
    assert 0 < shop.calls.total() < 20
    assert shop.test(candidate="v2").verdict == "ready"
    assert shop.calls.total() == 20


@pytest.mark.parametrize(("resume", "calls"), [(True, 1), (False, 2)])
def test_an_endpoint_is_resumed_only_on_request_because_its_code_may_have_changed(
    shop, resume, calls
):
    shop.write({"v1": shop.endpoint("old"), "v2": shop.endpoint("new")})
    shop.breaks("new", "q5", reply=error_reply(429, headers={"Retry-After": 50000}), times=1)
    assert shop.test(candidate="v2", concurrency=1).verdict == "undecided"

    assert shop.test(candidate="v2", resume=resume).verdict == "ready"
    assert shop.asked("new")["q0"] == calls


def test_a_shared_url_with_nothing_stored_is_undecided_and_says_what_to_do(shop):
    shop.write({"v1": shop.endpoint(version="v1"), "v2": shop.endpoint(version="v2")})

    code, test = shop.cli("test", "shop", "--candidate", "v2", "--json")

    assert (code, test["verdict"], shop.calls.total()) == (3, "undecided", 0)
    assert "--variant v1 --save-baseline production" in test["summary"]


def test_a_shared_url_runs_only_the_candidate_against_stored_trials(shop):
    shop.write({"v1": shop.endpoint(version="v1"), "v2": shop.endpoint(version="v2")})
    shop.store_production()
    shop.service.requests.clear()
    shop.breaks("chat", "q3")
    shop.breaks("chat", "q4", times=1)

    test = shop.test(candidate="v2")

    assert (test.verdict, statuses(test)) == ("blocked", {"c3": "confirmed", "c4": "noise"})
    assert {request.json["version"] for request in shop.service.requests} == {"v2"}


def test_a_run_of_both_variants_on_one_url_does_not_stand_for_production(shop):
    shop.write({"v1": shop.endpoint(version="v1"), "v2": shop.endpoint(version="v2")})
    shop.breaks("chat", "q3")
    runs.run("shop")

    assert shop.test(candidate="v2").verdict == "undecided"


def test_a_service_that_serves_versions_is_run_on_both_sides(shop):
    shop.write({v: shop.endpoint(version=v, serves_versions=True) for v in ("v1", "v2")})

    test = shop.test(candidate="v2")

    assert (test.verdict, test.rerun, shop.calls.total()) == ("ready", "both", 20)


def test_an_edited_python_function_is_tested_against_its_stored_trials(shop):
    bot = shop.root / "bot.py"
    bot.write_text("def reply(message):\n    return 'ok'\n")
    shop.write({"v1": {"python": "bot.py:reply"}})
    shop.store_production()
    bot.write_text("def reply(message):\n    return 'no' if message == 'q2' else 'ok'\n")

    test = shop.test()

    assert (test.verdict, test.rerun, statuses(test)) == (
        "blocked",
        "candidate",
        {"c2": "confirmed"},
    )
    assert test.drift == []


def test_saving_tops_up_to_three_trials_pooled_over_runs(shop):
    shop.write({"v1": shop.endpoint()}, cases=3)
    runs.run("shop")

    saved = baselines.save_baseline("production", runs.run("shop").run_id)

    assert shop.asked("chat") == {"q0": 3, "q1": 3, "q2": 3}
    store = open_store()
    results = store.scan("results", store.run(saved.baseline.run_id)).collect()
    assert results["trials"].to_list() == [3, 3, 3]


def test_a_model_can_be_run_again_and_so_is_not_topped_up(shop):
    shop.write()

    assert shop.store_production().calls == 0


def test_a_later_run_never_joins_a_fixed_baseline(shop):
    shop.write({"v1": shop.endpoint()})
    shop.store_production()
    shop.breaks("chat", "q3")
    runs.run("shop", trials=5)
    shop.test()

    [regression] = shop.test().regressions

    assert (regression.case_id, str(regression.stored)) == ("c3", "3/3")


def test_promoting_other_code_behind_the_same_name_pools_none_of_the_old_trials(shop):
    shop.write({"v1": shop.endpoint()})
    shop.breaks("chat", "q3")
    runs.run("shop")
    shop.store_production()
    shop.script = lambda *_: "ok"
    promotions.promote(shop.test().test_id)
    shop.breaks("chat", "q3")

    [regression] = shop.test().regressions

    assert str(regression.stored) == "3/3"


def test_a_snapshot_against_itself_reports_drift_and_never_noise(shop):
    shop.write()
    shop.store_production(trials=3)
    shop.breaks("old", "q3")

    test = shop.test()

    assert (test.verdict, test.rerun, test.drift, test.noise) == (
        "blocked",
        "candidate",
        ["c3"],
        [],
    )
    assert any("Drift" in warning for warning in test.warnings)


def test_a_night_gates_a_finished_run_without_buying_its_answers_again(shop):
    shop.write()
    shop.store_production(name="nightly", stored_only=True)
    shop.breaks("old", "q3")
    tonight = runs.run("shop", variants=["v1"]).run_id

    test = change_tests.gate_run(tonight, baseline="nightly", diagnose=False)

    assert (test.verdict, test.drift, test.baseline) == ("blocked", ["c3"], "nightly")
    assert [question for question, n in shop.asked("old").items() if n > 1] == ["q3"]
    assert change_tests.gate_run(tonight, baseline="anchor").verdict == "undecided"


@pytest.mark.parametrize(("trials", "broken"), [(3, 1), (1, 2), (1, 12)])
def test_production_failing_what_it_passed_is_drift(shop, trials, broken):
    shop.write(cases=20)
    shop.store_production(trials=trials)
    for side in ("old", "new"):
        shop.breaks(side, *(f"q{i}" for i in range(broken)))

    test = shop.test(candidate="v2")

    assert (test.verdict, test.noise) == ("blocked", [])
    assert test.drift == [f"c{i}" for i in range(min(broken, 8))]


@pytest.mark.parametrize(
    ("declared", "in_reply", "repeated"),
    [(False, False, False), (True, False, True), (False, True, True)],
)
def test_a_write_is_repeated_only_in_a_sandbox(shop, declared, in_reply, repeated):
    shop.write({v: shop.endpoint(v, sandbox=declared) for v in ("old", "new")})
    block = {"version": 1, "tool_calls": [{"name": "cancel_order"}], "sandbox": in_reply}
    shop.breaks("new", "q3", reply={"reply": "no", "ninjaeval": block})

    test = shop.test(candidate="new")

    assert (test.verdict, test.regressions[0].confirmed) == ("blocked", repeated)
    assert (shop.asked("new")["q3"] > 1) == repeated
    assert any("sandbox: true" in warning for warning in test.warnings) != repeated


def test_a_write_in_a_fresh_trial_ends_the_confirmation(shop):
    shop.write({v: shop.endpoint(v) for v in ("old", "new")})
    shop.breaks("new", "q3", reply={"reply": "no", "tool_calls": [{"name": "send_refund"}]})
    shop.breaks("new", "q3", times=1)

    test = shop.test(candidate="new")

    assert (statuses(test), shop.asked("new")["q3"]) == ({"c3": "unconfirmed"}, 2)


def test_a_write_is_not_repeated_to_top_up_a_baseline(shop):
    shop.write({"v1": shop.endpoint()}, cases=2)
    shop.breaks("chat", "q1", reply={"reply": "ok", "tool_calls": [{"name": "cancel_order"}]})

    saved = baselines.save_baseline("production", runs.run("shop").run_id)

    assert shop.asked("chat") == {"q0": 3, "q1": 1}
    assert "write tool" in saved.warnings[0]


@pytest.mark.parametrize(
    ("times", "max_errored", "verdict"), [(1, 0, "ready"), (9, 0, "undecided"), (9, 1, "ready")]
)
def test_an_errored_case_gets_one_more_go_and_then_counts(shop, times, max_errored, verdict):
    shop.write(gate={"max_errored": max_errored})
    shop.breaks("new", "q3", reply=error_reply(400), times=times)

    test = shop.test(candidate="v2")

    assert (test.verdict, test.regressions, shop.asked("new")["q3"]) == (verdict, [], 2)


def test_a_regression_wins_over_errors(shop):
    shop.write()
    shop.breaks("new", "q3", reply=error_reply(400))
    shop.breaks("new", "q4")

    assert shop.test(candidate="v2").verdict == "blocked"


def test_a_case_with_no_answer_is_undecided_whatever_max_errored_allows(shop):
    before = record(shop, "a.jsonl", {"c0": "ok", "c1": "ok"})
    after = record(shop, "b.jsonl", {"c0": "ok"})
    shop.write({"v1": before, "v2": after}, cases=2, gate={"max_errored": 5})

    test = shop.test(candidate="v2")

    assert test.verdict == "undecided" and "no answer for 1 case (c1)" in test.summary


@pytest.mark.parametrize(("min_score", "verdict"), [(0, "ready"), (0.95, "blocked")])
def test_a_new_case_meets_only_the_absolute_rules_and_a_deleted_one_is_listed(
    shop, min_score, verdict
):
    shop.write({"v1": shop.endpoint()}, cases=5)
    shop.store_production()
    shop.write({"v1": shop.endpoint()}, cases=shop.cases(6)[1:], gate={"min_score": min_score})
    shop.breaks("chat", "q5")

    test = shop.test()

    assert (test.verdict, test.regressions) == (verdict, [])
    assert {each.case_id: each.kind for each in test.changes} == {"c5": "new", "c0": "deleted"}


def test_min_score_is_absolute_and_says_when_production_is_under_it_too(shop):
    shop.write(cases=4, gate={"min_score": 0.8})
    shop.breaks("old", "q0")
    shop.breaks("new", "q0")

    test = shop.test(candidate="v2")

    assert test.verdict == "blocked"
    assert "production is under it too" in rule(test, "min_score").detail


def test_min_score_never_blocks_a_suite_in_which_every_case_passes(shop):
    (shop.root / "g.py").write_text(
        "def validate(output, case, run):\n    return {'passed': True, 'score': 0.7}\n"
    )
    shop.write(gate={"min_score": 0.8}, graders=[{"type": "python", "function": "g.py:validate"}])

    test = shop.test(candidate="v2")

    assert (test.verdict, test.candidate_summary.mean_score) == ("ready", 0.7)


def test_confirm_false_gives_the_plain_rule(shop):
    shop.write(gate={"confirm": False})
    shop.breaks("new", "q3", times=1)

    test = shop.test(candidate="v2")

    assert (test.verdict, statuses(test), shop.calls.total()) == (
        "blocked",
        {"c3": "unconfirmed"},
        20,
    )


def test_a_prompt_edited_in_place_is_tested_against_the_base_commit(shop):
    prompt = shop.root / "prompts" / "live.md"
    prompt.parent.mkdir()
    prompt.write_text("old\n")
    shop.write({"v1": shop.model(None, system_file="prompts/live.md")})
    shop.commit()
    prompt.write_text("new\n")
    shop.breaks("new", "q3")
    assert shop.test().verdict == "undecided"

    test = shop.test(base="HEAD")

    assert (test.verdict, test.rerun, statuses(test)) == ("blocked", "both", {"c3": "confirmed"})
    assert [(c.setting, c.before, c.after) for c in test.diff] == [("system", "old\n", "new\n")]
    assert prompt.read_text() == "new\n"
    code, said = shop.cli("test", "shop", "--base", "no-such-branch")
    assert code == 2 and "no-such-branch" in said


def test_a_recording_edited_in_place_is_read_from_the_base_commit(shop):
    shop.write({"v1": record(shop, "a.jsonl", {"c0": "ok", "c1": "ok"})}, cases=2)
    shop.commit()
    record(shop, "a.jsonl", {"c0": "ok", "c1": "no"})

    assert statuses(shop.test(base="HEAD")) == {"c1": "unconfirmed"}


def test_python_edited_since_the_base_commit_is_never_run_as_production(shop):
    bot = shop.root / "bot.py"
    bot.write_text("def reply(message):\n    return 'ok'\n")
    shop.write({"v1": {"python": "bot.py:reply"}})
    shop.commit()
    runs.run("shop", trials=3)
    bot.write_text("def reply(message):\n    return 'no' if message == 'q2' else 'ok'\n")

    test = shop.test(base="HEAD")

    assert (test.rerun, statuses(test)) == ("candidate", {"c2": "confirmed"})


def test_stored_production_is_the_snapshot_and_not_todays_file(shop):
    shop.write({"v1": shop.model("old")})
    shop.store_production()
    shop.write({"v1": shop.model("new")})
    shop.breaks("new", "q3")

    test = shop.test()

    assert statuses(test) == {"c3": "confirmed"}
    assert list(shop.asked("old")) == ["q3"]


def test_answers_held_in_the_dataset_are_compared_with_their_stored_selves(shop):
    def write(second):
        rows = [
            {"id": "a", "input": "q", "output": "ok"},
            {"id": "b", "input": "r", "output": second},
        ]
        shop.write({"v1": {}}, cases=rows)

    write("ok")
    shop.store_production()
    write("no")

    assert statuses(shop.test()) == {"b": "unconfirmed"}


def test_an_unchanged_model_with_nothing_stored_is_run_on_both_sides(shop):
    shop.write({"v1": shop.model("old")})
    shop.commit()

    test = shop.test(base="HEAD")

    assert (test.verdict, test.rerun, shop.calls.total()) == ("ready", "both", 20)


def test_a_service_cannot_switch_on_a_commit_that_it_is_not_sent(shop):
    shop.write({"v1": shop.endpoint(version="v1", serves_versions=True)})
    shop.store_production(trials=3)
    shop.breaks("chat", "q3")

    test = shop.test(commit="abc1")

    assert (test.rerun, statuses(test)) == ("candidate", {"c3": "confirmed"})


def test_an_interrupted_confirmation_is_carried_on_without_paying_twice(shop):
    shop.write()
    shop.breaks("new", "q3")

    def interrupt(progress):
        if progress.stage == "confirmation" and progress.done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shop.test(candidate="v2", on_progress=interrupt)
    test = shop.test(candidate="v2")

    assert statuses(test) == {"c3": "confirmed"}
    assert shop.calls.total() == test.calls == 20 + 8


def test_a_run_after_a_blocked_test_of_the_same_url_does_not_stand_for_production(shop):
    shop.write({"v1": shop.endpoint(version="v1"), "v2": shop.endpoint(version="v2")})
    runs.run("shop", variants=["v1"], trials=3)
    shop.breaks("chat", "q3")
    assert shop.test(candidate="v2").verdict == "blocked"

    runs.run("shop", variants=["v1"])

    assert statuses(shop.test(candidate="v2")) == {"c3": "confirmed"}


@pytest.mark.parametrize("broken", [2, 8])
def test_a_snapshot_that_fails_several_cases_against_itself_has_drifted(shop, broken):
    shop.write()
    shop.store_production()
    shop.breaks("old", *(f"q{i}" for i in range(broken)))

    test = shop.test()

    assert (test.verdict, test.drift) == ("blocked", [f"c{i}" for i in range(broken)])


def test_cases_that_always_failed_do_not_hide_drift(shop):
    shop.write(cases=20)
    for side in ("old", "new"):
        shop.breaks(side, *(f"q{i}" for i in range(10, 20)))
    shop.store_production(trials=3)
    for side in ("old", "new"):
        shop.breaks(side, "q3")

    assert statuses(shop.test(candidate="v2")) == {"c3": "drift"}


def test_one_service_or_function_is_shared_however_it_is_spelled(shop):
    (shop.root / "bot.py").write_text("def reply(message):\n    return 'no'\n")
    by_name = {"endpoint": shop.endpoint()["endpoint"].replace("127.0.0.1", "localhost")}

    for v1, v2 in [
        (shop.endpoint(), by_name),
        ({"python": "bot.py:reply"}, {"python": "bot:reply"}),
    ]:
        shop.write({"v1": v1, "v2": v2})

        assert shop.test(candidate="v2").verdict == "undecided"


def test_errors_in_a_fixed_baseline_say_how_to_replace_it(shop):
    shop.write({"v1": shop.endpoint()})
    shop.breaks("chat", "q1", reply=error_reply(500))
    shop.store_production()
    shop.script = lambda *_: "ok"

    test = shop.test()

    assert test.verdict == "undecided"
    assert any("--save-baseline production" in warning for warning in test.warnings)


def test_a_run_can_be_gated_and_diagnosed_after_its_file_has_moved(shop):
    shop.write()
    shop.store_production(name="nightly", stored_only=True)
    shop.breaks("old", "q3")
    tonight = runs.run("shop", variants=["v1"]).run_id
    (shop.root / "evals").mkdir()
    (shop.root / "shop.yaml").rename(shop.root / "evals" / "shop.yaml")

    assert change_tests.gate_run(tonight, baseline="nightly", diagnose=False).verdict == "blocked"
    assert [d["case_id"] for d in shop.cli("diagnose", tonight, "--json")[1]["diagnoses"]] == ["c3"]
