"""An evaluation whose model is scripted, and ways to compare runs."""

import socket
import threading
from collections import Counter

from tests.support.service import openai_reply


class Shop:
    """The model repeats the question, but for those in `broken`. `before` sees each request."""

    def __init__(self, project, service):
        self.project, self.service = project, service
        self.broken = set()
        self.before = lambda request: None
        self.alerts = []
        self.in_flight = self.most_in_flight = 0
        self._lock = threading.Lock()

    def write(self, cases=6, name="support", **settings):
        rows = [{"id": f"c{i}", "question": f"q{i}.", "code": f"q{i}."} for i in range(cases)]
        self.project.write("cases.jsonl", rows)
        if not (self.project.root / "prompts").exists():
            self.project.write("prompts/v1.md", "Be kind.")
        evaluation = {
            "name": name,
            "dataset": "cases.jsonl",
            "prompt": "{{question}}",
            "variants": {"v1": self.variant(system_file="prompts/v1.md"), "v2": self.variant("b")},
            "production": "v1",
            "graders": [{"type": "contains", "expected": "{{code}}"}],
        }
        self.project.write(f"{name}.yaml", evaluation | settings)

    def variant(self, model="a", **settings):
        """Each call costs one cent."""
        price = {"input": 0, "output": 2_000}
        return {"model": f"openai/{model}", "base_url": self.service.url, "price": price} | settings

    @property
    def webhook(self):
        return f"{self.service.url}/hook/T0KEN-of-the-channel"

    def answer(self, request):
        if request.path.startswith("/hook"):
            self.alerts.append(request.json)
            return "ok"
        with self._lock:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            said = "No idea." if request.prompt in self.broken else f"You said {request.prompt}"
            return self.before(request) or openai_reply(said)
        finally:
            with self._lock:
                self.in_flight -= 1

    def calls(self):
        """How often each model was asked each question, since the last look."""
        requests, self.service.requests = self.service.requests, []
        chats = [each for each in requests if not each.path.startswith("/hook")]
        return Counter((each.json["model"], each.prompt) for each in chats)


def contents(project, run_id):
    """All that a run stored, but for its timings."""
    columns = {
        "results": "* exclude (run_id, latency_ms)",
        "grades": "* exclude (run_id)",
        "trials": "* exclude (run_id, latency_ms)",
        "cases": "* exclude (run_id)",
        "variants": "* exclude (run_id)",
    }
    return {
        view: project.sql(f"select {wanted} from {view} where run_id = '{run_id}'")
        for view, wanted in columns.items()
    }


def holders(folder, secret):
    """The files under the folder that hold the text, also inside Parquet."""
    import polars as pl

    def content(path):
        return (
            pl.read_parquet(path).write_json().encode()
            if path.suffix == ".parquet"
            else path.read_bytes()
        )

    return [p for p in folder.rglob("*") if p.is_file() and secret.encode() in content(p)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
