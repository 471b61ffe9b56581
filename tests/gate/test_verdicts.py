import pytest

from evalake.api.common import open_store
from evalake.api.runs import load
from evalake.errors import InputError
from evalake.gate.sides import Overrides, choose_sides
from tests.support.service import openai_reply


def rule(test, name):
    return next(each for each in test.rules if each.rule == name)


def test_a_broken_case_is_confirmed_in_a_few_rounds_and_only_it_is_run_again(shop):
    shop.write()
    shop.breaks("new", "q3")

    code, test = shop.cli("test", "shop.yaml", "--candidate", "v2", "--no-diagnose", "--json")

    assert (code, test["verdict"], test["noise"]) == (1, "blocked", [])
    [regression] = test["regressions"]
    assert (regression["case_id"], regression["status"]) == ("c3", "confirmed")
    assert (regression["input"], regression["diagnosis"]) == ("q3", None)
    assert (regression["production_output"], regression["candidate_output"]) == ("ok", "no")
    assert regression["failed_grades"][0]["grader"] == "contains"
    assert {key: n for key, n in shop.calls.items() if n > 1} == {
        ("old", "q3"): 5,
        ("new", "q3"): 5,
    }
    assert test["calls"] == shop.calls.total()


def test_confirmation_trials_never_enter_results(shop):
    shop.write()
    shop.breaks("new", "q3")

    test = shop.test(candidate="v2")

    store = open_store()
    assert store.sql("select count(*), max(trials) from results").row(0) == (20, 1)
    assert store.run(test.confirmation_run_ids[0]).parent_run_id == test.run_id
    assert store.sql("select verdict from change_tests").item() == "blocked"


def test_a_case_that_failed_once_is_noise_with_its_counts(shop):
    shop.write()
    shop.breaks("new", "q3", times=1)

    test = shop.test(candidate="v2")

    assert (test.verdict, test.regressions) == ("ready", [])
    [noise] = test.noise
    assert (noise.case_id, noise.candidate.failed) == ("c3", 0)
    assert noise.candidate.passed == shop.asked("new")["q3"] - 1


def test_confirmation_is_judged_afresh(shop):
    judge = {"model": "openai/judge", "base_url": shop.url}
    shop.write(cases=1, judge=judge, graders=[{"type": "llm-judge", "criteria": "Polite."}])

    def script(who, question, nth):
        if who != "judge":
            return f"answer of the {who} prompt"
        slip = "the new prompt" in question and nth == 1
        return openai_reply({"score": 0 if slip else 1, "reason": "r"})

    shop.script = script

    test = shop.test(candidate="v2")

    assert (test.verdict, [each.case_id for each in test.noise]) == ("ready", ["c0"])


def test_a_slide_blocks_at_once_and_leaves_its_suspects_unconfirmed(shop):
    shop.write(cases=30)
    shop.breaks("new", *(f"q{i}" for i in range(12)))

    test = shop.test(candidate="v2")

    assert (test.verdict, rule(test, "slide").passed) == ("blocked", False)
    assert [each.status for each in test.regressions] == ["unconfirmed"] * 12
    assert shop.calls.total() == 60


def test_a_slide_in_score_blocks_although_every_case_passes(shop):
    (shop.root / "g.py").write_text(
        "def validate(output, case, run):\n"
        "    return {'passed': True, 'score': 0.85 if output == 'terse' else 1.0}\n"
    )
    shop.write(graders=[{"type": "python", "function": "g.py:validate"}])
    shop.breaks("new", *(f"q{i}" for i in range(10)), reply="terse")

    test = shop.test(candidate="v2")

    assert (test.verdict, test.regressions, test.slide.in_score) == ("blocked", [], True)


def test_regressions_within_the_allowance_cost_no_confirmation(shop):
    shop.write(gate={"max_regressions": 2})
    shop.breaks("new", "q1", "q2")

    test = shop.test(candidate="v2")

    assert (test.verdict, len(test.regressions), shop.calls.total()) == ("ready", 2, 20)


def test_tag_rules_and_the_table_by_tag(shop):
    refunds = {"tags": ["refunds"]}
    tags = {"refunds": {"min_pass_rate": 0.9}, "unused": {"min_pass_rate": 1}}
    shop.write(
        cases=shop.cases(6, c0=refunds, c1=refunds), gate={"max_regressions": 5, "tags": tags}
    )
    shop.breaks("new", "q1")

    test = shop.test(candidate="v2")

    assert [each.rule for each in test.rules if not each.passed] == ["tags.refunds.min_pass_rate"]
    assert test.summary.startswith("Tag refunds: pass rate 50.0%")
    [row] = test.by_tag
    assert (row.cases, row.production_passed, row.candidate_passed, row.regressions) == (2, 2, 1, 1)


def test_fixed_flaky_and_new_failures_are_listed_and_do_not_block(shop):
    shop.write(trials=3, graders=[{"type": "contains", "expected": "ok"}, 'not: "sure"'])
    shop.breaks("old", "q0", "q1")
    shop.breaks("new", "q1", reply="sure")
    shop.breaks("new", "q2", times=1)

    test = shop.test(candidate="v2")

    assert test.verdict == "ready"
    assert [(c.case_id, c.kind, c.flaky) for c in test.changes] == [
        ("c0", "fixed", False),
        ("c1", "new_failure", False),
        ("c2", "score_drop", True),
    ]
    assert "sure" in test.changes[1].note


