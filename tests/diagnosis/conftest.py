import json
import re

import pytest

import evalake
from tests.support.project import Project
from tests.support.service import Response, Service, openai_reply

RULES = [f"Rule {n}: mind the {word}." for n, word in enumerate("abcdefghijklmnopqrst", 1)]
BAD = "Never apologise <b>=1</b>."
EDITED = [*RULES[:3], "Be cheerful.", *RULES[4:9], BAD, *RULES[9:15], *RULES[16:], "Sign off."]


def when(*cases, has=BAD):
    return lambda sent: sent["case"] in cases and has in sent["lines"]


def tool(name, description="Looks it up."):
    return {"type": "function", "function": {"name": name, "description": description}}


class Desk:
    """Two variants of a scripted model, and a scripted judge. Only "ok" passes.

    `breaks(sent)` says whether a request fails; `sent` is its body, with `lines` and `case`.
    `judge(prompt)` gives a vote.
    """

    def __init__(self, root, capsys):
        self.root, self.cli = root, Project(root, capsys)
        self.breaks = lambda sent: False
        self.judge = None
        self.service = Service(self._answer)

    def _answer(self, request):
        body = request.json
        if body["model"] == "judge":
            return openai_reply(self.judge(request.prompt))
        lines = body["messages"][0]["content"].splitlines()
        broken = self.breaks(body | {"lines": lines, "case": body["messages"][1]["content"]})
        if isinstance(broken, Response | dict):
            return broken
        return openai_reply("no" if broken else "ok")

    def model(self, name, **more):
        return {"model": f"openai/{name}", "base_url": self.service.url, **more}

    def write(self, after=RULES, v1=None, v2=None, cases=12, **more):
        self.cli.write("v1.md", "\n".join(RULES) + "\n")
        self.cli.write("v2.md", "\n".join(after) + "\n")
        if isinstance(cases, int):
            cases = [{"id": f"c{n}", "input": f"c{n}"} for n in range(cases)]
        self.cli.write("cases.jsonl", cases)
        settings = {
            "dataset": "cases.jsonl",
            "variants": {
                "v1": self.model("old", system_file="v1.md") | (v1 or {}),
                "v2": self.model("old", system_file="v2.md") | (v2 or {}),
            },
            "production": "v1",
            "graders": ['says: "ok"'],
            "retries": 0,
        }
        path = self.cli.write("desk.yaml", json.loads(json.dumps(settings | more)))
        path.write_text(f"# the help desk\n{path.read_text()}")

    def record(self, case, answer, **more):
        """Run one case on a recorded answer."""
        self.cli.write("cases.jsonl", [{"id": "c", "input": "Where is order A12?", **case}])
        self.cli.write("answers.jsonl", [{"id": "c", **answer}])
        variants = {"v": {"recorded": "answers.jsonl"}}
        self.cli.write("desk.yaml", {"dataset": "cases.jsonl", "variants": variants, **more})
        evalake.run("desk.yaml")

    def test(self, **options):
        return evalake.change_test("desk.yaml", candidate="v2", **options)

    def diagnosed(self, **options):
        return {each.case_id: each for each in evalake.diagnose(**options).diagnoses}

    @property
    def calls(self):
        return len(self.service.requests)


def vote(cause="model_issue", step=2, quote="Soon", **more):
    return {"reasoning": "It is so.", "cause": cause, "step": step, "quote": quote, **more}


def last_step(prompt):
    """The number and text of the failing run's last step, from what the judge is shown."""
    number, _, text = re.findall(r"Step (\d+):\n<(\S+)>\n(.*?)\n</\2>", prompt, re.DOTALL)[-1]
    return int(number), text


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = Desk(tmp_path, capsys)
    with made.service:
        yield made
