"""The disk fills at each write in turn. The command says so, and can be finished afterwards."""

import errno
import json
import os
import pickle
import subprocess
import sys

import pytest

from evalake.storage import journal
from tests.faults.shop import CONCURRENCY, write_shop

WITH_SMALL_FILES = """
import resource, sys
sys.dont_write_bytecode = True  # Python would keep the files that were cut short
resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))
from evalake.cli.main import main
main()
"""


def test_a_journal_that_the_system_cuts_short_is_resumed(project, shop_service):
    write_shop(project.root, shop_service.url, cases=40)
    shop_service.requests.clear()
    command = [sys.executable, "-c", WITH_SMALL_FILES, "run", "shop", "--variant", "old"]

    full = subprocess.run(command, capture_output=True, text=True)
    assert (full.returncode, "Traceback" in full.stderr) == (3, False)
    assert "trials.jsonl: File too large" in full.stderr

    output = project("run", "shop", "--resume", "--json")

    assert (output.code, output.json["variants"][0]["passed"]) == (0, 40)
    assert len(shop_service.requests) <= 3 * 40 + 2 * CONCURRENCY


def test_a_recording_whose_last_bytes_cannot_be_set_aside_is_refused(project):
    rows = [json.dumps({"id": f"c{n}", "output": "x" * 1000}) for n in range(1200)]
    (project.root / "answers.jsonl").write_text("\n".join(rows))
    (project.root / "e.yaml").write_text(
        "variants: {v: {recorded: answers.jsonl}}\ndataset: [{id: c0, input: Q, expected: x}]"
    )
    room = 1200 * len(pickle.dumps({"output": "x" * 1000})) - 1
    command = [sys.executable, "-c", WITH_SMALL_FILES.replace("12_000", str(room)), "run", "e.yaml"]

    full = subprocess.run(command, capture_output=True, text=True)

    assert "Cannot set answers aside in" in full.stderr
    assert (full.returncode, "Traceback" in full.stderr) == (3, False)


@pytest.mark.parametrize("name", ["verdicts.jsonl", "calls.jsonl"])
def test_a_verdict_that_cannot_be_stored_stops_the_run_and_errors_no_grade(
    project, shop_service, monkeypatch, name
):
    write_shop(project.root, shop_service.url)
    shop_service.requests.clear()
    open_journal = journal.Journal._open

    def open_unless_full(self):
        if self.path.name == name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return open_journal(self)

    with monkeypatch.context() as patch:
        patch.setattr(journal.Journal, "_open", open_unless_full)
        full = project("run", "shop", "--variant", "old")
    assert (full.code, f"{name}: No space left" in full.err) == (3, True)

    output = project("run", "shop", "--resume", "--json")

    assert (output.code, output.json["variants"][0]["passed"]) == (0, 8)
    assert len(shop_service.requests) <= 3 * 8 + CONCURRENCY


@pytest.mark.parametrize(
    "command", ["run shop --variant old --resume", "regrade last", "prune --older-than 0 --keep 1"]
)
def test_each_file_in_turn_cannot_be_written(shop, monkeypatch, command):
    for _ in range(2):
        shop("run", "shop", "--variant", "old")
    results, sync = len(shop.sql("from results")), os.fsync
    room = 0

    def sync_unless_full(descriptor):
        nonlocal room
        if (room := room - 1) < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", sync_unless_full)
    for files_that_fit in range(30):
        room = files_that_fit
        output = shop(*command.split())
        if "No space left" not in output.err:
            break
        assert output.code == 3
        assert len(shop.sql("from results")) == results

    assert files_that_fit > 0
    assert (output.code in (0, 1), "Error" in output.err) == (True, False)
    assert not list(shop.root.rglob("*.tmp"))
