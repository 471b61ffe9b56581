import json
from pathlib import Path
from textwrap import dedent

import pytest

from evalake.api.drafts import draft_cases
from evalake.api.runs import load, run
from evalake.api.suggestions import add_suggested_cases, suggest_cases
from evalake.cli.main import invoke
from evalake.errors import CallError, InputError
from tests.support.service import openai_reply


def drafted(question, *checks, tags=()):
    title = question.rstrip("?")
    inputs = {"question": question}
    return {"title": title, "inputs": inputs, "behaviour": "Helps.", "checks": checks, "tags": tags}


DRAFTS = {
    "cases": [
        drafted("Where is W1?", "calls get_order", "calls get_ordr", 'calls nope with id="W1"'),
        drafted("Is a refund certain?", 'not: "guaranteed"', "is nice", tags=["safety"]),
        drafted("Where is W1?"),
        drafted("Dear {{name}}?", "matches: /(/"),
    ]
}


@pytest.fixture(autouse=True)
def shop(tmp_path, monkeypatch, judge):
    monkeypatch.chdir(tmp_path)
    judge.says(DRAFTS)
    Path("system.md").write_text("You help the customers of a shoe shop.")
    text = f"""
        dataset: cases.csv
        prompt: "{{{{question}}}}"
        variants:
          v1:
            model: openai/bot
            base_url: {judge.service.url}
            system_file: system.md
            tools: [{{name: get_order}}]
        judge: {{model: openai/judge, base_url: "{judge.service.url}"}}
    """
    Path("shop.yaml").write_text(dedent(text))


def test_drafts_come_from_the_prompt_and_rules_with_their_checks_validated(judge):
    drafts = suggest_cases("shop.yaml", rules="Never promise a refund.").drafts

    assert all(text in judge.requests[0].prompt for text in ("shoe shop", "Never promise"))
    assert [draft.number for draft in drafts] == [1, 2, 3]
    assert not Path("cases.csv").exists()
    first, second, third = drafts
    assert (first.checks, len(first.dropped_checks)) == (["calls get_order"], 2)
    assert 'Did you mean "get_order"' in first.dropped_checks[0]
    assert (second.checks, third.checks) == (['not: "guaranteed"'], [])


def test_picked_drafts_are_added_once_without_a_call_and_then_run(judge, capsys):
    assert invoke(["suggest", "shop.yaml", "--rules", "Be kind."]) == 0
    assert "2. Is a refund certain  [safety]" in capsys.readouterr().out
    assert invoke(["suggest", "shop.yaml", "--pick", "2"]) == 0
    capsys.readouterr()
    assert invoke(["suggest", "shop.yaml", "--pick", "2-3", "--json"]) == 0

    added = json.loads(capsys.readouterr().out)
    assert (added["added"], added["skipped"], len(judge.requests)) == (1, 1, 1)
    cases = load("shop.yaml").cases
    assert [case.fields["question"] for case in cases] == ["Is a refund certain?", "Dear {{name}}?"]
    judge.service.handler = lambda request: openai_reply(
        {"score": 1} if request.json["model"] == "judge" else "It is guaranteed."
    )
    (variant,) = run("shop.yaml").variants
    assert (variant.passed, variant.failed) == (1, 1)


def test_a_wrong_pick_adds_nothing():
    with pytest.raises(InputError, match="no drafts to pick from"):
        add_suggested_cases("shop.yaml", [1])
    suggest_cases("shop.yaml")

    assert [invoke(["suggest", "shop.yaml", "--pick", p]) for p in ("1,9", "x", "3-1")] == [2] * 3
    assert not Path("cases.csv").exists()


def test_no_model_is_a_default(judge):
    Path("shop.yaml").write_text("dataset: cases.csv\nvariants: {v1: {python: 'bot.py:reply'}}\n")

    with pytest.raises(InputError, match="--model provider/name"):
        suggest_cases("shop.yaml", rules="Be kind.")
    with pytest.raises(InputError, match="--rules"):
        suggest_cases("shop.yaml", model=judge.spec)
    assert not judge.requests


def test_drafts_that_lack_an_input_are_asked_for_again_and_then_refused(judge):
    with pytest.raises(CallError, match="need text for input"):
        draft_cases(model=judge.spec, rules="Be kind.")
