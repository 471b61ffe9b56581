"""Load and grade 50,000 transcripts with EvalSuite, against `json.loads` of the same lines.

    python -m benchmarks.suite [--cases N] [--repeat FILE.jsonl]

The goal is at most 5 times `json.loads`, in under 490 MiB. `--repeat` uses the cases of a file
again and again instead of generated ones. Times are CPU seconds, the best of three.
"""

import argparse
import json
import random
import resource
import sys
import tempfile
import time
from itertools import count, cycle, islice
from pathlib import Path

from benchmarks.harness import report
from evalake.northstar import Dataset, EvalSuite

MAX_RATIO, MAX_MIB = 5, 490
_VOCABULARY = """account address arrival billing booking cancel carrier change delivery fee flight
    gate hotel journey luggage meal member naïve passport payment plan rebook seat ticket Zürich"""
WORDS = _VOCABULARY.split()
TOOLS = ["find_booking", "change_seat", "list_flights", "send_ticket", "check_fare"]


def generated_case(rng):
    def words(low, high):
        return " ".join(rng.choices(WORDS, k=rng.randint(low, high)))

    messages = [{"role": "user", "content": words(2, 4)}]
    calls = []
    for number in range(rng.randint(0, 3)):
        name = rng.choice(TOOLS)
        arguments = {"booking": rng.randrange(99), "trip": {"to": words(1, 1)}}
        calls.append({"name": name, "arguments": arguments})
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call["id"], "content": words(2, 10)},
        ]
    messages.append({"role": "assistant", "content": words(4, 12)})
    expectations = {
        "max_tool_calls": rng.randint(0, 3),
        "required_tools": rng.sample(TOOLS, 1),
        "forbidden_tools": rng.sample(TOOLS, 2),
        "tool_arguments": calls[:1],
        "tool_sequence": [call["name"] for call in calls],
        "require_tool_output_reference": True,
        "contains": rng.sample(WORDS, 2),
        "not_contains": rng.sample(WORDS, 1),
        "ground_truth": words(1, 2),
        "max_latency_ms": 2000,
        "max_cost_usd": 0.01,
    }
    return {
        "messages": messages,
        "expected": dict(rng.sample(list(expectations.items()), rng.randint(2, 7))),
        "metrics": {"latency_ms": rng.randrange(4000), "cost_usd": rng.randrange(200) / 10_000},
    }


def parse(path):
    with path.open(encoding="utf-8") as lines:
        for line in lines:
            json.loads(line)


def grade(path):
    EvalSuite().run(Dataset.from_path(path))


def cpu_s(work, path):
    started = time.process_time()
    work(path)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000)
    parser.add_argument("--repeat", type=Path)
    options = parser.parse_args()
    rng = random.Random(0)
    if options.repeat:
        cases = cycle(map(json.loads, options.repeat.read_bytes().splitlines()))
    else:
        cases = (generated_case(rng) for _ in count())

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cases.jsonl")
        with path.open("w", encoding="utf-8") as file:
            for number, case in enumerate(islice(cases, options.cases)):
                print(json.dumps(case | {"id": f"case-{number}"}, ensure_ascii=False), file=file)
        size_mb = path.stat().st_size / 1e6
        rounds = [(cpu_s(parse, path), cpu_s(grade, path)) for _ in range(3)]

    parse_s, grade_s = map(min, zip(*rounds, strict=True))
    unit = 1 if sys.platform == "darwin" else 1024
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20
    figure = f"Load and grade {options.cases:,} transcripts, {size_mb:.0f} MB"
    detail = f"{grade_s:.2f} s against {parse_s:.2f} s; the goal is at most {MAX_RATIO} times"
    report(figure, f"{grade_s / parse_s:.1f} times json.loads", detail)
    report("Peak memory", f"{peak_mib:.0f} MiB", f"the goal is under {MAX_MIB}")


if __name__ == "__main__":
    main()
