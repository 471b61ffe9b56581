"""`evalake pipeline dev`, with Dagster's real daemon. It waits for a schedule's next minute."""

import json
import subprocess
import time
import urllib.request
from contextlib import suppress

from tests.pipelines.support import free_port, holders
from tests.support.project import COMMAND, wait_until

CHECKS = """{
  assetCheckExecutions(assetKey: {path: ["support", "matrix"]}, checkName: "gate", limit: 5) {
    status
    run { status tags { key value } }
  }
}"""


def ask(port, query):
    time.sleep(0.5)  # polling without a pause starves the server of CPU
    body, headers = json.dumps({"query": query}).encode(), {"content-type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/graphql", body, headers)
    with suppress(OSError), urllib.request.urlopen(request) as reply:
        return json.load(reply)["data"]


def test_the_daemon_fires_a_night_whose_regression_fails_the_check(
    project, shop, monkeypatch, tmp_path
):
    monkeypatch.setenv("HOOK", shop.webhook)
    monkeypatch.setenv("HOME", str(tmp_path))
    schedule = {"cron": "* * * * *", "timezone": "Europe/Berlin", "webhook": "${HOOK}"}
    shop.write(10, schedule=schedule)
    assert project("pipeline", "run", "support", "--night").code == 0
    project.write("torn.yaml", {"dataset": "gone.csv", "schedule": schedule})
    baselines, port = project.sql("from baselines"), free_port()
    shop.broken = {"q3."}

    def alerts(verdict):
        return [each["text"] for each in shop.alerts if f"is {verdict}" in each["text"]]

    def failed_runs():
        checks = ask(port, CHECKS)["assetCheckExecutions"]
        return [
            c["run"] for c in checks if (c["status"], c["run"]["status"]) == ("FAILED", "FAILURE")
        ]

    with (tmp_path / "dev.log").open("w") as log:
        command = [*COMMAND, "pipeline", "dev", "--port", str(port)]
        dev = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        wait_until(lambda: dev.poll() is not None or (alerts("blocked") and alerts("broken")), 300)
        assert dev.poll() is None, (tmp_path / "dev.log").read_text()
        wait_until(failed_runs)
        tags = failed_runs()[0]["tags"]
        # The cases stay as they are, or the file sensor would start a run.
        shop.write(10, name="added")
        wait_until(lambda: "added" in str(ask(port, "{assetNodes {assetKey {path}}}")))
    finally:
        dev.terminate()
        dev.wait(120)

    assert {"key": "dagster/schedule_name", "value": "support_nightly"} in tags
    assert "Regressed: c3" in alerts("blocked")[0]
    assert all("night of torn" in each and "gone.csv" in each for each in alerts("broken"))
    assert project.sql("from baselines") == baselines
    assert (dev.returncode, ask(port, "{version}")) == (0, None)
    assert not holders(tmp_path, "T0KEN")
    assert not list(tmp_path.rglob(".telemetry"))
