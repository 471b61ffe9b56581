import asyncio
import sys
from pathlib import Path

import pytest

from evalake.errors import SettingError
from evalake.graders.grading import Grading
from evalake.records import Case, Grade, Transcript
from tests.support.grading import called, grade, grades

MOODY = """
import os, re, sys, time

def validate(output):
    print("thinking")
    return eval(output)
"""


def test_validate_gets_the_reply_the_case_and_the_run(tmp_path):
    (tmp_path / "graders.py").write_text(
        "async def on_policy(output, case: NeverImported, run):\n"
        "    seen = [output, case['id'], case['city'], run['tool_outputs'][0]['content']]\n"
        "    return {'passed': False, 'score': 0.25, 'reason': 'Hm', 'metadata': {'seen': seen}}\n"
    )
    spec = {"type": "python", "function": "graders.py:on_policy"}
    transcript = called({"name": "get_order", "result": {"id": 7}}, reply="Hi")

    found = grade(spec, transcript, {"city": "Oslo"}, base_dir=tmp_path)

    assert (found.status, found.score, found.reason) == ("failed", 0.25, "Hm")
    assert found.details == {"metadata": {"seen": ["Hi", "c1", "Oslo", {"id": 7}]}}


def test_whatever_goes_wrong_errors_that_grade_alone(capfd):
    grading = Grading([{"type": "python", "code": MOODY, "timeout_ms": 500}], base_dir=Path())
    problems = {
        "1 / 0": "ZeroDivisionError",
        "sys.exit(0)": "SystemExit",
        "os._exit(3)": "ended with code 3",
        "re.match('(a+)+$', 'a' * 60 + '!')": "timed out after 0.5 s",
        "float('nan')": "returned nan",
        "{'passed': True, 'score': float('nan')}": "not from 0 to 1",
        "{'passed': 'yes'}": "Return true, false",
        "None": "returned None",
        "{'passed': True, 'reason': 'x' * 70_000}": "over 64,000 bytes",
    }

    for output, reason in problems.items():
        (bad,) = grading.grade(Case(id="1", fields={}), Transcript(output=output))
        (good,) = grading.grade(Case(id="2", fields={}), Transcript(output="True"))
        assert (bad.status, bad.score, good.status) == ("errored", None, "passed")
        assert reason in bad.reason

    printed = capfd.readouterr()
    assert (printed.out, "thinking" in printed.err) == ("", True)


def test_concurrent_trials_get_their_own_grades():
    code = "def validate(output, case): return {'passed': True, 'reason': output + case['id']}"
    grading = Grading([{"type": "python", "code": code}, 'says: "r"'], base_dir=Path())

    async def all_at_once():
        pairs = [(Case(id=str(i), fields={}), Transcript(output=f"r{i}-")) for i in range(40)]
        return await asyncio.gather(*(grading.grade_later(*pair, None) for pair in pairs))

    assert grading.waits
    assert [each[0].reason for each in asyncio.run(all_at_once())] == [
        f"r{i}-{i}" for i in range(40)
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": "grader.py:ok"}, r'\[0\].function: there is no file .* "graders.py"'),
        ({"function": "graders.py:okay"}, 'Did you mean "ok"'),
        ({"code": "def validate(:"}, "SyntaxError"),
        ({"code": "x = 1"}, "must define validate"),
        ({"code": "def validate(): pass"}, r"must take \(output, case, run\)"),
        ({}, 'either "function"'),
    ],
)
def test_code_that_cannot_run_is_refused_first(tmp_path, options, message):
    (tmp_path / "graders.py").write_text("def ok(output): return True")

    with pytest.raises(SettingError, match=message):
        grade({"type": "python", **options}, "", base_dir=tmp_path)


def test_the_hash_covers_imported_source(tmp_path):
    (tmp_path / "graders.py").write_text("from limits import N\ndef ok(output): return N > 1")
    found = []
    for limit in (1, 2):
        (tmp_path / "limits.py").write_text(f"N = {limit}")
        found.append(grade({"type": "python", "function": "graders.py:ok"}, "", base_dir=tmp_path))

    assert [g.status for g in found] == ["failed", "passed"]
    assert found[0].grader_hash != found[1].grader_hash


def test_a_command_reads_and_writes_json(tmp_path):
    (tmp_path / "check.py").write_text(
        "import json, sys\n"
        "given = json.load(sys.stdin)\n"
        "print('a log line')\n"
        "print(json.dumps({'passed': True, 'reason': given['output'] + sys.argv[1]}))\n"
    )
    spec = {"type": "command", "command": [sys.executable, "check.py", "; $HOME {{x}}"]}

    found = grade(spec, "Hi", base_dir=tmp_path)

    assert (found.status, found.reason) == ("passed", "Hi; $HOME {{x}}")


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("import sys; print('true'); sys.exit('broken')", "exited with code 1: broken"),
        ("print('fine')", "not JSON"),
        ("import time; time.sleep(60)", "timed out"),
    ],
)
def test_a_command_that_fails_is_an_error(program, reason):
    spec = {"type": "command", "command": [sys.executable, "-c", program]}

    found = grade(spec | {"timeout_ms": 200 if "sleep" in program else 30_000}, "")

    assert found.status == "errored"
    assert reason in found.reason


def test_a_missing_program_is_refused_first():
    with pytest.raises(SettingError, match="cannot find a program"):
        grade({"type": "command", "command": "./no-such-program --x"}, "")


class Short:
    name = "short"

    def __init__(self, limit):
        self.limit = limit

    def grade(self, case, run):
        return len(run.final_response) <= self.limit


class NotANumber:
    def grade(self, case, run):
        return Grade.of(True, score=float("nan"))


def test_any_object_with_grade_is_a_grader():
    short, nan = grades([Short(2), NotANumber()], "ab")
    crashed = grade(Short(2), None)

    assert (short.grader, short.status) == ("short", "passed")
    assert (nan.grader, nan.status, nan.score) == ("NotANumber", "errored", None)
    assert (crashed.status, "TypeError" in crashed.reason) == ("errored", True)
    assert short.grader_hash == crashed.grader_hash != grade(Short(3), "").grader_hash
