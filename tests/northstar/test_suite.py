import asyncio
import json
import re
import shutil
import threading
from pathlib import Path

import pytest

from evalake import northstar
from evalake.northstar import (
    Contains,
    Dataset,
    EvalCase,
    EvalExpected,
    EvalRun,
    EvalSuite,
    GradeResult,
    GradeStatus,
    JudgeScoringConfig,
    LatencyUnder,
    PythonCodeGrader,
    RegexGrader,
    RubricJudge,
    TypeScriptCodeGrader,
    grader_plan,
    normalize_messages,
    trace_graders,
)
from tests.support.service import Service


def record(reply="Seat 4A is yours.", calls=(), outputs=(), id="a", **fields):
    messages = [{"role": "user", "content": "A window seat, please."}]
    messages += [{"role": "assistant", "tool_calls": [call]} for call in calls]
    messages += [{"role": "tool", "content": output} for output in outputs]
    return {"id": id, "messages": [*messages, {"role": "assistant", "content": reply}], **fields}


def only_grade(case, graders=None):
    (result,) = EvalSuite(graders).run([case]).case_results
    (grade,) = [grade for grade in result.grades if grade.status != "skipped"]
    return grade


def verdict(**answer):
    content = json.dumps({"reason": "Fine.", "feedback": "None.", **answer})
    return {"choices": [{"message": {"content": content}}]}


@pytest.mark.parametrize("prefix", ["", "trace_"])
def test_reference_statuses(shared_data, prefix):
    folder = shared_data / "northstar-oracle"
    suite = EvalSuite(trace_graders()[:7] if prefix else None)
    result = suite.run(Dataset.from_path(folder / f"{prefix}cases.jsonl"))
    assert [
        {
            "id": case.case_id,
            "status": case.status,
            "grades": {g.name: g.status for g in case.grades},
        }
        for case in result.case_results
    ] == list(map(json.loads, (folder / f"{prefix}expected.jsonl").read_text().splitlines()))


def test_an_errored_case_is_counted_apart_from_passes_and_failures():
    result = EvalSuite(metadata={"build": 7}).run(
        [
            record(id="pass", expected={"contains": "4a"}),
            record(id="fail", expected={"contains": ["4a", "aisle"]}),
            record(id="nothing"),
            {"id": "broken", "messages": [{"speaker": "bot"}], "expected": {"contains": "4a"}},
        ]
    )
    statuses = [f"{case.status}" for case in result.case_results]
    assert statuses == ["passed", "failed", "not_evaluated", "errored"]
    assert (result.total_cases, result.evaluated_cases, result.errored_cases) == (4, 2, 1)
    assert (result.pass_rate, result.skipped_grades) == (0.5, 31)
    assert (result.metadata["plan"], result.metadata["build"]) == ("deterministic", 7)
    failed = json.loads(result.model_dump_json())["case_results"][1]["grades"][6]
    assert (failed["score"], failed["threshold"], failed["label"]) == (0, 1, "fail")


def seat(arguments):
    return [{"name": "seat", "arguments": arguments}]


REFERS = {"require_tool_output_reference": True}


