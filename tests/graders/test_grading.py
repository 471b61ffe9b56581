import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

from evalake.api.graders import graders_markdown
from evalake.errors import InputError, SettingError
from evalake.graders.grading import Grading
from evalake.graders.judges.spec import JudgeSpec
from evalake.graders.text import Contains
from evalake.parsing.yaml import load_yaml
from evalake.records import Case, Transcript
from tests.support.grading import called, grade, grades


def graded(specs, rows, reply, **settings):
    cases = [Case(id=str(i), fields=row, place=f"line {i + 2}") for i, row in enumerate(rows)]
    grading = Grading(specs, base_dir=Path(), **settings)
    grading.check(cases, calls=False)
    return [grading.grade(case, Transcript(output=reply)) for case in cases]


def test_options_are_filled_from_each_case():
    specs = [
        {"type": "contains", "expected": "{{ Must Say }}"},
        {"type": "length", "max": "{{limits.chars}}"},
        {"type": "regex", "pattern": "^{{start}}"},
    ]
    rows = [
        {"must_say": ["a", "b"], "limits": {"chars": 2}, "start": "a"},
        {"must_say": '["a", "z"]', "limits": '{"chars": "1"}', "start": "b"},
        {"must_say": " ", "start": ""},
        {"must_say": []},
    ]

    found = graded(specs, rows, "ab")

    assert [{g.status for g in each} for each in found] == [
        {"passed"}, {"failed"}, {"skipped"}, {"skipped"}
    ]  # fmt: skip
    assert len({tuple(g.grader_hash for g in each) for each in found}) == 1


def test_a_list_from_a_case_joins_the_other_texts():
    spec = {"type": "not-contains", "expected": ["{{banned}}", "z"]}

    assert grade(spec, "b", {"banned": ["a", "b"]}).status == "failed"


def test_a_skip_is_never_negated_into_a_pass():
    assert grade({"type": "not-regex", "pattern": "{{p}}"}, "a", {"p": ""}).status == "skipped"


def test_data_is_never_a_template(monkeypatch):
    monkeypatch.setenv("CITY", "Oslo")
    fields = {"answer": "${CITY} {{x}}", "x": "no", "checks": ['says: "${CITY} {{x}}"']}

    found = grades(['says: "{{answer}}"', 'not: "${CITY}"'], "${CITY} {{x}}", fields)

    assert [g.status for g in found] == ["passed"] * 3
    assert grade('says: "${CITY}"', "In Oslo").status == "passed"


def test_a_case_overrides_the_environments_variables():
    rows = [{}, {"city": "Rome"}]

    found = graded(['says: "{{city}}"'], rows, "Oslo", variables={"city": "Oslo"})

    assert [each[0].status for each in found] == ["passed", "failed"]


def test_numbers_keep_their_spelling_where_text_is_meant():
    specs = load_yaml("[{type: contains, expected: 1.50}, {type: threshold, max: 1.50}]", "x")

    assert [g.status for g in grades(specs, "1.5")] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"type": "contians"}, r'\[0\].type: unknown grader "contians". Did you mean "contains"'),
        ({"type": "contains", "expcted": "a"}, r'\[0\].expcted: .* Did you mean "expected"'),
        ({"type": "contains", "expected": "{{anser}}"}, r'variable .* Did you mean "answer"'),
        ({"type": "contains", "expected": "{{answer.x}}"}, "no case has a value for"),
        ({"type": "exact-match"}, 'no case has the field "expected"'),
        ({"type": "regex"}, 'needs the option "pattern"'),
        ({"type": "length", "max": "{{answer}}"}, r"\[0\].max: Expected a whole number.*line 2"),
        ({"type": "contains", "expected": "${NOT_SET_ANYWHERE}"}, "is not set"),
        ({"type": "llm-judge", "criteria": "Polite"}, "needs a judge"),
        ({"expected": "a", "name": "b"}, 'no "type"'),
        (5, "a grader is a check"),
    ],
)
def test_mistakes_are_refused_before_any_grade(spec, message):
    with pytest.raises(SettingError, match=message):
        graded([spec], [{"answer": "many"}], "")


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("cals x", r'line 2, case "0": checks\[0\]: unknown check'),
        ({"type": "python", "code": "validate = bool"}, "a case cannot run code"),
        ({"type": "command", "command": "true"}, "a case cannot run code"),
        ({"type": "llm-judge", "criteria": "x", "judge": "openai/x"}, 'cannot set "judge"'),
    ],
)
def test_a_cases_bad_check_names_the_case(check, message):
    with pytest.raises(InputError, match=message):
        graded([], [{"checks": [check]}], "")


