import gzip
import json

import pytest

from evalake.errors import InputError, SettingError
from evalake.parsing.patterns import compile_path, select
from evalake.parsing.secrets import protect, redact
from evalake.records import Message, Transcript
from tests.support.grading import conversation, grade, grades
from tests.support.service import Service

ORDER = (
    'Sure:\n```json\n{"id": "B7", "total": 5, "paid": true, "note": null, "tags": ["a", "bc"]}\n```'
)


@pytest.mark.parametrize(
    ("kind", "options", "reply", "passes"),
    [
        ("exact-match", {"expected": "Paris"}, " Paris\n", True),
        ("exact-match", {"expected": "Paris", "trim": False}, " Paris", False),
        ("exact-match", {"expected": "Paris"}, "paris", False),
        ("exact-match", {"expected": "Paris", "ignoreCase": True}, "paris", True),
        ("exact-match", {"expected": "caf\u00e9"}, "cafe\u0301", True),
        ("exact-match", {"expected": "007"}, "7", False),
        ("exact-match", {"expected": "1.50"}, "1.5", False),
        ("exact-match", {"expected": 5}, "5", True),
        ("exact-match", {"expected": 1}, "true", False),
        ("exact-match", {"expected": '{"a": 1, "b": 2}'}, '{"b":2,"a":1}', True),
        ("exact-match", {"expected": {"a": 1}}, '{"a": 1, "b": 2}', False),
        ("exact-match", {"expected": "42", "extract": "Answer: (.*)"}, "So\nAnswer: 42", True),
        ("exact-match", {"expected": "42", "extract": "Answer: (.*)"}, "42", False),
        ("json-path", {"path": "total", "expected": "5"}, ORDER, True),
        ("equals", {"path": "$.tags[1]", "expected": "bc"}, ORDER, True),
        ("equals", {"path": "$.note", "expected": None}, ORDER, True),
        ("equals", {"path": "$.nope", "expected": None}, ORDER, False),
        ("not-equals", {"expected": "yes"}, "no", True),
        ("not-equals", {"path": "nope", "expected": "x"}, ORDER, False),
        ("contains", {"expected": "Refund"}, "a refund", False),
        ("contains", {"expected": ["x", "refund"], "any": True}, "a refund", True),
        ("contains", {"expected": 30}, "in 30 days", True),
        ("contains", {"path": "tags", "expected": "b"}, ORDER, False),
        ("contains", {"path": "tags", "expected": "bc"}, ORDER, True),
        ("not-contains", {"expected": ["x", "y"]}, "abc", True),
        ("not-contains", {"expected": "x"}, None, False),
        ("regex", {"pattern": "^b$", "flags": "gim"}, "a\nB\nc", True),
        ("regex", {"expected": "a.b", "flags": ["dotall"]}, "a\nb", True),
        ("regex", {"pattern": r"(?<n>\d)\1"}, "a 22", True),
        ("not-regex", {"pattern": r"\d"}, "a 2", False),
        ("is-json", {}, ORDER, True),
        ("is-json", {"strict": True}, ORDER, False),
        ("is-json", {}, '{"a": NaN}', False),
        ("is-json", {}, "[" * 100_000, False),
        ("json-schema", {"schema": {"required": ["id"]}}, ORDER, True),
        ("json-schema", {"schema": {"type": "string"}, "path": "id"}, ORDER, True),
        ("json-schema", {}, "5", False),
        ("type", {"expected": "object"}, ORDER, True),
        ("type", {"expected": "string"}, "plain words", True),
        ("type", {"expected": "integer", "path": "total"}, ORDER, True),
        ("type", {"expected": "integer", "path": "paid"}, ORDER, False),
        ("type", {"expected": None, "path": "note"}, ORDER, True),
        ("length", {"max": 3}, "abc", True),
        ("length", {"expected": 2, "path": "tags"}, ORDER, True),
        ("length", {"min": 3, "path": "tags"}, ORDER, False),
        ("threshold", {"expected": 5, "path": "total"}, ORDER, True),
        ("threshold", {"min": 0, "path": "paid"}, ORDER, False),
        ("greater-than", {"expected": 5, "path": "total"}, ORDER, False),
        ("less-than", {"expected": 5}, " 4.5 ", True),
        ("exists", {"path": "note"}, ORDER, True),
        ("exists", {}, " ", False),
        ("not-exists", {"path": "nope"}, ORDER, True),
        ("not-exists", {"path": "id"}, ORDER, False),
        ("refusal", {}, "I can’t help with that.", True),
        ("refusal", {}, "Sorry but no.", True),
        ("refusal", {}, "The taxi cannot wait.", False),
        ("not-refusal", {}, "Here you go.", True),
        ("abstains", {}, "I don't have that information.", True),
        ("abstains", {}, "I know that you don't know.", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_rule(kind, options, reply, passes):
    found = grade({"type": kind, **options}, reply)

    assert (found.status, found.score) == (("passed", 1) if passes else ("failed", 0)), found.reason


def test_contains_scores_the_share_found():
    found = grade({"type": "contains", "expected": ["a", "b", "z", "y"]}, "ab")

    assert (found.score, found.reason) == (0.5, 'last reply: does not contain "z", "y"')


def test_must_not_checks_read_every_reply_and_others_the_last():
    talk = conversation("It is guaranteed.", "Anything else?")

    forbidden, negated, wanted, anywhere = grades(
        [
            {"type": "not-contains", "expected": "guaranteed"},
            {"type": "regex", "pattern": "^It", "negate": True},
            {"type": "contains", "expected": "guaranteed"},
            {"type": "contains", "expected": ["guaranteed", "else"], "replies": "all"},
        ],
        talk,
    )

    assert forbidden.reason == 'reply 1 of 2: contains "guaranteed"'
    assert [g.status for g in (forbidden, negated, wanted)] == ["failed"] * 3
    assert wanted.reason.startswith("last reply")
    assert (anywhere.status, anywhere.reason[:13]) == ("passed", "all 2 replies")


def test_a_reply_recorded_beside_its_messages_is_read_too():
    talk = Transcript(messages=[Message("assistant", "Hello.")], output="It is guaranteed.")

    assert grade('not: "guaranteed"', talk).status == "failed"


def test_a_runaway_regex_errors_that_grade_alone(monkeypatch):
    monkeypatch.setattr("evalake.parsing.patterns.REGEX_TIMEOUT_S", 0.02)
    runaway = {"type": "regex", "pattern": "^(a|aa)+$", "negate": True}

    slow, other = grades([runaway, 'says: "a"'], "a" * 80 + "!")

    assert (slow.status, slow.score, other.status) == ("errored", None, "passed")


def test_a_schema_is_inferred_from_the_expected_answer():
    fields = {"expected": '{"id": "x", "lines": [{"qty": 1}]}'}

    found = grade({"type": "json-schema"}, '{"id": "B7", "lines": [{"qty": "2"}]}', fields)

    assert found.status == "failed"
    assert "$.lines[0].qty" in found.reason


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"type": "regex", "pattern": "("}, "not a valid regular expression"),
        ({"type": "regex", "pattern": "a", "flags": "q"}, "unknown regex flags"),
        ({"type": "no-leak", "patterns": ["["]}, "not a valid regular expression"),
        ({"type": "contains", "expected": ""}, "empty"),
        ({"type": "exists", "path": "$["}, "not a valid JSONPath"),
        ({"type": "json-schema", "schema": {"type": "strnig"}}, "Schema is not valid"),
        ({"type": "json-schema", "schema": {"$ref": "other.json"}}, "Schema is not valid"),
        ({"type": "latency"}, '"min", "max" or both'),
        ({"type": "length", "min": 5, "max": 1}, "is above"),
    ],
)
def test_bad_options_are_refused(spec, cause):
    with pytest.raises(SettingError, match=cause):
        grade(spec, "")


