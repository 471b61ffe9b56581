import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

from evalake.api.change_tests import change_test_report, get_change_test

HOSTILE = "=1+1 <script>alert(1)</script> ``` [x](http://e.example) \x1b[2J"


@pytest.fixture
def blocked(shop):
    shop.write(cases=shop.cases(4, c1={"title": "<b>Late</b> | @all", "tags": ["returns"]}))
    shop.breaks("new", "q1", reply=HOSTILE)
    shop.breaks("new", "q2", times=1)
    for side in ("old", "new"):
        shop.breaks(side, "q3")
    return shop.test(candidate="v2")


def test_a_stored_test_is_listed_and_shown_again_verdict_first(shop, blocked):
    _, listed = shop.cli("tests", "--json")
    code, shown = shop.cli("report", "last")

    assert [(each["test_id"], each["verdict"]) for each in listed] == [(blocked.test_id, "blocked")]
    assert get_change_test("shop") == blocked
    assert code == 0 and shown.startswith("BLOCKED: 1 regression (c1), 0 allowed.")
    assert "could have been missed" in shown and "\x1b" not in shown


def test_markdown_and_html_keep_answers_as_text(blocked):
    markdown, html = (change_test_report(blocked, kind) for kind in ("markdown", "html"))

    assert markdown.startswith("# Blocked\n\n1 regression (c1), 0 allowed.")
    assert "````text\n=1+1 <script>" in markdown and "<b>" not in markdown
    assert "&lt;script&gt;alert(1)" in html and "<script>" not in html and "<b>" not in html


def test_html_opens_with_what_was_tested_and_gives_the_verdict_once(blocked):
    opening = change_test_report(blocked, "html").partition("<main>")[2].partition("<h2>")[0]
    words = re.sub("<[^>]+>", " ", opening).lower()

    assert "<h1>shop: v2" in opening
    assert (words.count("shop"), words.count("blocked")) == (1, 1)


def test_csv_has_a_row_per_case_and_no_formula(blocked):
    rows = list(csv.DictReader(io.StringIO(change_test_report(blocked, "csv"))))

    assert [row["change"] for row in rows] == ["same", "regressed", "noise", "same"]
    assert (rows[1]["production_output"], rows[1]["candidate_output"]) == ("ok", "'" + HOSTILE)


def test_junit_fails_for_the_regression_and_not_for_noise_or_old_failures(blocked):
    root = ElementTree.fromstring(change_test_report(blocked, "junit"))

    outcomes = {case.get("name"): [each.tag for each in case] for case in root.iter("testcase")}
    assert [outcomes[f"c{i}"] for i in range(4)] == [[], ["failure"], [], ["skipped"]]
    assert outcomes["rule max_regressions"] == ["failure"]


def test_every_format_can_be_written_of_a_test_that_never_ran(shop):
    shop.write()

    code, _ = shop.cli("test", "shop", "-r", "md,html,csv,junit", "--export", "out/report.json")

    assert code == 3
    assert json.loads((shop.root / "out/report.json").read_text())["verdict"] == "undecided"
    written = {path.suffix for path in (shop.root / "evalake-reports").iterdir()}
    assert written == {".md", ".html", ".csv", ".xml"}


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        (("--export", "r.pdf"), "pdf"),
        (("--param", "temperature"), "KEY=VALUE"),
        (("--candidate", "v22"), 'Did you mean "v2"'),
        (("--case", "c33"), 'Did you mean "c3"'),
        (("--system-file", "gone.md"), "gone.md"),
    ],
)
def test_bad_options_are_refused_before_any_call(shop, option, cause):
    shop.write()

    code, said = shop.cli("test", "shop", "--candidate", "v2", *option)

    assert (code, shop.calls.total()) == (2, 0) and cause in said


def test_the_diff_shows_changed_lines_parameters_and_tools(shop):
    tool = {"type": "function", "function": {"name": "refund", "description": "Pay back."}}
    shop.write(
        {
            "v1": shop.model("Be kind.\nCheck the order.", params={"temperature": 0}),
            "v2": shop.model("Be kind.\nBe quick.", params={"temperature": 1}, tools=[tool]),
        }
    )

    code, said = shop.cli("diff", "shop", "v1", "v2")

    assert code == 0
    assert "   Be kind.\n  -Check the order.\n  +Be quick." in said
    assert "params.temperature" in said and "tools.refund" in said
