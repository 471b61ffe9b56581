"""A small workspace that uses every kind of stored thing, and the service that it calls."""

import json
from pathlib import Path

import yaml

from tests.support.service import openai_reply

CONCURRENCY = 3
RULE = "Offer a refund when an order is late."
TOOL = {"type": "function", "function": {"name": "get_order", "parameters": {"type": "object"}}}


def answer(request):
    """A model that needs `RULE` for order 0, an endpoint that never does, and a kind judge."""
    asked = request.json
    if request.path.startswith("/chat?") or request.path == "/chat":
        return {"reply": f"A refund, from the app: {asked['message']}"}
    if asked["model"] == "judge":
        return openai_reply({"reasoning": "It is polite.", "score": 0.9})
    system, question, *later = asked["messages"]
    if not later:
        return openai_reply(tool_calls=[("get_order", {"id": question["content"]})])
    refuses = RULE not in system["content"] and "order 0 " in question["content"]
    offer = "Nothing" if refuses else "A refund"
    return openai_reply(f"{offer}, {len(system['content'])}: {question['content']}")


def write_shop(root: Path, url: str, *, cases=8, criteria="Polite.", **more):
    """`old` is production, `new` breaks case c0, and `app` is an endpoint."""
    price = {"input": 1000, "output": 0}  # a cent a call
    model = {"model": "openai/local", "base_url": url, "price": price, "tools": [TOOL]}
    rows = [
        {"id": f"c{n}", "input": f"My order {n} is late.", "tool_results": {"get_order": "late"}}
        for n in range(cases)
    ]
    evaluation = {
        "name": "shop",
        "dataset": "cases.jsonl",
        "concurrency": CONCURRENCY,
        "variants": {
            "old": model | {"system": f"Be brief.\n{RULE}"},
            "new": model | {"system": "Be brief."},
            "app": {"endpoint": {"url": f"{url}/chat"}},
        },
        "production": "old",
        "judge": {"model": "openai/judge", "base_url": url, "price": price},
        "graders": ['says: "refund"', {"type": "llm-judge", "criteria": criteria}],
    }
    root.mkdir(parents=True, exist_ok=True)
    (root / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (root / "shop.yaml").write_text(yaml.safe_dump(evaluation | more, sort_keys=False))
