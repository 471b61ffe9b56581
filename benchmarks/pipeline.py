"""What the assets add to the CLI's time, and what a year of runs adds to reading.

uv run --compile-bytecode python -m benchmarks.pipeline
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import evalake
from benchmarks.harness import EVALAKE, Timing, mock_service, report, timed, write_workload
from benchmarks.history import generate_history
from evalake.storage.store import Store

COMMANDS = {
    "run": ["run"],
    "pipeline run": ["pipeline", "run"],
    "run --shards 2": ["run", "--shards", "2"],
}


def overhead(folder: Path, cases: int, rounds: int) -> None:
    """The commands take turns. Only the first round creates Dagster's tables."""
    timings: dict[str, list[Timing]] = {name: [] for name in COMMANDS}
    with mock_service() as mock:
        write_workload(folder, mock.url, cases, 10)
        for _ in range(rounds):
            for name, command in COMMANDS.items():
                before = mock.stats()["billed"]
                timing = timed([*EVALAKE, *command, "job", "--concurrency", 64, "--json"], folder)
                passed = sum(each["passed"] for each in json.loads(timing.output)["variants"])
                assert (mock.stats()["billed"] - before, passed) == (cases * 10, cases * 9)
                timings[name].append(timing)
    medians = {
        name: (statistics.median(t.wall_s for t in made), statistics.median(t.cpu_s for t in made))
        for name, made in timings.items()
    }
    base_wall, base_cpu = medians["run"]
    for name, (wall_s, cpu_s) in medians.items():
        added = f"{wall_s / base_wall - 1:+.0%} wall, {cpu_s / base_cpu - 1:+.0%} CPU"
        report(f"{name}, {cases:,} x 10", f"{wall_s:.2f} s", f"{cpu_s:.2f} s CPU; {added}")


def history(folder: Path, cases: int, runs: int) -> None:
    one, year = folder / "one", folder / "year"
    generate_history(one, 1, cases=cases)
    started = time.perf_counter()
    generate_history(year, runs, cases=cases)
    report(f"Generating {runs} runs", f"{time.perf_counter() - started:.0f} s")
    _time("Reading every manifest, as a new process must", lambda: Store(year / ".evalake").runs())
    _time(f"Trend over {runs} runs", lambda: evalake.score_trend("job", workspace=year))
    _time("  in SQL", lambda: evalake.sql("from score_trends", workspace=year))
    for workspace, stored in ((one, "1 run"), (year, f"{runs} runs")):
        run_id = evalake.get_run("last", workspace=workspace).run_id
        for name in (run_id, "last"):

            def page(name: str = name, workspace: Path = workspace) -> object:
                against = f"{name}:m0"
                return evalake.matrix(
                    name, baseline=against, limit=100, workspace=workspace
                ).to_json()

            _time(f"Matrix page by {'name' if name == 'last' else 'id'}, {stored} stored", page)


def _time(figure: str, work: Callable[[], object]) -> None:
    walls, cpus = [], []
    for _ in range(11):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append((time.perf_counter() - wall) * 1000)
        cpus.append((time.process_time() - cpu) * 1000)
    detail = f"{statistics.median(cpus):.0f} ms CPU; the first {walls[0]:.0f} ms"
    report(figure, f"{statistics.median(walls):.0f} ms", detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5_000, help="A multiple of ten.")
    parser.add_argument("--rounds", type=int, default=3, help="0 skips the commands.")
    parser.add_argument("--runs", type=int, default=365, help="0 skips the history.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.rounds:
            overhead(Path(scratch, "job"), options.cases, options.rounds)
        if options.runs:
            history(Path(scratch), options.cases, options.runs)


if __name__ == "__main__":
    main()
