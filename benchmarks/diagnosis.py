"""How often diagnosis names a planted fault, what that costs, and whether its fixes hold.

    uv run python -m benchmarks.diagnosis [--faults 600] [--seed 0] [--noise 0 0.1]

Each scenario is a real change test against a scripted model on loopback. Its candidate changes the
prompt, the model, the parameters and the tools at once, and one to three of those changes are
faults. The model's replies depend on nothing but what it is sent.
"""

import argparse
import json
import random
import re
import statistics
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import yaml

import evalake
from tests.support.service import Service, openai_reply

WORDS = re.findall(
    r"\w+",
    """account address agent answer apology balance basket billing card carrier coupon courier
    damage delay delivery deposit discount exchange fee gift invoice label member order parcel
    payment policy price privacy quote receipt refund repair return review stock store tax ticket
    tone tracking voucher warehouse warranty""",
)
VERBS = ("check", "confirm", "explain", "mention", "offer", "quote", "record", "report", "verify")
KINDS = {"added": 5, "changed": 5, "removed": 5, "pair": 4, "line+model": 1, "model": 2, "param": 1,
         "tool": 3, "either": 1}  # fmt: skip
CAUSES = {"model": "model_issue", "param": "model_issue", "tool": "tool_issue"}


@dataclass
class Fault:
    """It breaks its cases when all of its `marks` hold of a request; of kind `either`, any."""

    kind: str
    marks: list[tuple]
    cases: list[str]

    def breaks(self, sent):
        lines = sent["system"].split("\n")
        tools = {each["function"]["name"]: each["function"] for each in sent["tools"]}
        holds = {
            "added": lambda before, after: after in lines,
            "changed": lambda before, after: after in lines,
            "removed": lambda before, after: before not in lines,
            "model": lambda: sent["model"].endswith("new"),
            "param": lambda name, value: sent["params"].get(name) == value,
            "tool": lambda name, text: tools.get(name, {}).get("description") == text,
        }
        held = [holds[kind](*details) for kind, *details in self.marks]
        return any(held) if self.kind == "either" else all(held)

    def is_named_by(self, culprits):
        """Exactly: every line or setting of the fault, and no other."""
        names = {"model": "model", "param": "params.{}", "tool": "tools.{}"}
        settings = {names[k].format(*rest) for k, *rest in self.marks if k in names}
        lines = [mark for mark in self.marks if mark[0] not in names]
        found = [each for each in culprits if each["setting"] == "system"]
        return (
            {each["setting"] for each in culprits} - {"system"} == settings
            and len(found) == len(lines)
            and all(
                any(c["before"] == before if k == "removed" else c["after"] == after for c in found)
                for k, before, after in lines
            )
        )


@dataclass
class Scenario:
    before: dict
    after: dict
    faults: list[Fault]
    cases: list[str]
    healthy: list[str]

    def passes(self, sent, case):
        return not any(case in fault.cases and fault.breaks(sent) for fault in self.faults)


def scenario(rng, kinds, sizes=None):
    """`sizes` are the cases that each fault breaks. A case's text says nothing of its fault."""

    def line():
        return f"{rng.choice(VERBS).title()} the {' '.join(rng.sample(WORDS, rng.randint(4, 8)))}."

    def tool(name):
        return {"type": "function", "function": {"name": name, "description": line()}}

    old = list(dict.fromkeys(line() for _ in range(rng.randint(20, 100))))
    edited = rng.sample(range(len(old)), max(12, round(len(old) * rng.uniform(0.15, 0.4))))
    edits = dict(zip(edited, ("added", "changed", "removed") * len(edited), strict=False))
    new, marks = [], []
    for position, text in enumerate(old):
        kind = edits.get(position)
        reworded = text.replace(" the ", f" only the {rng.choice(WORDS)} ")
        after = {"added": line(), "changed": reworded}.get(kind)
        new += ([text] if kind in (None, "added") else []) + ([after] if after else [])
        marks += [(kind, None if kind == "added" else text, after)] if kind else []
    tools = [tool(f"get_{name}") for name in rng.sample(WORDS, 5)]
    retooled = [tools[0], *(tool(each["function"]["name"]) for each in tools[1:4]), tool("search")]
    marks += [("tool", *each["function"].values()) for each in retooled[1:]]
    marks += [("model",), ("param", "temperature", 0.9), ("param", "top_p", 0.5)]
    rng.shuffle(marks)

    def take(*wanted):
        return marks.pop(next(at for at, mark in enumerate(marks) if mark[0] in wanted))

    lines, faults = ("added", "changed", "removed"), []
    several = {"pair": [lines, lines], "either": [lines, lines], "line+model": [lines, ["model"]]}
    sizes = sizes or [rng.randint(1, 3) for _ in kinds]
    cases = [f"case-{n}" for n in range(sum(sizes) + rng.randint(8, 30))]
    healthy = rng.sample(cases, len(cases))
    for kind, size in zip(kinds, sizes, strict=True):
        parts = several.get(kind, [[kind]])
        faults.append(Fault(kind, [take(*each) for each in parts], healthy[:size]))
        del healthy[:size]
    return Scenario(
        side("old", old, tools, {"temperature": 0}),
        side("new", new, retooled, {"temperature": 0.9, "top_p": 0.5}),
        faults,
        cases,
        healthy,
    )


