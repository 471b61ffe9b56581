import gzip
import json
import shutil

import pytest
import yaml

from evalake.api import baselines, diffs, promotions, runs
from evalake.errors import InputError
from evalake.gate.production_line import with_production
from tests.support.service import openai_reply


def judged(shop, criteria="Polite."):
    shop.script = lambda who, question, nth: (
        openai_reply({"score": 1, "reason": "r"}) if who == "judge" else f"{who} {question}"
    )
    judge = {"model": "openai/judge", "base_url": shop.url}
    return {"judge": judge, "graders": [{"type": "llm-judge", "criteria": criteria}]}


def test_production_answers_only_new_and_reworded_cases(shop):
    variants = {
        "v1": shop.model("old", price={"input": 1000, "output": 0}),
        "v2": shop.model("new"),
    }
    shop.write(variants, cases=5)
    shop.store_production()
    edits = {
        "c0": {"input": "q0?"},
        "c1": {"title": "T", "tags": ["t"]},
        "c2": {"checks": ['not: "x"']},
    }
    shop.write(variants, cases=shop.cases(6, **edits))

    reuse = shop.test(candidate="v2").reuse
    shop.test(candidate="v2")

    assert shop.asked("old") == {"q0?": 1, "q5": 1}
    assert (reuse.cases, reuse.regraded_cases, reuse.ran_cases) == (4, 1, 2)
    assert reuse.saved_usd == pytest.approx(0.04)


def test_a_case_that_now_fails_at_times_is_named_when_too_few_trials_are_stored_to_tell(shop):
    shop.write({"v1": shop.endpoint()}, cases=3)
    shop.store_production()
    shop.script = lambda who, question, nth: "no" if question == "q1" and nth % 3 else "ok"

    test = shop.test()

    assert (test.verdict, [each.case_id for each in test.noise]) == ("ready", ["c1"])
    [note] = [each for each in test.warnings if "(c1) passed every stored trial" in each]
    assert note.endswith("--save-baseline production --trials 20")


def test_a_changed_judge_grades_stored_answers_again_and_an_unchanged_one_is_not_paid(shop):
    shop.write(cases=3, **judged(shop))
    shop.store_production()
    shop.test(candidate="v2")
    assert sum(shop.asked("judge").values()) == 3
    shop.write(cases=3, **judged(shop, "Kind."))

    test = shop.test(candidate="v2")

    assert (shop.asked("old"), test.reuse.regraded_cases) == ({}, 3)
    assert sum(shop.asked("judge").values()) == 3 + 6


def test_production_is_kept_per_environment(shop):
    shop.write(environments={"staging": {}})
    shop.store_production()

    assert shop.test(environment="staging").verdict == "undecided"
    assert shop.test(candidate="v2", environment="staging").reuse.cases == 0


def test_promoting_rewrites_one_line_and_makes_the_candidate_production(shop):
    shop.write()
    before = (shop.root / "shop.yaml").read_text()
    test = shop.test(candidate="v2")
    shop.calls.clear()

    code, said = shop.cli("promote", test.test_id)

    assert (code, shop.calls.total()) == (0, 0) and "shop.yaml" in said
    assert (shop.root / "shop.yaml").read_text() == before.replace(
        "production: v1", "production: v2"
    )
    back = shop.test(candidate="v1")
    assert (back.production.variant, back.reuse.cases) == ("v2", 10)


def test_a_blocked_test_needs_a_reason_which_the_history_keeps(shop):
    shop.write()
    shop.store_production()
    shop.breaks("new", "q3")
    test = shop.test(candidate="v2")

    for no_reason in (None, "  "):
        with pytest.raises(InputError, match="--reason"):
            promotions.promote(test.test_id, reason=no_reason)
    for _ in range(2):
        promotions.promote(test.test_id, reason="The old answer was wrong")

    _, history = shop.cli("promotions", "--json")
    assert [(each["variant"], each["reason"]) for each in history] == [
        ("v2", "The old answer was wrong"),
        ("v1", None),
    ]


def test_promoting_a_test_that_had_no_production_stores_the_first(shop):
    shop.write({"v1": shop.endpoint()}, cases=2)

    promotions.promote(shop.test().test_id, reason="First release")

    assert shop.asked("chat") == {"q0": 3, "q1": 3}
    assert shop.test().verdict == "ready"


def test_promoting_overrides_says_that_the_file_lacks_them(shop):
    shop.write()

    saved = promotions.promote(shop.test(system="better").test_id)

    assert "does not hold the overrides (system)" in saved.warnings[0]
    assert diffs.variant_diff("shop")[0].before == "better"


def test_promoting_says_when_the_files_are_no_longer_what_was_tested(shop):
    shop.write()
    shop.store_production()
    assert promotions.promote(shop.test(commit="abc123", note="Why").test_id).warnings == []
    test = shop.test()
    shop.write({"v1": shop.model(system="untested")})

    [warning] = promotions.promote(test.test_id).warnings

    assert '"v1" has changed since it was tested (system)' in warning


def test_a_baseline_is_not_topped_up_from_code_that_a_later_test_found_broken(shop):
    shop.write({"v1": shop.endpoint()})
    shop.store_production()
    good = shop.test()
    shop.breaks("chat", "q3")
    shop.test()

    saved = promotions.promote(good.test_id)

    assert saved.calls == 0 and "other code" in saved.warnings[0]


