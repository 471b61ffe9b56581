"""Whole runs on a bad day: hung calls, refused parameters, a NaN score, a spent budget."""

import json

import pytest

import evalake
from evalake.errors import InputError
from tests.support.service import error_reply, openai_reply


def test_three_right_answers_and_seven_time_outs_do_not_pass_the_gate(project, evaluation, model):
    evaluation(variants=("v1", "v2"), production="v1", timeout_s=2, retries=0)
    echo = model.handler

    def hanging(request):
        if request.json["model"] == "v2" and request.prompt >= "q3":
            model.closing.wait()
        return echo(request)

    model.handler = hanging
    tested = project("test", "e.yaml", "--candidate", "v2", "--no-diagnose", "--json")

    assert (tested.code, tested.json["verdict"]) == (3, "undecided")
    assert "3 of 10" in project("show", "last").out


def test_a_reasoning_model_can_be_target_customer_and_judge(project, evaluation, model):
    def reasoning(request):
        if refused := sorted(request.json.keys() & {"temperature", "top_p", "max_tokens"}):
            return error_reply(400, f"Unsupported parameter: '{refused[0]}'", param=refused[0])
        said = {"judge": {"score": 1, "reasoning": "Polite."}}
        return openai_reply(said.get(request.json["model"], "Order W1, please."))

    model.handler = reasoning
    evaluation(
        dataset=[{"input": "Hi", "customer": {"goal": "cancel W1", "max_messages": 2}}],
        customer_model={"model": "openai/customer", "base_url": model.url},
        judge={"model": "openai/judge", "base_url": model.url},
        graders=[{"type": "llm-judge", "criteria": "Polite."}],
    )

    assert project("run", "e.yaml").code == 0
    roles = project.sql("select distinct role from calls order by role")
    assert [row["role"] for row in roles] == ["customer", "judge", "target"]


def test_a_grader_that_gives_nan_leaves_the_export_valid_json(project, evaluation):
    project.write("g.py", "def check(output, case, run): return float('nan')")
    evaluation(cases=1, graders=[{"type": "python", "function": "g.py:check"}])
    project("run", "e.yaml")

    project("export", "last", "run.json")

    text = (project.root / "run.json").read_text("utf-8")
    [result] = json.loads(text, parse_constant=pytest.fail)["results"]
    assert (result["label"], result.get("score")) == ("errored", None)


def test_an_unfinished_run_cannot_become_a_baseline(project, evaluation):
    evaluation()
    stopped = project("run", "e.yaml", "--max-cost", 0.055, "--save-baseline", "main", "--json")

    with pytest.raises(InputError, match="interrupted"):
        evalake.save_baseline("main", stopped.json["run_id"])
    assert project.sql("from baselines") == []
