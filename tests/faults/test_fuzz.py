"""Mangled input may be refused, but only with one of our own errors.

Set EVALAKE_FUZZ_ROUNDS for a longer search.
"""

import copy
import json
import os
import random
from contextlib import suppress

import pytest

import evalake
from evalake.datasets import DatasetSpec, load_cases
from evalake.errors import EvalakeError
from evalake.graders.judges.asking import read_object
from evalake.graders.judges.verdicts import label_question, list_question, score_question
from evalake.parsing.messages import transcript_of
from evalake.parsing.templates import fill, placeholders

ROUNDS = int(os.environ.get("EVALAKE_FUZZ_ROUNDS", "200"))
PIECES = [
    *"{}[]()|\\\"'`:,.#*/-=$&!<>%@ \n\r\t\0", "{{", "}}", "${", "\ud800", "\u202e", "“", "²", "٣",
    "İ", "😀", "9" * 5_000, "(" * 3_000, "[" * 3_000, '{"a":' * 3_000, " " * 5_000, "1e999", "NaN",
    "null", " or ", " with ", "---", "```", "{99999999999}", "\\ud800", ".0",
]  # fmt: skip
VALUES = [
    None, True, 0, -1, 1.5, 10**30, 1e308, "", " ", "x", "\0", "{{", "{{x}}", "${X}", "[", "(",
    "9" * 5_000, "a/" * 3_000, "../..", "~nobody/x", [], [None], [[]], ["x"], [{}], {}, {"": ""},
    {"type": None}, {"type": []}, {"a": {"b": []}},
]  # fmt: skip


def mangle_text(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(text))
        end = start + chance.choice([0, 0, 1, 5])
        text = text[:start] + chance.choice([*PIECES, "", text[start:]]) + text[end:]
    return text


def mangle(value, chance):
    """Swap, drop or garble one value somewhere inside."""
    if isinstance(value, dict | list) and value and chance.random() < 0.93:
        value = copy.copy(value)
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if chance.random() < 0.07:
            del value[key]
        else:
            value[key] = mangle(value[key], chance)
        return value
    if isinstance(value, str) and chance.random() < 0.4:
        return mangle_text(value, chance)
    return chance.choice(VALUES)


def fuzz(read, samples, change, allowed=EvalakeError):
    for sample in samples:
        read(sample)
    chance, crashes = random.Random(1), {}
    for _ in range(ROUNDS):
        given = change(chance.choice(samples), chance)
        try:
            with suppress(allowed):
                read(given)
        except Exception as error:
            frame = error.__traceback__
            while (
                frame.tb_next and "site-packages" not in frame.tb_next.tb_frame.f_code.co_filename
            ):
                frame = frame.tb_next
            place = f"{frame.tb_frame.f_code.co_filename[-40:]}:{frame.tb_lineno}"
            crashes[place] = f"{ascii(error)[:150]} from {ascii(given)[:200]}"
    assert not crashes, "\n".join(f"{place} {crash}" for place, crash in crashes.items())


def test_templates():
    fields = {"a": "x", "order": {"items": [1, {"id": 2}]}, "cell": '{"b": [1]}'}

    def read(template):
        placeholders(template)
        fill([template], fields)

    fuzz(read, ["{{a}} and {{ order.items.1.id }}", "{{cell.b.0}}", '{"k": {{a}}}'], mangle_text)


def test_checks():
    checks = [
        'says: "30 days" or "a month"', "must not mention a, b and c", 'one of: "a", "b"',
        r"matches: /order #\d+/i", 'calls get_order with id="B7", n=2', "at most 3 calls",
        'calls get_order with {"id": "B7"}', "calls in order: a, b", "never calls a", "valid JSON",
    ]  # fmt: skip
    calls = [{"name": "get_order", "arguments": {"id": "B7"}}]

    fuzz(lambda check: evalake.run_checks([check], "Order #7.", calls), checks, mangle_text)


def test_a_long_list_of_texts_with_a_slip_at_its_end_is_refused_at_once():
    # Each gap once tripled the time, so this would never end.
    with pytest.raises(EvalakeError, match="cannot read the check"):
        evalake.run_checks(["says: " + '"a" ' * 100 + "!"], "b")


