"""A real scheduler and two workers on loopback, each in a folder of its own."""

import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from tests.pipelines.support import contents, free_port, holders
from tests.support.project import wait_until

pytest.importorskip("distributed")

KEY = "sk-only-the-run-knows-this"


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self._stack, port = folder, stack, free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._start("scheduler", "scheduler", "--port", port)
        options = ("worker", self.address, "--nthreads", 1, "--no-nanny", "--local-directory", ".")
        self.workers = [self._start(name, *options) for name in ("first", "second")]
        wait_until(lambda: self.log("scheduler").count("Register worker") == 2)

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def _start(self, name, *args):
        home = self.folder / name
        home.mkdir(parents=True)
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        command = [sys.executable, "-m", "dask", *map(str, args), *local]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(command, cwd=home, stdout=log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(tmp_path / "cluster", stack)


def test_killing_a_worker_loses_and_duplicates_no_result(project, shop, cluster, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    project.write("phrases/words.py", 'SAID = "You said"')
    project.write(
        "bot.py",
        """
        import os
        from phrases.words import SAID

        def reply(message, system_prompt):
            print("a careless log line:", os.environ["SHOP_KEY"])
            return f"{SAID} {message} {system_prompt}"
        """,
    )
    prompt = {"system_file": "prompts/v1.md"}
    variants = {
        "v1": shop.variant(api_key="${SHOP_KEY}", **prompt),
        "v2": {"python": "bot.py:reply", **prompt},
    }
    shop.write(120, variants=variants)
    shop.broken = {"q3."}
    plain = project("run", "support", "--json")
    asked, shop.most_in_flight = shop.calls(), 0
    hidden = project.root.with_name("hidden")

    def before(request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        if request.prompt == "q40." and cluster.workers[0].poll() is None:
            # The shard that takes its place must manage without the workspace's files.
            hidden.mkdir()
            for name in ("bot.py", "phrases", "prompts", "cases.jsonl"):
                (project.root / name).rename(hidden / name)
            cluster.workers[0].kill()
            cluster.workers[0].wait()
        # Slow until that shard is there, so that it gets some of the work.
        time.sleep(0.15 if hidden.exists() else 0.01)

    shop.before = before
    sharded = project("run", "support", "--dask", cluster.address, "--concurrency", 4, "--json")

    assert sharded.code == 1, sharded.err
    assert cluster.workers[0].poll() is not None
    assert contents(project, sharded.json["run_id"]) == contents(project, plain.json["run_id"])
    calls = shop.calls()
    assert calls.keys() == asked.keys()
    assert calls.total() <= asked.total() + 4
    assert not holders(cluster.folder, KEY)
    assert not holders(project.root, KEY)
    assert not list((cluster.folder / "second").rglob("bot.py"))
    assert "Traceback" not in cluster.log("second")


def test_a_worker_that_lacks_a_library_is_reported_before_any_call(
    project, shop, cluster, tmp_path, monkeypatch
):
    (tmp_path / "only_here.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    project.write("bot.py", "import only_here\nreply = lambda message: message")
    shop.write(variants={"v1": shop.variant(), "v2": {"python": "bot.py:reply"}})

    refused = project("run", "support", "--dask", cluster.address)

    assert refused.code == 2
    assert "No module named 'only_here'" in refused.err
    assert not shop.calls()


def test_a_wrong_address_is_explained(project, shop):
    with project.start("run", "support", "--dask", "tcp://127.0.0.1:port") as process:
        _, errors = process.communicate()

    assert process.returncode == 2
    assert errors.startswith("Error: Cannot reach a Dask scheduler at tcp://127.0.0.1:port")
    assert errors.count("\n") == 1
