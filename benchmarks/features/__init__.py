"""Every feature, through each interface that offers it, timed once on fresh inputs."""

import sys
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.features import workloads
from benchmarks.features.bench import Bench
from benchmarks.features.catalogue import FEATURES, SHORT_ONLY, SIZELESS
from benchmarks.features.ways import Way
from benchmarks.harness import Timing, duration, mock_service, row, table

ANSWERS = {"short": workloads.short_answers, "long": workloads.long_transcripts}
INTERFACES = ("CLI", "Python", "Dagster", "dashboard", "HTTP", "MCP", "pytest")
CLI_ONLY_FROM = 500_000
"""Trials. From this size on, the other interfaces are timed only when they are named."""


class Size(NamedTuple):
    cases: int
    variants: int

    @classmethod
    def parse(cls, text: str) -> Size:
        cases, variants = map(int, text.replace(",", "").split("x"))
        if cases < 50 or variants < 2:
            raise ValueError("too small")
        return cls(cases, variants)

    def __str__(self) -> str:
        return f"{self.cases:,} x {self.variants}"


class Taken(NamedTuple):
    wall_s: float
    process: Timing | None
    """When the work was a whole process."""

    def __str__(self) -> str:
        memory = f", {self.process.peak_mb:,.0f} MB" if self.process else ""
        return duration(self.wall_s) + memory


SIZES = (Size(50, 2), Size(5_000, 10), Size(50_000, 10))

Column = dict[tuple[str, str], Taken | None]
"""By feature and interface. None is a failure."""


def features(
    scratch: Path,
    sizes: Sequence[Size],
    answers: Sequence[str],
    interfaces: Collection[str],
    wanted: Sequence[str],
    full: bool = False,
) -> None:
    """An empty choice means all. A feature is wanted when its name holds one of `wanted`.

    Long transcripts at the largest size take longer than all the rest, so they must be asked for.
    """
    names = [n for n in FEATURES if not wanted or any(w.lower() in n.lower() for w in wanted)]
    if not names:
        raise SystemExit(f"No feature has such a name. Choose from: {', '.join(FEATURES)}")
    columns: dict[tuple[Size, str], Column] = {}
    with mock_service() as mock:
        for size, kind in product(sizes or SIZES, answers or ANSWERS):
            is_huge = size.cases * size.variants >= CLI_ONLY_FROM
            if is_huge and kind == "long" and not (full or sizes or answers):
                continue
            through = interfaces or (["CLI"] if is_huge else INTERFACES)
            left_out = [*(SIZELESS if columns else ()), *(SHORT_ONLY if kind == "long" else ())]
            chosen = [
                (name, way)
                for name in names
                for way in FEATURES[name]
                if name not in left_out and way.interface in through
            ]
            folder = scratch.resolve() / f"{size.cases}x{size.variants}-{kind}"
            ANSWERS[kind](folder, mock.url, *size)
            print(f"{size}, {kind}", file=sys.stderr)
            with ExitStack() as stack:
                columns[size, kind] = dict(_time_all(Bench(folder, mock.url, stack), chosen))
    _print_times(columns)
    _print_growth(columns)
    if any(None in column.values() for column in columns.values()):
        raise SystemExit("Some features failed.")


def _time_all(
    bench: Bench, chosen: list[tuple[str, Way]]
) -> Iterator[tuple[tuple[str, str], Taken | None]]:
    for name, way in chosen:
        try:
            work = way.prepare(bench)
            started, used = time.perf_counter(), time.process_time()
            result = work()
            wall_s, cpu_s = time.perf_counter() - started, time.process_time() - used
        except (Exception, SystemExit) as error:  # the other figures are still worth having
            print(f"  {name}, {way.interface}: failed: {error!r}", file=sys.stderr)
            yield (name, way.interface), None
            continue
        process = result if isinstance(result, Timing) else None
        taken = Taken(process.wall_s if process else wall_s, process)
        is_known = process or way.interface == "Python"  # a server's is not
        cpu = f", {duration(process.cpu_s if process else cpu_s)} of CPU" if is_known else ""
        print(f"  {name}, {way.interface}: {taken}{cpu}", file=sys.stderr)
        yield (name, way.interface), taken


def _print_times(columns: dict[tuple[Size, str], Column]) -> None:
    table("Feature", "Interface", *(f"{size}, {kind}" for size, kind in columns))
    for key in ((name, way.interface) for name, ways in FEATURES.items() for way in ways):
        if any(key in column for column in columns.values()):
            row(*key, *(column.get(key, "-") or "failed" for column in columns.values()))


def _print_growth(columns: dict[tuple[Size, str], Column]) -> None:
    for (size, kind), one in columns.items():
        if not (ten := columns.get((size._replace(cases=size.cases * 10), kind))):
            continue
        table(f"Ten times {size}, {kind}", "Interface", "Time (goal: 11x)", "Memory (goal: 2x)")
        for key, after in ten.items():
            if (before := one.get(key)) and before.process and after and after.process:
                memory = after.process.peak_mb / before.process.peak_mb
                row(*key, f"{after.wall_s / before.wall_s:.1f}x", f"{memory:.1f}x")
