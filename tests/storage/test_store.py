import duckdb
import polars as pl
import pytest

import evalake
from evalake.runner import slots


@pytest.fixture
def runs(project):
    """Two runs of two cases."""
    cases = [{"id": c, "input": c, "output": "yes", "expected": "yes", "tags": ["t"]} for c in "ab"]
    project.write("e.yaml", {"dataset": cases})
    return [evalake.run("e.yaml").run_id for _ in range(2)]


def test_every_view_of_the_design_answers_in_an_empty_and_a_used_store(project, request):
    views = (
        "runs trials grades results calls cases variants tool_calls"
        " matrices baselines change_tests reviews score_trends"
    )
    assert [project.sql(f"from {view}") for view in views.split()] == [[]] * 13
    assert not (project.root / ".evalake").exists()

    request.getfixturevalue("runs")

    counts = [len(project.sql(f"from {view}")) for view in views.split()]
    assert counts == [2, 4, 4, 4, 0, 4, 2, 0, 4, 0, 0, 0, 2]


def test_plain_duckdb_and_polars_read_the_store(project, runs):
    pattern = str(project.root / ".evalake/runs/*/results-*.parquet")

    assert sorted(duckdb.sql(f"select distinct run_id from '{pattern}'").fetchall()) == sorted(
        (r,) for r in runs
    )
    assert pl.read_parquet(pattern)["tags"].to_list() == [["t"]] * 4
    assert (project.root / ".evalake/.gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    "query",
    [
        "copy (select 1) to '.evalake/x.parquet'",
        "create table t as select 1",
        "select 1; select 2",
        "from read_text('e.yaml')",
        "from read_text('.evalake/../e.yaml')",
        "set enable_external_access = true",
        "attach '.evalake/x.db'",
    ],
)
def test_sql_cannot_write_or_read_outside_the_store(project, runs, query):
    before = sorted(project.root.rglob("*"))

    assert project("sql", query).code == 2
    assert sorted(project.root.rglob("*")) == before


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_damaged_file_is_named_and_other_runs_stay_readable(project, runs, damaged):
    path = project.root / ".evalake/runs" / runs[damaged] / "results-000.parquet"
    path.write_bytes(path.read_bytes()[:100])
    whole = runs[1 - damaged]

    assert str(path) in project("show", runs[damaged], "a").err
    assert str(path) in project("sql", "from results").err
    assert project("show", whole, "a").code == 0
    assert len(project.sql(f"from results where run_id = '{whole}'")) == 2


def test_a_newer_format_is_refused(project, runs):
    (project.root / ".evalake/format").write_text("99\n")

    assert "Upgrade evalake" in project.start("runs").communicate()[1]


def test_the_store_may_live_elsewhere_under_any_name(project, tmp_path, monkeypatch, request):
    monkeypatch.setenv("EVALAKE_STORE", str(tmp_path / "Pat's [old] store"))
    request.getfixturevalue("runs")

    assert len(project.sql("from results")) == 4
    assert not (project.root / ".evalake").exists()


def test_a_run_of_many_pages_keeps_every_case_in_order(project, monkeypatch):
    monkeypatch.setattr(slots, "PAGE_TRIALS", 7)
    cases = [
        {"id": f"c{i}", "output": f"é\u2028\x00{i}", "expected": f"é\u2028\x00{i}"}
        for i in range(30)
    ]
    project.write("cases.jsonl", cases)
    project.write("e.yaml", {"dataset": "cases.jsonl"})

    result = evalake.run("e.yaml")

    assert result.run.parts["trials"] == 5
    assert result.trials["output"].to_list() == [case["output"] for case in cases]
    assert evalake.regrade("last").variants[0].passed == 30


def test_an_unknown_name_suggests_the_nearest(project, runs):
    assert 'Did you mean "last"?' in project("show", "lasr").err
    assert 'Did you mean "dataset"?' in project("show", "e:datset").err
    assert 'Did you mean "results"?' in project("sql", "from result").err


def test_sums_are_numbers_and_a_duration_can_be_selected(project, runs):
    query = "select sum(n) s, 1.5 d, interval 90 second i, 1 a, 2 a from range(4) t(n)"

    assert project.sql(query) == [{"s": 6, "d": 1.5, "i": "00:01:30", "a": 1, "a_1": 2}]
