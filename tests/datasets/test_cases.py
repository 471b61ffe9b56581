from pathlib import Path

import pytest

from evalake.datasets import DatasetSpec, load_cases
from evalake.errors import InputError


def one(record, inputs=(), **options):
    return load_cases(DatasetSpec(records=[record], **options), Path(), input_names=inputs)[0]


def test_ids_are_text():
    assert [one({"id": i, "input": "x"}).id for i in (0, 12.0, True, " a ")] == [
        "0",
        "12",
        "true",
        "a",
    ]


def test_a_repeated_id_names_both_lines(load):
    with pytest.raises(InputError, match=r'line 2: the id "12" is already used at a.jsonl, line 1'):
        load("a.jsonl", '{"id": 12}\n{"id": "12"}\n')


def test_inserting_a_row_or_editing_an_expectation_moves_no_id(load):
    (before,) = load("a.csv", "question,answer\nHi,1\n", inputs=["question"])
    _, after = load("a.csv", "Question,answer,tags\nNew,0,\nHi,2,x\n", inputs=["question"])

    assert after.id == before.id == after.fields["id"]
    assert after.content_hash != before.content_hash


def test_rows_with_the_same_input_are_numbered(load):
    first, second, third = load("a.csv", "input,expected\nHi,1\nHi,2\nHi,3\n")

    assert (second.id, third.id) == (f"{first.id}#2", f"{first.id}#3")


def test_labels_and_recorded_answers_are_not_content():
    asked = {"role": "user", "content": "Hi"}
    plain = one({"messages": [asked]})
    answered = one(
        {"messages": [asked, {"role": "assistant", "content": "Yo"}], "title": "T", "tags": "a"}
    )

    assert (answered.id, answered.content_hash) == (plain.id, plain.content_hash)
    assert one({"messages": [asked | {"content": "Bye"}]}).content_hash != plain.content_hash


def test_the_input_covers_placeholders_and_the_conversation():
    record = {"input": "Hi", "order": {"id": 1}, "note": "a"}

    def asked(**changes):
        return one(record | changes, ["order.id"]).input_hash

    assert asked(note="b") == asked()
    assert len({asked(), asked(order={"id": 2}), asked(follow_ups=["And?"])}) == 3


def test_columns_can_stand_for_the_id_and_the_expected_answer():
    record = {"Task": 7, "input": "Hi", "Best Answer": "Yo"}

    case = one(record, id_field="task", expected_field="best_answer")

    assert (case.id, case.fields["expected"]) == ("7", "Yo")
    with pytest.raises(InputError, match='Did you mean "Task"'):
        one(record, id_field="tasks")


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("tags", "billing, edge; safety", ["billing", "edge", "safety"]),
        ("tags", "['a', 'b']", ["a", "b"]),
        ("checks", 'not: "a, b"\ncalls refund', ['not: "a, b"', "calls refund"]),
        ("follow_ups", "[urgent] hello, again", ["[urgent] hello, again"]),
        ("contexts", "One text,\nwhole", ["One text,\nwhole"]),
        ("expected_tool_calls", "find, refund", [{"name": "find"}, {"name": "refund"}]),
        ("expected_tool_calls", "[]", []),
        ("tool_results", '{"find": {"ok": true}}', {"find": {"ok": True}}),
        ("customer", "Alice", "Alice"),
        ("expected", '{"contains": ["a"]}', {"contains": ["a"]}),
        ("expected", '{"intent":"refund"}', '{"intent":"refund"}'),
        ("other", '["a"]', '["a"]'),
    ],
)
def test_known_fields_are_decoded_from_cells(column, cell, value):
    assert one({"input": "x", column: cell}).fields[column] == value


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("expected_tool_calls", '[{"name": "refund"', "cannot read the JSON"),
        ("expected_tool_calls", "refund the order", "expected a list such as"),
        ("follow_ups", "[“Hi”]", "straight quotes"),
        ("tool_results", "ok", "expected a JSON object"),
        ("messages", "Hi", "expected a list of"),
    ],
)
def test_a_bad_cell_names_its_file_row_and_column(load, column, cell, cause):
    quoted = cell.replace('"', '""')

    with pytest.raises(InputError, match=f'a.csv, line 2, column "{column}": .*{cause}'):
        load("a.csv", f'input,{column}\nx,"{quoted}"\n')


def test_a_cell_of_expectations_may_spell_its_keys_as_a_jsonl_file_may(load):
    (case,) = load("a.csv", 'input,expected\nHi,"{""maxToolCalls"": 1}"\n')

    assert case.fields["expected"] == {"maxToolCalls": 1}
