"""Whole runs on a bad day: hung calls, refused parameters, a NaN, no budget, a full disk."""

import errno
import json
import os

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


def test_a_change_test_and_its_promotion_outlive_a_full_disk(
    project, evaluation, model, monkeypatch
):
    evaluation(cases=2, variants=("v1", "v2"), production="v1")
    sync, room = os.fsync, 0

    def sync_unless_full(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_unless_full)
    for command in ("test e.yaml --candidate v2", "promote last"):
        for files_that_fit in range(40):
            room = files_that_fit
            if (output := project(*command.split())).code == 0:
                break
            assert (output.code, "No space left" in output.err) == (3, True)
            assert project.sql("from baselines") == []
            assert "production: v2" not in (project.root / "e.yaml").read_text()
        assert (output.code, files_that_fit > 0) == (0, True)

    assert project.sql("select verdict from change_tests") == [{"verdict": "ready"}]
    assert project.sql("select variant from baselines") == [{"variant": "v2"}]
