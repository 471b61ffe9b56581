import os
import signal
import subprocess
import sys
import threading

import pytest

import evalake
from evalake.api.jobs import cancel_job, get_job, list_jobs, resume_job, start_job, wait_for_job
from evalake.errors import InputError, NotFoundError
from tests.support.project import wait_until
from tests.support.service import Service, openai_reply


class Bot:
    """Answers `free` requests, and holds the rest until it is released."""

    def __init__(self):
        self.free, self.answered, self.reply, self.released = 1000, 0, "yes", threading.Event()

    def __call__(self, request):
        if self.answered >= self.free:
            self.released.wait(120)
        else:
            self.answered += 1
        return {"reply": self.reply}


@pytest.fixture
def bot(project):
    with Service(handler := Bot()) as service:
        handler.requests = service.requests
        project.write("cases.jsonl", [{"id": f"c{i}", "input": f"q{i}"} for i in range(6)])
        settings = {"dataset": "cases.jsonl", "variants": {"v1": {"endpoint": service.url}}}
        project.write("bot.yaml", settings | {"graders": ['contains: "yes"'], "concurrency": 1})
        yield handler
        handler.released.set()


def test_a_job_outlives_the_process_that_started_it(bot):
    code = "from evalake.api.jobs import start_job; print(start_job('run', file='bot').job_id)"
    job_id = subprocess.check_output([sys.executable, "-c", code], text=True).strip()

    job = wait_for_job(job_id, 120)

    assert (job.status, job.outcome["summary"]) == ("finished", "v1: 6 of 6 passed.")
    assert evalake.get_run("last").run_id == job.run_id
    assert list_jobs("BOT") == [job] and list_jobs("other") == []


@pytest.mark.parametrize("status", ["interrupted", "cancelled"])
def test_a_stopped_job_resumes_without_paying_twice(bot, status):
    bot.free = 4
    job_id = start_job("run", file="bot.yaml").job_id
    wait_until(lambda: len(bot.requests) == 5 and get_job(job_id).progress.total == 6)
    with pytest.raises(InputError, match="is running"):
        resume_job(job_id)

    if status == "cancelled":
        cancel_job(job_id)
    else:
        os.kill(get_job(job_id).pid, signal.SIGKILL)
    assert wait_for_job(job_id, 120).status == status

    bot.free = 1000
    resume_job(job_id)
    assert wait_for_job(job_id, 120).status == "finished"
    assert bot.answered == 6


def test_a_first_baseline_and_then_a_test_of_one_case(bot):
    saved = wait_for_job(start_job("baseline", file="bot").job_id, 120)
    assert (saved.status, saved.outcome["baseline"]) == ("finished", "production")

    started = start_job("test", file="bot", case_ids=["c1"])
    job = wait_for_job(started.job_id, 120)

    assert job.outcome["verdict"] == evalake.get_change_test(started.test_id).verdict == "partial"
    assert bot.answered == 6 * 3 + 1


def test_the_files_cap_covers_a_baselines_run_and_its_top_up_together(project):
    with Service(lambda request: openai_reply("yes")) as service:
        price = {"input": 0, "output": 2_000}  # one cent a call
        model = {"model": "openai/a", "base_url": service.url, "price": price}
        cases = [{"input": f"q{i}", "expected": "yes"} for i in range(6)]
        settings = {"dataset": cases, "variants": {"v1": model}, "schedule": "0 2 * * *"}
        project.write("bot.yaml", settings | {"max_cost": 0.125, "concurrency": 1})

        job = wait_for_job(start_job("baseline", file="bot").job_id, 120)

    assert job.status == "interrupted" and 6 <= len(service.requests) <= 13


def test_a_killed_change_test_resumes_without_paying_twice(bot):
    evalake.save_baseline("production", evalake.run("bot").run_id)
    bot.free = 6 * 3 + 4
    job_id = start_job("test", file="bot").job_id
    wait_until(lambda: len(bot.requests) > bot.free)
    os.kill(get_job(job_id).pid, signal.SIGKILL)
    assert wait_for_job(job_id, 120).status == "interrupted"

    bot.free = 1000
    resume_job(job_id)

    assert wait_for_job(job_id, 120).outcome["verdict"] == "ready"
    assert bot.answered == 6 * 3 + 6


def test_a_diagnosis(bot):
    bot.reply = "no"
    run_id = evalake.run("bot").run_id
    with pytest.raises(NotFoundError, match='no case "x"'):
        start_job("diagnose", target="last", case_ids=["x"])

    job = wait_for_job(start_job("diagnose", target="last", case_ids=["c1"]).job_id, 120)

    assert (job.status, job.run_id, list(job.outcome["causes"])) == ("finished", run_id, ["c1"])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("rnu", {}, 'Did you mean "run"'),
        ("run", {"variants": ["v2"]}, 'no variant "v2"'),
        ("run", {"trails": 2}, 'Did you mean "trials"'),
        ("run", {"file": "../bot.yaml"}, "no evaluation"),
        ("test", {"case_ids": ["x"]}, 'no case "x"'),
        ("test", {"model": "${HOME}"}, "variable of the environment"),
        ("test", {"system": "{{$env.PATH}}"}, "would send a variable"),
        ("baseline", {"name": "last"}, "cannot name a baseline"),
    ],
)
def test_bad_input_is_refused_before_a_job_starts(bot, kind, options, message):
    with pytest.raises(InputError, match=message):
        start_job(kind, **{"file": "bot"} | options)

    assert list_jobs() == [] and bot.requests == []


def test_an_id_is_never_a_path(project):
    with pytest.raises(NotFoundError):
        get_job("../../bot")
