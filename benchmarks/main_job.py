"""The main job beside the peers, all in one run and as whole processes."""

import json
import shutil
import statistics
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import (
    EVALAKE,
    FIGURES,
    Mock,
    Timing,
    duration,
    mock_service,
    report,
    row,
    table,
    timed,
    write_workload,
)
from benchmarks.peers import TITLES, Peers

GOALS = {"pydantic_evals": 4, "promptfoo": 15, "inspect": 30}
"""How many times each peer's trials per second evalake is to reach."""


class Job:
    """One workload, which each tool runs in the same folder against the same mock."""

    def __init__(
        self, folder: Path, mock: Mock, cases: int, variants: int, width: int = 64
    ) -> None:
        self.folder, self.mock, self.width = folder, mock, width
        self.size = f"{cases:,} x {variants}"
        self.trials = self.calls = cases * variants
        self.models = write_workload(folder, mock.url, cases, variants)
        self.env = {"SSL_CERT_FILE": str(mock.certificate)} if mock.certificate else {}
        self._passed: dict[bool, int] = {}

    def evalake(self, action: str = "run") -> Timing:
        options = ["job.yaml", "--concurrency", self.width] if action == "run" else ["last"]

        def run() -> tuple[Timing, int]:
            timing = timed([*EVALAKE, action, *options, "--json"], self.folder, self.env)
            return timing, sum(each["passed"] for each in json.loads(timing.output)["variants"])

        return self._checked(action == "regrade", run)

    def peer(self, peers: Peers, name: str, action: str = "run") -> Timing:
        return self._checked(
            action == "regrade",
            lambda: peers.run(name, action, self.folder, self.mock, self.width, self.models),
        )

    def around(self, peers: Peers, name: str, action: str = "run") -> tuple[Timing, Timing]:
        """evalake's mean of a run before the peer's and one after, as a shared machine drifts."""
        before, theirs = self.evalake(), self.peer(peers, name, action)
        shutil.rmtree(self.folder / ".evalake")  # or a judge's verdicts would be reused
        after = self.evalake()
        wall_s, cpu_s = (before.wall_s + after.wall_s) / 2, (before.cpu_s + after.cpu_s) / 2
        return Timing(wall_s, cpu_s, max(before.peak_mb, after.peak_mb), after.output), theirs

    def _checked(self, regrading: bool, run: Callable[[], tuple[Timing, int]]) -> Timing:
        """A time counts only when the tool made each call once and agrees with the others."""
        before = self.mock.stats()["billed"]
        timing, passed = run()
        billed = self.mock.stats()["billed"] - before
        assert billed == (0 if regrading else self.calls), f"{billed} calls were made"
        assert self._passed.setdefault(regrading, passed) == passed, f"{passed} trials passed"
        return timing


def beside_peers(scratch: Path, peers: Peers, cases: int) -> None:
    names = peers.ready(*TITLES)
    with mock_service() as mock:
        start_up = _five_cases(Job(scratch / "five", mock, 5, 1), peers, names)
        large = Job(scratch / "large", mock, cases, 10)
        has_fastest = "pydantic_evals" in names
        ours, fastest = (
            large.around(peers, "pydantic_evals") if has_fastest else (large.evalake(), None)
        )
        stored = sum(path.stat().st_size for path in large.folder.glob(".evalake/**/*.*"))
        print("\nAt the smaller size, a peer's start-up, as above, is left out of its rate.")
        table("Tool", "Size", "Time", "CPU", "Peak memory", "Trials/s", "evalake is", "Goal")
        our_rate = large.trials / ours.wall_s
        _rate_row("evalake", large, ours, our_rate, "", "")
        # At the main job's size, these peers would take from two to fifteen minutes.
        small = Job(scratch / "small", mock, cases // 5, 2)
        for name in names:
            job = large if name == "pydantic_evals" else small
            theirs = fastest if job is large else job.peer(peers, name)
            excused = 0 if job is large else min(start_up[name], theirs.wall_s / 2)
            rate = job.trials / (theirs.wall_s - excused)
            goal = f"{GOALS[name]}x" if name in GOALS else ""
            _rate_row(TITLES[name], job, theirs, rate, f"{our_rate / rate:.1f}x", goal)

        table(*FIGURES)
        report("Stored per trial", f"{stored / large.trials:.0f} bytes")
        if not has_fastest:
            return
        file = large.folder / "job.yaml"
        file.write_text(file.read_text().replace(r"Ref \\d{6}", r"Ref [0-4]\\d{5}"))
        ours, theirs = large.evalake("regrade"), large.peer(peers, "pydantic_evals", "regrade")
        detail = f"{duration(ours.wall_s)}; pydantic-evals {duration(theirs.wall_s)}"
        report(f"Re-grade {large.size}", f"{theirs.wall_s / ours.wall_s:.1f}x as fast", detail)
    with mock_service("--latency-ms", "500") as mock:
        slow = Job(scratch / "slow", mock, 2_000, 1, 256)
        ours, theirs = slow.evalake(), slow.peer(peers, "pydantic_evals")
    detail = f"{duration(ours.wall_s)}; pydantic-evals {duration(theirs.wall_s)}; ideal 4 s"
    report("2,000 trials at 500 ms, 256 wide", f"{ours.wall_s / 4:.2f}x the ideal", detail)


def _five_cases(job: Job, peers: Peers, names: list[str]) -> dict[str, float]:
    ours = statistics.median(job.evalake().wall_s for _ in range(5))
    theirs = {name: min(job.peer(peers, name).wall_s for _ in range(2)) for name in names}
    table("Five cases", "evalake, median of 5", *(f"{TITLES[name]}, best of 2" for name in names))
    row("Time", *map(duration, (ours, *theirs.values())))
    return theirs


def _rate_row(tool: str, job: Job, timing: Timing, rate: float, ratio: str, goal: str) -> None:
    taken = duration(timing.wall_s), duration(timing.cpu_s), f"{timing.peak_mb:.0f} MB"
    row(tool, job.size, *taken, f"{rate:,.0f}", ratio, goal)
