"""Providers that are called without LiteLLM in their usual set-up."""

import json

import pytest

from evalake.models.model import Model
from evalake.models.providers import Access
from evalake.models.routes import route_of
from evalake.records import Message
from tests.models.support import in_session, model_at
from tests.support.service import Service, in_turn, openai_reply

SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
TOOLS = [{"name": "track", "description": "Find a parcel.", "parameters": SCHEMA}]
ASKED = [Message("system", "Be brief."), Message("user", "Where is 7?")]
PARAMS = {"temperature": 0.5, "max_tokens": 50, "stop": "END"}
NO_ACCESS = Access(None, None, {})
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"

SIGNED_CALL = {"functionCall": {"name": "track", "args": {"id": 7}}, "thoughtSignature": "c2ln"}
GEMINI = {
    "candidates": [
        {
            "content": {"role": "model", "parts": [{"text": "Hi"}, SIGNED_CALL]},
            "finishReason": "STOP",
        }
    ],
    "usageMetadata": {
        "promptTokenCount": 1000,
        "candidatesTokenCount": 60,
        "thoughtsTokenCount": 40,
        "totalTokenCount": 1100,
    },
}
USE = {"toolUse": {"toolUseId": "t1", "name": "track", "input": {"id": 7}}}
BEDROCK = {
    "output": {"message": {"role": "assistant", "content": [{"text": "Hi"}, USE]}},
    "stopReason": "tool_use",
    "usage": {"inputTokens": 1000, "outputTokens": 100, "totalTokens": 1100},
}
FUNCTION = {"function": {"name": "track", "arguments": {"id": 7}}}
OLLAMA = {
    "message": {"role": "assistant", "content": "Hi", "tool_calls": [FUNCTION]},
    "done": True,
    "done_reason": "stop",
    "prompt_eval_count": 1000,
    "eval_count": 100,
}


def use_a_tool(name, reply):
    """The first completion, and the request that hands the tool's result back."""

    async def converse(session):
        first = await model.complete(session, ASKED, role="target", tools=TOOLS)
        result = Message("tool", "Oslo", tool_call_id=first.message.tool_calls[0].id, name="track")
        await model.complete(session, [*ASKED, first.message, result], role="target", tools=TOOLS)
        return first

    with Service(in_turn(reply)) as service:
        model = model_at(service, name, params=PARAMS, api_key="key-beside-it")
        return in_session(converse), service.requests[1]


def ask(model, **options):
    return in_session(lambda session: model.complete(session, ASKED, role="target", **options))


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("gemini/gemini-2.5-pro", GEMINI),
        (f"bedrock/{CLAUDE}", BEDROCK),
    ],
)
def test_a_reply_is_read_as_litellm_reads_it_and_the_same_address_is_called(
    name, reply, monkeypatch
):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-a-real-secret")
    monkeypatch.setenv("AWS_REGION_NAME", "eu-west-1")
    direct, sent = use_a_tool(name, reply)
    monkeypatch.setattr(Model, "_direct", None)
    bridged, bridged_sent = use_a_tool(name, reply)

    for completion in (direct, bridged):
        assert completion.message.content == "Hi"
        assert [(c.name, c.arguments) for c in completion.message.tool_calls] == [
            ("track", {"id": 7})
        ]
        assert (completion.call.input_tokens, completion.call.output_tokens) == (1000, 100)
    assert sent.headers["user-agent"] == "evalake"
    assert sent.path == bridged_sent.path
    for header in ("authorization", "x-goog-api-key"):
        assert sent.headers.get(header) == bridged_sent.headers.get(header)


def test_gemini_gets_its_signed_call_back():
    function = {"name": "track", "description": "Find a parcel.", "parametersJsonSchema": SCHEMA}
    result = {"functionResponse": {"name": "track", "response": {"content": "Oslo"}}}

    assert use_a_tool("gemini/gemini-2.5-pro", GEMINI)[1].json == {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Where is 7?"}]},
            {"role": "model", "parts": [{"text": "Hi"}, SIGNED_CALL]},
            {"role": "user", "parts": [result]},
        ],
        "generationConfig": {"temperature": 0.5, "maxOutputTokens": 50, "stopSequences": ["END"]},
        "tools": [{"functionDeclarations": [function]}],
    }