def test_part_of_a_suite_never_becomes_a_baseline(shop):
    shop.write(cases=1)
    partial = shop.test(candidate="v2", case_ids=["c0"])
    shop.write(cases=3)

    for run_id in (partial.run_id, runs.run("shop", limit=1).run_id):
        with pytest.raises(InputError, match="part of the suite"):
            baselines.save_baseline("production", run_id)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# é\r\nProduction:   'v1'  # live\r\na: 1\r\n",
            "# é\r\nProduction:   v2  # live\r\na: 1\r\n",
        ),
        (
            "e:\n  live:\n    production: true\n",
            "e:\n  live:\n    production: true\nproduction: v2\n",
        ),
        ("\ufeffa: 1", "\ufeffa: 1\nproduction: v2\n"),
        ("production:\na: 1\n", "production: v2\na: 1\n"),
        ("a: &x v1\nproduction: *x\n", "a: &x v1\nproduction: v2\n"),
        (
            "---\na: |\n  production: v1\n...\n",
            "---\na: |\n  production: v1\nproduction: v2\n...\n",
        ),
        ('{"a": {"production": 1}}', '{"production": "v2", "a": {"production": 1}}'),
        ('{\n\t"production": "v1"\n}', '{\n\t"production": "v2"\n}'),
    ],
)
def test_only_the_production_value_is_rewritten(text, expected):
    assert with_production(text, "v2") == expected


@pytest.mark.parametrize("name", ["1.10", "true", "a: b # c", "é"])
def test_any_variant_name_survives_the_rewrite(name):
    assert yaml.safe_load(with_production("production: v1\n", name)) == {"production": name}


def test_an_exported_baseline_spares_a_fresh_machine_production_and_its_judge(shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "canary-7f3a91")
    variants = {name: shop.model(name, api_key="${SHOP_KEY}") for name in ("old", "new")}
    shop.write(variants, cases=4, **judged(shop))
    shop.store_production("old")
    assert shop.cli("export-baseline", "production", "p.gz")[0] == 0
    shutil.rmtree(shop.root / ".evalake")

    for _ in range(2):
        assert shop.cli("import-baseline", "p.gz")[0] == 0
    test = shop.test(candidate="new")

    assert (test.verdict, test.reuse.cases, shop.asked("old")) == ("ready", 4, {})
    assert sum(shop.asked("judge").values()) == 4
    assert len(promotions.list_promotions()) == 1
    assert b"canary" not in gzip.decompress((shop.root / "p.gz").read_bytes())


def test_a_damaged_baseline_file_is_refused_and_leaves_nothing(shop):
    shop.write()
    shop.store_production()
    baselines.export_baseline("production", "p.gz")
    shutil.rmtree(shop.root / ".evalake")
    whole = (shop.root / "p.gz").read_bytes()

    for content in (whole[:-20], b"", b"id,input\n", gzip.compress(b"{}\n")):
        (shop.root / "p.gz").write_bytes(content)
        with pytest.raises(InputError, match=r"p\.gz is damaged"):
            baselines.import_baseline("p.gz")

    assert not (shop.root / ".evalake").exists()


@pytest.mark.parametrize("name", ["last", "a:b", "production"])
def test_a_baseline_that_cannot_be_saved_is_refused_before_any_call(shop, name):
    shop.write()
    file = shop.root / "shop.yaml"
    file.write_text(file.read_text().replace("production: v1", ""))

    code, _ = shop.cli("run", "shop", "--save-baseline", name)

    assert (code, shop.calls.total()) == (2, 0)


def test_topping_up_spends_what_is_left_of_the_budget_and_can_be_carried_on(shop):
    judge = {"model": "openai/judge", "base_url": shop.url, "price": {"input": 100, "output": 0}}
    graders = [{"type": "llm-judge", "criteria": "Polite."}]
    shop.write({"v1": shop.endpoint()}, judge=judge, graders=graders)
    usage = {"prompt_tokens": 500, "completion_tokens": 1}  # five cents
    verdict = openai_reply('{"score": 1, "reason": "Fine."}', usage=usage)
    shop.script = lambda who, question, nth: verdict if who == "judge" else f"ok {nth}"
    saving = ("run", "shop", "--save-baseline", "production", "--concurrency", "1")

    code, said = shop.cli(*saving, "--max-cost", "0.9")

    assert code == 3 and "--resume --save-baseline production" in " ".join(said.split())
    assert 10 < sum(shop.asked("judge").values()) <= 18
    assert shop.cli(*saving, "--resume")[0] == 0
    assert set(shop.asked("chat").values()) == {3} and sum(shop.asked("judge").values()) == 30


@pytest.mark.parametrize("again", [("run", "shop", "--resume"), ("regrade", "last")])
def test_a_copy_of_an_answer_is_not_another_trial(shop, again):
    shop.write({"v1": shop.endpoint()})
    runs.run("shop")

    shop.cli(*again, "--save-baseline", "production")

    assert set(shop.asked("chat").values()) == {3}


@pytest.mark.parametrize("kept", [0, 3])
def test_a_baseline_file_that_lost_trials_is_refused(shop, kept):
    shop.write(cases=4)
    shop.store_production()
    baselines.export_baseline("production", "p.gz")
    shutil.rmtree(shop.root / ".evalake")
    header, line = gzip.decompress((shop.root / "p.gz").read_bytes()).splitlines()
    page = json.loads(line)
    page["trials"] = [
        each
        for each in page["trials"]
        if each["trial"]["case_id"] in [case["id"] for case in json.loads(header)["cases"][:kept]]
    ]
    rest = json.dumps(page).encode() if kept else b""
    (shop.root / "p.gz").write_bytes(gzip.compress(header + b"\n" + rest))

    with pytest.raises(InputError, match=rf"p\.gz is incomplete: .* {kept} of the 4 cases"):
        baselines.import_baseline("p.gz")

    assert not (shop.root / ".evalake").exists()