def test_a_case_that_no_grader_applies_to_is_named_and_not_counted(shop):
    shop.write(cases=shop.cases(2, c0={"checks": ['contains: "ok"']}), graders=[])

    test = shop.test(candidate="v2")

    assert test.summary == "No regression in 1 case; 1 more could not be scored (c1)."


def test_a_stage_has_its_own_verdict_and_never_ships(shop):
    smoke = {"tags": ["smoke"]}
    stages = {"smoke": {"tags": ["smoke"], "min_pass_rate": 0.8}, "empty": {}}
    shop.write(cases=shop.cases(6, c0=smoke, c1=smoke), gate={"stages": stages})
    shop.breaks("new", "q5")

    test = shop.test(candidate="v2", stage="smoke")

    assert (test.verdict, test.cases, shop.calls.total()) == ("ready", 2, 4)
    code, said = shop.cli("promote", test.test_id, "--reason", "please")
    assert code == 2 and "never ships" in said
    assert shop.test(candidate="v2", stage="empty").verdict == "undecided"
    with pytest.raises(InputError, match='Did you mean "smoke"'):
        shop.test(candidate="v2", stage="smok")


@pytest.mark.parametrize(("case", "code"), [("c3", 1), ("c4", 0)])
def test_one_case_is_a_partial_test_that_reuses_production(shop, case, code):
    shop.write()
    shop.store_production()
    shop.breaks("new", "q3")

    found, test = shop.cli(
        "test", "shop", "--candidate", "v2", "--case", case, "--no-diagnose", "--json"
    )

    assert (found, test["verdict"], test["reuse"]["cases"]) == (code, "partial", 1)
    assert {question for _, question in shop.calls} == {f"q{case[1]}"}
    assert shop.cli("promote", "last", "--reason", "please")[0] == 2


def test_overrides_reach_the_model_and_leave_the_file_alone(shop):
    shop.write({"v1": shop.model("old", params={"temperature": 1, "seed": 4})}, cases=2)
    (shop.root / "new.md").write_text("new\n")
    file = (shop.root / "shop.yaml").read_text()

    code, test = shop.cli(
        *("test", "shop", "--system-file", "new.md", "--model", "openai/other", "--json"),
        *("--param", "temperature=0.2", "--param", "seed=null", "--code-sha", "abc1"),
    )

    sent = next(r.json for r in shop.service.requests if r.json["model"] == "other")
    assert (code, sent["temperature"], "seed" in sent) == (0, 0.2, False)
    assert {each["setting"] for each in test["diff"]} == {
        *("model", "system", "params.temperature", "params.seed", "commit")
    }
    assert (shop.root / "shop.yaml").read_text() == file


def test_a_model_swap_gives_the_cost_of_a_passing_case(shop):
    dear, cheap = {"input": 4000, "output": 4000}, {"input": 1000, "output": 1000}
    variants = {"v1": shop.model("old", price=dear)}
    variants["v2"] = shop.model("old", model="openai/small", price=cheap)
    shop.write(variants, cases=4)
    shop.breaks("old", "q0")

    swap = shop.test(candidate="v2").model_swap

    assert swap.production.cost_per_case_usd == pytest.approx(0.06)
    assert swap.candidate.cost_per_pass_usd == pytest.approx(0.02)
    assert (swap.candidate.tokens_per_case, swap.candidate.judge_cost_per_case_usd) == (15, None)
    assert swap.sentence.startswith("Safe to switch") and "75% less" in swap.sentence


def test_a_production_environment_is_refused_before_any_call(shop):
    variants = {"v1": shop.endpoint("old"), "v2": shop.endpoint("new")}
    shop.write(variants, environments={"live": {"production": True}})

    code, said = shop.cli("test", "shop", "--candidate", "v2", "-e", "live")

    assert (code, shop.calls.total()) == (2, 0) and "--allow-production" in said
    assert shop.test(candidate="v2", environment="live", allow_production=True).verdict == "ready"


def test_a_background_test_has_the_id_given_and_reports_progress(shop):
    shop.write()
    shop.breaks("new", "q3")
    stages = []

    test = shop.test(candidate="v2", test_id="test-1", on_progress=lambda p: stages.append(p.stage))

    assert test.test_id == "test-1"
    assert list(dict.fromkeys(stages)) == ["trials", "grades", "confirmation"]


@pytest.mark.parametrize(("model", "key"), [("openai/b", "${SHOP_KEY}"), ("anthropic/b", None)])
def test_a_model_override_takes_no_key_to_another_provider(shop, model, key):
    shop.write({"v1": {"model": "openai/a", "api_key": "${SHOP_KEY}"}})

    sides = choose_sides(load("shop"), open_store(), overrides=Overrides(model=model))

    assert sides.candidate.spec.api_key == key


def test_a_folder_tests_each_of_its_evaluations(shop):
    shop.write(cases=2)
    (shop.root / "other.yaml").write_text((shop.root / "shop.yaml").read_text())

    code, found = shop.cli("test", ".", "--candidate", "v2", "--json")

    assert (code, [each["evaluation"] for each in found["tests"]]) == (0, ["other", "shop"])
