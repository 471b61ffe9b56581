"""Kill evalake at random moments of its work, and check what is left.

    uv run python -m benchmarks.kills --kills 200

Each kind of work is first done undisturbed. Then it is done in a fork of a warm process, which
gets SIGKILL after its first write to the store: at a random CPU time, or just before a random
file operation. After each kill:

- the store opens, and every view answers;
- no finished run or entry is lost or changed;
- finishing gives the undisturbed outcome, and repeats at most the calls that were in flight.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import evalake
from evalake.api.diagnoses import diagnose
from evalake.api.prune import prune
from evalake.records.change_tests import ChangeTest
from evalake.storage.sql import entry_tables, view_names
from evalake.storage.store import Store
from tests.faults.shop import CONCURRENCY, answer, write_shop
from tests.support.service import Service


def run(root: Path, **options) -> None:
    evalake.run("shop", variants=["old", "new"], workspace=root, **options)


def resume(root: Path) -> None:
    run(root, resume=True)


def regrade(root: Path) -> None:
    evalake.regrade("last", workspace=root)


def change_test(root: Path) -> None:
    if store_of(root).entries(ChangeTest):  # the verdict was stored before the kill
        diagnose(evalake.get_change_test(workspace=root).test_id, workspace=root)
    else:
        evalake.change_test("shop", candidate="new", workspace=root)


def promote(root: Path) -> None:
    evalake.promote("last", workspace=root)


def prune_all(root: Path) -> None:
    prune(older_than_days=0, keep=1, workspace=root)


def before_run(root: Path, url: str) -> None:
    evalake.run("shop", variants=["app"], workspace=root)


def before_resume(root: Path, url: str) -> None:
    before_run(root, url)
    run(root, max_cost=0.1)


def before_regrade(root: Path, url: str) -> None:
    run(root)
    write_shop(root, url, criteria="Polite, and brief.")


def before_change_test(root: Path, url: str) -> None:
    evalake.run("shop", variants=["old"], workspace=root)
    evalake.save_baseline("production", "last", workspace=root)


def before_promote(root: Path, url: str) -> None:
    before_change_test(root, url)
    evalake.change_test("shop", candidate="app", workspace=root)


def before_prune(root: Path, url: str) -> None:
    before_change_test(root, url)
    for _ in range(2):
        run(root)
        regrade(root)
    run(root)


@dataclass
class Work:
    prepare: Callable[[Path, str], None]
    start: Callable[[Path], None]
    finish: Callable[[Path], None]


WORK = {
    "run": Work(before_run, run, resume),
    "resume": Work(before_resume, resume, resume),
    "regrade": Work(before_regrade, regrade, regrade),
    "change test": Work(before_change_test, change_test, change_test),
    "promote": Work(before_promote, promote, promote),
    "prune": Work(before_prune, prune_all, prune_all),
}


def victim(name: str, root: Path, step: int, cpu_s: float, measured) -> None:
    """Do the work, and die before file operation `step` or after `cpu_s`. With zeros, measure."""
    steps, started = 0, 0.0

    def die(*_) -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    def watch(event: str, args: tuple) -> None:
        nonlocal steps, started
        writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.remove")) and str(root) in str(args[0]):
            if not steps:
                started = time.process_time()
                signal.setitimer(signal.ITIMER_PROF, cpu_s)
            steps += 1
            if steps == step:
                die()

    signal.signal(signal.SIGPROF, die)
    sys.addaudithook(watch)
    WORK[name].start(root)
    signal.setitimer(signal.ITIMER_PROF, 0)
    measured[:] = [steps, time.process_time() - started]


def store_of(root: Path) -> Store:
    return Store(root / ".evalake")


def finished_files(root: Path, pruning: bool) -> dict[Path, bytes]:
    """What may never change. A prune rewrites the manifests and answers of the runs it frees."""
    store = store_of(root)
    paths = [path for kind in entry_tables().values() for path in store.entry_files(kind)]
    for each in store.runs():
        if each.status == "finished":
            tables = each.parts.keys()
            if pruning and each.pruned_at:
                tables -= {"trials", "tool_calls"}
            else:
                paths.append(store.folder(each.run_id) / "manifest.json")
            paths += [path for table in tables for path in store.files(table, each)]
    return {path.relative_to(root): path.read_bytes() for path in paths}


def outcome(root: Path) -> object:
    """What a user would see, without ids and times."""
    store = store_of(root)
    last = store.resolve("last").run
    return (
        store.scan("results", last).select("variant", "case_id", "label").collect().rows(),
        sum(len(page) for page in store.graded(last)),
        [(t.verdict, [r.case_id for r in t.regressions]) for t in store.entries(ChangeTest)],
        [(b.variant, store.run(b.run_id).trials) for b in evalake.list_promotions(workspace=root)],
        sum(each.pruned_at is not None for each in store.runs()),
        (root / "shop.yaml").read_text(),
    )


def check_views(root: Path) -> None:
    # Hashing whole rows makes DuckDB read every column.
    store_of(root).sql(" union all ".join(f"select max(hash(v)) from {v} v" for v in view_names()))


class Rehearsal:
    """One kind of work, done once undisturbed and then killed again and again."""

    def __init__(self, name: str, folder: Path, service: Service) -> None:
        self.name, self.service = name, service
        self.template, self.root = folder / "template", folder / "copy"
        write_shop(self.template, service.url)
        WORK[name].prepare(self.template, service.url)
        self.forks = multiprocessing.get_context("forkserver")
        warm = [name for name in sys.modules if name.startswith(("evalake.", "tests."))]
        self.forks.set_forkserver_preload(warm)
        self.measured = self.forks.RawArray("d", 2)
        assert self.attempt(0, 0) == 0
        self.steps, self.cpu_s = self.measured
        self.calls, self.outcome = len(service.requests), outcome(self.root)
        self.kept = finished_files(self.root, name == "prune")
        before = finished_files(self.template, False)
        self.kept = {path: before[path] for path in before.keys() & self.kept.keys()}

    def attempt(self, step: int, cpu_s: float) -> int | None:
        shutil.rmtree(self.root, ignore_errors=True)
        shutil.copytree(self.template, self.root)
        self.service.requests.clear()
        args = (self.name, self.root, step, cpu_s, self.measured)
        process = self.forks.Process(target=victim, args=args)
        process.start()
        process.join()
        return process.exitcode

    def kill(self, chance: random.Random) -> int:
        """Kill it once, and return how many calls were repeated. Raises AssertionError."""
        code = 0
        while code == 0:  # work that outran its moment does not count
            share = chance.uniform(0.001, 1)
            by_step = chance.random() < 0.5
            self.moment = (2 + int(share * self.steps), 0) if by_step else (0, share * self.cpu_s)
            code = self.attempt(*self.moment)
        assert code == -signal.SIGKILL, f"it ended by itself, with {code}"
        check_views(self.root)
        left = {} if self.name == "prune" else finished_files(self.root, False)
        WORK[self.name].finish(self.root)
        for path, content in (left | self.kept).items():
            assert (self.root / path).read_bytes() == content, f"{path} changed"
        assert outcome(self.root) == self.outcome, "the outcome differs"
        unfinished = [each.kind for each in store_of(self.root).runs() if not each.finished_at]
        assert not unfinished, f"runs are left unfinished: {unfinished}"
        repeated = len(self.service.requests) - self.calls
        # A trial in flight has up to two calls: one for the tool, one for the answer.
        assert repeated <= 2 * CONCURRENCY, f"{repeated} calls were repeated"
        return repeated


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=WORK, action="append")
    options = parser.parse_args()
    os.environ.pop("EVALAKE_STORE", None)
    names = options.only or list(WORK)
    kills = Counter(names[n % len(names)] for n in range(options.kills))
    faults = 0
    print(f"{'work':<12} kills  faults  calls  most repeated", flush=True)
    for name, count in kills.items():
        with tempfile.TemporaryDirectory() as folder, Service(answer) as service:
            work = Rehearsal(name, Path(folder).resolve(), service)
            chance, repeated = random.Random(f"{options.seed} {name}"), []
            for _ in range(count):
                try:
                    repeated.append(work.kill(chance))
                except (AssertionError, evalake.EvalakeError) as fault:
                    print(f"{name}, at {work.moment}: {fault}", file=sys.stderr, flush=True)
            faults += count - len(repeated)
            row = f"{count:>5} {count - len(repeated):>7} {work.calls:>6}"
            print(f"{name:<12} {row} {max(repeated, default=0):>14}", flush=True)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
