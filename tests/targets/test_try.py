import json
import subprocess
import sys
from pathlib import Path

import pytest

from evalake.api.probe import try_evaluation, try_variant
from evalake.errors import InputError
from evalake.targets.spec import VariantSpec
from tests.support.service import Service


@pytest.fixture
def service():
    def handler(request):
        return {
            "reply": f"re: {request.json['message']}",
            "debug": 1,
            "tool_calls": [{"name": "t"}],
        }

    with Service(handler) as service:
        yield service


@pytest.fixture
def workspace(tmp_path, service):
    (tmp_path / "support.yaml").write_text(f"""
dataset: {{records: [{{question: First, follow_ups: [Second]}}]}}
prompt: "Q: {{{{question}}}}"
environments:
  live: {{production: true}}
variants:
  old: {{recorded: missing.jsonl}}
  v1: {{endpoint: "{service.url}"}}
judge: {{model: openai/gpt-4o-mini}}
graders: [{{type: llm-judge, criteria: Kind.}}]
""")
    return tmp_path


def evalake(*args, cwd):
    command = Path(sys.executable).with_name("evalake")
    return subprocess.run([command, "try", *args], cwd=cwd, capture_output=True, text=True)


def test_one_message_is_sent_and_nothing_is_stored(workspace, service):
    assert try_evaluation("support", workspace=workspace).reply == "re: Q: First"
    probe = try_evaluation("support", "Mine", workspace=workspace)

    assert (probe.reply, probe.raw["debug"]) == ("re: Q: Mine", 1)
    assert probe.ignored == ['Nothing was read from "debug".']
    assert len(service.requests) == 2 and not (workspace / ".evalake").exists()


def test_production_needs_permission(workspace, service):
    with pytest.raises(InputError, match="--allow-production"):
        try_evaluation("support", environment="live", workspace=workspace)
    assert not service.requests

    done = evalake("support", "-e", "live", "--allow-production", "--json", cwd=workspace)
    assert json.loads(done.stdout)["transcript"]["tool_calls"] == [{"name": "t", "arguments": {}}]


def test_a_variant_that_is_in_no_file(tmp_path):
    (tmp_path / "bot.py").write_text("def reply(text): return {'reply': text, 'mood': 'ok'}")

    probe = try_variant(VariantSpec(python="bot.py:reply"), "Hi", workspace=tmp_path)

    assert (probe.reply, probe.ignored) == ("Hi", ['Nothing was read from "mood".'])


def test_a_url_whose_reply_is_elsewhere_shows_where(tmp_path):
    def handler(request):
        answer = {"text": "Hello \x1b[2J there", "language": "en"}
        return {"id": "r1", "key": request.headers["authorization"], "output": answer}

    with Service(handler) as service:
        options = ["--url", service.url, "--api-key", "literal-secret", "Hi"]
        lost = evalake(*options, cwd=tmp_path)
        found = evalake(*options, "--reply-path", "output.text", cwd=tmp_path)

    assert (lost.returncode, found.returncode) == (3, 0)
    assert "Likely reply paths\n  output.text\n" in lost.stdout
    assert "Reply\n  Hello \\x1b[2J there" in found.stdout
    assert "literal-secret" not in lost.stdout + found.stdout
