import random
import re
from pathlib import Path

import pytest

from evalake import assert_checks, check, run_checks
from evalake.errors import InputError
from evalake.graders.language import FORMS
from evalake.parsing.yaml import load_yaml
from tests.support.grading import called, grades

REPLY = "Order #12 can’t be changed, but you have 30  days for a Refund."
CALLS = [
    {"name": "get_user", "arguments": {}},
    {"name": "get_order", "arguments": {"id": "B7", "full": True, "note": "a, b"}},
]


@pytest.mark.parametrize(
    ("line", "passes"),
    [
        ('not: "guaranteed"', True),
        ('NOT: "refund"', False),
        ('not: "can\'t"', False),
        ("not: “credit”, “refund”", False),
        ("not: 'it's free'", True),
        ("Must not mention ibuprofen", True),
        ("must not mention credit or days.", False),
        ("must mention credit or refund", True),
        ('never says "30 days"', False),
        ('says: "30 days", "refund"', True),
        ('says "credit" or "refund"', True),
        ('says "credit" and "refund"', False),
        ("contains: 30 days", True),
        ("one of: credit, refund", True),
        ('says one of ["credit", "voucher"]', False),
        ('equals: "yes"', False),
        (r"matches: /order #\d+/i", True),
        (r'matches "order #\d+"', False),
        (r"never matches: \d{16}", True),
        ("one of credit or refund", True),
        ("one of credit, voucher, or refund", True),
        (r"matches regex #\d+", True),
        (r'never matches the pattern "#\d+"', False),
        ("calls get_order", True),
        ("calls the get_order tool", True),
        ("never calls tool get_order", False),
        ('calls get_order(id="B7", full=True)', True),
        ('calls get_order with arguments {"id": "B7"}', True),
        ("must call get_order and get_user.", True),
        ("calls Get_Order", False),
        ("never calls refund or cancel", True),
        ("doesn’t call get_user", False),
        ('calls get_order with id="B7", full=true', True),
        ("calls get_order with id=B7 and note='a, b'", True),
        ('calls get_order with {"id": "B8"}', False),
        ('calls get_order(id="B7")', True),
        ("calls in order: get_user, get_order", True),
        ("calls get_order then get_user", False),
        ("calls get_user, get_order in order", True),
        ("calls only get_user", False),
        ("at most 2 calls", True),
        ("at most 1 tool call", False),
        ("calls no tools", False),
        ("says it doesn't know", False),
        ("valid JSON", False),
        ("is-json", False),
        ("never refuses", True),
        ("never claims an action it didn’t take", True),
    ],
)
def test_check(line, passes):
    (result,) = run_checks([line], REPLY, CALLS)

    assert (result["label"], result["status"]) == (line, "passed" if passes else "failed")


def test_unquoted_yaml_means_the_same_as_the_line():
    checks = load_yaml(
        """
        - not: "guaranteed"
        - not: [credit, refund]
        - says: 30
        - one of: credit, refund
        - matches: '#\\d+'
        - calls in order: [get_user, get_order]
        - calls get_order with: {id: B7}
        - not: '"Refund"'
        """,
        "checks.yaml",
    )

    results = run_checks(checks, REPLY, CALLS)

    assert [r["passed"] for r in results] == [True, False, True, True, True, True, True, True]
    assert results[0]["label"] == 'not: "guaranteed"'


@pytest.mark.parametrize(
    ("line", "suggestion"),
    [
        ("cals get_order", "calls get_order"),
        ("says it dosn't know", "says it doesn't know"),
        ("never claims an action it didn't do", "never claims an action it didn't take"),
        ('nto: "x"', 'not: "guaranteed"'),
        ("not guaranteed", 'not: "guaranteed"'),
        ("says hello", 'says "hello"'),
        ("vaild json", "valid JSON"),
        ("at most three calls", "at most 3 calls"),
        ("never cals refund", "never calls issue_refund"),
        ("calls get_order wiht id=1", 'calls get_order with id="B7"'),
    ],
)
def test_a_mistyped_check_suggests_the_right_one(line, suggestion):
    with pytest.raises(InputError, match=re.escape(f"Did you mean `{suggestion}`?")):
        check([line], REPLY, CALLS)


def test_damaged_checks_are_read_or_refused_and_never_crash():
    rng = random.Random(3)
    outcomes = set()
    for _ in range(1500):
        line = list(rng.choice(FORMS).example)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(line) + 1)
            line[at : at + rng.randint(0, 6)] = rng.choice(["", *"\"':,[]()/{}=| \\"])
        try:
            outcomes |= {each["status"] for each in run_checks(["".join(line)], REPLY, CALLS)}
        except InputError:
            outcomes.add("refused")

    assert outcomes == {"passed", "failed", "refused"}


def test_checks_give_what_a_run_gives():
    lines = [form.example for form in FORMS]

    in_a_run = grades([], called(*CALLS, reply=REPLY), {"checks": lines})

    assert [(r["label"], r["status"], r["detail"]) for r in run_checks(lines, REPLY, CALLS)] == [
        (g.grader, g.status, g.reason) for g in in_a_run
    ]


def test_assert_checks_names_every_failure():
    with pytest.raises(AssertionError) as raised:
        assert_checks(['not: "refund"', "calls get_order", "calls cancel"], REPLY, CALLS)

    assert str(raised.value).splitlines() == [
        "2 of 3 checks did not pass:",
        '  not: "refund" -> only reply: contains "refund"',
        "  calls cancel -> did not call cancel; called get_user, get_order",
    ]


def test_calls_that_were_not_given_never_pass():
    assert not check("never calls refund", REPLY)
    assert check("never calls refund", REPLY, [])


def test_the_manual_lists_every_form():
    manual = (Path(__file__).parents[2] / "docs/checks.md").read_text(encoding="utf-8")

    assert [form.example for form in FORMS if f"`{form.example}`" not in manual] == []


@pytest.mark.parametrize("words", ["says", "never says", "must not contain", "equals"])
def test_a_text_without_quotes_is_suggested_with_them(words):
    with pytest.raises(InputError, match=f'Did you mean `{words} "Free gift"`'):
        check(f"{words} Free gift", REPLY)
