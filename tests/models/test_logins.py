"""Bedrock and Vertex AI with the machine's login. The keys are made up, and go only to mocks."""

import json
import os
from pathlib import Path

import pytest

from benchmarks.logins import google_key
from evalake.errors import CallError, SettingError
from evalake.models import logins
from evalake.models.model import Model
from evalake.models.providers import Access
from evalake.models.routes import route_of
from evalake.models.spec import ModelSpec
from tests.models.support import HELLO, complete, in_session, outcomes
from tests.support.service import Response, Service, anthropic_reply, error_reply, in_turn

NOVA = "bedrock/us.amazon.nova-pro-v1:0"
CONVERSED = {"output": {"message": {"content": [{"text": "Hi"}]}}}
GENERATED = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}],
    "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 1, "totalTokenCount": 10},
}


def model(name, **settings):
    return Model(ModelSpec(model=name, **settings))


def botocores_authorization(service, sent, token):
    """What AWS's own library makes of the request that arrived."""
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    auth = SigV4Auth(Credentials("AKIDEXAMPLE", "made-up-secret", token), "bedrock", "eu-west-1")
    request = AWSRequest("POST", service.url + sent.path, data=sent.body)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    auth._modify_request_before_signing(request)
    claim = auth.string_to_sign(request, auth.canonical_request(request))
    auth._inject_signature_to_request(request, auth.signature(claim, request))
    return request.headers["Authorization"]


def test_bedrock_is_signed_with_the_environments_access_key(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-secret")
    with Service(in_turn(CONVERSED)) as service:
        monkeypatch.setenv("AWS_BEDROCK_RUNTIME_ENDPOINT", service.url)
        complete(model(NOVA))

    [sent] = service.requests
    assert sent.headers["authorization"] == botocores_authorization(service, sent, None)


def test_bedrock_is_signed_with_a_profiles_keys_which_errors_do_not_show(monkeypatch):
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(
        "[profile shop]\nregion = eu-west-1\naws_access_key_id = AKIDEXAMPLE\n"
        "aws_secret_access_key = made-up-secret\naws_session_token = made-up-session\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "shop")
    with Service(in_turn(CONVERSED, error_reply(403, "Signed: made-up-session"))) as service:
        monkeypatch.setenv("AWS_BEDROCK_RUNTIME_ENDPOINT", service.url)
        assert complete(model(NOVA)).message.content == "Hi"
        with pytest.raises(CallError, match=r"Signed: \[redacted AWS_SESSION_TOKEN]"):
            complete(model(NOVA))

    sent = service.requests[0]
    assert sent.headers["authorization"] == botocores_authorization(
        service, sent, "made-up-session"
    )
    assert sent.headers["x-amz-security-token"] == "made-up-session"


@pytest.mark.parametrize(
    ("name", "said"), [(NOVA, "no AWS login"), ("vertex_ai/gemini-2.5-pro", "no Google login")]
)
def test_a_missing_login_is_refused_before_any_call(name, said, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    with pytest.raises(SettingError, match=said):
        model(name).check()


@pytest.mark.parametrize("helper", ["./no-such-helper", "echo Sign in first", "echo []", "false"])
def test_a_broken_credential_process_is_refused_before_any_call(helper):
    config = f"[default]\nregion = eu-west-1\ncredential_process = {helper}\n"
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(config)

    with pytest.raises(SettingError, match="the AWS login cannot be read"):
        model(NOVA).check()


@pytest.mark.parametrize("content", ["[]", "{", '{"type": "service_account"}', None])
def test_a_broken_google_key_is_refused_before_any_call(content, tmp_path, monkeypatch):
    key = tmp_path / "key.json"
    key.mkdir() if content is None else key.write_text(content)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key))

    with pytest.raises(SettingError, match="Set GOOGLE_APPLICATION_CREDENTIALS"):
        model("vertex_ai/gemini-2.5-pro").check()


def test_a_login_in_the_parameters_is_left_to_litellm():
    access = Access(None, None, {})

    assert route_of("vertex_ai", "gemini-2.5-pro", access, ["vertex_credentials"]) is None


@pytest.fixture
def google(tmp_path, monkeypatch):
    """Vertex AI and its token service, in one. Each token that it gives is a new one."""

    def answer(request):
        if request.path == "/token":
            tokens = sum(each.path == "/token" for each in service.requests)
            return {"access_token": f"made-up-token-{tokens}", "expires_in": service.expires_in}
        return anthropic_reply("Hi") if "anthropic" in request.path else GENERATED

    with Service(answer) as service:
        service.expires_in = 3600
        key = tmp_path / "key.json"
        key.write_text(json.dumps(google_key(f"{service.url}/token")))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key))
        monkeypatch.setenv("VERTEXAI_API_BASE", service.url)
        monkeypatch.setenv("VERTEXAI_LOCATION", "europe-west4")
        yield service


@pytest.mark.parametrize("name", ["gemini-2.5-pro", "claude-sonnet-4-5@20250929"])
def test_vertex_is_asked_where_and_what_litellm_asks_it(name, google, monkeypatch):
    def ask():
        completion = complete(model(f"vertex_ai/{name}", params={"max_tokens": 9}))
        assert completion.message.content == "Hi"
        assert completion.call.cost_usd > 0
        return google.requests[-1]

    direct = ask()
    monkeypatch.setattr(Model, "_direct", None)
    bridged = ask()

    assert direct.headers["user-agent"] == "evalake" != bridged.headers["user-agent"]
    assert direct.headers["authorization"] == "Bearer made-up-token-1"
    assert direct.path == bridged.path
    assert direct.json.keys() == bridged.json.keys() - {"stream"}
    assert direct.json.get("anthropic_version") == bridged.json.get("anthropic_version")


def test_calls_share_one_token_until_it_runs_out(google, monkeypatch):
    def tokens_of_eight_calls():
        gemini = model("vertex_ai/gemini-2.5-pro")
        in_session(lambda s: outcomes(lambda _: gemini.complete(s, HELLO, role="target"), 8, 4))
        return {each.headers["authorization"] for each in google.requests} - {None}

    assert tokens_of_eight_calls() == {"Bearer made-up-token-1"}
    google.expires_in = 1
    monkeypatch.setattr(logins, "KEPT_S", 0)
    assert len(tokens_of_eight_calls()) > 2


@pytest.mark.usefixtures("short_waits")
def test_a_login_that_is_refused_errors_the_call_and_nothing_is_sent(google):
    google.handler = in_turn(Response({"error": "invalid_grant"}, 400))

    with pytest.raises(CallError, match=r"the login cannot be renewed: .*invalid_grant"):
        complete(model("vertex_ai/gemini-2.5-pro"))

    assert {each.path for each in google.requests} == {"/token"}
