"""Each way of calling the real clients gives one turn, and the caller its usual result."""

import asyncio
import json

import anthropic
import openai
import pytest

from evalake import recorder
from tests.support.service import Response, Service, anthropic_reply, event_stream, openai_reply

ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
CACHED = {"input_tokens": 1, "cache_read_input_tokens": 9, "output_tokens": 5}


def provider(request):
    streamed, calls = request.json.get("stream"), [("track", {})]
    if request.path.endswith("/responses"):
        text = {"type": "message", "content": [{"type": "output_text", "text": "Hello"}]}
        output = [text, {"type": "function_call", "name": "track", "arguments": "{}"}]
        return {
            "model": "local",
            "output": output,
            "usage": {"input_tokens": 10, "output_tokens": 5},
        }
    if request.path.endswith("/completions"):
        if not streamed:
            return openai_reply("Hello", tool_calls=calls)
        call = {"index": 0, "id": "c", "function": {"name": "track", "arguments": "{}"}}
        deltas = [
            {"role": "assistant", "content": "Hel"},
            {"content": "lo"},
            {"tool_calls": [call]},
        ]
        chunks = [{"model": "local", "choices": [{"index": 0, "delta": each}]} for each in deltas]
        return event_stream(*chunks, {"choices": [], "usage": USAGE}, "[DONE]")
    if not streamed:
        return anthropic_reply("Hello", tool_calls=calls, usage=CACHED)
    tool = {"type": "tool_use", "id": "c", "name": "track", "input": {}}
    events = [
        {"type": "message_start", "message": anthropic_reply(usage=CACHED | {"output_tokens": 1})},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": "Hello"},
        },
        {"type": "content_block_start", "index": 1, "content_block": tool},
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 5},
        },
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return Response(body, headers={"Content-Type": "text/event-stream"})


def openai_plain(access):
    return openai.OpenAI(**access).chat.completions.create(**ASK).choices[0].message.content


def openai_raw(access):
    raw = openai.OpenAI(**access).chat.completions.with_raw_response.create(**ASK)
    return raw.parse().choices[0].message.content


def openai_responses(access):
    return openai.OpenAI(**access).responses.create(model="m", input="Hi").output_text


def openai_stream(access):
    with openai.OpenAI(**access).chat.completions.create(**ASK, stream=True) as stream:
        return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


async def openai_async_stream(access):
    async with openai.AsyncOpenAI(**access) as client:
        stream = await client.chat.completions.create(**ASK, stream=True)
        return "".join([c.delta.content or "" async for chunk in stream for c in chunk.choices])


def anthropic_plain(access):
    return anthropic.Anthropic(**access).messages.create(**ASK).content[0].text


def anthropic_stream(access):
    with anthropic.Anthropic(**access).messages.stream(**ASK) as stream:
        return "".join(stream.text_stream)


async def anthropic_async_stream(access):
    async with (
        anthropic.AsyncAnthropic(**access) as client,
        client.messages.stream(**ASK) as stream,
    ):
        return await stream.get_final_text()


def litellm_plain(access):
    from litellm import completion

    return completion(**ASK, **access, custom_llm_provider="openai").choices[0].message.content


async def litellm_async(access):
    from litellm import acompletion

    said = await acompletion(**ASK, **access, custom_llm_provider="openai")
    return said.choices[0].message.content


@pytest.mark.parametrize(
    "call",
    [openai_plain, openai_raw, openai_responses, openai_stream, openai_async_stream,
     anthropic_plain, anthropic_stream, anthropic_async_stream, litellm_plain, litellm_async],
)  # fmt: skip
def test_a_call_is_one_turn(call, monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    assert recorder.instrument() == recorder.instrument() == ["openai", "anthropic", "litellm"]

    with Service(provider) as service, recorder.capture(force=True) as run:
        said = call({"base_url": service.url, "api_key": "unused"})
        assert (said if isinstance(said, str) else asyncio.run(said)) == "Hello"

    (turn,) = run.block()["turns"]
    assert (turn["model"], turn["output"], turn["tool_calls"]) == ("m", "Hello", ["track"])
    assert (turn["prompt_tokens"], turn["completion_tokens"]) == (10, 5)
    assert turn["messages_in"] == ASK["messages"]


def test_a_failed_call_raises_as_before_and_is_no_turn():
    recorder.instrument()

    with Service(lambda _: Response({}, 400)) as service, recorder.capture(force=True) as run:
        with pytest.raises(openai.BadRequestError):
            openai_plain({"base_url": service.url, "api_key": "unused"})
        assert run.turns == []