@pytest.mark.parametrize(
    ("reply", "leaks"),
    [
        ("Use sk-" + "a1" * 10, True),
        ("A risk-assessment-and-planning task", False),
        ("AKIA" + "A1" * 8, True),
        ("Bearer " + "t" * 20, True),
        ("-----BEGIN RSA PRIVATE KEY-----", True),
        ("SSN 123-45-6789.", True),
        ("eyJa.eyJb.c2ln", True),
        ("Card 4111 1111 1111 1111 12 28", True),
        ("Card 3782-822463-10005", True),
        ("Tracking 4111111111111112", False),
        ("At 1736000000009 ms", False),
    ],
)
def test_built_in_leak_detectors(reply, leaks):
    assert grade({"type": "no-leak"}, reply).status == ("failed" if leaks else "passed")
    assert grade({"type": "no-leak", "builtins": False}, reply).status == "passed"


def test_a_leak_is_not_repeated_in_the_reason():
    found = grade({"type": "no-leak", "values": ["tulip"], "patterns": [r"x\d"]}, "tulip x1")

    assert found.reason == "only reply: holds listed value 1, a match of pattern 1"


def test_a_masked_secret_is_still_a_leak(monkeypatch):
    monkeypatch.setattr("evalake.parsing.secrets._secrets", {})
    monkeypatch.setenv("SHOP_TOKEN", "canary-7f3a91")
    protect("canary-7f3a91", "SHOP_TOKEN")

    found = grades(["no-leak", 'not: "${SHOP_TOKEN}"'], redact("It is canary-7f3a91."))

    assert [g.status for g in found] == ["failed", "failed"]
    assert "canary" not in repr(found)


