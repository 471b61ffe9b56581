import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from evalake.errors import CallError, SettingError, Stopped
from evalake.models.model import Model
from evalake.models.providers import DIRECT
from evalake.models.spec import ModelSpec
from tests.models.support import complete, in_session, model_at
from tests.support.service import (
    DROP,
    Response,
    Service,
    embeddings_reply,
    error_reply,
    in_turn,
    openai_reply,
)

pytestmark = pytest.mark.usefixtures("short_waits")

GEMINI_REPLY = {
    "candidates": [
        {
            "content": {
                "role": "model",
                "parts": [{"text": "Hi"}, {"functionCall": {"name": "track", "args": {"id": 7}}}],
            },
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {
        "promptTokenCount": 1000,
        "candidatesTokenCount": 100,
        "totalTokenCount": 1100,
    },
}


def test_a_provider_with_its_own_format_is_called_without_its_default_key(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "default-gemini-key")
    with Service(in_turn(GEMINI_REPLY)) as service:
        completion = complete(model_at(service, "gemini/gemma-3-27b-it"))

    (request,) = service.requests
    assert "default-gemini-key" not in f"{request.path} {request.headers}"
    assert completion.message.content == "Hi"
    assert [(c.name, c.arguments) for c in completion.message.tool_calls] == [("track", {"id": 7})]
    assert completion.call.input_tokens == 1000


@pytest.mark.parametrize("name", ["fireworks_ai/local", "azure/local", "nebius/local"])
def test_errors_follow_our_retry_rules_and_not_litellms(name, capsys):
    faults = error_reply(500), error_reply(429, headers={"Retry-After": "0"}), DROP
    with Service(in_turn(*faults, openai_reply("Hi"))) as service:
        model = model_at(service, name)
        assert complete(model).message.content == "Hi"
        for reply, limits, raised in [
            (error_reply(500), {"retries": 0}, CallError),
            (error_reply(401), {}, CallError),
            (DROP, {"retries": 0}, CallError),
            (error_reply(429, headers={"Retry-After": "50000"}), {}, Stopped),
            (error_reply(429, "No credit", type="insufficient_quota"), {}, Stopped),
        ]:
            service.requests.clear()
            service.handler = in_turn(reply)
            with pytest.raises(raised):
                complete(model, limits=limits)
            assert len(service.requests) == 1

    assert capsys.readouterr().out == ""
    assert set(service.requests[0].json) == {"model", "messages"}


def test_a_default_that_litellm_itself_refuses_is_dropped():
    with Service(in_turn(openai_reply("Hi"))) as service:
        model = model_at(service, "azure/o3-mini", params={"user": "through LiteLLM"})
        complete(model, role="judge", defaults={"temperature": 0})

    assert "temperature" not in service.requests[0].json


def test_embeddings():
    with Service(in_turn(embeddings_reply([[0.5, 1.0]]))) as service:
        model = model_at(service, "hosted_vllm/local")
        vectors, call = in_session(lambda session: model.embed(session, ["a"]))

    assert (vectors, call.input_tokens) == ([[0.5, 1.0]], 10)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "antropic/claude"}, 'Did you mean "anthropic"'),
        ({"model": "my-local/m"}, '"openai/m" and add its base_url'),
        ({"model": "Qwen/Qwen3-8B", "base_url": "http://127.0.0.1"}, '"openai/Qwen/Qwen3-8B"'),
        ({"model": "gemini/gemini-2.5-pro"}, "GEMINI_API_KEY"),
        ({"model": "vertex_ai/gemini-2.5-pro", "base_url": "http://127.0.0.1"}, "login"),
        ({"model": "azure/local", "base_url": "my-resource"}, "base_url: .*not a URL"),
    ],
)
def test_bad_settings_are_refused_before_any_call(settings, said):
    with pytest.raises(SettingError, match=said):
        Model(ModelSpec(**settings)).check()


def test_the_addresses_and_keys_of_direct_providers_are_litellms():
    package = Path(find_spec("litellm").origin).parent
    files = [package / "main.py", package / "constants.py"]
    files += [package / "litellm_core_utils" / "get_llm_provider_logic.py"]
    files += [file for name in DIRECT for file in (package / "llms" / name).rglob("*.py")]
    source = "".join(file.read_text(encoding="utf-8") for file in files)

    for provider in DIRECT.values():
        assert f'"{provider.base_url}"' in source
        assert all(f'"{variable}"' in source for variable in provider.key_variables)


def test_it_reads_no_env_file_prints_nothing_and_contacts_only_the_service(tmp_path):
    (tmp_path / ".env").write_text("FROM_DOTENV=1")
    script = """
import os, sys
def watch(event, args):
    if event == "socket.getaddrinfo" or event == "socket.connect":
        host = args[0] if event == "socket.getaddrinfo" else args[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            print("contacted", host)
            raise OSError("only the test's service may be reached")
sys.addaudithook(watch)
from tests.models.support import Model, ModelSpec, complete
complete(Model(ModelSpec(model="nebius/local", base_url=sys.argv[1])))
assert "litellm" in sys.modules and "FROM_DOTENV" not in os.environ
"""
    env = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    env["PYTHONPATH"] = str(Path(__file__).parents[2])
    with Service(in_turn(openai_reply("Hi"))) as service:
        command = [sys.executable, "-c", script, service.url]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("name", ["gemini/gemini-2.5-pro", "azure/local", "nebius/local"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_carries_nothing_to_another_service(name, status):
    with (
        Service(in_turn(error_reply(400))) as other,
        Service(in_turn(Response(status=status, headers={"Location": other.url}))) as service,
        pytest.raises(CallError, match="redirects to"),
    ):
        complete(model_at(service, name, api_key="sk-beside-it", headers={"X-Token": "sk-header"}))

    assert other.requests == []