def side(model, lines, tools, params):
    system = "\n".join(lines) + "\n"
    return {"model": f"openai/{model}", "system": system, "tools": tools, "params": params}


def scenarios(seed, faults):
    rng = random.Random(seed)
    while faults > 0:
        kinds = rng.choices(list(KINDS), list(KINDS.values()), k=rng.randint(1, 3))
        # There is one model to change, and two parameters.
        if sum("model" in kind for kind in kinds) <= 1 and kinds.count("param") <= 2:
            faults -= len(kinds)
            yield scenario(rng, kinds)


class ScriptedModel:
    """With `noise`, that share of replies goes the wrong way, good to bad and bad to good."""

    def __init__(self):
        self.service = Service(self._answer)

    def play(self, scene, noise, seed):
        self.scene, self.noise, self.seed, self.asked = scene, noise, seed, Counter()
        self.service.requests.clear()

    def _answer(self, request):
        body = request.json
        sent = body | {"system": body["messages"][0]["content"], "params": body}
        # Seeded by the request, so that the order in which calls arrive changes nothing.
        key = json.dumps(body, sort_keys=True)
        self.asked[key] += 1
        flips = random.Random(f"{self.seed}{self.asked[key]}{key}").random() < self.noise
        return openai_reply(
            "right" if self.scene.passes(sent, request.prompt) != flips else "wrong"
        )


@dataclass
class Tally:
    faults: int = 0
    regressions: int = 0
    right_cause: int = 0
    line_regressions: int = 0
    exact_line: int = 0
    exact: int = 0
    confirmed: int = 0
    confirmed_wrongly: int = 0
    noise_regressions: int = 0
    noise_left: int = 0
    calls_per_cause: list[float] = field(default_factory=list)


