import gzip
import json
import random
from itertools import permutations

import pytest

import evalake
from evalake.records import ToolCall
from tests.support.service import Service
from tests.support.stored import TIMEOUT, answer, store_run


def compared(workspace, old, new, **options):
    sides = {"old": old, "new": new}
    numbered = {name: {f"c{n}": t for n, t in enumerate(side)} for name, side in sides.items()}
    store_run(workspace, numbered, **options)
    return evalake.behaviour("last:new", "last:old", workspace=workspace)


def flags(result):
    return {line.measure: line.flag for line in result.flagged}


def looks(times):
    return answer(1, tool_calls=[ToolCall("get_order", {"id": n}) for n in range(times)])


def test_a_line_that_moved_is_flagged_with_the_cases_that_moved_most(tmp_path):
    result = compared(tmp_path, [looks(4)] * 12, [looks(5)] * 9 + [looks(8), looks(4), looks(6)])

    line = result.line("tool_calls")
    assert flags(result) == {"tool_calls": "rose"}
    assert (line.before, line.after, line.cases_up) == (4, 63 / 12, 11)
    assert line.p_value == 2 / 2**11
    assert [(case.case_id, case.after) for case in line.moved[:2]] == [("c9", 8), ("c11", 6)]


def test_a_steady_but_slight_change_is_not_flagged(tmp_path):
    assert not compared(tmp_path, [looks(20)] * 40, [looks(21)] * 40).flagged


def test_a_stark_change_is_flagged_in_a_small_suite(tmp_path):
    refuses = answer(1, output="I can't do that.")

    result = compared(tmp_path, [answer(1)] * 3, [refuses] * 3, cases={"c0": {"tags": ("scope",)}})

    assert result.line("refusals").flag == "new"
    assert result.line("unexpected_refusals").after == pytest.approx(2 / 3)
    assert result.line("refusals").moved[0].example == "I can't do that."


def test_noise_is_seldom_flagged_even_against_more_trials(tmp_path):
    chance = random.Random(6)

    def trial():
        said = "I can't do that. " * (chance.random() < 0.2) + "Which one? " * chance.randrange(2)
        calls = [ToolCall("get", chance.randrange(3)) for _ in range(chance.randrange(4))]
        return answer(1, output=said + "x" * chance.randrange(200), tool_calls=calls)

    def side(trials):
        return {f"c{n}": [trial() for _ in range(trials)] for n in range(20)}

    sides = {f"{kind}{n}": side(trials) for n in range(40) for kind, trials in (("a", 3), ("b", 1))}
    store_run(tmp_path, sides)

    found = [evalake.behaviour(f"last:b{n}", f"last:a{n}", workspace=tmp_path) for n in range(40)]
    assert sum(bool(each.flagged) for each in found) <= 3


def test_what_a_side_did_not_record_is_unknown(tmp_path):
    wrote = answer(1, tool_calls=[ToolCall("cancel_order")])

    result = compared(tmp_path, [answer(1)] * 9, [wrote] * 9)

    assert (result.line("writes").before, result.line("writes").after) == (None, 1)
    assert result.line("new_writes").after is result.line("model_calls").after is None
    assert not result.flagged


def test_only_cases_that_both_answered_alike_are_compared(tmp_path):
    store_run(tmp_path, {"v": {"a": looks(1), "b": TIMEOUT, "c": looks(9), "d": looks(9)}})
    reworded = {"c": {"input_hash": "other"}}
    store_run(tmp_path, {"v": {"c": looks(0), "b": looks(9), "a": looks(2)}}, cases=reworded)

    result = evalake.behaviour("run-2", "run-1", workspace=tmp_path)

    line = result.line("tool_calls")
    assert (result.cases, line.before, line.after) == (1, 1, 2)


def test_one_false_claim_is_flagged_and_one_rare_write_is_listed(project):
    claim = answer(1, output="Your order has been cancelled.", tool_calls=[])
    wrote = answer(1, tool_calls=[ToolCall("send_voucher", {"usd": 5})])

    result = compared(project.root, [looks(0)] * 30, [claim, wrote, *[looks(0)] * 28])

    assert flags(result) == {"false_claims": "new"}
    shown = project("behaviour", "last:new", "--baseline", "last:old")
    assert shown.code == 0
    assert "Your order has been cancelled." in shown.out
    assert "send_voucher" in shown.out.partition("moved most")[2]
    assert "Not recorded: model calls." in shown.out


