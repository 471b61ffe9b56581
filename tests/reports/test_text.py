import csv
import io
import json
import random
from html import unescape
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from evalake.errors import InputError
from evalake.reports import text
from evalake.reports.files import replacing, write_csv, write_json
from evalake.reports.junit import JUnitCase, write_junit

render = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render


def test_text_cells_never_run_as_formulas_and_numbers_stay_numbers():
    file = io.StringIO(newline="")

    write_csv(
        file, ["=name"], [["=2*21", "@total", "\t+1", " =1", "-1+2", -0.25, "-3", "a=b", None]]
    )

    assert list(csv.reader(io.StringIO(file.getvalue()))) == [
        ["'=name"],
        ["'=2*21", "'@total", "'\t+1", "' =1", "'-1+2", "-0.25", "-3", "a=b", ""],
    ]


def test_markdown_shows_any_text_as_typed():
    rng = random.Random(1)
    parts = [
        *"\\`*_[]()|~#+-=!<>&.: \na1",
        "![x](http://h/i)",
        "<img src=x>",
        "&amp;",
        "1. ",
        "---",
    ]
    for _ in range(500):
        typed = "".join(rng.choices(parts, k=rng.randint(1, 6))) + "z"
        escaped = text.markdown(typed)
        table = render(text.markdown_header("h") + text.markdown_row(escaped))
        paragraph = render(escaped).removeprefix("<p>").removesuffix("</p>\n")

        for shown in (table.partition("<td>")[2].partition("</td>")[0], paragraph):
            assert "<" not in shown
            assert unescape(shown).replace("\u2060", "") == " ".join(typed.split())


def test_markdown_mentions_and_links_nobody():
    escaped = text.markdown("@team see #12, https://example.com and late_return")

    assert not any(linked in escaped for linked in ("@team", "#12", "://"))
    assert "late_return" in escaped


def test_text_cannot_close_its_fenced_block():
    assert "<h1>" not in render(text.markdown_block("```\n# Heading\n````\n# Another"))


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (text.rate(4999 / 5000), "99.9%"),
        (text.rate(1 / 5000), "0.1%"),
        (text.rate(1), "100.0%"),
        (text.rate(None), "–"),
        (text.score_change(-0.001), "+0.00"),
        (text.points(-0.125), "-12.5"),
        (text.cost(0.00038), "$0.0004"),
        (text.cost(None), "–"),
        (text.duration(999.7), "1.0 s"),
        (text.duration(119_800), "2 min 0 s"),
        (text.cut("abcdef", 4), "abcd… [2 more characters]"),
    ],
)
def test_numbers(shown, expected):
    assert shown == expected


def test_junit_counts_its_cases_and_parses_whatever_they_say():
    cases = [
        JUnitCase("v1", "a", seconds=0.5),
        JUnitCase("v1", 'b "<&>', "failure", "two\nlines", "\x00\x1b[31m]]></failure>\ud800"),
        JUnitCase("v1", "c", "error", "timed out"),
    ]
    file = io.StringIO()

    write_junit(file, "support", {"v1": {"k": "v"}, "v2": {}}, iter(cases))

    root = ElementTree.fromstring(file.getvalue())
    assert [root.get(key) for key in ("tests", "failures", "errors", "time")] == [*"311", "0.500"]
    assert [case.get("name") for case in root.iter("testcase")] == ["a", 'b "<&>', "c"]
    assert root.find(".//failure").get("message") == "two\nlines"


@pytest.mark.parametrize("rows", [[], [{"score": float("nan")}, {"score": 1}]])
def test_streamed_json_is_valid(rows):
    file = io.StringIO()

    write_json(file, {"name": "x"}, "rows", iter(rows))

    assert json.loads(file.getvalue(), parse_constant=pytest.fail) == {
        "name": "x",
        "rows": [{"score": None}, {"score": 1}][: len(rows)],
    }


def test_a_report_that_breaks_halfway_leaves_the_old_file(tmp_path):
    path = tmp_path / "report.md"
    path.write_text("old")

    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write("half")
        raise KeyboardInterrupt

    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(InputError, match="Cannot write"), replacing(tmp_path) as file:
        file.write("a folder is in the way")