def write(root, scene, url):
    variants = {}
    for name, settings in (("v1", scene.before), ("v2", scene.after)):
        (root / f"{name}.md").write_text(settings["system"])
        given = {key: value for key, value in settings.items() if key != "system"}
        variants[name] = given | {"base_url": url, "system_file": f"{name}.md"}
    cases = [{"id": case, "input": case} for case in scene.cases]
    settings = {"dataset": cases, "variants": variants, "production": "v1", "concurrency": 4}
    settings["graders"] = ['says: "right"']
    (root / "shop.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(settings))))


def run(model, scene, tally, noise=0.0, seed=0):
    model.play(scene, noise, seed)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        write(root, scene, model.service.url)
        test = evalake.change_test("shop.yaml", candidate="v2", workspace=root)
        assert test.calls == len(model.service.requests)
        applied, met = {}, set()
        for suspect in test.regressions:
            found = suspect.diagnosis
            fault = next((each for each in scene.faults if suspect.case_id in each.cases), None)
            tally.regressions += 1
            if fault is None:  # noise that the gate had no need to clear: only `unknown` is right
                tally.noise_regressions += 1
                tally.right_cause += found["cause"] == "unknown"
                tally.noise_left += found["cause"] == "unknown"
                continue
            met.add(id(fault))
            exact = fault.is_named_by(found["culprits"])
            tally.right_cause += found["cause"] == CAUSES.get(fault.kind, "prompt_issue")
            tally.exact += exact
            tally.line_regressions += fault.kind not in CAUSES
            tally.exact_line += exact and fault.kind not in CAUSES
            if found["fix"]["status"] == "confirmed":
                if found["group"] not in applied:
                    applied[found["group"]] = apply(root, found["diagnosis_id"])
                needed = [suspect.case_id, *scene.healthy]
                tally.confirmed += 1
                holds = all(scene.passes(applied[found["group"]], case) for case in needed)
                tally.confirmed_wrongly += not holds
        tally.faults += len(met)
        tally.calls_per_cause += [test.diagnosis_calls / max(len(met), 1)] * len(met)
        return test.diagnosis_calls if met else None


def apply(root, diagnosis_id):
    """The candidate as the files hold it once the fix is applied. They are then put back."""
    saved = {path: path.read_bytes() for path in (root / "shop.yaml", root / "v2.md")}
    evalake.apply_fix(diagnosis_id, workspace=root)
    written = yaml.load((root / "shop.yaml").read_text(), yaml.CSafeLoader)["variants"]["v2"]
    sent = {"params": {}, "system": (root / "v2.md").read_text()} | written
    for path, content in saved.items():
        path.write_bytes(content)
    return sent


def corrected_tests(seed, count=60):
    """How many wrong tests got a correction, and how many of those pass a wrong answer."""
    rng, cases, answers, wrong = random.Random(seed), [], [], {}
    for number in range(count):
        word, other = rng.sample(WORDS, 2)
        ours, theirs = (f"A{n}" for n in rng.sample(range(100, 999), 2))
        calls = [[{"name": "get_order", "arguments": {"id": each}}] for each in (ours, theirs)]
        case, right, bad = [
            ({"checks": [f'says: "{word}"', f'not: "{word}"']}, word, (f"x{other[:2]}", calls[0])),
            # Here the check that fails is the one that matters, so no correction may stand.
            ({"checks": [f'says: "{word}"', f'not: "{word}"']}, "No.", ("Never.", calls[0])),
            ({"checks": [f'equals: "{word}"']}, f"**{word.title()}**.", (f"{word}? No.", [])),
            ({"expected_tool_calls": calls[1]}, "Done.", ("Done.", calls[1])),
        ][number % 4]
        cases.append({"id": f"c{number}", "input": f"About order {ours}", **case})
        answers.append({"id": f"c{number}", "output": right, "tool_calls": calls[0]})
        wrong[f"c{number}"] = bad
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for name, rows in (("cases", cases), ("answers", answers)):
            (root / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (root / "a.yaml").write_text(
            "dataset: cases.jsonl\nvariants: {v: {recorded: answers.jsonl}}"
        )
        evalake.run("a.yaml", workspace=root)
        fixes = {
            d.case_id: d.fix for d in evalake.diagnose(workspace=root).diagnoses if d.fix.edits
        }
    lax = 0
    for case_id, fix in fixes.items():
        [edit] = fix.edits
        calls = [{"type": "expected-tool-calls", "expected": edit.value}]
        lax += evalake.check(edit.value if edit.setting == "checks" else calls, *wrong[case_id])
    return count, len(fixes), lax


def group_sizes(model, sizes, noise, seed):
    """What a large group costs, and how often its sample hides a second cause."""
    tally, rng = Tally(), random.Random(seed)
    scenes = [scenario(rng, ["removed", "added"][: len(sizes)], sizes) for _ in range(20)]
    calls = [run(model, scene, tally, noise, seed) for scene in scenes]
    spent = statistics.median(filter(None, calls))  # under noise, the gate can miss a lone case
    exact = share(tally.exact_line, tally.line_regressions)
    print(f"  {' + '.join(map(str, sizes)):<6} broken          median {spent} calls, exact {exact},"
          f" {tally.confirmed_wrongly} confirmed wrongly")  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faults", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.1])
    options = parser.parse_args()
    model = ScriptedModel()
    with model.service:
        for noise in options.noise:
            tally, planted = Tally(), scenarios(options.seed, 10**9)
            while tally.faults < options.faults:
                run(model, next(planted), tally, noise, options.seed)
            calls = sorted(tally.calls_per_cause)
            planted_ones = tally.regressions - tally.noise_regressions
            print(f"\nNoise {noise:.0%}: {tally.faults} faults, {tally.regressions} regressions")
            print(f"  right cause            {share(tally.right_cause, tally.regressions)}")
            named = tally.right_cause - tally.noise_left
            print(f"  ...of planted faults   {share(named, planted_ones)}")
            print(f"  ...of mere noise       {tally.noise_left}/{tally.noise_regressions} unknown")
            print(f"  exact lines            {share(tally.exact_line, tally.line_regressions)}")
            print(f"  exact lines or setting {share(tally.exact, planted_ones)}")
            print(f"  calls per cause        median {statistics.median(calls):.1f},"
                  f" 90th percentile {calls[len(calls) * 9 // 10]:.1f}")  # fmt: skip
            print(f"  fixes confirmed        {share(tally.confirmed, planted_ones)}")
            print(f"  ...failing if applied  {tally.confirmed_wrongly}")
            for sizes in ([1], [50], [49, 1], [45, 5]):
                group_sizes(model, sizes, noise, options.seed)
    tests, corrected, lax = corrected_tests(options.seed)
    print(f"\n{tests} wrong tests: {corrected} corrected, {lax} of which pass a wrong answer")
    print(f"{time.process_time():.0f} CPU-seconds")


def share(part, whole):
    return f"{part / whole:.1%} ({part}/{whole})"


if __name__ == "__main__":
    main()
