import gzip
import json
import sqlite3
from contextlib import closing
from datetime import date, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalake.datasets import DatasetSpec, load_cases, read_rows, source
from evalake.errors import InputError, SettingError
from evalake.evaluations.load import load_evaluation
from tests.support.service import Response, Service

RECORDS = [{"id": "a", "input": "Hi"}, {"id": "b", "input": "Bye"}]
LINES = "".join(f"{json.dumps(record)}\n" for record in RECORDS)


def fields(cases):
    return [case.fields for case in cases]


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps(RECORDS)),
        ("a.json", json.dumps({"name": "x", "cases": RECORDS})),
        ("a.json", "// ours\n" + json.dumps({"data": RECORDS}, indent=1)),
        ("a.json", LINES),
        ("a.jsonl", f"// ours\n\n{LINES}\n"),
        ("a.NDJSON", LINES.replace("\n", "\r\n")),
        ("a.jsonl", json.dumps(RECORDS, indent=1)),
        ("a.yaml", "records:\n- {id: a, input: Hi}\n- {ID: b, Input: Bye}\n"),
        ("a.csv", "id,input\na,Hi\nb,Bye\n"),
        ("a.tsv", "id\tinput\na\tHi\nb\tBye\n"),
        ("a.md", "|id|input|\n|-|-|\n|a|Hi|\n|b|Bye|\n"),
    ],
)
def test_every_text_format_gives_the_same_cases(load, name, text, bom, packed):
    content = (bom + text).encode()

    cases = load(f"{name}.gz", gzip.compress(content)) if packed else load(name, content)

    assert fields(cases) == RECORDS


def test_a_record_that_is_no_object_is_the_input(load):
    messages = [{"role": "user", "content": "Hi"}]

    assert load("a.json", '["Hi", "Bye"]')[1].fields["input"] == "Bye"
    assert load("a.jsonl", json.dumps(messages))[0].fields["input"] == messages


def test_records_elsewhere_in_a_document_need_their_path(load):
    text = json.dumps({"version": 1, "items": RECORDS})

    with pytest.raises(InputError, match="Set records_path: items"):
        load("a.json", text)
    with pytest.raises(InputError, match=r"matches nothing\. Its keys are: version, items"):
        load("a.json", records_path="rows")
    for path in ("items", "$.items", "$.items[*]"):
        assert fields(load("a.json", records_path=path)) == RECORDS


def test_what_python_writes_for_a_gap_or_a_cut_emoji_loads(load):
    (case,) = load("a.jsonl", json.dumps({"input": "Hi \ud83d", "expected": float("nan")}))

    assert (case.fields["input"], case.fields["expected"]) == ("Hi \ufffd", None)


def test_yaml_values_stay_as_typed(load, tmp_path):
    text = "- {input: no, expected: 1.50, zip: 007, when: 2026-03-01}"
    (tmp_path / "eval.yaml").write_text(f"prompt: Hi\nmodel: openai/x\ndataset:\n{text}")

    for (case,) in (load("a.yaml", text), load_evaluation(tmp_path / "eval.yaml").cases):
        assert list(case.fields.values())[:4] == ["no", "1.50", "007", "2026-03-01"]


def test_jsonl_streams_and_names_a_bad_line(tmp_path):
    (tmp_path / "a.jsonl").write_text(LINES + '\n{"id": "c",}\n')
    rows = read_rows(DatasetSpec(path="a.jsonl"), tmp_path)

    assert next(rows).fields == RECORDS[0]
    with pytest.raises(InputError, match=r"a\.jsonl, line 4: .*comma"):
        list(rows)