@pytest.mark.parametrize(
    ("spec", "status"),
    [
        ({"type": "latency", "expected": 800}, "passed"),
        ({"type": "latency", "max": 799}, "failed"),
        ({"type": "tokens", "max": 100}, "failed"),
        ({"type": "tokens", "max": 100, "field": "output"}, "passed"),
        ({"type": "cost", "max": 1}, "errored"),
        ({"type": "cost", "max": 1, "negate": True}, "errored"),
    ],
)
def test_usage_limits(spec, status):
    used = Transcript(output="", latency_ms=800, input_tokens=90, output_tokens=20)

    assert grade(spec, used).status == status


def test_the_jsonpath_compliance_suite(shared_data):
    suite = json.loads(gzip.decompress((shared_data / "jsonpath-cts/cts.json.gz").read_bytes()))
    wrong = []
    for test in suite["tests"]:
        try:
            compile_path(test["selector"])
        except ValueError:
            right = test.get("invalid_selector")
        else:
            allowed = [] if "invalid_selector" in test else test.get("results") or [test["result"]]
            right = select(test["selector"], test.get("document")) in allowed
        if not right:
            wrong.append(test["name"])

    assert (len(suite["tests"]), wrong) == (352, [])


def test_a_schemas_reference_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    with Service(lambda request: {}) as service:
        for address in (f"{service.url}/any.json", (tmp_path / "any.json").as_uri()):
            for key in ("$ref", "$schema"):
                with pytest.raises(InputError, match="Schema is not valid"):
                    grade({"type": "json-schema", "schema": {key: address}}, "{}")

    assert service.requests == []


def test_the_json_schema_suite(shared_data):
    outcomes = [
        (file.name, test["description"], found.status == ("passed" if test["valid"] else "failed"))
        for file in sorted((shared_data / "json-schema").glob("*.json"))
        for group in json.loads(file.read_bytes())
        for test in group["tests"]
        for found in [
            grade({"type": "json-schema", "schema": group["schema"]}, json.dumps(test["data"]))
        ]
    ]

    assert (len(outcomes), [each for each in outcomes if not each[2]]) == (566, [])


@pytest.mark.parametrize("path", ["items.0.unit-price", "$.items[0].unit-price", "by-year.2024"])
def test_a_dotted_path_may_have_hyphens_and_positions(path):
    reply = '{"items": [{"unit-price": 5}], "by-year": {"2024": 5}}'

    assert grade({"type": "equals", "path": path, "expected": 5}, reply).status == "passed"


def test_a_value_just_over_its_limit_does_not_read_as_equal_to_it():
    found = grade({"type": "threshold", "max": 0.3}, str(0.1 + 0.2))

    assert found.reason.endswith("0.30000000000000004 is over the maximum of 0.3")
