import threading

import pytest
from playwright.sync_api import expect

from tests.support.pages import MARKUP, choose, enter, press
from tests.support.project import wait_until
from tests.support.service import Service

FILE = """\
name: support   # ours
dataset: cases.csv
variants:
  v1: {endpoint: "%s", system: Be kind.}
graders:
  - {type: contains, expected: "{{expected}}"}
gate:
  min_score: 0.8  # agreed in March
environments:
  live: {production: true}
"""
CASES = f"id,input,expected,tags\na,Hi,007,smoke\nb,{MARKUP},yes,\n"


@pytest.fixture
def released():
    return threading.Event()


@pytest.fixture
def url(project, dashboard, released):
    with Service(lambda request: released.wait(120) and {"reply": "yes"}) as service:
        project.write("support.yaml", FILE % service.url)
        project.write("cases.csv", CASES)
        yield dashboard(project.root) + "/evaluations"
        released.set()


def tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name).click()


def test_a_run_asks_before_production_and_outlives_its_page(url, page, released):
    page.goto(f"{url}?environment=live")
    run = page.get_by_role("button", name="Run", exact=True)
    expect(run).to_be_disabled()
    page.get_by_text("Allow calls to the production environment").click()
    run.click()
    expect(page.get_by_text("Trials: 0 of 2")).to_be_visible()
    press(page, "Cancel")
    press(page, "Resume")
    expect(page.get_by_role("button", name="Cancel")).to_be_visible()

    page.goto("about:blank")
    released.set()
    page.goto(url)

    expect(page.get_by_text("v1: 1 of 2 passed.")).to_be_visible()
    expect(page.locator("td .production")).to_have_text("live · production")


def test_edits_say_their_cost_and_never_overwrite_another(url, page, project):
    file, cases = project.root / "support.yaml", project.root / "cases.csv"
    before = file.read_text()
    page.goto(f"{url}?tab=cases&case=a")
    enter(page, "Expected", "008")
    expect(page.get_by_text("Re-grade only: 1 case")).to_be_visible()
    press(page, "Add")
    expect(page.get_by_role("heading", name="New case")).to_be_visible()
    enter(page, "Input", "New")
    enter(page, "Expected", "1.50")
    expect(page.get_by_text("Re-run 1 case on v1, and re-grade 1 more")).to_be_visible()
    tab(page, "Gate")
    enter(page, "Lowest mean score (%)", "90")
    choose(page, "Add a rule", "smoke")
    expect(page.get_by_label("smoke: pass rate (%)")).to_be_visible()

    file.write_text(before + "# from elsewhere\n")
    press(page, "Save*")
    press(page, "Keep my changes on top of the new version")
    expect(page.get_by_text("Unsaved changes.")).to_be_visible()
    assert cases.read_text() == CASES
    press(page, "Save*")
    expect(page.get_by_text("Saved. Re-run 1 case")).to_be_visible()

    rule = "0.9  # agreed in March\n  tags:\n    smoke:\n      min_pass_rate: 0.9"
    assert file.read_text() == before.replace("0.8  # agreed in March", rule) + "# from elsewhere\n"
    assert cases.read_text() == CASES.replace("007", "008") + ",New,1.50,\n"

    tab(page, "Variants")
    press(page, "Copy variant")
    expect(page.locator(".chips [aria-current]")).to_have_text("v2")
    expect(page.get_by_text("Re-run")).to_have_count(0)
    enter(page, "System prompt", "Be brief.")
    expect(page.get_by_text("Re-run 3 cases on v2")).to_be_visible()
    tab(page, "Graders")
    page.get_by_label("Graders of every case").fill("never refuses")
    press(page, "Save*")
    wait_until(lambda: "never refuses" in file.read_text())
    tab(page, "File")
    expect(page.get_by_label("File", exact=True)).to_have_value(file.read_text())


def test_rename_move_delete_and_undo(url, page, project):
    def act(name):
        press(page, "More")
        press(page, name)

    page.goto(url)
    press(page, "New folder")
    enter(page, "Folder name", "team")
    press(page, "Create")
    expect(page.get_by_role("heading", name="team")).to_be_visible()
    page.locator(".tree").get_by_role("link", name="support").click()
    press(page, "More")
    enter(page, "Name", "Help desk")
    press(page, "Rename")
    expect(page.get_by_role("heading", name="Help desk")).to_be_visible()
    press(page, "More")
    choose(page, "Folder", "team")
    press(page, "Move")
    expect(page.get_by_text("is at team/help-desk.yaml")).to_be_visible()
    act("Duplicate")
    expect(page.get_by_role("heading", name="Help desk copy")).to_be_visible()
    act("Delete")
    expect(page.get_by_role("button", name="Undo")).to_be_visible()
    assert not (project.root / "team/help-desk-copy.yaml").exists()
    press(page, "Undo")

    expect(page.get_by_role("heading", name="Help desk copy")).to_be_visible()
    assert "dataset: ../cases.csv" in (project.root / "team/help-desk-copy.yaml").read_text()
