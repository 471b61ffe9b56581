"""Very long answers, and the commands that should feel instant."""

import shlex
import statistics
import sys
from pathlib import Path

from benchmarks.harness import (
    EVALAKE,
    HERE,
    Timing,
    duration,
    mock_service,
    row,
    table,
    timed,
    write_workload,
)
from benchmarks.main_job import Job

LISTING = ("--help", "run --help", "list", "runs", "history", "baselines", "tests", "graders")


def long_answers(scratch: Path, cases: int) -> None:
    table(f"{cases:,} answers of 100 kB", "Time and peak memory (goal: under 1,000 MB)")
    with mock_service("--reply-chars", "100000") as mock:
        row("Run", _taken(Job(scratch, mock, cases, 1).evalake()))
    commands = ["regrade last", "matrix last", "show last c9", "sql 'from trials limit 100'"]
    commands += [f"export last out.{suffix}" for suffix in ("html", "csv", "json", "xml")]
    for command in commands:
        row(f"`{command}`", _taken(_command(command, scratch)))


def listings(scratch: Path, cases: int) -> None:
    """The stored runs are small, because a listing reads only their manifests."""
    folders = {runs: scratch / str(runs) for runs in (1, 365)}
    with mock_service() as mock:
        for runs, folder in folders.items():
            write_workload(folder, mock.url, cases, 10)
            generate = (
                f"from benchmarks.history import *; generate_history(Path(), {runs}, cases=10)"
            )
            timed([sys.executable, "-c", generate], folder, {"PYTHONPATH": str(HERE.parent)})
    table("Command, median of 3", "1 run stored", "365 runs stored")
    for command in LISTING:
        taken = [[_command(command, each).wall_s for _ in range(3)] for each in folders.values()]
        row(f"`evalake {command}`", *(duration(statistics.median(each)) for each in taken))


def _command(command: str, folder: Path) -> Timing:
    return timed([*EVALAKE, *shlex.split(command)], folder)


def _taken(timing: Timing) -> str:
    return f"{duration(timing.wall_s)}, {timing.peak_mb:.0f} MB"
