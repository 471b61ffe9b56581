"""Python follows a value down to the end of its stack, so the limit on nesting must be ours."""

import json

import pytest

from evalake.datasets.appending import append_row
from evalake.errors import InputError
from tests.faults.test_services import nested, run_with
from tests.support.grading import grade
from tests.support.service import openai_reply

TOO_DEEP = "more than 100 levels deep"
# At 30,000 levels `json` can still read a value that msgspec cannot read back from a journal.
DEPTHS = pytest.mark.parametrize("depth", [101, 30_000, 200_000])
BUILD = "v = 1\nfor _ in range({}): v = {{'a': v}}\n"


def run_python(project, code, grader="says: x"):
    project.write("bot.py", code)
    project.write("cases.jsonl", [{"id": "c", "input": "q"}])
    variants = {"v": {"python": "bot.py:reply"}}
    project.write("e.yaml", {"dataset": "cases.jsonl", "variants": variants, "graders": [grader]})
    [summary] = project("run", "e.yaml", "--json").json["variants"]
    assert project("export", "last", "out.html").code == 0
    return summary["errored"], project("show", "last", "c").out


@DEPTHS
@pytest.mark.parametrize(
    "grader",
    [
        {"type": "is-json"},
        {"type": "is-json", "strict": True, "negate": True},
        {"type": "json-schema", "schema": {"type": "string"}},
        {"type": "type", "expected": "string"},
        {"type": "equals", "expected": {"a": 1}},
        {"type": "exists", "path": "b"},
    ],
)
def test_an_answer_past_the_limit_is_neither_a_pass_nor_a_failure(grader, depth):
    found = grade(grader, nested(depth))

    assert (found.status, TOO_DEEP in found.reason) == ("errored", True)


@pytest.mark.parametrize("text", [nested(100), json.dumps([[]] * 500), json.dumps("[" * 500)])
def test_many_brackets_are_not_too_deep(text):
    assert grade({"type": "is-json"}, text).status == "passed"


@DEPTHS
@pytest.mark.parametrize(
    ("role", "reply"),
    [
        ("app", lambda deep: f'{{"reply":"x","tool_calls":[{{"name":"f","arguments":{deep}}}]}}'),
        ("local", lambda deep: openai_reply(tool_calls=[("get_order", deep)])),
        ("local", lambda deep: f'{{"extra":{deep},' + json.dumps(openai_reply("refund"))[1:]),
        ("judge", lambda deep: openai_reply(f'{{"reasoning":"r","score":1,"more":{deep}}}')),
    ],
)
def test_a_reply_past_the_limit_errors_its_own_case(project, role, reply, depth):
    summary, shown = run_with(project, role, lambda _: reply(nested(depth)))

    assert (summary["passed"], summary["errored"]) == (2, 1)
    assert TOO_DEEP in shown
    assert project("export", "last", "out.html").code == 0


@DEPTHS
def test_a_function_that_returns_too_deep_a_value_errors(project, depth):
    returned = "{'reply': 'x', 'tool_calls': [{'name': 'f', 'arguments': v}]}"
    errored, shown = run_python(project, f"{BUILD.format(depth)}def reply(m): return {returned}")

    assert (errored, TOO_DEEP in shown) == (1, True)


def test_arguments_past_the_limit_are_not_taken_for_wrong_ones(project):
    returned = {"reply": "x", "tool_calls": [{"name": "f", "arguments": nested(2_000)}]}
    errored, shown = run_python(project, f"def reply(m): return {returned}", "calls: f with a=1")

    assert (errored, TOO_DEEP in shown) == (1, True)


@pytest.mark.parametrize("depth", [101, 10_000, 200_000])
@pytest.mark.parametrize(
    "result", ["{'passed': True, 'metadata': v}", "Grade('passed', 1.0, 'fine', details=v)"]
)
def test_a_grader_that_returns_too_deep_a_value_errors(project, result, depth):
    code = f"from evalake.records import Grade\n{BUILD.format(depth)}"
    grader = {"type": "python", "code": f"{code}def validate(output): return {result}"}
    errored, shown = run_python(project, "def reply(m): return 'x'", grader)

    assert (errored, TOO_DEEP in shown) == (1, True)


@DEPTHS
def test_a_template_past_the_limit_is_refused(project, depth):
    endpoint = {"url": "http://127.0.0.1:1/chat", "body": nested(depth)}
    project.write("cases.jsonl", [{"input": "q"}])
    project.write("e.yaml", {"dataset": "cases.jsonl", "variants": {"v": {"endpoint": endpoint}}})
    output = project("run", "e.yaml", "--dry-run")

    assert (output.code, TOO_DEEP in output.err) == (2, True)


@pytest.mark.parametrize("depth", [101, 20_000])
def test_no_case_is_added_that_would_make_the_dataset_unreadable(project, depth):
    path = project.write("cases.jsonl", [{"input": "q"}])
    before = path.read_bytes()

    with pytest.raises(InputError, match=TOO_DEEP):
        append_row(path, {"input": "r", "more": json.loads(nested(depth))})
    assert path.read_bytes() == before
