import csv
import json
import re
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from evalake.api.common import open_store
from evalake.api.comparisons import matrix
from evalake.api.exports import export_matrix, export_run
from evalake.cli.main import invoke
from evalake.errors import InputError
from evalake.records import Grade, Message, Run, ToolCall, now
from evalake.storage.writer import RunWriter
from tests.support.stored import TIMEOUT, answer, grade, store_run

MARKUP = '</script><!--<script><img src=x onerror="document.title=1"> | @team \x00\x1b'


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(workspace):
    talk = [Message("user", "Cancel it"), Message("assistant", "Which?"), Message("user", "B7")]
    tools = [ToolCall("cancel_order", {"id": "B7"}, error="too late")]
    old = {"late": answer(1, output="Refunded."), "=sum": 1, "slow": 1, "odd": 1}
    new = {
        "late": answer(grade(0.25, "tone", "judge", MARKUP), output=MARKUP),
        "=sum": answer(0.75, output="=2*21", messages=talk, tool_calls=tools, latency_ms=1500),
        "slow": TIMEOUT,
        "odd": answer(Grade("skipped", None, "no contexts", grader="similarity")),
    }
    cases = {"late": {"tags": ("refunds", "<b>"), "title": MARKUP}}
    return store_run(None, {"v1": old, "v2": new}, cases=cases, warnings=["The judge is lenient."])


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_matrix_is_saved_as_filtered_and_sorted_whatever_the_page(run):
    options = ["--baseline", "last:v1", "--filter", "regressed", "--sort", "delta", "--limit", "1"]

    for suffix in ("csv", "json", "md"):
        assert invoke(["matrix", "last", *options, "--export", f"out/matrix.{suffix}"]) == 0

    rows = read_csv(Path("out/matrix.csv"))
    assert [(r["case_id"], r["v2 label"], r["v2 score"], r["v2 change"]) for r in rows] == [
        ("late", "fail", "0.25", "regressed"),
        ("'=sum", "pass", "0.75", "regressed"),
    ]
    document = json.loads(Path("out/matrix.json").read_text("utf-8"))
    assert [row["cells"][1]["delta"] for row in document["rows"]] == [-0.75, -0.25]
    page = Path("out/matrix.md").read_text("utf-8")
    assert "✓ 0.75 ▼ -0.25" in page
    assert "Plain rule" in page


def test_json_holds_every_trial_in_full(run):
    document = json.loads(export_run("last:v2", "run.json").read_text("utf-8"))

    late, _, slow, _ = document["results"]
    assert [each["variant"] for each in document["summary"]["variants"]] == ["v2"]
    assert late["trials"][0]["transcript"]["output"] == MARKUP
    assert late["trials"][0]["grades"][0]["source"] == "judge"
    assert (slow["label"], slow["score"]) == ("errored", None)


def test_json_lines_hold_the_same_results(run):
    document = json.loads(export_run(run, "run.json").read_bytes())
    lines = export_run(run, "run.jsonl").read_bytes().splitlines()

    assert [json.loads(line) for line in lines] == document["results"]


def test_csv_has_a_row_per_result_and_no_formula(run):
    rows = {(row["case_id"], row["variant"]): row for row in read_csv(export_run(run, "run.CSV"))}

    assert len(rows) == 8
    assert rows["'=sum", "v2"]["output"] == "'=2*21"
    assert rows["late", "v2"]["grades"].startswith("tone (AI judge) failed")
    assert (rows["slow", "v2"]["score"], rows["slow", "v2"]["label"]) == ("", "errored")


def test_junit_tells_failures_from_errors(run):
    root = ElementTree.parse(export_run("last", "junit.xml")).getroot()

    cases = {case.get("name"): case for case in root.iter("testcase")}
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == [*"8111"]
    assert len(cases) == 8
    assert cases["late [v2]"].find("failure").get("message").startswith("tone (AI judge) failed")
    assert cases["slow [v2]"].find("error").get("message") == "timed out after 60 s"
    assert (cases["=sum [v2]"].get("time"), cases["=sum [v2]"].get("classname")) == (
        "1.500",
        "support.v2",
    )


def test_markdown_shows_warnings_judges_and_coverage_and_no_markup(run):
    page = export_run("last", "report.md").read_text("utf-8")

    for expected in ("The judge is lenient.", "tone (AI judge)", "2 of 4 scored", "timed out"):
        assert expected in page
    assert not any(each in page for each in ("<", "@team", "\x00"))