@pytest.mark.parametrize(
    ("case", "status"),
    [
        (record("city: Zürich", outputs=[{"city": "Zürich"}], expected=REFERS), "passed"),
        (record("city: Zürich", outputs=['{"city":"Z\\u00fcrich"}'], expected=REFERS), "passed"),
        (
            record("window", outputs=[[{"type": "text", "text": "window"}]], expected=REFERS),
            "passed",
        ),
        (
            record([{"type": "image", "source": "x"}, "Hi"], expected={"not_contains": "image"}),
            "passed",
        ),
        (record([{"type": "tool_use", "name": "seat"}], expected={"max_tool_calls": 0}), "failed"),
        (
            record(calls=seat({"paid": 1}), expected={"tool_arguments": seat({"paid": True})}),
            "failed",
        ),
        (record(calls=seat(""), expected={"tool_arguments": seat({})}), "passed"),
        (record(calls=seat("{oops"), expected={"tool_arguments": seat({})}), "failed"),
        (record(calls=seat({"a": 1}), expected={"tool_arguments": seat({"a": 1.0}) * 2}), "passed"),
        (record("Zu\u0308rich", expected={"ground_truth": " Zürich "}), "passed"),
        (record(None, expected={"not_contains": "x"}), "failed"),
        (record(expected={"max_cost_usd": 1}), "failed"),
        (record(expected={"max_cost_usd": "1"}, metrics={"cost_usd": "0.5"}), "passed"),
    ],
)
def test_deterministic_rules(case, status):
    assert only_grade(case).status == status


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps([record()])),
        ("a.JSON", json.dumps({"cases": [record()]})),
        ("a.json", json.dumps(record())),
        ("a.jsonl", json.dumps(record()) + "\n\n"),
        ("a.jsonl", "\ufeff" + json.dumps(record(expected=None, metrics=None)) + "\r\n"),
    ],
)
def test_every_file_form_gives_the_same_case(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert list(Dataset.from_path(tmp_path / name)) == [EvalCase(**record())]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (json.dumps(record(id=12)), 'line 2: the id "12" is also at .*line 1'),
        (json.dumps(record(expcted={})), 'line 2: .*Did you mean "expected"'),
        (json.dumps(record(metrics={"latency": 1})), 'Did you mean "latency_ms"'),
        (json.dumps(record(expected={"contains": ""})), "line 2: .*empty text"),
        ('{"id": "b"}', 'line 2: missing the key "messages"'),
        ("{oops", "line 2: cannot read the JSON"),
    ],
)
def test_one_bad_record_fails_the_load(tmp_path, second, message):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(record(id='12'))}\n{second}\n")
    with pytest.raises(ValueError, match=message):
        Dataset.from_path(tmp_path / "a.jsonl")


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.from_path("cases.csv"),
        lambda: EvalSuite(plan="qualty"),
        lambda: EvalSuite([Contains]),
        lambda: EvalSuite().run("cases.json"),
        lambda: RegexGrader("r", "a", flags=["verbose"]),
        lambda: RegexGrader("r", "("),
        lambda: RegexGrader("r", "a", target="reply"),
        lambda: PythonCodeGrader("p", "", timeout_ms=5001),
    ],
)
def test_a_wrong_argument_is_refused_at_once(make):
    with pytest.raises(ValueError):
        make()


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"pattern": r"seat \d"}, "failed"),
        ({"pattern": r"seat \d", "flags": ["ignorecase"]}, "passed"),
        ({"pattern": "^gold$", "target": "case.metadata.tier"}, "passed"),
        ({"pattern": '"name": "seat"', "target": "run.tool_calls"}, "passed"),
        ({"pattern": ".", "target": "case.metadata.absent"}, "failed"),
    ],
)
def test_regex_targets(options, status):
    case = record(calls=seat({}), metadata={"tier": "gold"})
    assert only_grade(case, [RegexGrader("r", **options)]).status == status


def test_a_grader_works_outside_a_suite():
    expected = EvalExpected(contains="4A", max_latency_ms=10)
    case = EvalCase(**record(), expected=expected)
    run = normalize_messages(case.messages, metrics={"latency_ms": 5})
    assert Contains().grade(case, run).status == LatencyUnder().grade(case, run).status == "passed"
    assert Contains().grade(case, EvalRun(final_response="No seats.")).status == "failed"


def test_any_object_with_grade_is_a_grader_and_its_crash_is_its_own():
    class Seated:
        name = "seated"

        def grade(self, case, run):
            assert run.tool_interactions[0].output.content == "4A"
            status = GradeStatus.PASSED if case.metadata["tier"] == "gold" else "failed"
            return GradeResult(name=self.name, status=status, evidence=[run.final_response])

    class Later:
        name = "later"

        async def grade(self, case, run):
            return run.tool_calls[0].name == "seat"

    fields = {"calls": seat({}), "outputs": ["4A"]}
    cases = [record(**fields, metadata={"tier": "gold"}), record(**fields, id="b")]
    result = EvalSuite([Seated(), Later()]).run(cases)
    good, broken = result.case_results
    assert (good.status, good.grades[0].evidence) == ("passed", ["Seat 4A is yours."])
    assert [grade.status for grade in broken.grades] == ["errored", "passed"]
    assert broken.grades[0].metadata["error_type"] == "KeyError"
    assert result.metadata["plan"] == "custom"


def test_python_code():
    bodies = [
        "print('noise'); return {'passed': '4A' in output, 'score': 0.5, 'metadata': {'n': 1}}",
        "return case['expected']['goal'] == run['final_response']",
        "return 'yes'",
        "while True: pass",
    ]
    graders = [
        PythonCodeGrader(f"p{n}", f"def validate(output, case, run):\n    {body}", timeout_ms=300)
        for n, body in enumerate(bodies)
    ]
    grades = EvalSuite(graders).run([record(expected={"goal": "g"})]).case_results[0].grades
    assert [grade.status for grade in grades] == ["passed", "failed", "errored", "errored"]
    assert (grades[0].score, grades[0].metadata) == (0.5, {"n": 1})


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js 26")
def test_typescript_code():
    bodies = [
        "console.log('noise'); return {passed: output.includes('4A'), reason: c.id}",
        "return run.tool_calls.length > 0",
        "throw new Error('no seats')",
        "while (true) {}",
    ]
    template = "export async function validate(output: string, c, run) {{ {} }}"
    graders = [TypeScriptCodeGrader("t", template.format(body)) for body in bodies]
    grades = EvalSuite(graders).run([record()]).case_results[0].grades
    assert [grade.status for grade in grades] == ["passed", "failed", "errored", "errored"]
    assert grades[0].reason == "a"
    assert "no seats" in grades[2].reason
    assert "timed out" in grades[3].reason


