"""An object with `grade(case, run)` works wherever a grader can be given."""

import runpy

import pytest

import evalake
from evalake.parsing.messages import transcript_of
from tests.support.grading import grade

CODE = """
class Looks:
    name = "looks"

    def grade(self, case, run):
        said = f"{run.final_response} {run.tool_calls[0].name} {case.expected.goal} {case.metadata}"
        return {"passed": True, "reason": said}

class LooksLater(Looks):
    async def grade(self, case, run):
        return Looks.grade(self, case, run)

looks = Looks()
"""
CALLS = [{"id": "1", "name": "find", "arguments": {}}]
MESSAGES = [{"role": "assistant", "content": "Hi", "tool_calls": CALLS}]
SAID = "Hi find None {}"


@pytest.fixture
def module(tmp_path):
    (tmp_path / "mine.py").write_text(CODE)
    return runpy.run_path(tmp_path / "mine.py")


@pytest.mark.parametrize("name", ["Looks", "LooksLater"])
def test_in_a_suite_and_in_a_check(module, name):
    result = evalake.EvalSuite([module[name]()]).run([{"id": "a", "messages": MESSAGES}])

    assert result.case_results[0].grades[0].reason == SAID
    assert evalake.run_checks(module[name](), "Hi", CALLS)[0]["detail"] == SAID


@pytest.mark.usefixtures("module")
@pytest.mark.parametrize("name", ["Looks", "LooksLater", "looks", "looks.grade"])
def test_in_an_evaluation_file(tmp_path, name):
    spec = {"type": "python", "function": f"mine.py:{name}"}

    assert grade(spec, transcript_of(MESSAGES), base_dir=tmp_path).reason == SAID


def test_the_suites_own_graders_are_such_objects():
    assert evalake.check([evalake.RegexGrader("hi", "^Hi")], "Hi")
    assert not evalake.check([evalake.RegexGrader("hi", "^Hi")], "Bye")


def test_a_tool_output_that_answers_no_call_is_still_an_output():
    run = evalake.normalize_messages([{"role": "tool", "tool_call_id": "9", "content": "late"}])

    assert [output.content for output in run.tool_outputs] == ["late"]


def test_a_text_of_several_lines_is_several_checks():
    assert not evalake.check("not: guaranteed\ncalls find", "Hi", [])
