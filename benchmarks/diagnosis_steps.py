"""How often a model's opinion names the step at fault, on AgentRx's annotated failures.

    uv run python -m benchmarks.diagnosis_steps DATA --model anthropic/claude-sonnet-4-6

DATA holds `failed_runs.json.gz` (tau-bench runs) and `labels.json`, from `data/tau_retail` and
`data/ground_truth` of github.com/microsoft/AgentRx (Microsoft, MIT licence, arXiv:2602.02475).
The runs go through `evalake run` and `evalake diagnose` as recorded answers, and the model never
sees the labels. It makes 3 to 7 paid votes a run.
"""

import argparse
import gzip
import json
import tempfile
from pathlib import Path

import evalake

GRADER = """\
def reward(output, case, run):
    return {"passed": False, "feedback": "the task's final state or answer was wrong"}
"""


def measure(data, judge, max_cost=None):
    """One row per run: its id, the labelled step and the diagnosis."""
    runs = json.loads(gzip.decompress((data / "failed_runs.json.gz").read_bytes()))
    labelled = {
        str(label["trajectory_id"]): failure["step_number"]
        for label in json.loads((data / "labels.json").read_text("utf-8"))
        for failure in label["failures"]
        if str(failure["failure_id"]) == str(label["root_cause"]["failure_id"])
    }
    cases = [
        {"id": run["task_id"], "messages": run["traj"], "expected": _expected(run["info"]["task"])}
        for run in runs
    ]
    settings = {"dataset": "runs.jsonl", "judge": judge}
    settings["graders"] = [{"type": "python", "function": "grader.py:reward"}]
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "runs.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
        (root / "grader.py").write_text(GRADER)
        (root / "agentrx.yaml").write_text(json.dumps(settings))
        evalake.run("agentrx.yaml", workspace=root)
        found = evalake.diagnose(judge=judge, max_cost=max_cost, workspace=root)
    return [(each.case_id, labelled[each.case_id], each) for each in found.diagnoses]


def _expected(task):
    return f"The customer's task: {task['instruction']}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True, help="provider/name")
    parser.add_argument("--base-url")
    parser.add_argument("--api-key-variable", metavar="NAME", help="holds the key for --base-url")
    parser.add_argument("--max-cost", type=float, metavar="USD")
    options = parser.parse_args()
    judge = {"model": options.model}
    if options.base_url:
        judge["base_url"] = options.base_url
    if options.api_key_variable:
        judge["api_key"] = f"${{{options.api_key_variable}}}"
    try:
        rows = measure(options.data, judge, options.max_cost)
    except (evalake.EvalakeError, OSError) as error:
        parser.error(str(error))
    for case_id, step, found in rows:
        named = f"step {found.step}, {found.cause}" if found.step else found.evidence
        print(f"run {case_id:>4}: labelled step {step:>2}; {named}")
    right = sum(step == found.step for _, step, found in rows)
    unanswered = sum(found.step is None for _, _, found in rows)
    print(
        f"{options.model}: the right step in {right} of {len(rows)} runs; no step in {unanswered}"
    )


if __name__ == "__main__":
    main()
