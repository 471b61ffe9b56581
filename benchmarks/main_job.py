"""The main job beside the peers, all in one run and as whole processes.

    uv run --compile-bytecode python -m benchmarks.main_job

The peers are installed, each in an environment of its own, under --peers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import (
    EVALAKE,
    HERE,
    Mock,
    Timing,
    mock_service,
    report,
    timed,
    write_workload,
)

OPENAI = "openai[aiohttp]==3.77.0"
PEERS = {"pydantic_evals": "pydantic-evals==2.85.0", "deepeval": "deepeval==4.3.1"}
QUIET = {
    "OPENAI_API_KEY": "mock",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}


class Job:
    """One workload, which each tool runs in the same folder against the same mock."""

    def __init__(
        self, folder: Path, peers: Path, mock: Mock, cases: int, variants: int, width: int
    ) -> None:
        self.folder, self.peers, self.mock, self.width = folder, peers, mock, width
        self.trials = cases * variants
        self.models = write_workload(folder, mock.url, cases, variants)
        self.passed: dict[str, int] = {}

    def evalake(self, action: str = "run") -> Timing:
        options = ["job.yaml", "--concurrency", self.width] if action == "run" else ["last"]
        return self._checked(
            action,
            lambda: timed([*EVALAKE, action, *options, "--json"], self.folder),
            lambda output: sum(variant["passed"] for variant in json.loads(output)["variants"]),
        )

    def peer(self, name: str, action: str = "run") -> Timing:
        command = [
            self._python(name),
            HERE / "peers" / f"{name}_job.py",
            action,
            self.width,
            *self.models,
        ]
        env = QUIET | {"OPENAI_BASE_URL": f"{self.mock.url}/v1"}
        return self._checked(
            action, lambda: timed(command, self.folder, env), lambda output: int(output.split()[-1])
        )

    def _checked(
        self, action: str, run: Callable[[], Timing], passed: Callable[[str], int]
    ) -> Timing:
        """A time counts only when the tool made each call once and agrees with the others."""
        before = self.mock.stats()["billed"]
        timing = run()
        assert self.mock.stats()["billed"] - before == (self.trials if action == "run" else 0)
        assert self.passed.setdefault(action, passed(timing.output)) == passed(timing.output)
        return timing

    def _python(self, name: str) -> Path:
        python = self.peers / name / "bin" / "python"
        if not python.exists():
            uv = os.environ.get("UV", "uv")
            subprocess.run([uv, "venv", "-q", "-p", sys.executable, self.peers / name], check=True)
            install = [
                uv,
                "pip",
                "install",
                "-q",
                "--compile-bytecode",
                "-p",
                python,
                PEERS[name],
                OPENAI,
            ]
            subprocess.run(install, check=True, cwd=self.peers)
        return python


def large(job: Job) -> None:
    import evalake

    ours, theirs = job.evalake(), job.peer("pydantic_evals")
    _versus(f"Run {job.trials:,} trials, against pydantic-evals", ours.wall_s, theirs.wall_s)
    report("  peak memory", f"{ours.peak_mb:.0f} MB", f"pydantic-evals {theirs.peak_mb:.0f} MB")
    stored = sum(
        path.stat().st_size for path in (job.folder / ".evalake").rglob("*") if path.is_file()
    )
    report("  stored per trial", f"{stored / job.trials:.0f} bytes")

    def page() -> float:
        started = time.perf_counter()
        evalake.matrix("last", baseline="last:m0", limit=100, workspace=job.folder).to_json()
        return (time.perf_counter() - started) * 1000

    first, *later = [page() for _ in range(8)]
    report(
        "  100-row matrix page, in process",
        f"{statistics.median(later):.0f} ms",
        f"the first {first:.0f} ms",
    )
    file = job.folder / "job.yaml"
    file.write_text(file.read_text().replace(r"Ref \\d{6}", r"Ref [0-4]\\d{5}"))
    ours, theirs = job.evalake("regrade"), job.peer("pydantic_evals", "regrade")
    _versus("Re-grade them, against pydantic-evals", ours.wall_s, theirs.wall_s)


def small(job: Job) -> None:
    rounds = [[job.evalake().wall_s, *(job.peer(name).wall_s for name in PEERS)] for _ in range(5)]
    ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
    _versus("Run 5 cases, against the quickest peer", ours, min(theirs))


def slow(job: Job) -> None:
    ours, theirs = job.evalake().wall_s, job.peer("pydantic_evals").wall_s
    detail = f"{ours:.2f} s; pydantic-evals {theirs:.2f} s; ideal 4 s"
    report("2,000 trials at 500 ms, 256 wide", f"{ours / 4:.2f}x the ideal", detail)


def _versus(figure: str, ours: float, theirs: float) -> None:
    report(figure, f"{theirs / ours:.1f}x as fast", f"{ours:.2f} s against {theirs:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=Path(tempfile.gettempdir(), "evalake-peers"))
    parser.add_argument("--cases", type=int, default=5_000)
    options = parser.parse_args()
    options.peers.mkdir(parents=True, exist_ok=True)
    peers = options.peers.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        with mock_service() as mock:
            small(Job(Path(scratch, "small"), peers, mock, 5, 1, 64))
            large(Job(Path(scratch, "large"), peers, mock, options.cases, 10, 64))
        with mock_service("--latency-ms", "500") as mock:
            slow(Job(Path(scratch, "slow"), peers, mock, 2_000, 1, 256))


if __name__ == "__main__":
    main()