def test_transcripts():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    openai = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "name": "f", "content": "ok"},
        {"role": "assistant", "content": "Done"},
    ]
    result = {"type": "tool_result", "tool_use_id": "1", "content": "no", "is_error": True}
    anthropic = [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
        },
        {"role": "user", "content": [result]},
    ]
    responses = [
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "ok"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "A"}]},
    ]

    fuzz(transcript_of, [openai, anthropic, responses], mangle)


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        (score_question("", ""), {"reasoning": "Fine.", "score": 0.9}),
        (label_question("", "", "", "label", "why", {"yes": 1}), {"why": "Fine.", "label": "yes"}),
        (
            list_question("", "", "claim", ["A"], ["yes"]),
            {"verdicts": [{"number": 1, "reason": "Fine.", "verdict": "yes"}]},
        ),
    ],
)
def test_judges_replies(question, reply):
    def change(text, chance):
        return chance.choice([mangle_text(text, chance), json.dumps(mangle(reply, chance))])

    samples = [json.dumps(reply), f"<think>Hm.</think>```json\n{json.dumps(reply)}\n```"]
    # A ValueError is what makes the judge be asked again.
    fuzz(lambda text: question.read(read_object(text)), samples, change, ValueError)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        (
            "cases.md",
            "# Cases\n\n| id | input | tags |\n|:--|---|--:|\n| a | x \\| y | t |\n| b | z | |",
        ),
        ("cases.csv", 'id,input,checks\na,"x, y",valid JSON\nb,z,"[""calls f""]"\n'),
        ("cases.jsonl", '{"id": 1, "input": "x", "tags": ["t"], "metadata": {"a": 1.5}}\n'),
        ("cases.yaml", "- &a {id: 1, input: x, tags: [t]}\n- <<: *a\n  id: !!str 2\n"),
    ],
)
def test_tables(tmp_path, name, sample):
    def read(text):
        (tmp_path / name).write_bytes(text.encode(errors="surrogatepass"))
        load_cases(DatasetSpec(path=name), tmp_path)

    fuzz(read, [sample], mangle_text)


def test_traces(tmp_path):
    call = {"type": "tool_call", "id": "1", "name": "f", "arguments": {"a": 1}}
    said = [{"role": "user", "parts": [{"type": "text", "content": "Hi"}]}]
    replied = [{"role": "assistant", "parts": [call]}]
    step = {"traceId": "a", "startTime": "2026-03-01T10:00:00Z", "endTime": "2026-03-01T10:00:02Z"}
    langfuse = {
        "id": "a", "timestamp": "2026-03-01", "tags": ["t"], "input": "Hi", "output": "Done",
        "scores": [{"name": "ok", "value": 0.2, "dataType": "NUMERIC"}],
        "observations": [
            step | {"id": "1", "type": "GENERATION", "input": said, "output": replied,
                    "usageDetails": {"input": 1}, "costDetails": {"total": 0.1}},
            step | {"id": "2", "type": "TOOL", "name": "f", "parentObservationId": "1"},
            step | {"id": "3", "type": "RETRIEVER", "output": [{"id": "d", "text": "A"}]},
        ],
    }  # fmt: skip
    attributes = [
        {"key": "gen_ai.operation.name", "value": {"stringValue": "chat"}},
        {"key": "gen_ai.input.messages", "value": {"stringValue": json.dumps(said)}},
        {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "1"}},
        {"key": "gen_ai.completion.0.content", "value": {"arrayValue": {"values": [{"a": 1}]}}},
    ]
    span = {
        "traceId": "ab", "spanId": "01", "startTimeUnixNano": "1", "attributes": attributes,
        "events": [{"name": "gen_ai.choice", "attributes": attributes}], "status": {"code": 2},
    }  # fmt: skip

    def read(document):
        (tmp_path / "traces.json").write_text(json.dumps(document))
        for kind in ("cases", "transcripts"):
            evalake.import_traces(tmp_path / "traces.json", kind=kind)

    fuzz(read, [langfuse, {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}], mangle)


def test_settings(project):
    project.write("prompt.md", "Be brief.")
    project.write("bot.py", "def reply(text): return text")
    project.write("answers.jsonl", [{"id": "a", "output": "x"}])
    project.write("cases.jsonl", [{"id": "a", "input": "x"}])
    url = "http://127.0.0.1:9"  # never called: this is a dry run
    model = {"model": "openai/m", "base_url": url, "api_key": "k", "params": {"seed": 1}}
    case = {
        "id": "a", "input": "x", "tags": ["t"], "checks": ["valid JSON"], "contexts": ["c"],
        "expected_tool_calls": [{"name": "f", "arguments": {}}], "follow_ups": ["y"],
    }  # fmt: skip
    settings = {
        "name": "e",
        "dataset": [case],
        "prompt": "{{input}}",
        "trials": 2,
        "variants": {
            "m": model | {"system_file": "prompt.md", "price": {"input": 1}},
            "e": {"endpoint": {"url": url, "headers": {"a": "b"}, "contexts_path": "a.b"}},
            "p": {"python": "bot.py:reply"},
            "r": {"recorded": "answers.jsonl"},
        },
        "production": "m",
        "judge": model | {"model": "openai/j"},
        "graders": [
            {"type": "regex", "pattern": "a+", "extract": "(.*)", "name": "r"},
            {"type": "contains", "expected": "{{input}}", "path": "a[0]"},
            {"type": "json-schema", "schema": {"type": "object"}},
            {"type": "llm-judge", "criteria": "Polite.", "threshold": 0.7},
        ],
        "gate": {"min_score": 0.8, "stages": {"smoke": {"tags": ["t"]}}},
        "schedule": "0 2 * * *",
        "tool_kinds": {"f": "read"},
        "tool_error_pattern": "^Error",
        "environments": {"staging": {"region": "eu"}},
    }
    short = {"model": {"provider": "openai", "name": "m"}, "dataset": {"path": "cases.jsonl"}}

    def read(given):
        project.write("e.yaml", json.dumps(given))
        evalake.dry_run("e.yaml")

    fuzz(read, [settings, settings, settings, short | {"evaluators": ["valid JSON"]}], mangle)
