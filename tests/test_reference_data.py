"""Public benchmarks' recorded answers, run through the command line, give the known figures."""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.stored import run_json

# Passes asked directly and with chain of thought, of 250; then fixed, broke and p between them.
BBH = {
    "boolean_expressions": (221, 232, 20, 9, 0.0614),
    "date_understanding": (159, 218, 69, 10, 5.54e-12),
    "dyck_languages": (117, 142, 65, 40, 0.0187),
    "geometric_shapes": (80, 136, 86, 30, 1.92e-07),
    "logical_deduction_five_objects": (81, 137, 83, 27, 8.31e-08),
    "logical_deduction_three_objects": (132, 219, 99, 12, 3.45e-18),
    "multistep_arithmetic_two": (3, 119, 117, 1, 7.16e-34),
    "object_counting": (113, 233, 122, 2, 7.29e-34),
    "reasoning_about_colored_objects": (169, 229, 65, 5, 2.22e-14),
    "salient_translation_error_detection": (155, 152, 20, 23, 0.761),
    "sports_understanding": (182, 244, 67, 5, 6.39e-15),
    "tracking_shuffled_objects_five_objects": (51, 224, 181, 8, 9.26e-44),
    "tracking_shuffled_objects_three_objects": (94, 196, 120, 18, 1.09e-19),
    "word_sorting": (126, 101, 19, 44, 0.00223),
}

GSM8K_GRADER = """
def final(text):
    lines = [line for line in text.split("\\n") if line.startswith("A:")]
    return lines[-1][2:].replace(",", "").strip() if lines else None


def validate(output, case, run):
    return final(output) == final(case["solution"])
"""

# tau-bench judges the final state of a database, so its verdict is appended to the transcript.
REWARDED = {"type": "exact-match", "expected": "reward 1"}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(path):
    text = gzip.decompress(path.read_bytes())
    return list(map(json.loads, text.splitlines())) if ".jsonl" in path.name else json.loads(text)


def evaluate(capsys, cases, answers, grader, **settings):
    """Run recorded answers, and return each variant's summary."""
    for name, rows in {"cases": cases, **answers}.items():
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    variants = {name: {"recorded": f"{name}.jsonl"} for name in answers}
    evaluation = {"dataset": "cases.jsonl", "variants": variants, "graders": [grader], **settings}
    Path("reference.yaml").write_text(json.dumps({"name": "reference", **evaluation}))

    code, report = run_json(capsys, "run", "reference.yaml")

    assert code == 1, report
    assert not any(each["errored"] or each["not_evaluated"] for each in report["variants"])
    return {each["variant"]: each for each in report["variants"]}


def moved(capsys, before, after):
    """Fixed, broke, and p to three figures."""
    _, report = run_json(capsys, "compare", f"last:{after}", "--baseline", f"last:{before}")
    counts = report["counts"]
    assert report["interval"][0] < report["delta"] < report["interval"][1]
    return counts["improved"], counts["regressed"], float(f"{report['p_value']:.3g}")


def tau_cases(records):
    tasks = {each["task_id"]: each["info"]["task"]["instruction"] for each in records}
    return [{"id": task, "input": instruction} for task, instruction in tasks.items()]


def tau_answers(records):
    return [
        {
            "id": each["task_id"],
            "messages": [
                *each["traj"],
                {"role": "assistant", "content": f"reward {each['reward']:g}"},
            ],
        }
        for each in records
    ]


@pytest.mark.parametrize("task", BBH)
def test_bbh(shared_data, capsys, task):
    direct, cot = (
        read(shared_data / "bbh" / f"{task}.{way}.json.gz")["outputs"] for way in ("direct", "cot")
    )
    cases = [
        {"id": n, "input": row["input"], "answer": row["target"]} for n, row in enumerate(direct)
    ]
    answers = {
        way: [{"id": n, "output": row["prediction"]} for n, row in enumerate(rows)]
        for way, rows in (("direct", direct), ("cot", cot))
    }
    last_answer = r"(?s)^(?:.*So the answer is )?\s*(.*?)\.?\s*$"
    grader = {"type": "exact-match", "expected": "{{answer}}", "extract": last_answer}

    found = evaluate(capsys, cases, answers, grader)

    rates = [found[way]["pass_rate"] for way in answers]
    assert rates == pytest.approx([passed / 250 for passed in BBH[task][:2]])
    assert moved(capsys, "direct", "cot") == BBH[task][2:]


