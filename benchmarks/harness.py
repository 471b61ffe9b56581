"""What the benchmarks share: the mock service, the workload, and timing whole processes."""

import json
import os
import ssl
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
EVALAKE = [sys.executable, "-m", "evalake"]
FIGURES = ("Figure", "Measured", "Detail")

# A process starts with its parent's peak memory as its own, so a small parent stands between.
_STOPWATCH = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
taken = time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss
with open(sys.argv[1], "w") as file:
    print(os.waitstatus_to_exitcode(status), *taken, file=file)
"""


@dataclass(frozen=True)
class Timing:
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: str


@dataclass(frozen=True)
class Mock:
    url: str
    certificate: Path | None = None

    def stats(self) -> dict[str, int]:
        context = self.certificate and ssl.create_default_context(cafile=self.certificate)
        with urllib.request.urlopen(f"{self.url}/stats", context=context) as reply:
            return json.load(reply)


@contextmanager
def mock_service(*options: str, certificate: Path | None = None) -> Iterator[Mock]:
    """`certificate` is a file that holds its key too."""
    command = [sys.executable, str(HERE / "mock_service.py"), "--port", "0", *options]
    if certificate:
        command += ["--tls-cert", str(certificate)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Mock(process.stdout.readline().split()[-1], certificate)
        finally:
            process.terminate()


def write_workload(folder: Path, url: str, cases: int, variants: int, **settings: Any) -> list[str]:
    """One chat call and three checks per trial; every tenth case fails. Returns the models."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "cases.jsonl").open("w") as file:
        for i in range(cases):
            question = f"Parcel {i} has the tracking code tc{i}z. Which code does that parcel have?"
            expected = "missing" if i % 10 == 9 else f"tc{i}z"
            print(
                json.dumps({"id": f"c{i}", "question": question, "expected": expected}), file=file
            )
    models = [f"m{i}" for i in range(variants)]
    evaluation = {
        "name": "job",
        "dataset": "cases.jsonl",
        "prompt": "{{question}}",
        "variants": {name: {"model": f"openai/{name}", "base_url": f"{url}/v1"} for name in models},
        "graders": [
            {"type": "contains", "expected": "{{expected}}"},
            {"type": "not-contains", "expected": "FORBIDDEN"},
            {"type": "regex", "pattern": r"Ref \d{6}"},
        ],
    }
    (folder / "job.yaml").write_text(json.dumps(evaluation | settings, indent=1))
    return models


def timed(command: Sequence[object], folder: Path, env: dict[str, str] | None = None) -> Timing:
    """Run a whole process. Exit code 1 is fine: the workload has failing cases."""
    printed, errors, usage = (folder / f"{name}.txt" for name in ("stdout", "stderr", "usage"))
    with printed.open("w") as out, errors.open("w") as err:
        subprocess.run(
            [sys.executable, "-I", "-S", "-c", _STOPWATCH, usage.name, *map(str, command)],
            cwd=folder,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            check=True,
        )
    code, wall_s, cpu_s, peak_kb = map(float, usage.read_text().split())
    if code not in (0, 1) or "Traceback" in errors.read_text():
        raise SystemExit(f"{command} exited {code:.0f}:\n{errors.read_text()}")
    return Timing(wall_s, cpu_s, peak_kb / 1024, printed.read_text())


def table(*headers: str) -> None:
    """Start a Markdown table."""
    print()
    row(*headers)
    row(*["---"] * len(headers))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report(figure: str, measured: str, detail: str = "") -> None:
    """A row of the table `FIGURES`."""
    row(figure, measured, detail)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 0.995 else f"{seconds:.{1 + (seconds < 10)}f} s"
