"""A scripted model that knows the refund policy only when its prompt states it."""

from tests.support.service import openai_reply

RULE = "Refunds are possible within 30 days."
GOOD = f"You work for a shop.\n{RULE}\nBe kind.\n"
BAD = "You work for a shop.\nBe kind.\nBe brief.\n"
CASES = [
    {"id": "refund", "input": "How long for a refund?", "checks": ["contains: 30"]},
    {"id": "hello", "input": "Hello", "checks": ['not: "guaranteed"'], "tags": ["smoke"]},
]


def shop_model(request):
    knows = RULE in request.json["messages"][0]["content"]
    if "refund" in request.prompt:
        return openai_reply("Within 30 days." if knows else "I do not know.")
    return openai_reply("Happy to help.")


def write_shop(project, url, **settings):
    project.write("prompt.md", GOOD)
    project.write("cases.jsonl", CASES)
    variant = {"model": "openai/local", "base_url": url, "system_file": "prompt.md"}
    standard = {"dataset": "cases.jsonl", "retries": 0, "variants": {"v1": variant}}
    project.write("shop.yaml", standard | settings)