def test_offset_and_limit(load):
    cases = load("a.json", '["a", "b", "c", "d"]', offset=1, limit=2)

    assert [case.fields["input"] for case in cases] == ["b", "c"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"input":' + "[" * 101 + "]" * 101 + "}", "more than 100 levels"),
        ("a.json", "[" * 100_000, "more than 100 levels"),
        ("a.json", '{"a": {"q": 1}, "b": {"q": 2}}', "cannot tell where the records are"),
        ("a.txt", "Hi", "cannot tell its format"),
        ("a.jsonl.gz", gzip.compress(LINES.encode())[:-12], "cannot unpack"),
        ("a.xlsx", "id,input", "cannot read the workbook"),
        ("a.parquet", "id,input", "cannot read the Parquet file"),
        ("a.db", "", "needs a query"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused_by_name(load, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(name, content)


def test_a_line_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(source, "MAX_ROW_SIZE", 2 * source.MB)

    with pytest.raises(InputError, match="longer than 2 MB"):
        load("a.jsonl.gz", gzip.compress(b" " * 3 * source.MB))


def test_a_missing_file_names_the_nearest(load):
    load("cases.jsonl", LINES)

    with pytest.raises(InputError, match=r'Did you mean "cases\.jsonl"'):
        load("case.jsonl")


def test_the_setting_needs_one_source():
    with pytest.raises(SettingError, match="exactly one of path, url and records"):
        DatasetSpec.of({"path": "a.csv", "url": "http://127.0.0.1/a.csv"})


def test_parquet_values_become_plain_json(load, tmp_path):
    row = {"id": 7, "day": date(2026, 3, 1), "score": float("nan"), "tags": ["a"]}
    pl.DataFrame([row]).write_parquet(tmp_path / "a[1].parquet")

    (case,) = load("a[1].parquet")

    assert case.fields == {"id": "7", "day": "2026-03-01", "score": None, "tags": ["a"]}


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "my #1.db"
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE t (id, input)")
        db.executemany("INSERT INTO t VALUES (:id, :input)", RECORDS)
    return path


def test_a_query_with_parameters(load, database):
    query = (
        "WITH x AS (SELECT * FROM t) SELECT * FROM x WHERE id IN (SELECT value FROM json_each(?));"
    )

    assert fields(load(database.name, query=query, params=['["b"]'])) == RECORDS[1:]


@pytest.mark.parametrize(
    "query",
    ["DELETE FROM t", "SELECT 1; DROP TABLE t", "ATTACH '{}' AS o", "VACUUM INTO '{}'", "PRAGMA x"],
)
def test_a_query_can_only_read(load, database, query):
    before, other = database.read_bytes(), database.with_name("other.db")

    with pytest.raises(InputError, match="one SELECT"):
        load(database.name, query=query.format(other))

    assert database.read_bytes() == before
    assert not other.exists()


def test_a_url_is_read_by_its_suffix_or_else_its_type(tmp_path):
    replies = {"/a.csv": "\ufeffid,input\na,Hi\nb,Bye\n", "/api": {"data": RECORDS}}
    with Service(lambda request: replies[request.path.partition("?")[0]]) as service:
        for path in replies:
            cases = load_cases(DatasetSpec.of(f"{service.url}{path}?sig=private"), tmp_path)

            assert fields(cases) == RECORDS
            assert "private" not in cases[0].place


def test_a_header_is_not_sent_on_to_another_server(tmp_path):
    with (
        Service(lambda request: RECORDS) as other,
        Service(lambda request: Response(status=302, headers={"Location": other.url})) as home,
    ):
        spec = DatasetSpec(url=home.url, headers={"X-Key": "${DATA_KEY}"})
        cases = load_cases(spec, tmp_path, variables={"DATA_KEY": "dataset-key-123"})

    assert fields(cases) == RECORDS
    assert home.requests[0].headers["X-Key"] == "dataset-key-123"
    assert other.requests[0].headers["X-Key"] is None


@pytest.mark.parametrize(
    ("reply", "message"),
    [(Response("gone", 404), "HTTP 404"), ("<!DOCTYPE html>\n<p>Sign in", "is a web page")],
)
def test_an_error_page_is_no_dataset(tmp_path, reply, message):
    with Service(lambda request: reply) as service, pytest.raises(InputError, match=message):
        load_cases(DatasetSpec(url=f"{service.url}/a.csv"), tmp_path)


def test_the_openai_evals_files_load(shared_data):
    files = sorted((shared_data / "openai-evals").rglob("*.jsonl"))

    counts = [len(load_cases(DatasetSpec(path=path.name), path.parent)) for path in files]

    assert counts == [50, 10, 3, 10, 9, 183]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_json_file_may_hold_one_record_a_line(load, ending):
    cases = load("a.json", f'{{"input": "a"}}{ending}{{"input": "b"}}{ending}')

    assert [case.fields["input"] for case in cases] == ["a", "b"]


def test_a_table_made_from_joined_csv_files_gives_the_same_cases(load, tmp_path):
    names = ["\ufeffid", "input"]
    rows = [("a", "Hi"), (" ", " "), ("id", "input"), (None, None), ("b", "Bye")]
    pl.DataFrame(rows, names, orient="row").write_parquet(tmp_path / "a.parquet")
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute('create table cases ("{}", "{}")'.format(*names))
        db.executemany("insert into cases values (?, ?)", rows)

    assert fields(load("a.parquet")) == fields(load("a.db", query="select * from cases")) == RECORDS


def test_a_parquet_uuid_is_its_usual_text(load, tmp_path):
    text = "12345678-9abc-4def-8123-456789abcdef"
    ids = pa.array([bytes.fromhex(text.replace("-", ""))], pa.uuid())
    pq.write_table(pa.table({"id": ids, "input": ["Hi"], "raw": [b"Hi"]}), tmp_path / "a.parquet")

    assert fields(load("a.parquet")) == [{"id": text, "input": "Hi", "raw": "SGk="}]


def test_the_types_that_a_data_frame_chose_do_not_show(load, tmp_path):
    columns = {"id": [datetime(2026, 3, 1)], "input": [42.0], "expected": [0.1]}
    frame = pl.DataFrame(columns, schema_overrides={"expected": pl.Float32})
    frame.write_parquet(tmp_path / "a.parquet")

    [case] = load("a.parquet")

    assert json.dumps(case.fields) == '{"id": "2026-03-01", "input": 42, "expected": 0.1}'


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (pa.array([b"Hi"]), 'row 1, column "input": it holds bytes'),
        (pa.array([10**15], pa.timestamp("ms")), "cannot read the Parquet file: year"),
        (pa.array([1], pa.timestamp("ms", "+05:30")), "cannot read the Parquet file: .*time zone"),
    ],
)
def test_a_parquet_column_that_cannot_be_read_is_named(load, tmp_path, column, message):
    pq.write_table(pa.table({"input": column}), tmp_path / "a.parquet")

    with pytest.raises(InputError, match=message):
        load("a.parquet")
