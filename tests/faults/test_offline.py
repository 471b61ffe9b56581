"""With no service configured, nothing leaves the machine.

An audit hook sees Python's sockets. What native libraries could fetch is switched off elsewhere.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.project import COMMAND, wait_until

COMMANDS = [
    "--version", "demo", "list", "validate support", "schema", "graders", "runs", "history support",
    "run support --variant v1 --shards 2", "regrade last", "show last", "baselines", "promotions",
    "compare last --baseline production", "matrix last --export m.html", "export last out.xml",
    "behaviour last --baseline production", "test support --candidate v2 --export t.html", "tests",
    "report last", "diff support v1 v2", "diagnose last", "promote last --reason Wanted",
    "export-baseline production b.gz", "import-baseline b.gz", "review last", "try support Hello",
    "datasets show cases.yaml", "prune --older-than 0", "sql from/**/results", "init more",
    "pipeline run support", "pipeline nights support", "keys create ci", "keys list",
    "keys revoke ci", "datasets add more.jsonl input=Hello",
    "review support:v1 cancel-shipped --good", "calibrate support:v1",
]  # fmt: skip
IN_TURN = """
import json, sys
from evalake.cli.main import invoke
codes = {command: invoke(command.split()) for command in sys.argv[1:]}
print(json.dumps(codes))
"""


@pytest.fixture
def seen(project, tmp_path, monkeypatch):
    """`seen(word)` is the lines that start with it, of all processes that this test started."""
    log = tmp_path / "connections.log"
    log.touch()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)  # a proxy on this machine would hide where a request goes
    monkeypatch.setenv("EVALAKE_TEST_CONNECTIONS", str(log))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("watch")))
    return lambda word: [line for line in log.read_text().splitlines() if line.startswith(word)]


def test_the_hook_notes_and_refuses(seen):
    # Only the event is raised: nothing is looked up.
    event = "import sys; sys.audit('socket.getaddrinfo', 'outside.invalid', 443)"

    assert subprocess.run([sys.executable, "-c", event], capture_output=True).returncode == 1
    assert len(seen("outside")) == 1


def test_no_command_opens_an_outside_connection(project, seen, tmp_path_factory):
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "name": "chat", "startTimeUnixNano": "1"}
    span["attributes"] = [{"key": "input.value", "value": {"stringValue": "Hello"}}]
    spans = tmp_path_factory.mktemp("traces") / "spans.json"  # the demo needs an empty folder
    spans.write_text(json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}))
    commands = [*COMMANDS, f"traces import {spans} --out drafts.jsonl"]

    done = subprocess.run(
        [sys.executable, "-c", IN_TURN, *commands], capture_output=True, text=True
    )

    codes = json.loads(done.stdout.splitlines()[-1])
    assert {command for command, code in codes.items() if code > 1} == set(), done.stderr
    assert len(seen("watching")) > 2, "the shards were not watched"
    assert seen("outside") == []


def test_the_mcp_server_opens_no_outside_connection(project, seen):
    assert subprocess.run([*COMMAND, "mcp"], input=b"", capture_output=True).returncode == 0
    assert (len(seen("watching")), seen("outside")) == (1, [])


@pytest.mark.parametrize("command", ["serve", "dashboard", "pipeline dev"])
def test_no_server_opens_an_outside_connection(project, seen, command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*COMMAND, *command.split(), "--port", str(port)]) as server:
        try:
            wait_until(is_up, 300)
            assert httpx.get(f"http://127.0.0.1:{port}/", timeout=120).status_code < 500
        finally:
            server.terminate()

    assert seen("watching")
    assert seen("outside") == []