def test_names_do_not_depend_on_position():
    specs = [
        {"type": "contains", "expected": "a"},
        {"type": "contains", "expected": "b"},
        {"type": "contains", "expected": "b", "ignore_case": True},
        {"type": "not-regex", "pattern": "z"},
        {"type": "is-json", "name": "shape"},
        'not: "x"',
    ]

    before = [(g.grader, g.grader_hash) for g in grades(specs, "ab")]
    after = [
        (g.grader, g.grader_hash)
        for g in grades([{"type": "contains", "expected": "c"}, *specs], "ab")
    ]

    assert after[1:] == before
    assert len({name for name, _ in before}) == 6
    assert [before[i][0] for i in (0, 3, 4, 5)] == ["contains: a", "not-regex", "shape", 'not: "x"']


def test_names_are_unique_among_a_cases_own_graders():
    fields = {"checks": ['not: "x"', 'not: "x"'], "expected": {"contains": "a"}}

    found = grades(['not: "x"', {"type": "contains", "expected": "a"}], "a", fields)

    assert len({g.grader for g in found}) == len(found) == 5


def test_the_hash_follows_the_rule_and_not_its_spelling():
    def digest(spec):
        return grade(spec, "a").grader_hash

    plain = digest({"type": "contains", "expected": "a", "ignore_case": True})

    assert plain == digest(
        {"Type": "Contains", "ignoreCase": "yes", "expected": ["a"], "name": "x"}
    )
    assert plain == digest(Contains(expected="a", ignore_case=True))
    assert plain != digest({"type": "contains", "expected": "a"})
    assert plain != digest(
        {"type": "contains", "expected": "a", "ignore_case": True, "negate": True}
    )


def test_a_templated_judge_has_one_hash_that_covers_its_model():
    def hashes(model):
        specs, rows = (
            [{"type": "llm-judge", "criteria": "{{rule}}"}],
            [{}, {"rule": "a"}, {"rule": "b"}],
        )
        return {
            each[0].grader_hash for each in graded(specs, rows, None, judge=JudgeSpec(model=model))
        }

    assert len(hashes("openai/one")) == 1
    assert hashes("openai/one") != hashes("openai/two")


def test_a_text_expected_is_graded_only_when_no_grader_is_named():
    def names(specs, **fields):
        return [(g.grader, g.status) for g in grades(specs, called(reply="paris"), fields)]

    assert names([], expected="Paris") == [("exact-match", "passed")]
    assert names(["valid JSON"], expected="Paris") == [("valid JSON", "failed")]
    assert names([], expected="Be polite", checks=["calls no tools"]) == [
        ("calls no tools", "passed")
    ]
    assert names([], expected={"goal": "Be polite"}) == []
    assert names([], expected="") == []


def test_a_broken_attempt_is_not_graded():
    assert grades(['not: "x"'], Transcript(error="timed out")) == []


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs/graders.md").read_text(encoding="utf-8")

    assert page == graders_markdown(), "Run: evalake graders --markdown > docs/graders.md"


def test_the_command_lists_graders_and_checks():
    def printed(*arguments):
        program = Path(sysconfig.get_path("scripts"), "evalake")
        return subprocess.check_output([program, "graders", *arguments], text=True)

    listed = json.loads(printed("--json"))

    assert {"contains", "llm-judge", "failure-origin"} <= {g["type"] for g in listed["graders"]}
    assert "valid JSON" in [each["example"] for each in listed["checks"]]
    assert "ignore_case" in printed("equals")


def test_an_empty_variable_leaves_the_rest_of_a_list_to_check():
    specs = [
        {"type": "not-contains", "expected": ["guaranteed", "{{banned}}"]},
        {"type": "no-leak", "values": ["{{banned}}"]},
        {"type": "contains", "expected": ["{{banned}}"]},
    ]

    found = grades(specs, "It is guaranteed: 4111 1111 1111 1111", {"banned": ""})

    assert [each.status for each in found] == ["failed", "failed", "skipped"]
