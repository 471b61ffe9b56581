import pytest

from evalake.api.common import open_store
from evalake.api.comparisons import compare
from evalake.cli.main import invoke
from evalake.errors import InputError
from evalake.records import Baseline, Grade
from tests.support.stored import TIMEOUT, answer, grade, run_json, store_run


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def two_runs(before, after):
    store_run(None, {"v1": before})
    store_run(None, {"v1": after})


def compared(capsys, *options):
    return run_json(capsys, "compare", "last", "--baseline", "run-1", *options)


def test_regressions_fail_the_comparison_and_come_worst_first(capsys):
    two_runs(
        {"slip": 1, "drop": 1, "lost": 0.5, "edge": 0.8, "fixed": 0, "gone": 1},
        {"slip": 0.9, "drop": 0.6, "lost": 0.45, "edge": 0.75, "fixed": 1, "added": 0},
    )

    code, report = compared(capsys)

    assert (code, report["passed"], report["outcome"]) == (1, False, "failed")
    once = dict.fromkeys(["improved", "same", "missing", "new"], 1)
    assert report["counts"] == {"regressed": 3, "errored": 0, **once}
    assert [each["case_id"] for each in report["regressions"]] == ["lost", "drop", "slip"]
    assert report["regressions"][0]["reason"] == "similarity: scored 0.45"
    assert (report["paired_cases"], report["delta"], report["p_value"]) == (5, 0, 1)
    assert report["interval"][0] < 0 < report["interval"][1]
    assert [report[name][0]["case_id"] for name in ("missing", "new")] == ["gone", "added"]
    assert "Plain rule" in report["rule"]


def test_a_limit_keeps_the_worst_cases(capsys):
    two_runs({"slip": 1, "lost": 1}, {"slip": 0.9, "lost": 0})

    _, report = compared(capsys, "--limit", 1)

    assert [each["case_id"] for each in report["regressions"]] == ["lost"]
    assert (report["counts"]["regressed"], report["truncated"]) == (2, True)


SKIPPED = answer(Grade("skipped", grader="similarity"))


@pytest.mark.parametrize(
    ("before", "after", "options", "code"),
    [
        ({"a": 1}, {"a": 1}, [], 0),
        ({"a": 0}, {"a": 0}, [], 0),
        ({"a": 1}, {"a": 0}, ["--max-regressions", 1], 0),
        ({"a": 1}, {"a": 0.9}, ["--threshold", 0.1], 0),
        ({"a": 1}, {"a": 1}, ["--threshold", 10], 2),
        ({"a": 1, "b": 1}, {"a": 1}, [], 0),
        ({"a": 1, "b": 1}, {"a": 1}, ["--fail-on-missing"], 1),
        ({"a": 1, "b": 1}, {"a": 1, "b": TIMEOUT}, [], 3),
        ({"a": 1, "b": TIMEOUT}, {"a": 1, "b": 0}, [], 3),
        ({"a": 1, "b": 1}, {"a": 0, "b": TIMEOUT}, [], 1),
        ({"a": 1}, {"a": 1, "b": TIMEOUT}, [], 3),
        ({"a": 1}, {"b": 1}, [], 3),
        ({"a": 1, "b": 1}, {"a": 1, "b": SKIPPED}, [], 3),
        ({"a": 1, "b": SKIPPED}, {"a": 1, "b": SKIPPED}, [], 0),
        ({"a": SKIPPED}, {"a": SKIPPED}, [], 3),
    ],
)
def test_exit_codes(capsys, before, after, options, code):
    two_runs(before, after)

    exit_code, report = compared(capsys, *options)

    assert (exit_code, report.get("passed", False)) == (code, code == 0)


def test_errors_never_make_a_run_look_better(capsys):
    two_runs(
        {f"c{n}": n % 2 for n in range(10)}, {f"c{n}": 1 if n < 3 else TIMEOUT for n in range(10)}
    )

    code = invoke(["compare", "last", "--baseline", "run-1"])

    shown = capsys.readouterr().out
    assert code == 3
    assert "3 of 10 scored" in shown
    assert "timed out after 60 s" in shown


def test_reasons_name_what_is_new_and_mark_judges():
    old, tone = grade(0, "facts"), grade(1, "tone", "judge")
    two_runs(
        {"worse": answer(old, tone), "blind": answer(grade(1, "facts"), grade(1, "tools"))},
        {
            "worse": answer(old, grade(0, "tone", "judge", "Rude.")),
            "blind": answer(grade(1, "facts"), Grade("skipped", None, "no log", grader="tools")),
        },
    )

    result = compare("last", "run-1")

    assert result.new_failures["reason"].to_list() == ["tone (AI judge): Rude."]
    assert result.errored["reason"].to_list() == ["tools: no log"]


def test_two_variants_of_one_run():
    store_run(None, {"v1": {"a": 1, "b": 1}, "v2": {"a": 0, "b": 1}, "v3": {"a": 0, "b": 0}})

    one, every = compare("last:v2", "last:v1"), compare("last", "last:v1")

    assert (one.counts["regressed"], one.delta) == (1, -0.5)
    assert [(each.variant, each.change.broke) for each in every.columns] == [("v2", 1), ("v3", 2)]
    assert (every.counts["regressed"], every.paired_cases, every.delta) == (3, 2, -0.75)


