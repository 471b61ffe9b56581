import asyncio
import json
import tracemalloc

import pytest

from evalake.errors import InputError
from evalake.records import Case, Context


@pytest.fixture
def recorded(make, tmp_path):
    def recorded(text, name="answers.jsonl", **context):
        (tmp_path / name).write_text(
            text if isinstance(text, str) else "\n".join(map(json.dumps, text))
        )
        return make({"recorded": name}, **context)

    return recorded


def trials(variant, case_id="a", **fields):
    case = Case(id=case_id, fields={"input": "Q", **fields})
    variant.check([case])
    return [asyncio.run(variant.answer(case, n, None)) for n in range(variant.trial_count(case, 5))]


def test_repeats_of_an_id_are_its_trials(recorded):
    variant = recorded(
        [{"id": 12, "output": "x"}, {"id": "b", "output": 4}, {"id": "12", "output": ""}]
    )

    assert [t.output for t in trials(variant, "12")] == ["x", ""]
    assert [(m.role, m.content) for m in trials(variant, "b")[0].messages] == [
        ("user", "Q"),
        ("assistant", "4"),
    ]
    assert not variant.rerunnable


def test_a_large_recording_is_not_held_in_memory(recorded):
    variant = recorded([{"id": f"c{i}", "output": f"{i} " + "x" * 100_000} for i in range(100)])
    tracemalloc.start()
    [first] = trials(variant, "c7")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert first.output.startswith("7 x") and len(first.output) == 100_002
    assert held < 3_000_000


def test_a_missing_or_failed_answer_is_errored_and_never_the_cases_own(recorded):
    variant = recorded([{"id": "a", "error": "Timed out"}, {"id": "a", "output": None}])

    failed, empty = trials(variant, output="the case's own")
    (missing,) = trials(variant, "z", output="the case's own")

    assert failed.error == "Timed out" and "no answer" in empty.error
    assert missing.error == 'answers.jsonl has no answer with the id "z"'


def test_a_spreadsheet_with_cells_of_json(recorded):
    variant = recorded(
        " ID ;Output;Tool Calls;Contexts;Metrics;Error\n"
        '007;1.50;"[{""name"": ""pay"", ""result"": ""Error: no""}]";Doc;"{""latency_ms"": 9}";\n',
        "answers.csv",
        tool_error_pattern="^Error",
    )

    (transcript,) = trials(variant, "007")

    assert (transcript.output, transcript.error, transcript.latency_ms) == ("1.50", None, 9)
    assert transcript.tool_calls[0].error == "Error: no"
    assert transcript.contexts == [Context("doc-1", "Doc")]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"case": "a", "output": "x"}], 'line 1: this answer has no "id".*id_field'),
        ([{"id": "a", "answer": "x"}], 'no "output" or "messages". Its columns are id, answer'),
        ([{"id": "a", "output": "x"}, {"id": "b", "messages": [1]}], 'line 2, column "messages"'),
    ],
)
def test_a_bad_recording_is_refused_with_its_place(recorded, rows, message):
    with pytest.raises(InputError, match=message):
        trials(recorded(rows))


def test_the_hash_is_of_the_answers_and_not_of_the_file(recorded):
    first = recorded([{"id": "a", "output": "x"}]).hash

    assert recorded("ID,output\na,x\n", "other.csv").hash == first
    assert recorded([{"id": "a", "output": "y"}]).hash != first


def test_with_no_target_the_cases_own_messages_are_graded(make):
    variant = make({})
    said = [{"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}]

    assert [t.output for t in trials(variant, messages=said)] == ["A"]
    a, b = (Case(id="a", fields={"output": output}) for output in "ab")
    assert variant.request_hash(a) != variant.request_hash(b)
    with pytest.raises(InputError, match="nothing to grade"):
        trials(variant)