def test_judges_run_side_by_side_inside_a_running_loop():
    together = threading.Barrier(3, timeout=10)

    def complete(**request):
        together.wait()
        return verdict(score=0.6)

    async def notebook():
        cases = [record(id=str(n), expected={"goal": "Seat them."}) for n in range(3)]
        return EvalSuite(grader_plan("quality", completion_fn=complete)).run(cases)

    result = asyncio.run(notebook())
    assert [(case.case_id, case.status) for case in result.case_results] == [
        (str(n), "passed") for n in range(3)
    ]


def test_a_judges_scale_is_rescaled():
    scoring = JudgeScoringConfig(min_score=1, max_score=5, passing_score=4, labels={3: "fair"})
    judge = RubricJudge(
        rubric="Polite", scoring=scoring, completion_fn=lambda **_: verdict(score=3)
    )
    grade = only_grade(record(), [judge])
    assert (grade.status, grade.score, grade.threshold) == ("failed", 0.5, 0.75)
    assert (grade.label, grade.feedback, grade.source) == ("fair", "None.", "judge")


def test_a_judge_outage_is_an_error_and_no_failure():
    def down(**request):
        raise ConnectionError("down")

    grade = only_grade(record(), [RubricJudge(rubric="Polite", completion_fn=down)])
    assert (grade.status, grade.score) == ("errored", None)


def test_no_model_is_a_default():
    cases = [record(expected={"goal": "Seat them."}), record(id="b", expected={"contains": "4A"})]
    judged, plain = EvalSuite(plan="quality").run(cases).case_results
    assert (judged.status, plain.status) == ("errored", "passed")
    assert "judge_model" in judged.grades[-1].reason


def test_the_suites_judge_model_is_asked_once_for_equal_cases():
    with Service(lambda request: verdict(score=0.9)) as service:
        model = {"model": "openai/judge", "base_url": service.url}
        cases = [record(id=name, expected={"goal": "Seat them."}) for name in "ab"]
        assert EvalSuite(plan="quality", judge_model=model).run(cases).passed_cases == 2
    assert len(service.requests) == 1


def test_every_grader_of_a_plan_is_exported():
    for plan in ("quality", "agentic", "trace"):
        assert {type(grader).__name__ for grader in grader_plan(plan)} <= set(northstar.__all__)


def test_the_manuals_examples_print_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs" / "suite.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```\s*```text\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 2
    for code, printed in examples:
        exec(code, {})
        assert capsys.readouterr().out == printed


def test_a_hang_or_an_exit_among_quick_cases_errors_only_its_own_case():
    code = """
import os, time
def validate(output):
    if output == "40": time.sleep(60)
    if output == "70": os._exit(3)
    return {"passed": True, "reason": output}
"""
    cases = [
        {"id": str(n), "messages": [{"role": "assistant", "content": str(n)}]} for n in range(100)
    ]

    result = EvalSuite([PythonCodeGrader("own", code, timeout_ms=500)]).run(cases)

    reasons = {each.case_id: each.grades[0].reason for each in result.case_results}
    assert "timed out" in reasons.pop("40")
    assert "ended with code 3" in reasons.pop("70")
    assert list(reasons) == list(reasons.values())


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_an_empty_file_is_no_dataset(tmp_path, name):
    (tmp_path / name).touch()

    with pytest.raises(ValueError, match="has no cases"):
        Dataset.from_path(tmp_path / name)


@pytest.mark.parametrize("depth", [150, 20_000, 200_000])
def test_a_deep_line_is_graded_or_refused_by_name(tmp_path, depth):
    line = json.dumps(record(input="DEEP", expected={"contains": "4A"}))
    (tmp_path / "a.jsonl").write_text(line.replace('"DEEP"', "[" * depth + "]" * depth))

    try:
        dataset = Dataset.from_jsonl(tmp_path / "a.jsonl")
    except ValueError as error:  # where that starts depends on the size of the stack
        assert re.search("line 1: .* more than 100 levels", str(error))
    else:
        assert EvalSuite().run(dataset).passed_cases == 1