def test_a_prompt_that_gemini_blocks_is_an_empty_answer_that_says_why():
    blocked = {"promptFeedback": {"blockReason": "OTHER"}, "usageMetadata": {"promptTokenCount": 9}}
    wanted = {"type": "json_schema", "json_schema": {"name": "parcel", "schema": SCHEMA}}
    with Service(in_turn(blocked)) as service:
        completion = ask(model_at(service, "gemini/gemini-2.5-pro"), response_format=wanted)

    assert (completion.message.content, completion.finish_reason) == ("", "content_filter")
    assert service.requests[0].json["generationConfig"]["responseJsonSchema"] == SCHEMA


def check_against_aws(request):
    from botocore.session import get_session
    from botocore.validate import validate_parameters

    converse = get_session().get_service_model("bedrock-runtime").operation_model("Converse")
    validate_parameters(request | {"modelId": CLAUDE}, converse.input_shape)


def test_a_bedrock_request_fits_the_schema_that_aws_publishes():
    sent = use_a_tool(f"bedrock/{CLAUDE}", BEDROCK)[1].json

    check_against_aws(sent)
    assert [turn["role"] for turn in sent["messages"]] == ["user", "assistant", "user"]
    assert sent["inferenceConfig"] == {
        "temperature": 0.5,
        "maxTokens": 50,
        "stopSequences": ["END"],
    }


def test_a_judge_on_bedrock_asks_for_its_format_where_the_model_takes_one():
    wanted = {"type": "json_schema", "json_schema": {"name": "parcel", "schema": SCHEMA}}
    with Service(in_turn(BEDROCK)) as service:
        ask(model_at(service, f"bedrock/{CLAUDE}"), response_format=wanted)
    sent = service.requests[0].json
    nova = route_of("bedrock", "us.amazon.nova-pro-v1:0", Access(service.url, None, {}))

    check_against_aws(sent)
    asked = sent["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"]
    assert json.loads(asked) == SCHEMA | {"additionalProperties": False}
    assert not nova.sends({"response_format": wanted})


def test_ollama_gets_parameters_as_options():
    completion, request = use_a_tool("ollama/llama3", OLLAMA)
    sent = request.json

    assert (request.path, completion.call.output_tokens) == ("/api/chat", 100)
    assert sent["options"] == {"temperature": 0.5, "num_predict": 50, "stop": ["END"]}
    assert sent["messages"][2:] == [
        {"role": "assistant", "content": "Hi", "tool_calls": [FUNCTION]},
        {"role": "tool", "content": "Oslo", "tool_name": "track"},
    ]
    assert sent["stream"] is False


def test_azure_is_called_where_litellm_calls_it_which_takes_the_unusual_parameters():
    with Service(in_turn(openai_reply("Hi"))) as service:
        for params in ({}, {"user": "u1"}):
            ask(model_at(service, "azure/mine", params=params, api_key="key-beside-it"))

    direct, bridged = service.requests
    assert direct.headers["user-agent"] == "evalake" != bridged.headers["user-agent"]
    assert (direct.path, direct.headers["api-key"]) == (bridged.path, bridged.headers["api-key"])


@pytest.mark.parametrize(
    ("provider", "name", "variable"),
    [
        ("azure", "mine", "AZURE_API_KEY"),
        ("bedrock", CLAUDE, "AWS_BEARER_TOKEN_BEDROCK"),
        ("azure", "mine", "AZURE_AD_TOKEN"),
        ("fireworks_ai", "accounts/fireworks/models/mine", "FIREWORKS_API_KEY"),
        ("gemini", "gemini-2.5-pro", "GOOGLE_API_KEY"),
        ("hosted_vllm", "mine", "HOSTED_VLLM_API_KEY"),
        ("ollama", "llama3", "OLLAMA_API_KEY"),
    ],
)
def test_a_default_key_never_goes_to_a_base_url(provider, name, variable, monkeypatch):
    monkeypatch.setenv(variable, "the-default-key")
    monkeypatch.setenv("AZURE_API_BASE", "https://mine.example")
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", "https://mine.example/v1")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")

    assert "the-default-key" in str(route_of(provider, name, NO_ACCESS).headers)
    custom = route_of(provider, name, Access("http://127.0.0.1", None, {}))
    assert (custom.headers, custom.sign) == ({}, None)
