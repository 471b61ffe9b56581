import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalake.api.datasets import add_case
from evalake.cli.main import invoke
from evalake.datasets import append_row
from evalake.errors import InputError

CASE = {
    "id": "007",
    "input": 'Two\r\nlines, a 27" screen; é',
    "context": ["size | S | M", "a;b"],
    "follow_ups": ["a, b", "c\nd"],
    "tags": ["a,b", "c"],
    "expected": {"contains": ["x"]},
    "expected_tool_calls": [{"name": "refund", "arguments": {"full": True, "note": None}}],
}


@pytest.mark.parametrize("name", ["new/a.jsonl", "a.csv", "a.tsv"])
def test_a_case_comes_back_as_it_was_added(load, tmp_path, name):
    append_row(tmp_path / name, CASE)
    added = append_row(tmp_path / name, CASE | {"id": "7"})

    assert [case.fields for case in load(name)] == [CASE, CASE | {"id": "7"}]
    assert added.cases == 2


def test_a_csv_keeps_its_own_layout(tmp_path):
    path = tmp_path / "a.csv"
    before = "\ufeffsep=;\r\nOur cases\r\nInput;ID\r\nHi;a".encode()
    path.write_bytes(before)

    append_row(path, {"id": "b", "input": "x;y"})
    assert path.read_bytes() == before + b'\r\n"x;y";b\r\n'

    assert append_row(path, {"id": "c", "note": "n"}).new_columns == ["note"]
    assert path.read_bytes().decode() == (
        '\ufeffsep=;\r\nOur cases\r\nInput;ID;note\r\nHi;a;\r\n"x;y";b;\r\n;c;n\r\n'
    )


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"id": 12, "input": "x"}, r'"12" is already used at .*a\.csv, line 2'),
        ({"input": "x", "tool_results": "ok"}, "expected a JSON object"),
        ({"input": [{"role": "user", "content": "Hi"}]}, r"Keep such cases in a \.jsonl"),
        ({}, "is empty"),
    ],
)
def test_a_refused_case_leaves_the_file_alone(tmp_path, record, message):
    path = tmp_path / "a.csv"
    path.write_text("id,input\n12,Hi\n")

    with pytest.raises(InputError, match=message):
        append_row(path, record)

    assert path.read_text() == "id,input\n12,Hi\n"
    assert list(tmp_path.iterdir()) == [path]


def test_writers_at_once_lose_nothing(load, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: append_row(tmp_path / "a.jsonl", {"id": i}), range(12)))

    assert sorted(int(case.id) for case in load("a.jsonl")) == list(range(12))


def test_a_workspace_keeps_datasets_inside_it(tmp_path):
    with pytest.raises(InputError, match="outside the workspace"):
        add_case("../a.jsonl", CASE, workspace=tmp_path / "workspace")


def test_add_then_show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    row = '{"id": "a", "tags": ["x"]}'

    assert invoke(["datasets", "add", "intents", "--row", row, "input=1+1=2"]) == 0
    assert invoke(["datasets", "add", "intents", "--row", row]) == 2
    capsys.readouterr()
    assert invoke(["datasets", "show", "datasets/intents.jsonl", "--json"]) == 0

    shown = json.loads(capsys.readouterr().out)
    assert shown["rows"] == [{"id": "a", "tags": ["x"], "input": "1+1=2"}]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "```\ninput\nHi\n```\n", "code fence"),
        ("a.jsonl", '```json\n{"input": "Hi"}\n```\n', "code fence"),
        ("a.jsonl", '[{"input": "Hi"}]\n', "one JSON list"),
    ],
)
def test_a_file_that_one_more_line_would_spoil_is_left_alone(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)

    with pytest.raises(InputError, match=cause):
        append_row(tmp_path / name, {"input": "Bye"})

    assert (tmp_path / name).read_text() == text


def test_no_lock_file_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))

    append_row(tmp_path / "a.jsonl", {"input": "Hi"})

    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]