def test_the_command_needs_one_column_a_side_and_a_case_in_common(project):
    store_run(project.root, {"a": {"x": 1}, "b": {"x": 1}, "c": {"x": TIMEOUT}})

    assert "Pick one: run-1:b" in project("behaviour", "last", "--baseline", "last:a").err
    assert project("behaviour", "last:a", "--baseline", "last:a").code == 2
    assert project("behaviour", "last:c", "--baseline", "last:a").code == 3


def test_a_new_tool_error_on_a_failing_case_is_a_new_failure(tmp_path):
    broke = answer(0, tool_calls=[ToolCall("refund", error="declined")])
    store_run(tmp_path, {"old": {"a": 0, "b": broke}, "new": {"a": broke, "b": broke}})

    result = evalake.compare("last:new", "last:old", workspace=tmp_path)

    listed = result.new_failures.select("case_id", "reason").rows()
    assert listed == [("a", "an error from the tool refund")]


@pytest.fixture
def shop(project):
    """Writes an evaluation whose new endpoint calls `zap_order`, and is otherwise the same."""

    def reply(request):
        calls = [{"name": "zap_order", "arguments": {"note": "<b>@all</b>"}, "result": "done"}]
        return {"reply": "ok", "tool_calls": calls if request.path == "/new" else []}

    with Service(reply) as service:

        def write(sandbox=False, **more):
            variants = {
                name: {"endpoint": f"{service.url}/{name}", "sandbox": sandbox}
                for name in ("old", "new")
            }
            cases = [{"id": f"c{n}", "input": f"q{n}", "expected": "ok"} for n in range(4)]
            settings = {"dataset": cases, "variants": variants, "production": "old", **more}
            project.write("shop.yaml", settings)
            return project("test", "shop.yaml", "--candidate", "new")

        yield write


def test_a_change_test_stores_and_reports_both_comparisons(shop, project):
    shown = shop(tool_kinds={"zap_order": "write"})

    test = evalake.get_change_test()
    assert test.verdict == "ready"
    assert test.behaviour.line("new_writes").flag == "new"
    assert "may have changed real data: zap_order (4)" in test.warnings[0]
    assert evalake.behaviour("last:new", "last:old") == test.behaviour
    markdown, html = (evalake.change_test_report(test, each) for each in ("markdown", "html"))
    for report in (shown.out, markdown, html):
        assert all(words in report for words in ("Behaviour", "Tool actions", "⚑ new", "sandbox"))
    assert "<b>@all" not in markdown + html
    assert json.loads(evalake.change_test_report(test, "json"))["behaviour"]["cases"] == 4


@pytest.mark.parametrize("settings", [{"sandbox": True, "tool_kinds": {"zap_order": "write"}}, {}])
def test_no_warning_in_a_sandbox_or_for_a_read(shop, settings):
    shop(**settings)

    assert evalake.get_change_test().warnings == []


def run_tau(project, sides):
    for name, records in sides.items():
        project.write(
            f"{name}.jsonl", [{"id": r["task_id"], "messages": r["traj"]} for r in records]
        )
    cases = [{"id": r["task_id"], "input": f"Task {r['task_id']}"} for r in records]
    variants = {name: {"recorded": f"{name}.jsonl"} for name in sides}
    settings = {"dataset": cases, "variants": variants, "tool_error_pattern": "^Error"}
    evalake.run(project.write("tau.yaml", settings))


def test_tau_retail_variants(shared_data, project):
    paths = {n: shared_data / "tau-retail-variants" / f"{n}.json.gz" for n in ("l0-4.1", "l1-4o")}
    run_tau(project, {n: json.loads(gzip.decompress(p.read_bytes())) for n, p in paths.items()})

    result = evalake.behaviour("last:l1-4o", "last:l0-4.1")

    calls = result.line("tool_calls")
    assert (calls.before * 58, calls.after * 58) == pytest.approx((463, 516))
    assert flags(result) == {"answer_length": "fell", "unconfirmed_writes": "new"}


def test_repeats_of_one_real_agent_raise_no_flag(shared_data, project):
    records = json.loads(gzip.decompress((shared_data / "tau-airline/gpt-4o.json.gz").read_bytes()))
    sides = {f"t{n}": [r for r in records if r["trial"] == n] for n in range(4)}
    run_tau(project, sides)

    for before, after in permutations(sides, 2):
        assert not evalake.behaviour(f"last:{after}", f"last:{before}").flagged
