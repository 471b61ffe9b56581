import json
import subprocess
import threading
from collections import Counter

import pytest

from evalake.api import baselines, change_tests, runs
from evalake.cli.main import invoke
from tests.support.service import Response, Service, openai_reply


class Shop:
    """A workspace whose variants reach one scripted service.

    `script(who, question, nth)` gives the reply; `who` is the system prompt of a model, or the
    path of an endpoint. Only "ok" passes.
    """

    def __init__(self, root, capsys):
        self.root, self._capsys = root, capsys
        self.script = lambda who, question, nth: "ok"
        self.calls = Counter()
        self._lock = threading.Lock()
        self.service = Service(self._answer)
        self.url = self.service.url

    def _answer(self, request):
        body = request.json
        is_model = "messages" in body
        if is_model:
            first = body["messages"][0]
            who = "judge" if body["model"].startswith("judge") else first["content"].strip()
            question = request.prompt
        else:
            who, question = request.path.strip("/"), body["message"]
        with self._lock:
            self.calls[who, question] += 1
            nth = self.calls[who, question]
        reply = self.script(who, question, nth)
        if isinstance(reply, dict | Response):
            return reply
        return openai_reply(reply) if is_model else {"reply": reply}

    def model(self, system, **more):
        return {"model": "openai/local", "base_url": self.url, "system": system, **more}

    def endpoint(self, path="chat", **more):
        return {"endpoint": f"{self.url}/{path}", **more}

    def write(self, variants=None, cases=10, gate=None, **more):
        """Case `c3` asks `q3`. The score floor is off unless `gate` sets it."""
        if isinstance(cases, int):
            cases = self.cases(cases)
        variants = variants or {"v1": self.model("old"), "v2": self.model("new")}
        settings = {
            "dataset": cases,
            "variants": variants,
            "graders": [{"type": "contains", "expected": "ok"}],
            "gate": {"min_score": 0, **(gate or {})},
            "retries": 0,
            **more,
        }
        lines = [f"{key}: {json.dumps(value)}" for key, value in settings.items()]
        lines.append(f"production: {next(iter(variants))}  # what is live")
        (self.root / "shop.yaml").write_text("\n".join(lines) + "\n")

    @staticmethod
    def cases(count, **fields_by_id):
        return [
            {"id": f"c{i}", "input": f"q{i}", **fields_by_id.get(f"c{i}", {})} for i in range(count)
        ]

    def breaks(self, side, *questions, reply="no", times=None):
        """`side` gives `reply` to these questions: always, or the first few `times`."""
        before = self.script

        def script(who, question, nth):
            if who == side and question in questions and (times is None or nth <= times):
                return reply
            return before(who, question, nth)

        self.script = script

    def asked(self, who):
        """How often `who` was asked each question since `calls` was last cleared."""
        return {question: n for (side, question), n in self.calls.items() if side == who}

    def test(self, **options):
        return change_tests.change_test("shop.yaml", diagnose=False, **options)

    def store_production(self, variant="v1", name="production", trials=None, **options):
        run = runs.run("shop.yaml", variants=[variant], trials=trials)
        saved = baselines.save_baseline(name, run.run_id, **options)
        self.calls.clear()
        return saved

    def cli(self, *args):
        self._capsys.readouterr()
        code = invoke(args)
        out, err = self._capsys.readouterr()
        return code, json.loads(out) if "--json" in args else out + err

    def commit(self):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Save"]):
            subprocess.run(["git", *command], cwd=self.root, check=True)


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = Shop(tmp_path, capsys)
    with made.service:
        yield made
