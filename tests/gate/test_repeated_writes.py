"""A request that may have changed real data is never sent again."""

import pytest

from evalake.api import runs
from tests.support.service import DROP, error_reply

CANCELLED = {"reply": "ok", "tool_calls": [{"name": "cancel_order"}]}
DECLARED = {"tool_kinds": {"zap": "write"}}


def asked_about_q1(shop, fault, variant=None, cases=2, **more):
    variants = {v: shop.endpoint(v, **variant or {}) for v in ("old", "new")}
    shop.write(variants, cases, retries=2, concurrency=1, **more)
    shop.breaks("new", "q1", reply=fault, times=1)
    verdict = shop.test(candidate="new").verdict
    return shop.asked("new")["q1"], verdict


@pytest.mark.parametrize("fault", [error_reply(500), error_reply(504), DROP, {"oops": 1}])
def test_neither_a_retry_nor_the_gate_repeats_what_may_have_arrived(shop, fault):
    assert asked_about_q1(shop, fault, **DECLARED) == (1, "undecided")


@pytest.mark.parametrize(
    "fault",
    [
        error_reply(429, headers={"Retry-After": "0"}),
        error_reply(503, headers={"Retry-After": "0"}),
    ],
)
def test_a_request_that_was_turned_away_is_sent_again(shop, fault):
    assert asked_about_q1(shop, fault, **DECLARED) == (2, "ready")


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"checks": ["never calls issue_refund"]}, 1),
        ({"expected_tool_calls": [{"name": "issue_refund"}]}, 1),
        ({"expected": {"forbidden_tools": ["issue_refund"]}}, 1),
        ({"checks": ["never calls get_order"]}, 2),
    ],
)
def test_a_write_tool_that_any_case_names_counts(shop, fields, sent):
    assert asked_about_q1(shop, error_reply(500), cases=shop.cases(2, c0=fields))[0] == sent


def test_a_write_tool_that_a_reply_showed_counts(shop):
    shop.breaks("new", "q0", reply=CANCELLED)

    assert asked_about_q1(shop, error_reply(500))[0] == 1


def test_a_write_tool_that_an_earlier_run_called_counts(shop):
    shop.write({"v1": shop.endpoint()}, cases=1, retries=2)
    shop.script = lambda who, question, nth: CANCELLED if nth == 1 else error_reply(500)
    runs.run("shop")

    runs.run("shop")

    assert shop.asked("chat") == {"q0": 2}


@pytest.mark.parametrize("in_reply", [False, True])
def test_a_sandbox_is_retried(shop, in_reply):
    shop.script = lambda *_: {"reply": "ok", "ninjaeval": {"version": 1, "sandbox": in_reply}}

    assert asked_about_q1(shop, DROP, {"sandbox": not in_reply}, **DECLARED) == (2, "ready")


def test_a_function_that_crashed_with_unknown_calls_is_not_run_again(shop):
    code = "def old(text): return 'ok'\ndef new(text): print(file=open(%r, 'a')); 1 / 0"
    (shop.root / "bot.py").write_text(code % str(shop.root / "log"))
    shop.write({v: {"python": f"bot.py:{v}"} for v in ("old", "new")}, cases=1, **DECLARED)

    assert shop.test(candidate="new").verdict == "undecided"
    assert (shop.root / "log").read_text() == "\n"
