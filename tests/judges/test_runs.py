"""Judges inside a real run, with a real store."""

import pytest

from evalake.api.common import open_store
from evalake.api.runs import regrade, run
from evalake.errors import InputError


def test_a_stored_verdict_survives_a_new_threshold_and_name(recorded, judge):
    own = {"model": "openai/judge", "base_url": judge.service.url, "price": {"input": 1000}}
    grader = {"type": "llm-judge", "criteria": "Polite.", "judge": own}
    answers = {"v1": {"a": "Hello", "b": "Hi"}, "v2": {"a": "Hello", "b": "Hey"}}

    first = run(recorded([grader], **answers))
    recorded([grader | {"threshold": 0.95, "name": "tone"}], **answers)
    second = regrade("last")

    assert [[v.passed for v in each.variants] for each in (first, second)] == [[2, 2], [0, 0]]
    assert len(judge.requests) == 3
    paid = open_store().sql(
        "select role, count(*), round(sum(cost_usd), 6) from calls group by all"
    )
    assert paid.rows() == [("judge", 3, 0.03)]


def test_a_judge_that_is_being_tested_is_refused_before_any_call(tmp_path, judge):
    model = f"{{model: openai/local, base_url: '{judge.service.url}'}}"
    (tmp_path / "shop.yaml").write_text(
        f"dataset: [{{input: Hi}}]\nvariants: {{v1: {model}}}\njudge: {model}\n"
        "graders:\n  - {type: llm-judge, criteria: Polite.}\n"
    )

    with pytest.raises(InputError, match=r"shop.yaml, line 5.*fallback"):
        run("shop.yaml", workspace=tmp_path)
    assert not judge.requests


def test_an_answer_with_nothing_to_check_cannot_pass_on_faithfulness(recorded):
    path = recorded([{"type": "faithfulness"}], v1={"a": "Sorry, no idea."})
    contexts = '"contexts": ["Refunds take 30 days."], "input"'
    path.write_text(path.read_text().replace('"input"', contexts))

    (variant,) = run(path).variants

    assert (variant.passed, variant.not_evaluated, variant.pass_rate) == (0, 1, None)
