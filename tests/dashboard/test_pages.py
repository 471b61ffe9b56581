import csv
import re

import pytest
from playwright.sync_api import expect

from evalake.api.reviews import list_reviews
from tests.support.stored import answer, store_run


@pytest.fixture
def demo(project, dashboard):
    assert project("demo").code == 0
    return dashboard(project.root)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def test_a_regression_is_found_from_the_overview_and_its_cause_read(demo, page):
    page.goto(demo)
    expect(page.locator(".standing")).to_contain_text("blocked")
    expect(page.locator(".standing")).to_contain_text("Last night")

    link(page, "cancel-delivered").first.click()

    baseline, candidate = (
        page.locator(".sides > section").nth(0),
        page.locator(".sides > section").nth(1),
    )
    expect(baseline).to_contain_text("is already delivered, so it cannot be cancelled")
    expect(candidate.locator(".call mark")).to_have_text("cancel_order")
    expect(candidate).to_contain_text("no write tool had done it")
    expect(page.locator(".edged").first).to_contain_text("confirmed")
    expect(page.locator(".edged").first).to_contain_text("prompt issue (shown by experiment)")

    link(page, "History").click()
    expect(page.get_by_text("this run", exact=True)).to_be_visible()
    page.reload()
    expect(page.get_by_text("this run", exact=True)).to_be_visible()
    page.go_back()
    expect(candidate).to_contain_text("no write tool had done it")
    page.go_back()

    page.locator(".st-key-card-rate .mark-symbol.role-mark path").first.click()
    expect(page).to_have_url(re.compile(r"/run\?run=run-"))
    expect(page.locator(".tiles")).to_contain_text("13/20 passed")


def test_the_matrix_filters_sorts_exports_and_opens_a_cell(project, dashboard, page):
    cases = {f"case-{n}": 0.9 for n in range(120)}
    tagged = {"case-7": {"tags": ("billing",)}}
    store_run(project.root, {"v1": cases}, cases=tagged)
    store_run(project.root, {"v2": cases | {"case-7": 0.2, "case-99": 0.6}}, cases=tagged)
    rows = page.locator(".grid tbody th")

    page.goto(f"{dashboard(project.root)}/matrix?baseline=run-1")
    link(page, "Last").click()
    expect(rows.first).to_have_text("case-100")
    link(page, "Regressed 2").click()
    expect(rows).to_have_text(["case-7", "case-99"])
    link(page, "v2").click()
    link(page, "v2 ↑").click()
    expect(rows).to_have_text(["case-99", "case-7"])

    page.get_by_role("button", name="Export").click()
    with page.expect_download() as saved:
        page.get_by_role("button", name="CSV").click()
    exported = csv.DictReader(saved.value.path().read_text("utf-8-sig").splitlines())
    assert [row["case_id"] for row in exported] == ["case-99", "case-7"]

    page.keyboard.press("Escape")
    page.get_by_role("combobox", name="Tag").click()
    page.get_by_role("option", name="billing").click()
    expect(rows).to_have_text(["case-7"])
    page.locator(".grid td a").click()
    expect(page.locator(".facts")).to_contain_text("lost pass, -0.70 in score")


def test_a_run_is_reviewed_to_the_end(project, dashboard, page):
    store_run(
        project.root, {"v1": {"first": 0.9, "weak": answer(0.1, output="Go away."), "last": 1}}
    )
    opened = page.locator(".list [aria-current]")

    page.goto(f"{dashboard(project.root)}/run?filter=to_review")
    expect(page.locator(".result")).to_contain_text("Go away.")
    page.wait_for_function("window.evalakeShell")
    page.keyboard.press("j")
    expect(page.locator(".result")).to_contain_text("last")
    page.keyboard.press("ArrowUp")
    expect(page.locator(".result")).to_contain_text("Go away.")

    page.get_by_role("textbox", name="Note").fill("just rude")
    page.get_by_role("button", name="Bad").click()
    expect(page.locator(".result")).to_contain_text("last")
    page.get_by_role("button", name="Good").click()
    expect(page.locator(".result")).to_contain_text("first")
    expect(opened).to_contain_text("0.90")
    page.keyboard.press("g")
    expect(page.get_by_text("Reviewed to the end")).to_be_visible()

    link(page, "Graders and calibration").click()
    expect(page.get_by_role("row", name="all graders")).to_contain_text("3/3")
    reviews = list_reviews("run-1").reviews
    assert [(each.case_id, each.rating, each.note) for each in reviews] == [
        ("first", "good", None),
        ("weak", "bad", "just rude"),
        ("last", "good", None),
    ]


def test_a_blocked_change_is_promoted_only_with_a_reason(project, demo, page):
    page.goto(f"{demo}/test")
    expect(page.locator(".verdict")).to_contain_text("Blocked")

    page.get_by_role("button", name="Promote anyway").click()
    page.get_by_role("button", name="Make it production").click()
    expect(page.get_by_role("alert")).to_contain_text("Say why")
    assert "production: v1" in (project.root / "support.yaml").read_text()

    page.get_by_role("textbox", name="Reason").fill("The shop now cancels any order.")
    page.get_by_role("button", name="Make it production").click()

    expect(page.get_by_text("is production now. Reason: The shop now")).to_be_visible()
    assert "production: v2" in (project.root / "support.yaml").read_text()
    current = "select variant, reason from baselines where is_current and name = 'production'"
    assert project.sql(current) == [{"variant": "v2", "reason": "The shop now cancels any order."}]


def test_a_case_is_run_again_and_opens_beside_its_earlier_result(project, demo, page):
    project("run", "support")
    with (project.root / "prompts/v2.md").open("a") as prompt:
        prompt.write("Only pending orders can be cancelled.\n")
    page.goto(f"{demo}/case?case=cancel-shipped&variant=v2")

    page.get_by_role("button", name="Re-run this case").click()
    page.get_by_role("button", name="Run it", exact=True).click()

    expect(page.locator(".facts")).to_contain_text("fixed")
    expect(page.get_by_role("button", name="Run it", exact=True)).to_be_hidden()
    page.go_back()
    expect(page.get_by_text("The re-run has finished")).to_be_visible()
    assert project.sql("select cases from runs where not full_suite and kind = 'run'") == [
        {"cases": 1}
    ]
