import random
import signal
import threading

import pytest

from evalake.models.transport import Connections
from tests.support.project import wait_until
from tests.support.service import DROP, error_reply, openai_reply


def start_and_hold(project, model, answered, in_flight):
    """A run in its own process that has stored `answered` trials and waits on `in_flight`."""
    echo, places = model.handler, threading.Semaphore(answered)

    def handler(request):
        if not places.acquire(blocking=False):
            model.closing.wait()
        return echo(request)

    model.handler = handler
    process = project.start("run", "e.yaml", "--concurrency", in_flight)
    wait_until(lambda: len(model.requests) == answered + in_flight or process.poll() is not None)
    model.handler = echo
    return process


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_and_repeats_only_the_calls_in_flight(project, evaluation, model, how):
    evaluation()
    process = start_and_hold(project, model, answered=6, in_flight=2)
    assert project.sql("select status from runs") == [{"status": "running"}]
    assert "still going" in project("run", "e.yaml", "--resume").err
    process.send_signal(how)
    _, err = process.communicate()

    [run] = project.sql("select run_id, status from runs")
    assert run["status"] == "interrupted"
    assert project("show", "last").code == 2
    assert "interrupted" in project("compare", run["run_id"], "--baseline", run["run_id"]).err
    if how == signal.SIGINT:
        assert (process.returncode, "--resume" in err, "Traceback" in err) == (3, True, False)

    output = project("run", "e.yaml", "--resume", "--json")

    assert (output.code, output.json["run_id"]) == (0, run["run_id"])
    assert output.json["variants"][0]["passed"] == 10
    assert len(model.requests) == 10 + 2


def test_ctrl_c_stops_a_large_run_too(project, evaluation, model):
    evaluation(cases=2_000)
    process = start_and_hold(project, model, answered=6, in_flight=2)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate()

    assert (process.returncode, "--resume" in err, "Traceback" in err) == (3, True, False)
    assert len(project.sql("from calls")) == 6


@pytest.mark.parametrize("nth_call", [2, 5], ids=["answer", "verdict"])
def test_ctrl_c_loses_no_reply_that_has_arrived(project, evaluation, model, monkeypatch, nth_call):
    judge = {"model": "openai/judge", "base_url": model.url}
    evaluation(cases=3, judge=judge, graders=[{"type": "llm-judge", "criteria": "Polite."}])
    model.handler = lambda _: openai_reply({"score": 0.9, "reasoning": "Good."})
    post = Connections.post

    async def post_and_interrupt(*args):
        reply = await post(*args)
        if len(model.requests) == nth_call:
            signal.raise_signal(signal.SIGINT)
        return reply

    with monkeypatch.context() as patch:
        patch.setattr(Connections, "post", post_and_interrupt)
        stopped = project("run", "e.yaml", "--concurrency", 1)
    assert (stopped.code, len(model.requests)) == (3, nth_call)
    assert len(project.sql("from calls")) == nth_call

    assert project("run", "e.yaml", "--resume").code == 0
    assert len(model.requests) == 6


def test_a_torn_journal_loses_only_its_last_line(project, evaluation, model):
    evaluation()
    project("run", "e.yaml", "--max-cost", 0.055)
    [journal] = project.root.glob(".evalake/runs/*/trials.jsonl")
    journal.write_bytes(journal.read_bytes()[:-20])

    output = project("run", "e.yaml", "--resume", "--json")

    assert (output.json["variants"][0]["passed"], len(model.requests)) == (10, 11)


def test_max_cost_stops_resumably_and_holds_for_the_whole_run(project, evaluation, model):
    evaluation(cases=20)

    stopped = project("run", "e.yaml", "--max-cost", 0.055, "--trials", 2, "--json")
    assert (stopped.code, stopped.json["status"], len(model.requests)) == (3, "interrupted", 5)
    assert len(project.sql("from calls")) == 5
    assert project("run", "e.yaml", "--resume", "--dry-run", "--json").json["calls"] == 35

    assert project("run", "e.yaml", "--resume", "--max-cost", 0.085).code == 3
    assert len(model.requests) == 8

    finished = project("run", "e.yaml", "--resume", "--json")
    assert (finished.code, finished.json["trials"], len(model.requests)) == (0, 2, 40)
    assert finished.json["cost_usd"] == pytest.approx(0.4)


