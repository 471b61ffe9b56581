import subprocess
import sys
from pathlib import Path


def test_a_kill_at_a_random_moment_loses_nothing_finished():
    # In a process of its own: it starts a fork server, which outlives the work.
    command = [sys.executable, "-m", "benchmarks.kills", "--kills", "6", "--seed", "2"]

    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert len(done.stdout.splitlines()) == 1 + 6