def test_zip_holds_the_other_five(run):
    assert invoke(["export", "last", "all.zip"]) == 0

    with ZipFile("all.zip") as archive:
        names = ["junit.xml", "report.html", "report.json", "report.md", "results.csv"]
        assert sorted(archive.namelist()) == names
        assert archive.read("results.csv") == export_run("last", "results.csv").read_bytes()


def test_an_unknown_suffix_writes_nothing(run, capsys):
    assert invoke(["export", "last", "report.pdf"]) == 2
    assert ".html, .json, .jsonl, .xml, .md, .csv, .zip" in capsys.readouterr().err
    assert not Path("report.pdf").exists()


def test_a_run_with_no_results_is_not_exported_as_an_empty_pass():
    linked = Run(run_id="run-1", evaluation="e", kind="diagnosis", started_at=now())
    with RunWriter(open_store(None), linked) as writer:
        writer.commit()

    with pytest.raises(InputError, match="no results"):
        export_run("run-1", "junit.xml")


def test_a_big_run_is_never_held_in_memory_at_once():
    export_run(store_run(None, {"v1": {"a": 1}}), "imports.zip")
    long = answer(0, output="word " * 2_000)
    store_run(None, {"v1": {f"c{n}": long for n in range(4_000)}})

    tracemalloc.start()
    size = export_run("last", "run.json").stat().st_size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert size > 40_000_000 > 2 * peak
    assert "more characters]" in export_run("last", "run.html").read_text("utf-8")


@pytest.fixture
def page(browser):
    with browser.new_context() as window:
        yield window.new_page()


def test_the_page_filters_sorts_and_opens_a_cell_beside_its_baseline(run, page):
    problems, requests = [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    address = export_matrix(matrix(baseline="last:v1"), "matrix.html").absolute().as_uri()

    def shown():
        return [text.split()[0] for text in page.locator("#grid tbody th").all_inner_texts()]

    page.goto(address)
    assert shown() == ["=sum", "late", "odd", "slow"]
    for sort in ("score", "highest", "delta", "gain", "failures"):
        page.select_option("#sort", sort)
        assert shown() == matrix(baseline="last:v1", sort=sort).rows["case_id"].to_list()
    page.click("[data-column='1']")
    page.click("[data-column='1']")
    assert shown() == ["=sum", "late", "odd", "slow"]
    page.click("#filters >> text=regressed")
    assert shown() == ["=sum", "late"]
    page.click("#grid td.regressed button")
    assert 'cancel_order\n{"id":"B7"} → error: too late' in page.inner_text("#cell")
    page.keyboard.press("Escape")
    page.select_option("#tag", "<b>")
    page.click("#grid td.regressed button")

    cell = page.inner_text("#cell")
    for expected in ("Question late", MARKUP[:40], "AI judge", "Baseline: v1", "Refunded."):
        assert expected in cell
    assert page.locator("img").count() == 0
    assert (problems, requests) == ([], [address])


@pytest.mark.parametrize("variants", [2, 10])
def test_the_page_shows_a_long_title_whole(page, variants):
    cases = {"late": {"title": "A late parcel is refunded in full. " * 4, "tags": ("refunds",)}}
    store_run(None, {f"v{n}": {"late": 1} for n in range(variants)}, cases=cases)

    page.goto(export_run("last", "run.html").absolute().as_uri())

    subtitle = page.locator("#grid tbody th small")
    assert subtitle.inner_text().endswith("refunds")
    assert subtitle.evaluate("text => text.scrollWidth <= text.clientWidth")


def test_show_puts_a_tool_call_before_the_reply_that_followed_it(capsys):
    talk = [Message("user", "Cancel it"), Message("assistant", "Which?"), Message("user", "B7")]
    talk.append(Message("assistant", "Done."))
    calls = [ToolCall("list_orders"), ToolCall("cancel_order", reply=1)]
    store_run(None, {"v1": {"a": answer(1, output="Done.", messages=talk, tool_calls=calls)}})

    assert invoke(["show", "last", "a"]) == 0

    steps = re.findall(r"^  (user|tool call|assistant):", capsys.readouterr().out, re.MULTILINE)
    assert steps == ["user", "tool call", "assistant"] * 2


def test_a_check_per_case_does_not_bury_the_shared_graders():
    store_run(None, {"v1": {f"c{n}": answer(grade(1, f"own {n}"), 1) for n in range(60)}})

    page = export_run("last", "report.md").read_text("utf-8")

    assert page.index("| similarity |") < page.index("| own 0 |") < page.index("50 most used")
