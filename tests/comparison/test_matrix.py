import random
import re

import pytest

from evalake.api.comparisons import matrix
from evalake.cli.main import invoke
from evalake.errors import InputError
from tests.support.stored import TIMEOUT, run_json, store_run


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def runs(workspace):
    cases = {"c1": {"tags": ("billing",)}, "C2": {"tags": ("billing", "edge"), "title": "Late (1"}}
    store_run(None, {"v1": {"c10": 1, "C2": 0.2, "c1": 1, "c3": 1, "gone": 1}}, cases=cases)
    after = {
        "v1": {"c10": 0.8, "C2": 0.6, "c1": 0, "c3": TIMEOUT, "added": [1, 1, 0]},
        "v2": {"c10": 1, "C2": 0.2, "c1": 0.1, "c3": TIMEOUT, "added": 1},
    }
    store_run(None, after, cases=cases)


def ids(**view):
    return matrix("last", baseline="run-1", **view).rows["case_id"].to_list()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("all", ["added", "c1", "C2", "c3", "c10", "gone"]),
        ("failed", ["c1", "C2"]),
        ("errored", ["c3"]),
        ("flaky", ["added"]),
        ("regressed", ["c1", "c10"]),
        ("improved", ["C2"]),
        ("missing", ["gone"]),
        ("new", ["added"]),
        ("new_failure", []),
    ],
)
def test_each_filter_counts_what_it_shows(runs, name, expected):
    assert ids(filter=name) == expected
    assert matrix("last", baseline="run-1", limit=1).counts[name] == len(expected)


def test_counts_respect_the_tag_and_the_search(runs):
    tagged = matrix("last", baseline="run-1", tag="billing", filter="regressed")

    assert (tagged.counts["all"], tagged.counts["regressed"], tagged.total) == (2, 1, 1)
    assert tagged.tags == {"billing": 2, "edge": 1}
    assert ids(search="C1") == ["c1", "c10"]
    assert ids(search="late (") == ["C2"]
    assert matrix("last", search="nothing").to_json()["rows"] == []


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        ({"sort": "case", "descending": True}, "gone c10 c3 C2 c1 added"),
        ({"sort": "score"}, "c1 C2 added c10 c3 gone"),
        ({"sort": "score", "descending": True}, "c10 added C2 c1 c3 gone"),
        ({"sort": "score", "column": "v2"}, "c1 C2 added c10 c3 gone"),
        ({"sort": "highest"}, "added c10 C2 c1 c3 gone"),
        ({"sort": "delta"}, "c1 c10 C2 added c3 gone"),
        ({"sort": "delta", "column": "v2"}, "c1 C2 c10 added c3 gone"),
        ({"sort": "gain"}, "C2 c10 c1 added c3 gone"),
        ({"sort": "failures"}, "c1 C2 added c3 c10 gone"),
        ({"sort": "score", "offset": 1, "limit": 2}, "C2 added"),
        ({"offset": 99}, ""),
    ],
)
def test_sorts_put_cases_without_a_value_last(runs, view, expected):
    assert ids(**view) == expected.split()


def test_cases_are_in_natural_order():
    rng = random.Random(1)
    names = {"a" + "".join(rng.choices(["a", "B", "7", "10", "00", "z9"], k=5)) for _ in range(300)}
    store_run(None, {"v1": dict.fromkeys(names, 1)})

    def natural(name):
        return [int(part) if part.isdigit() else part for part in re.split(r"(\d+)", name.lower())]

    found = matrix().rows["case_id"].to_list()

    assert list(map(natural, found)) == sorted(map(natural, names))


def test_json_has_a_cell_per_column(runs, capsys):
    code, shown = run_json(capsys, "matrix", "run-1", "last", "--baseline", "run-1", "--limit", 2)

    added, c1 = shown["rows"]
    assert (code, shown["total"], shown["counts"]["all"]) == (0, 6, 6)
    assert [each["column"] for each in shown["columns"]] == ["run-1:v1", "run-2:v1", "run-2:v2"]
    assert [each["is_baseline"] for each in shown["columns"]] == [True, False, False]
    assert added["cells"][0] is None
    assert [(cell["change"], cell["delta"]) for cell in c1["cells"]] == [
        (None, None),
        ("regressed", -1),
        ("regressed", -0.9),
    ]


def test_columns_and_tags_are_summed_up(runs):
    result = matrix("last:v1", baseline="run-1", filter="missing")

    [column] = result.columns
    assert (column.passed, column.failed, column.errored, column.pass_rate) == (3, 1, 1, 0.75)
    assert (column.change.fixed, column.change.broke, column.change.paired_cases) == (1, 1, 3)
    assert column.change.score_delta == pytest.approx(-0.8 / 3)
    assert result.by_tag.select(
        "tag", "cases", "passed", "baseline_passed", "regressed"
    ).rows() == [
        ("billing", 2, 1, 1, 1),
        ("edge", 1, 1, 0, 0),
    ]


def test_runs_of_other_evaluations_line_up_by_case():
    store_run(None, {"default": {"a": 1, "b": 0}}, evaluation="old")
    store_run(None, {"default": {"b": 1}}, evaluation="new")

    rows = matrix(["old", "new", "last"]).rows

    assert rows.select("case_id", "old:default label", "new:default label").rows() == [
        ("a", "pass", None),
        ("b", "fail", "pass"),
    ]


def test_up_to_twenty_runs():
    names = [store_run(None, {"v1": {"a": 1}}).run_id for _ in range(21)]

    assert len(matrix(names[:20], baseline=names[20]).columns) == 20
    with pytest.raises(InputError, match="up to 20 runs"):
        matrix(names)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--filter", "regresed"], 'Did you mean "regressed"'),
        (["--tag", "Billing"], 'Did you mean "billing"'),
        (["--sort", "score", "--column", "v3"], 'no column "v3"'),
        (["--filter", "regressed"], "needs a baseline"),
        (["--sort", "delta"], "needs a baseline"),
        (["--baseline", "last:v9"], 'no variant "v9"'),
        (["--export", "matrix.pdf"], ".csv, .json, .md, .html"),
    ],
)
def test_bad_options_are_named(runs, capsys, options, message):
    assert invoke(["matrix", "last", *options]) == 2
    assert message in capsys.readouterr().err


def test_the_terminal_shows_signs_and_the_next_page(runs, capsys):
    invoke(["matrix", "--baseline", "run-1", "--limit", "2", "--by-tag"])

    shown = capsys.readouterr().out
    for expected in ("✗ 0.00 ▼ -1.00", "4 of 5 scored", "--offset 2", "edge", "Plain rule"):
        assert expected in shown


def test_a_run_against_itself_says_that_nothing_is_compared(runs):
    assert "nothing is compared" in matrix("last", baseline="last").warnings[0]
