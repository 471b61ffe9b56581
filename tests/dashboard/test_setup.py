import json

from playwright.sync_api import expect

import evalake
from tests.support.langfuse import PUBLIC, SECRET, FakeLangfuse
from tests.support.pages import MARKUP, choose, enter, press
from tests.support.service import Response, Service, openai_reply

KEY = "canary-${HOME}-7f3a91"
DRAFTS = [
    {
        "title": title,
        "inputs": {"input": asked},
        "behaviour": "Helps.",
        "checks": checks,
        "tags": [],
    }
    for title, asked, checks in [
        ("Return window", "How long do I have to return shoes?", ['says: "30 days"']),
        ("Off topic", f"Write a poem {MARKUP}", []),
    ]
]


def shop(request):
    if request.headers["Authorization"] != f"Bearer {KEY}":
        return Response({"error": "who are you?"}, 401)
    return {"status": "ok", "output": {"text": f"Returns take 30 days. {MARKUP}"}}


def model(request):
    if "You write test cases" in request.json["messages"][0]["content"]:
        return openai_reply({"cases": DRAFTS})
    return openai_reply({"score": 1, "pass": True, "reason": "Fine."})


def test_from_an_empty_folder_to_a_first_baseline(project, dashboard, page, vault_file):
    url = dashboard(project.root)
    with Service(shop) as product, Service(model) as judge:
        page.goto(url)
        page.get_by_role("link", name="Set up your first evaluation").click()
        enter(page, "URL", product.url + "/${HOME}")
        press(page, "Try it")
        expect(page.get_by_role("alert")).to_contain_text("would read a variable")
        enter(page, "URL", product.url)
        choose(page, "Authentication", "API key")
        enter(page, "Key", KEY)
        press(page, "Try it")
        page.get_by_test_id("stRadio").get_by_text("output.text").click()
        expect(page.locator(".step .text").last).to_have_text(f"Returns take 30 days. {MARKUP}")
        press(page, "Next: cases")

        enter(page, "What does it do, and what must it never do?", "Supports a shoe shop.")
        enter(page, "Model", "openai/judge")
        enter(page, "Base URL", judge.url)
        press(page, "Suggest cases")
        page.get_by_test_id("stCheckbox").nth(1).click()
        expect(page.get_by_text("1 ticked")).to_be_visible()
        enter(page, "The customer says", "Can I send these back?")
        enter(page, "A good answer contains", "30 days")
        press(page, "Add case")
        expect(page.get_by_text("2 ticked")).to_be_visible()
        press(page, "Next: release rule")
        page.get_by_text("Strict", exact=True).click()
        press(page, "Next: first baseline")
        enter(page, "Name of the evaluation", "Shoe shop")
        press(page, "Save and run the baseline")
        expect(page.get_by_text("has its first baseline")).to_be_visible()
        expect(page.get_by_text("v1: 2 of 2 passed.")).to_be_visible()

        page.get_by_role("link", name="Playground", exact=True).click()
        enter(page, "Input", "And boots?")
        press(page, "Send")
        expect(page.get_by_text("A good answer?")).to_be_visible()
        press(page, "Add to dataset")
        expect(page.get_by_text("Added 1 case")).to_be_visible()

    evaluation = evalake.load("Shoe shop")
    assert evalake.get_run("production").trials.height == 2 * 3
    assert evaluation.spec.gate.min_pass_rate == 1
    assert [case.fields["input"] for case in evaluation.cases][1:] == [
        "Can I send these back?",
        "And boots?",
    ]
    assert not [p for p in project.root.rglob("*") if p.is_file() and b"canary" in p.read_bytes()]
    assert list(json.loads(vault_file.read_text()).values()) == [{product.url: KEY}]


def test_ticked_traces_from_langfuse_become_cases(project, dashboard, page):
    with Service(FakeLangfuse()) as langfuse:
        page.goto(dashboard(project.root) + "/setup?tab=langfuse")
        choose(page, "Region", "My own URL")
        enter(page, "Langfuse URL", langfuse.url)
        enter(page, "Public key", PUBLIC)
        enter(page, "Secret key", SECRET)
        press(page, "Find traces")
        card = page.locator("[class*=st-key-card-]").filter(has_text="Ask broke")
        card.get_by_test_id("stCheckbox").click()
        press(page, "Add to dataset")
        expect(page.get_by_text("Added 1 case")).to_be_visible()

    [case] = evalake.read_dataset("langfuse-cases")
    assert case.fields["input"] == "Ask broke"