def test_resume_reuses_only_trials_whose_content_still_matches(project, evaluation, model):
    rows = evaluation()
    project("run", "e.yaml", "--max-cost", 0.055, "--concurrency", 1)
    rows[0] |= {"input": "re-worded", "expected": "re-worded"}
    rows[1] |= {"tags": ["new"], "expected": "You asked"}
    project.write("cases.jsonl", rows)

    output = project("run", "e.yaml", "--resume", "--json")

    assert output.json["variants"][0]["passed"] == 10
    assert sorted(r.prompt for r in model.requests[5:]) == [
        "q5.",
        "q6.",
        "q7.",
        "q8.",
        "q9.",
        "re-worded",
    ]
    assert len(project.sql("from calls")) == 11


def test_resuming_a_finished_run_pays_only_for_its_errors(project, evaluation, model):
    evaluation()
    echo = model.handler
    model.handler = lambda r: error_reply(400) if r.prompt == "q4." else echo(r)
    assert project("run", "e.yaml").code == 3
    model.handler = echo

    output = project("run", "e.yaml", "--resume", "--json")

    assert (output.code, output.json["calls"], len(model.requests)) == (0, 1, 11)


def test_an_exhausted_quota_stops_at_once_and_resumes(project, evaluation, model):
    evaluation()
    echo = model.handler
    model.handler = lambda r: (
        echo(r) if r.prompt < "q3" else error_reply(429, "No credit.", type="insufficient_quota")
    )

    stopped = project("run", "e.yaml", "--concurrency", 1)
    assert (stopped.code, "No credit." in stopped.out, len(model.requests)) == (3, True, 4)

    model.handler = echo
    assert project("run", "e.yaml", "--resume").code == 0
    assert len(model.requests) == 11


def test_throttling_server_errors_and_dropped_connections_lose_no_case(project, evaluation, model):
    evaluation(cases=100)
    chance = random.Random(1)

    def unreliable(request):
        roll = chance.random()
        if roll < 0.2:
            return error_reply(429, headers={"retry-after-ms": "5"})
        if roll < 0.3:
            return error_reply(500) if roll < 0.25 else DROP
        return openai_reply(request.prompt)

    model.handler = unreliable
    output = project("run", "e.yaml", "--concurrency", 32, "--json")

    assert (output.code, output.json["variants"][0]["passed"]) == (0, 100)
    assert len(model.requests) > 120


def test_two_runs_and_a_reader_share_one_store(project, evaluation, model):
    evaluation(cases=50)
    echo, both_started = model.handler, threading.Event()
    model.handler = lambda request: both_started.wait() and echo(request)
    processes = [project.start("run", "e.yaml", "--concurrency", 1) for _ in range(2)]
    wait_until(lambda: len(model.requests) == 2)
    both_started.set()

    seen = set()
    while any(process.poll() is None for process in processes):
        seen.add(len(project.sql("from results")))

    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    assert seen <= {0, 50, 100}
    assert len(project.sql("from results")) == 100


def test_an_unscored_grade_stays_unscored_through_a_resume(project, evaluation):
    project.write(
        "g.py",
        """
        def check(output, case, run):
            return {"passed": True, "score": float("nan" if "q1" in output else 1)}
        """,
    )
    evaluation(cases=3, graders=[{"type": "python", "function": "g.py:check"}])
    unbroken = project("run", "e.yaml", "--json").json["variants"][0]
    project("run", "e.yaml", "--max-cost", 0.025)

    resumed = project("run", "e.yaml", "--resume", "--json").json["variants"][0]

    for found in (unbroken, resumed):
        assert (found["passed"], found["errored"], found["mean_score"]) == (2, 1, 1.0)