@pytest.mark.parametrize(
    "names", [("last", "support"), ("last:v2", "last"), ("last:v1", "last:v1")]
)
def test_a_run_is_not_compared_with_itself(names):
    store_run(None, {"v1": {"a": 1}, "v2": {"a": 1}})

    with pytest.raises(InputError, match="RUN:v2 --baseline RUN:v1"):
        compare(*names)


def test_columns_meet_the_same_variant_else_the_same_model_else_the_first():
    cells = {"a": 1}
    store_run(None, dict.fromkeys(["first", "kept", "old"], cells), models={"old": "m"})
    store_run(None, dict.fromkeys(["kept", "renamed", "other"], cells), models={"renamed": "m"})

    columns = compare("last", "run-1").columns

    assert [each.change.baseline_variant for each in columns] == ["kept", "old", "first"]


def test_a_saved_baseline_points_at_one_variant():
    store_run(None, {"v1": {"a": 0}, "v2": {"a": 1}})
    open_store().append(Baseline(name="main", evaluation="support", run_id="run-1", variant="v2"))
    store_run(None, {"v1": {"a": 0}})

    result = compare("support", "main")

    assert (result.columns[0].change.baseline, result.passed) == ("main:v2", False)


def test_other_graders_cases_and_environments_are_flagged():
    store_run(None, {"v1": {"a": 1}}, environment="staging")
    edited = {"a": {"content_hash": "new"}}
    store_run(None, {"v1": {"a": answer(grade(0, grader_hash="2"))}}, cases=edited)

    result = compare("last", "run-1")

    graders, cases, environment = result.warnings
    assert "(similarity)" in graders
    assert "1 case has another input" in cases
    assert "staging" in environment
    assert result.regressions["case_changed"].to_list() == [True]


def used(ms, tokens):
    return answer(1, latency_ms=ms, input_tokens=tokens, output_tokens=0)


def test_latency_and_tokens_are_reported_and_fail_only_when_a_limit_is_given(capsys):
    two_runs({"a": used(100, 100)}, {"a": used(200, 121)})

    code, report = compared(capsys)

    assert code == 0
    assert [f["metric"] for f in report["findings"]] == [
        "latency_p50_ms",
        "latency_p95_ms",
        "tokens",
    ]
    assert [each["metric"] for each in report["rises"]] == ["latency_ms", "tokens"]
    assert compared(capsys, "--max-latency-rise", 99)[0] == 1
    assert compared(capsys, "--max-latency-rise", 100)[0] == 0
    assert compared(capsys, "--max-tokens-rise", 20)[0] == 1


@pytest.mark.parametrize(
    ("before", "after"), [(used(100, 100), used(125, 120)), (used(0.1, 0), used(3, 0))]
)
def test_a_rise_of_exactly_the_limit_or_of_a_few_milliseconds_is_no_finding(before, after):
    two_runs({"a": before}, {"a": after})

    result = compare("last", "run-1")

    assert (result.findings, result.rises.height) == ([], 0)


def test_added_cases_are_no_rise_in_tokens():
    two_runs({"a": used(100, 100)}, {"a": used(100, 100), "b": used(900, 900)})

    assert compare("last", "run-1", max_tokens_rise_pct=0, max_latency_rise_pct=0).passed


def test_a_limit_that_cannot_be_checked_leaves_the_comparison_undecided():
    two_runs({"a": used(100, 100)}, {"a": 1})

    assert compare("last", "run-1", max_tokens_rise_pct=20).outcome == "undecided"


def test_a_graders_fall_is_found_when_another_grader_hides_it():
    two_runs(
        {"a": answer(grade(1, "facts"), grade(0.8, "tone"))},
        {"a": answer(grade(0.8, "facts"), grade(1, "tone"))},
    )

    by_default = compare("last", "run-1")

    assert (by_default.passed, [each.grader for each in by_default.findings]) == (True, ["facts"])
    assert compare("last", "run-1", max_score_drop=0.2).passed
    assert compare("last", "run-1", max_score_drop=0.19).outcome == "failed"


def test_the_terminal_shows_why_and_keeps_text_inert(capsys):
    store_run(None, {"v1": {"late": used(100, 10)}})
    broken = answer(grade(0, reason="[red]no refund\x1b[2J"), latency_ms=900)
    store_run(None, {"v1": {"late": broken}}, cases={"late": {"tags": ("refunds",)}})

    invoke(["compare", "last", "--baseline", "run-1"])

    shown = capsys.readouterr().out
    for expected in ("[red]no refund", "refunds", "p50 latency rose", "Plain rule", "Failed."):
        assert expected in shown
    assert "\x1b" not in shown


def test_part_of_a_suite_does_not_look_like_other_graders():
    first, second = (answer(grade(1, "expected", grader_hash=each)) for each in "12")
    two_runs({"a": first, "b": second}, {"b": second})

    assert compare("last", "run-1").warnings == []
