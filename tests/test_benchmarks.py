import subprocess
import sys
from pathlib import Path


def test_a_slice_of_the_features_is_timed_to_its_end():
    slice_ = ["--size", "50x2", "--answers", "long", "--interface", "Python"]
    command = [sys.executable, "-m", "benchmarks", "features", *slice_, "--feature", "Compare"]

    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert "| Compare two runs | Python |" in done.stdout
