"""How often the gate blocks, on simulated agents, beside three simpler rules.

    uv run python benchmarks/gate_simulation.py [--tests 1000] [--bc-bench FOLDER]

It drives the real decision code. Only the trials are simulated: each case passes with its own
fixed chance. The exit code is 1 when a figure misses its target.
"""

import argparse
import gzip
import json
import random
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evalake.evaluations.gate_spec import GateSpec
from evalake.gate.advice import STORED_TRIALS
from evalake.gate.decision import Decision, verdict_of
from evalake.gate.pairs import Pair
from evalake.records import majority_label
from evalake.stats import mcnemar

SPEC = GateSpec(min_score=0)
SCENARIOS = ("unchanged", "one case broken", "10-point slide", "one case 100% to 50%")
TESTS_PER_BASELINE = 5
COLUMNS = ("gate", "calls", "any regression", "majority of 5", "paired mean")


class Outcome(NamedTuple):
    label: str
    score: float
    passed_trials: int
    failed_trials: int


@cache
def outcome(passes, trials):
    label = majority_label(["pass"] * passes + ["fail"] * (trials - passes))
    return Outcome(label, passes / trials, passes, trials - passes)


def run(rng, chances, trials=1):
    draw = rng.random
    if trials == 1:
        either = outcome(0, 1), outcome(1, 1)
        return [either[draw() < chance] for chance in chances]
    return [outcome(sum([draw() < chance for _ in range(trials)]), trials) for chance in chances]


def beta_fit(rng, cases):
    """Pass chances fitted to tau-bench retail."""
    return [rng.betavariate(0.826, 0.368) for _ in range(cases)]


def bc_bench(folder):
    """Pass chances drawn from the per-task rates of one of BC-Bench's setups."""
    runs = json.loads(gzip.decompress((Path(folder) / "bug-fix.json.gz").read_bytes()))["runs"]
    setups = defaultdict(lambda: defaultdict(list))
    for each in runs:
        setup = [each[key] for key in ("agent_name", "model", "benchmark_version", "experiment")]
        for task, passed in each["instance_results"].items():
            setups[json.dumps(setup)][task].append(passed)
    rates = [[sum(runs) / len(runs) for runs in tasks.values()] for tasks in setups.values()]
    return lambda rng, cases: rng.choices(rng.choice(rates), k=cases)


def change(rng, chances, scenario):
    """The candidate's chances, and the case that was broken."""
    if scenario == "unchanged":
        return chances, None
    if scenario == "10-point slide":
        kept = max(0, 1 - 0.10 * len(chances) / sum(chances))
        return [chance * kept for chance in chances], None
    least, left = (0.95, 0.0) if scenario == "one case broken" else (1.0, 0.5)
    broken = rng.choice([i for i, chance in enumerate(chances) if chance >= least])
    after = list(chances)
    after[broken] = left
    return after, broken


def gate(rng, chances, production, candidate, both_sides):
    """The verdict, the cases that it names, and the fresh trials that it took."""
    pairs = [
        Pair(i, before, after, before.label == "pass" and after.label == "fail", reused=True)
        for i, before, after in zip(case_ids(len(production)), production, candidate, strict=True)
    ]
    decision, trials = Decision(SPEC, pairs, both_sides=both_sides), 0
    while requests := decision.next_round():
        trials += len(requests)
        decision.record(requests, [rng.random() < chances[s][int(i)] for s, i in requests])
    named = {int(each.case_id) for each in decision.suspects() if each.status != "noise"}
    return verdict_of(decision.rules()), named, trials


@cache
def case_ids(cases):
    return [str(i) for i in range(cases)]


def rivals(rng, before, after, production, candidate):
    """Whether each simpler rule blocks, with one trial a side (five for the majority)."""
    flips = Counter(zip(production, candidate, strict=True))
    broke, fixed = (flips[outcome(a, 1), outcome(1 - a, 1)] for a in (1, 0))

    def majority(chance):
        return sum(rng.random() < chance for _ in range(5)) >= 3

    return {
        "any regression": broke > 0,
        "majority of 5": any(
            not majority(q) and majority(p) for p, q in zip(before, after, strict=True)
        ),
        "paired mean": broke > fixed and mcnemar(fixed, broke) / 2 <= 0.05,
    }


def simulate(flakiness, cases, scenario, both_sides, tests, seed, stored_trials=STORED_TRIALS):
    """One row: shares of tests that were blocked, and calls against one trial a side."""
    rng, found = random.Random(seed), Counter()
    for test in range(tests):
        if both_sides or test % TESTS_PER_BASELINE == 0:
            before = flakiness(rng, cases)
            while max(before) < 0.95:
                before = flakiness(rng, cases)
            if scenario == "one case 100% to 50%":
                before[before.index(max(before))] = 1.0
            stored = run(rng, before, 1 if both_sides else stored_trials)
        after, broken = change(rng, before, scenario)
        candidate = run(rng, after)
        chances = {"production": before, "candidate": after}
        verdict, named, trials = gate(rng, chances, stored, candidate, both_sides)
        found["gate"] += verdict == "blocked" and (broken is None or broken in named)
        found["calls"] += (cases * (1 + both_sides) + trials) / (2 * cases)
        first = stored if both_sides else run(rng, before)
        found.update(
            k for k, blocked in rivals(rng, before, after, first, candidate).items() if blocked
        )
    return {name: found[name] / tests for name in COLUMNS}


def misses(row, cases, scenario):
    if scenario == "unchanged":
        return row["gate"] > 0.05 or row["calls"] > 1.5
    if scenario == "one case broken":
        return row["gate"] < 0.97
    return scenario == "10-point slide" and cases == 500 and row["gate"] < 0.90


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tests", type=int, default=1000, help="tests per row")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--stored-trials", type=int, default=STORED_TRIALS, help="per case")
    parser.add_argument("--bc-bench", help="a folder with BC-Bench's bug-fix.json.gz")
    options = parser.parse_args()
    sources = {"Beta fit": beta_fit}
    if options.bc_bench:
        sources["BC-Bench"] = bc_bench(options.bc_bench)
    missed = False
    for both_sides in (True, False):
        print(f"\n{'Both sides' if both_sides else 'Only the candidate'} can be re-run\n")
        print(f"| flakiness | cases | candidate | {' | '.join(COLUMNS)} |\n|{'---|' * 8}")
        for scenario in SCENARIOS:
            for source, flakiness in sources.items():
                for cases in (115, 500):
                    seed = f"{options.seed} {both_sides} {source} {cases} {scenario}"
                    row = simulate(
                        flakiness,
                        cases,
                        scenario,
                        both_sides,
                        options.tests,
                        seed,
                        options.stored_trials,
                    )
                    cells = [f"{v:.2f}x" if k == "calls" else f"{v:.1%}" for k, v in row.items()]
                    mark = " MISSED" if misses(row, cases, scenario) else ""
                    missed |= bool(mark)
                    print(f"| {source} | {cases} | {scenario} | {' | '.join(cells)} |{mark}")
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
