"""Time evalake, and print the figures as Markdown.

    uv run --compile-bytecode python -m benchmarks [SECTION...]

Every service is a mock on this machine. A missing peer is installed under --peers.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
import time
import traceback
from functools import partial
from pathlib import Path

from benchmarks import main_job, scale, services
from benchmarks.features import ANSWERS, INTERFACES, Size, features
from benchmarks.harness import FIGURES, HERE, table
from benchmarks.peers import Peers

SECTIONS = {
    "peers": "The main job beside the peers",
    "services": "Judges, conversations, TLS and providers",
    "long": "Very long answers",
    "listings": "Help and listings",
    "suite": "EvalSuite",
    "interfaces": "A matrix page through Python, HTTP and MCP",
    "dashboard": "Clicks in the dashboard",
    "features": "Every feature through each interface",
    "pipeline": "Dagster's overhead, and a year of runs",
}
ONLY_IN_FULL = ("interfaces", "dashboard", "features", "pipeline")
"""Unless they are named."""


def run_section(name: str, scratch: Path, options: argparse.Namespace) -> None:
    cases, full = options.cases, options.full
    match name:
        case "peers":
            main_job.beside_peers(scratch, Peers(options.peers), cases)
        case "services":
            services.services(scratch, Peers(options.peers), cases)
        case "long":
            scale.long_answers(scratch, cases)
        case "listings":
            scale.listings(scratch, cases)
        case "features":
            chosen = options.size, options.answers, options.interface, options.feature
            features(scratch, *chosen, full=full)
        case "suite":
            _script(name, "--cases", cases * 10)
        case "dashboard":
            _script(name, *([] if full else ["--runs", 10, "--repeats", 5]))
        case _:
            _script(name, "--cases", cases)


def _script(name: str, *arguments: object) -> None:
    table(*FIGURES)
    command = [sys.executable, "-m", f"benchmarks.{name}", *map(str, arguments)]
    subprocess.run(command, cwd=HERE.parent, check=True)


def main() -> int:
    listed = "".join(f"\n  {name:<12}{title}" for name, title in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=f"{__doc__}\nsections:{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("sections", nargs="*", metavar="SECTION")
    parser.add_argument("--peers", type=Path, default=Path(tempfile.gettempdir(), "evalake-peers"))
    parser.add_argument("--cases", type=int, default=5_000, help="of the large workloads")
    parser.add_argument("--full", action="store_true", help="add what takes longest")
    part = parser.add_argument_group("a slice of `features`; each option can be repeated")
    several = partial(part.add_argument, action="append", default=[])
    several("--size", type=Size.parse, help="cases x variants: 50x2 or more")
    several("--answers", choices=ANSWERS)
    several("--interface", choices=INTERFACES)
    several("--feature", metavar="TEXT", help="those with this in their name")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)}. Choose from: {', '.join(SECTIONS)}")
    chosen = options.sections or [n for n in SECTIONS if options.full or n not in ONLY_IN_FULL]

    print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}.")
    failed = False
    for name in filter(chosen.__contains__, SECTIONS):
        print(f"\n## {SECTIONS[name]}", flush=True)
        started = time.perf_counter()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                run_section(name, Path(scratch), options)
        except Exception, SystemExit:  # the other sections are still worth having
            traceback.print_exc()
            print("\nThis section did not finish.")
            failed = True
        print(f"[{name}: {time.perf_counter() - started:.0f} s]", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
