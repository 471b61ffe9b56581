"""Each kind of file, with something in it that no reader expects. It works or is refused."""

import json
import re

import pytest

MARK = '"HERE"'
LAUGHS = ", ".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
BOMBS = {
    **{f"depth {n}": '{"a":' * n + "1" + "}" * n for n in (95, 400, 930, 100_000)},
    "aliases": f"{{a0: &a0 x, {LAUGHS}}}",
    "digits": "9" * 5_000,
    "number": "9" * 30,
    "repeats": '"((a{999}){999}){999}"',
    "surrogate": '"\\ud800"',
    "nul": '"a\\u0000b"',
    "raw nul": '"a\0b"',
}
MESSAGES = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello", "tool_calls": [{"name": "f", "arguments": "HERE"}]},
]
TRACE = {"id": "t", "timestamp": "2026-01-01T00:00:00Z", "tags": [], "input": "HERE", "output": "x"}
PLAIN = {"dataset": [{"id": "a", "input": "Hi", "output": "Hello"}], "graders": ["says: Hello"]}
ON_CASES = PLAIN | {"dataset": "in.jsonl"}
# The evaluation, the file that it or the command reads, and the command.
INPUTS = {
    "evaluation": (PLAIN | {"vars": {"a": "HERE"}, "description": "HERE"}, None, "run e"),
    "name": (PLAIN | {"name": "HERE"}, None, "run e.yaml"),
    "path": (PLAIN | {"dataset": "HERE"}, None, "run e"),
    "grader": (PLAIN | {"graders": [{"type": "json-schema", "schema": "HERE"}]}, None, "run e"),
    "pattern": (PLAIN | {"graders": [{"type": "regex", "pattern": "HERE"}]}, None, "run e"),
    "metrics": (ON_CASES, {"id": "a", "output": "x", "metrics": {"input_tokens": "HERE"}}, "run e"),
    "dataset": (ON_CASES, {"id": "a", "input": "HERE", "output": "Hello"}, "run e"),
    "transcript": (ON_CASES, {"id": "a", "messages": MESSAGES}, "run e"),
    "recording": (
        PLAIN | {"variants": {"r": {"recorded": "in.jsonl"}}},
        {"id": "a", "messages": MESSAGES},
        "run e",
    ),
    "labels": (
        PLAIN,
        {"id": "a", "label": "good", "note": "HERE"},
        "calibrate e --labels in.jsonl",
    ),
    "traces": (PLAIN, TRACE, "traces import in.jsonl --out drafts.jsonl"),
    "baseline": (PLAIN, {"format": "HERE"}, "import-baseline in.jsonl"),
}


@pytest.mark.parametrize("bomb", BOMBS)
@pytest.mark.parametrize("kind", INPUTS)
def test_it_works_or_is_refused(project, kind, bomb):
    evaluation, row, command = INPUTS[kind]
    project.write("e.yaml", json.dumps(evaluation).replace(MARK, BOMBS[bomb]))
    project.write("in.jsonl", json.dumps(row).replace(MARK, BOMBS[bomb]))
    if kind == "labels":
        project("run", "e")

    output = project(*command.split())

    assert output.code != 2 or re.search(r"e\.yaml|in\.jsonl|Cannot read 999", output.err)
    assert len(output.err) < 20_000
    if output.code != 2 and command.startswith("run"):
        assert project("show", "last", "a").code == 0
        assert project("export", "last", "out.html").code == 0
        assert project("export", "last", "out.json").code == 0


@pytest.mark.parametrize(
    "command",
    [
        "run TEXT",
        "run shop --tag TEXT",
        "show TEXT",
        "show last TEXT",
        "report TEXT",
        "sql TEXT",
        "matrix last --tag TEXT",
        "review last:old c0 --note TEXT",
        "promote last --reason TEXT",
        "test shop --note TEXT",
    ],
)
def test_an_argument_that_is_no_text_is_taken_or_refused(shop, command):
    output = shop(*command.replace("TEXT", "a\udcff").split(), "--json")

    assert output.json is not None
    assert shop("runs").code == 0


def test_an_emoji_as_json_escapes_it_is_no_lone_surrogate(project):
    text = "Hello 😀 \\ud83d\\ude00"
    project.write("e.json", json.dumps({"dataset": [{"output": text}], "graders": ["says: 😀"]}))

    assert project("run", "e.json").code == 0
    assert project.sql("select output from trials") == [{"output": text}]


def test_a_prompt_file_past_the_limit_is_refused(project):
    with (project.root / "prompt.md").open("wb") as file:
        file.truncate(10**9)  # a hole, which takes no room
    project.write(
        "e.yaml", PLAIN | {"variants": {"v": {"python": "a.py:b", "system_file": "prompt.md"}}}
    )

    assert "prompt.md is over the limit" in project("run", "e").err
