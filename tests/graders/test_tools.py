import gzip
import json
import random
from collections import Counter
from itertools import permutations

import pytest

from evalake.graders.call_matching import find_mismatch
from evalake.parsing.messages import transcript_of
from evalake.parsing.tool_kinds import tool_kind
from evalake.records import ToolCall
from tests.support.grading import called, grade, grades


def call(name, error=None, **arguments):
    return {"name": name, "arguments": arguments, "error": error}


@pytest.mark.parametrize(
    ("spec", "whole", "cut"),
    [
        ({"type": "tool-called", "tool": "a"}, "passed", "passed"),
        ({"type": "tool-called", "expected": ["a", "z"]}, "failed", "errored"),
        ({"type": "tool-not-called", "expected": "z"}, "passed", "errored"),
        ({"type": "tool-not-called", "expected": "a"}, "failed", "failed"),
        ({"type": "allowed-tools", "tools": ["a", "b", "c"]}, "passed", "errored"),
        ({"type": "allowed-tools", "tools": ["a"]}, "failed", "failed"),
        ({"type": "max-tool-calls", "max": 3}, "passed", "errored"),
        ({"type": "max-tool-calls", "expected": 2}, "failed", "failed"),
        ({"type": "tool-sequence", "expected": ["a", "c"]}, "passed", "passed"),
        ({"type": "tool-sequence", "expected": ["c", "a"]}, "failed", "errored"),
        ({"type": "tool-sequence", "expected": ["a", "c"], "strict": True}, "failed", "failed"),
        ({"type": "tool-sequence", "expected": [*"abc"], "strict": True}, "passed", "errored"),
        ({"type": "tool-args-valid"}, "passed", "errored"),
        ({"type": "tool-args-valid", "schema": {"required": ["id"]}}, "failed", "failed"),
        ({"type": "tool-args-valid", "tool": "z"}, "skipped", "errored"),
        ({"type": "expected-tool-calls", "expected": ["c", "a"]}, "passed", "passed"),
        ({"type": "expected-tool-calls", "expected": ["a", "a"]}, "failed", "errored"),
        (
            {"type": "expected-tool-calls", "expected": [*"ac"], "mode": "ordered"},
            "passed",
            "passed",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"ca"], "mode": "ordered"},
            "failed",
            "errored",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"cba"], "mode": "unordered"},
            "passed",
            "errored",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"ab"], "mode": "unordered"},
            "failed",
            "failed",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"abc"], "mode": "exact"},
            "passed",
            "errored",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"abcd"], "mode": "exact"},
            "failed",
            "errored",
        ),
        (
            {"type": "expected-tool-calls", "expected": [*"acb"], "mode": "exact"},
            "failed",
            "failed",
        ),
    ],
)
def test_a_grade_stands_only_when_unseen_calls_could_not_change_it(spec, whole, cut):
    assert grade(spec, called("a", "b", "c")).status == whole
    assert grade(spec, called("a", "b", "c", cut=True)).status == cut
    assert grade(spec, "No calls were recorded.").status == "errored"
    assert grade(spec | {"negate": True}, "No calls were recorded.").status == "errored"


@pytest.mark.parametrize(
    ("made", "reason"),
    [
        (call("refund", id="B8", full=True), 'refund: argument id is "B8", expected "B7"'),
        (call("refund", id="B7", full=1), "refund: argument full is 1, expected true"),
        (call("refund", id="B7"), "refund: argument full is missing, expected true"),
        (
            {"name": "refund", "arguments": "{id"},
            'refund: its arguments are not a JSON object: "{id"',
        ),
        (call("get_order"), "refund: not called; called get_order"),
    ],
)
def test_a_mismatch_names_the_call_and_the_argument(made, reason):
    fields = {"expected_tool_calls": [call("refund", id="B7", full=True)]}

    (found,) = grades([], called(made), fields)

    assert (found.grader, found.status, found.reason) == ("expected-tool-calls", "failed", reason)


def test_a_grader_in_the_file_sets_how_the_cases_calls_are_matched():
    fields = {"expected_tool_calls": [call("get_user"), call("refund", id="B7")]}
    spec = {"type": "expected-tool-calls", "mode": "unordered", "writes_only": True}
    retried = called(call("refund", "Too late", id="B6"), call("refund", id="B7"), "get_order")

    assert grade(spec, retried, fields).status == "passed"
    assert grade(spec, retried, fields, tool_kinds={"get_order": "write"}).status == "failed"
    assert grade(spec, called(call("refund", id="B7", fee=1)), fields).status == "failed"


@pytest.mark.parametrize(
    "shape",
    [
        {
            "id": "1",
            "type": "function",
            "function": {"name": "get_order", "arguments": '{"id":"B7"}'},
        },
        {"type": "function_call", "call_id": "1", "name": "get_order", "arguments": '{"id":"B7"}'},
        {"type": "tool_use", "id": "1", "name": "get_order", "input": {"id": "B7"}},
    ],
)
def test_every_shape_of_call_gets_the_same_grade(shape):
    for expected in (shape, [shape]):
        spec = {"type": "expected-tool-calls", "expected": expected, "mode": "exact"}
        assert grade(spec, called(shape)).status == "passed"
        assert grade(spec, called(call("get_order", id="B8"))).status == "failed"


def test_matching_agrees_with_trying_every_assignment():
    rng = random.Random(7)

    def some(count):
        keys = lambda: rng.sample("xyz", rng.randint(0, 3))  # noqa: E731
        return [ToolCall("t", {key: rng.randint(0, 1) for key in keys()}) for _ in range(count)]

    for _ in range(500):
        wanted, made = some(rng.randint(1, 3)), some(rng.randint(2, 5))
        possible = any(
            all(
                w.arguments.items() <= m.arguments.items()
                for w, m in zip(wanted, order, strict=True)
            )
            for order in permutations(made, len(wanted))
        )
        assert (find_mismatch(wanted, made, "subset") is None) == possible


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("write", "cancel_order refund sendEmail crm.update_user order-cancel issue_refund "
                  "update_status transfer_funds book_table"),
        ("read", "get_refund_status refund_policy check_slots think list_orders search book_search "
                 "find_user_by_email get_return_options"),
        ("handoff", "transfer_to_human_agents escalate handoff"),
    ],
)  # fmt: skip
def test_tool_kinds_are_guessed_by_name(kind, names):
    assert {name: tool_kind(name) for name in names.split()} == dict.fromkeys(names.split(), kind)


def test_successful_writes_agree_with_the_airline_reward(shared_data):
    spec = {"type": "expected-tool-calls", "mode": "unordered", "writes_only": True}
    table = Counter()
    for run in json.loads(
        gzip.decompress((shared_data / "tau-airline/gpt-4o.json.gz").read_bytes())
    ):
        transcript = transcript_of(run["traj"], tool_error_pattern="^Error")
        found = grade(spec, transcript, {"expected_tool_calls": run["info"]["task"]["actions"]})
        table[found.status, run["reward"]] += 1

    assert table == {("passed", 1): 49, ("passed", 0): 4, ("failed", 0): 47}
