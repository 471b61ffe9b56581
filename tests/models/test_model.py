import subprocess
import sys

import pytest

from evalake.errors import CallError, SettingError
from evalake.models import providers
from evalake.models.model import Model
from evalake.models.spec import ModelSpec
from tests.models.support import complete, model_at
from tests.support.service import Service, anthropic_reply, error_reply, in_turn, openai_reply

DEFAULTS = {"temperature": 0, "max_tokens": 400, "response_format": {"type": "json_object"}}


@pytest.fixture
def service():
    with Service(in_turn(openai_reply("Hi", model="local-2"))) as service:
        yield service


def test_a_plain_call_sends_only_the_name_and_messages(service):
    completion = complete(model_at(service, "openai/org/name"))

    assert service.requests[0].json == {
        "model": "org/name",
        "messages": [{"role": "user", "content": "Hello"}],
    }
    assert (completion.message.content, completion.model_version) == ("Hi", "local-2")
    assert (completion.call.input_tokens, completion.call.cost_usd) == (10, None)


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/v1/chat/completions"])
def test_base_url_may_be_written_in_several_ways(service, path):
    complete(
        Model(ModelSpec(model="local", base_url="${URL}" + path + "?v=2"), {"URL": service.url})
    )

    assert service.requests[0].path == "/v1/chat/completions?v=2"


def test_the_default_key_goes_to_the_providers_own_address(service, monkeypatch):
    own = providers.DIRECT["openai"]._replace(base_url=service.url)
    monkeypatch.setitem(providers.DIRECT, "openai", own)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-default-key\n")

    complete(Model(ModelSpec(model="openai/o3", params={"max_tokens": 50})))

    assert service.requests[0].headers["authorization"] == "Bearer sk-default-key"
    assert service.requests[0].json["max_completion_tokens"] == 50


@pytest.mark.parametrize("provider", ["openai", "anthropic", "groq"])
def test_a_custom_address_gets_only_the_key_beside_it(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "sk-default-key")
    with Service(in_turn(openai_reply("Hi") | anthropic_reply("Hi"))) as service:
        complete(model_at(service, f"{provider}/local"))
        complete(model_at(service, f"{provider}/local", api_key="sk-beside-it"))
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", service.url)
        complete(Model(ModelSpec(model=f"{provider}/local")))

    sent = [str(request.headers) for request in service.requests]
    assert ["sk-" in headers for headers in sent] == [False, True, False]
    assert "sk-beside-it" in sent[1]


@pytest.mark.parametrize("padding", [0, 385])
def test_a_secret_that_the_service_echoes_is_masked(padding, monkeypatch):
    monkeypatch.setenv("SHOP", "canary-7f3a91")

    def echo(request):
        return error_reply(401, "x" * padding + f" bad {request.headers['X-Shop-Token']}")

    with Service(echo) as service, pytest.raises(CallError, match="answered 401") as caught:
        complete(model_at(service, headers={"X-Shop-Token": "${SHOP}"}))

    assert "canary" not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"model": "gpt-4o-mini"}, 'such as "openai/gpt-4o-mini"'),
        ({"model": "openai/"}, "provider/name"),
        ({"model": "openai/x", "params": {"stream": True}}, "params.stream"),
        ({"model": "anthropic/x", "params": {"response_format": "json"}}, "json_object"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, said):
    with pytest.raises(SettingError, match=said):
        Model(ModelSpec(**settings))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, "set OPENAI_API_KEY"),
        ({"api_key": "${NO_SUCH_KEY}"}, "api_key: .*NO_SUCH_KEY is not set"),
        ({"base_url": "localhost:8080"}, "base_url: .*not a URL"),
    ],
)
def test_what_only_a_real_run_needs_is_refused_by_check(settings, said):
    model = Model(ModelSpec(model="openai/gpt-4o-mini", **settings))

    with pytest.raises(SettingError, match=said):
        model.check()


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("openai/o3-mini", "openai"),
        ("openrouter/anthropic/claude-sonnet-4.5", "anthropic"),
        ("groq/llama-3.3-70b-versatile", "meta"),
        ("mistral/mistral-large-latest", "mistral"),
        ("openai/local", "local"),
    ],
)
def test_the_family_is_the_maker_not_the_host(name, family):
    assert Model(ModelSpec(model=name)).family == family


def reasoning_model(explain):
    def serve(request):
        if refused := sorted(request.json.keys() & {"temperature", "top_p", "max_tokens"}):
            return error_reply(400, f"Unsupported: '{refused[0]}'" if explain else "Bad request")
        return openai_reply("{}")

    return serve


@pytest.mark.parametrize("explain", [True, False])
def test_refused_defaults_are_dropped_and_not_sent_again(explain):
    with Service(reasoning_model(explain)) as service:
        model = model_at(service)
        complete(model, role="judge", defaults=DEFAULTS)
        service.requests.clear()
        complete(model, role="judge", defaults=DEFAULTS)

    assert [set(r.json) for r in service.requests] == [{"model", "messages", "response_format"}]


def test_a_value_that_the_user_set_is_never_dropped():
    with Service(reasoning_model(True)) as service, pytest.raises(CallError, match="temperature"):
        complete(model_at(service, params={"temperature": 0.3}), role="judge", defaults=DEFAULTS)

    assert {request.json["temperature"] for request in service.requests} == {0.3}


def test_one_bad_request_does_not_cost_later_calls_their_defaults():
    too_long = error_reply(400, "The prompt is too long")
    with Service(in_turn(too_long)) as service:
        model = model_at(service)
        with pytest.raises(CallError, match="too long"):
            complete(model, role="judge", defaults=DEFAULTS)
        service.handler = in_turn(openai_reply("{}"))
        complete(model, role="judge", defaults=DEFAULTS)

    assert service.requests[-1].json.items() >= DEFAULTS.items()


def test_heavy_libraries_are_imported_only_when_needed():
    script = """
import sys
from evalake.models.model import Model, ModelSpec
assert Model(ModelSpec(model="gemini/gemini-2.5-pro")).price
assert not {"httpx", "aiohttp", "litellm"} & sys.modules.keys()
Model(ModelSpec(model="openai/local", base_url="http://127.0.0.1")).check()
assert not {"litellm", "pygments", "click"} & sys.modules.keys()
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