def test_gsm8k(shared_data, capsys):
    rows = read(shared_data / "gsm8k" / "model_solutions.jsonl.gz")
    correct = {
        "6b_finetuning": 145,
        "6b_verification": 257,
        "175b_finetuning": 211,
        "175b_verification": 373,
    }
    cases = [
        {"id": n, "input": row["question"], "solution": row["ground_truth"]}
        for n, row in enumerate(rows)
    ]
    answers = {
        name: [{"id": n, "output": row[name]["solution"]} for n, row in enumerate(rows)]
        for name in correct
    }
    Path("gsm8k.py").write_text(GSM8K_GRADER)

    found = evaluate(capsys, cases, answers, {"type": "python", "function": "gsm8k.py:validate"})

    assert {name: each["passed"] for name, each in found.items()} == correct
    assert moved(capsys, "6b_finetuning", "175b_finetuning") == (108, 42, 6.92e-08)
    assert moved(capsys, "175b_finetuning", "6b_verification") == (109, 63, 0.000561)
    assert moved(capsys, "175b_finetuning", "175b_verification") == (194, 32, 1.8e-29)


def test_cruxeval(shared_data, capsys):
    published = read(shared_data / "cruxeval" / "codellama-7b_output.json.gz")
    scored = published["raw_scored_generations"]
    cases = [{"id": problem, "input": problem} for problem in scored]
    samples = [
        {"id": problem, "output": "right" if right else "wrong"}
        for problem, verdicts in scored.items()
        for right in verdicts
    ]

    found = evaluate(capsys, cases, {"llama": samples}, {"type": "equals", "expected": "right"})

    for k in (1, 5):
        assert 100 * found["llama"]["pass_at_k"][str(k)] == pytest.approx(published[f"pass_at_{k}"])


def test_tau_airline(shared_data, capsys):
    records = read(shared_data / "tau-airline" / "gpt-4o.json.gz")
    answers = {"agent": tau_answers(records)}

    found = evaluate(capsys, tau_cases(records), answers, REWARDED, tool_error_pattern="^Error")

    agent = found["agent"]
    assert [round(p, 4) for p in agent["pass_hat_k"].values()] == [0.49, 0.3867, 0.34, 0.32]
    assert [round(p, 4) for p in agent["pass_at_k"].values()] == [0.49, 0.5933, 0.65, 0.68]
    assert run_json(capsys, "matrix", "last")[1]["counts"]["flaky"] == 9
    query = "select count(*) as calls, count(error) as errors from tool_calls"
    assert run_json(capsys, "sql", query)[1] == [{"calls": 577, "errors": 21}]


def test_tau_retail_variants(shared_data, capsys):
    # Passes of 58, and tool calls.
    known = {"l0-4o": (44, 495), "l0-4.1": (52, 463), "l1-4o": (48, 516), "l1-4.1": (54, 509)}
    records = {
        name: read(shared_data / "tau-retail-variants" / f"{name}.json.gz") for name in known
    }
    answers = {name: tau_answers(each) for name, each in records.items()}

    found = evaluate(capsys, tau_cases(records["l0-4o"]), answers, REWARDED)

    _, rows = run_json(
        capsys, "sql", "select variant, count(*) as calls from tool_calls group by 1"
    )
    assert {
        row["variant"]: (found[row["variant"]]["passed"], row["calls"]) for row in rows
    } == known
    assert moved(capsys, "l0-4o", "l0-4.1") == (10, 2, 0.0386)
    assert moved(capsys, "l0-4o", "l1-4o") == (11, 7, 0.481)
    assert moved(capsys, "l0-4.1", "l1-4.1") == (4, 2, 0.688)
