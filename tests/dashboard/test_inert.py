"""Whatever an answer, a name or a tag holds, it stays text."""

import csv
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

# The address is the dashboard's own, so a page that did fetch it would reach nothing else.
MARKUP = '"><img src=/fetched.png onerror="window.ran=1"> ![x](/fetched.gif) :smile: $x^2$ **b**'
FORMULA = "=2*21"


def hostile_workspace(project):
    cases = [
        {"id": MARKUP, "title": MARKUP, "input": MARKUP, "tags": [MARKUP], "note": MARKUP},
        {"id": FORMULA, "input": "Sum?"},
    ]
    project.write("cases.jsonl", cases)
    project.write("good.jsonl", [{"id": case["id"], "output": "fine"} for case in cases])
    project.write("bad.jsonl", [{"id": case["id"], "output": case["id"]} for case in cases])
    evaluation = {
        "name": MARKUP,
        "dataset": "cases.jsonl",
        "variants": {"v1": {"recorded": "good.jsonl"}, MARKUP: {"recorded": "bad.jsonl"}},
        "production": "v1",
        "graders": [{"type": "exact-match", "expected": "fine", "name": MARKUP}],
    }
    project.write("hostile.yaml", evaluation)
    tested = project("test", "hostile.yaml", "--candidate", MARKUP, "--json")
    assert tested.code == 1, tested.err
    assert project("review", f"last:{MARKUP}", MARKUP, "--good", "--note", MARKUP).code == 0


def test_markup_stays_text_on_every_page_and_formulas_in_downloads(project, dashboard, page):
    hostile_workspace(project)
    url, asked = dashboard(project.root), []
    page.on("request", lambda request: asked.append(urlsplit(request.url).path))
    views = [
        "",
        "matrix",
        "run",
        "run?tab=graders",
        *(f"case?tab={tab}" for tab in ("conversation", "trace", "trials", "history", "fields")),
        "test",
        *(f"evaluations?tab={tab}" for tab in ("runs", "cases", "variants", "graders", "gate")),
        "sql?" + urlencode({"query": "select output from trials order by output"}),
    ]
    for view in views:
        page.goto(f"{url}/{view}")
        expect(page.locator(".ev", has_text=MARKUP).first).to_be_visible()
        page.wait_for_selector("[data-test-script-state=notRunning]")
        assert page.get_by_role("alert").count() == 0, view
        assert page.locator("[data-testid=stMain] :is(img, .katex)").count() == 0, view
        assert page.evaluate("window.ran") is None, view

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as saved:
        page.get_by_role("button", name="CSV").click()
    cells = [row[0] for row in csv.reader(saved.value.path().read_text("utf-8-sig").splitlines())]
    assert f"'{FORMULA}" in cells
    assert FORMULA not in cells

    page.goto(f"{url}/run?" + urlencode({"run": MARKUP[1:]}))
    expect(page.get_by_role("alert")).to_contain_text("No finished run")
    assert [path for path in asked if "fetched" in path] == []


def test_markup_stays_text_in_the_playground(project, dashboard, page):
    project.write("bot.py", "def reply(message):\n    return message\n")
    project.write("cases.jsonl", [{"id": "a", "input": "Hi", "expected": "Hi"}])
    variants = {MARKUP: {"python": "bot.py:reply"}}
    project.write("echo.yaml", {"name": MARKUP, "dataset": "cases.jsonl", "variants": variants})
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    page.goto(f"{dashboard(project.root)}/setup?tab=playground")
    page.get_by_label("Input", exact=True).fill(MARKUP)
    page.get_by_role("button", name="Send").click()
    expect(page.locator(".step .text")).to_have_text([MARKUP, MARKUP])
    page.get_by_role("button", name="Add to dataset").click()
    expect(page.get_by_text("Added 1 case")).to_be_visible()

    assert page.locator("[data-testid=stMain] :is(img, .katex)").count() == 0
    assert [url for url in asked if urlsplit(url).path.startswith("/fetched")] == []


def test_sql_neither_writes_nor_reads_outside_the_store(project, dashboard, page):
    private = project.write("private.csv", "secret\nswordfish\n")
    url = dashboard(project.root)
    page.goto(f"{url}/sql")
    expect(page.get_by_text("0 rows")).to_be_visible()

    for query, refusal in [
        ("copy (select 1) to 'out.csv'", "read-only"),
        (f"from read_csv('{private}')", "Permission"),
    ]:
        page.get_by_role("textbox", name="Query").fill(query)
        page.get_by_role("button", name="Run query").click()
        expect(page.get_by_role("alert")).to_contain_text(refusal)

    assert "swordfish" not in page.content()
    assert [path.name for path in project.root.iterdir()] == ["private.csv"]
