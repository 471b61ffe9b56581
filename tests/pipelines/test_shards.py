import os
import signal
import time

from tests.pipelines.support import contents, holders
from tests.support.project import wait_until
from tests.support.service import error_reply, openai_reply


def test_shards_give_the_same_run_with_each_call_made_once(project, shop):
    shop.broken = {"q2."}
    project.write("answers.jsonl", [{"id": f"c{i}", "output": f"q{i}."} for i in range(30)])
    variants = {
        "v1": shop.variant(system_file="prompts/v1.md"),
        "old": {"recorded": "answers.jsonl"},
    }
    shop.write(30, variants=variants, trials=2)
    plain = project("run", "support", "--json")
    asked = shop.calls()

    sharded = project("run", "support", "--shards", 2, "--json")

    assert sharded.code == plain.code == 1
    assert shop.calls() == asked
    assert sharded.json["cost_usd"] == plain.json["cost_usd"]
    assert contents(project, sharded.json["run_id"]) == contents(project, plain.json["run_id"])


def test_concurrency_and_cost_are_limited_over_all_shards_together(project, shop):
    shop.write(20)
    shop.before = lambda request: time.sleep(0.02)

    limits = ("--shards", 2, "--concurrency", 3)
    stopped = project("run", "support", *limits, "--max-cost", 0.25, "--json")

    assert (stopped.code, stopped.json["status"]) == (3, "interrupted")
    assert len(shop.service.requests) == 25
    assert project("run", "support", *limits, "--resume").code == 0
    assert list(shop.calls().values()) == [1] * 40
    assert shop.most_in_flight == 3


def test_a_quota_stops_a_sharded_run_and_an_echoed_key_is_not_stored(project, shop, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-not-for-the-store")
    shop.write(variants={"v1": shop.variant(api_key="${SHOP_KEY}")})
    shop.before = lambda request: (
        error_reply(429, "No credit", code="insufficient_quota")
        if request.prompt == "q5."
        else openai_reply(request.headers["Authorization"])
    )

    stopped = project("run", "support", "--shards", 2, "--json")

    assert (stopped.code, stopped.json["calls"]) == (3, 5)
    assert "No credit" in stopped.json["stop_reason"]
    assert not holders(project.root, "sk-not-for-the-store")


BOT = """
    import os, pathlib

    def reply(message):
        print("this must not reach the protocol")
        with open("asked.log", "a") as log:
            log.write(f"{message}\\n")
        if message == "q7." and not pathlib.Path("fixed").exists():
            if CRASHES == "once":
                pathlib.Path("fixed").touch()
            os._exit(1)
        return f"{message} from {os.getpid()}"
"""


def test_a_shard_that_dies_is_replaced_and_only_its_calls_in_flight_are_repeated(project, shop):
    project.write("bot.py", BOT.replace("CRASHES", '"once"'))
    shop.write(20, variants={"v1": {"python": "bot.py:reply"}})

    finished = project("run", "support", "--shards", 2, "--concurrency", 2, "--json")

    assert (finished.code, finished.json["variants"][0]["passed"]) == (0, 20)
    asked = (project.root / "asked.log").read_text().split()
    assert sorted(asked) == sorted([*(f"q{i}." for i in range(20)), "q7."])
    pids = {int(row["output"].split()[-1]) for row in project.sql("select output from trials")}
    assert len(pids) >= 2
    assert os.getpid() not in pids


def test_a_case_that_kills_every_shard_stops_the_run_and_is_named(project, shop):
    project.write("bot.py", BOT.replace("CRASHES", '"always"'))
    shop.write(8, variants={"v1": {"python": "bot.py:reply"}})

    stopped = project("run", "support", "--shards", 2, "--concurrency", 2)

    assert stopped.code == 3
    assert '3 shards died while "v1" was answering "c7"' in stopped.out


def test_killing_the_run_itself_loses_only_calls_in_flight(project, shop):
    shop.write(40)
    shop.before = lambda request: time.sleep(0.02)
    with project.start("run", "support", "--shards", 2, "--concurrency", 4) as process:
        wait_until(lambda: len(shop.service.requests) >= 20)
        process.send_signal(signal.SIGKILL)
        process.communicate(timeout=60)  # the shards hold its pipes open for as long as they live

    assert project("run", "support", "--resume").code == 0
    calls = shop.calls()
    assert len(calls) == 80
    assert calls.total() <= 80 + 4
