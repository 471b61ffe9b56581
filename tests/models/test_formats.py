import json
import random

import pytest

from evalake.errors import CallError
from evalake.models.openai import read_reply, read_stream
from evalake.records import Message, ToolCall
from tests.models.support import HELLO, complete, in_session, model_at
from tests.support.service import (
    Service,
    anthropic_reply,
    embeddings_reply,
    event_stream,
    in_turn,
    openai_reply,
)

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
TOOL = {"type": "function", "function": {"name": "track", "parameters": SCHEMA}}
CALLS = [("track", {"id": "A"}), ("track", {"id": "B"})]


def call_tools_and_answer(service, name):
    model, asked = model_at(service, name), [Message("system", "Be brief."), *HELLO]
    first = complete(model, asked, tools=[TOOL])
    results = [Message("tool", "sent", tool_call_id=call.id) for call in first.message.tool_calls]
    complete(model, [*asked, first.message, *results], tools=[TOOL["function"]])
    assert [(call.name, call.arguments) for call in first.message.tool_calls] == CALLS
    assert first.finish_reason == "tool_calls"
    return service.requests[1].json


def test_a_tool_round_in_openais_format():
    reply = openai_reply(tool_calls=CALLS)
    with Service(in_turn(reply)) as service:
        sent = call_tools_and_answer(service, "openai/local")

    assert sent["tools"] == [TOOL]
    assert sent["messages"][2:] == [
        reply["choices"][0]["message"],
        {"role": "tool", "content": "sent", "tool_call_id": "call_0"},
        {"role": "tool", "content": "sent", "tool_call_id": "call_1"},
    ]


def test_a_tool_round_in_anthropics_format_hands_the_thinking_back():
    reply = anthropic_reply("Looking.", tool_calls=CALLS)
    reply["content"].insert(0, {"type": "thinking", "thinking": "Two parcels.", "signature": "s"})
    with Service(in_turn(reply)) as service:
        sent = call_tools_and_answer(service, "anthropic/local")

    results = [
        {"type": "tool_result", "tool_use_id": f"toolu_{i}", "content": "sent"} for i in "01"
    ]
    assert service.requests[0].path == "/v1/messages"
    assert service.requests[0].headers["anthropic-version"] == "2023-06-01"
    assert sent == {
        "model": "local",
        "max_tokens": 8192,
        "system": "Be brief.",
        "tools": [{"name": "track", "input_schema": SCHEMA}],
        "messages": [
            {"role": "user", "content": "Hello"},
            {"role": "assistant", "content": reply["content"]},
            {"role": "user", "content": results},
        ],
    }


def test_structured_output_and_parameters_are_translated_for_anthropic():
    schema = {"type": "object", "properties": {"minimum": {"type": "number", "minimum": 0}}}
    wanted = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    params = {"maxTokens": 50, "stop": "END", "tool_choice": "required"}
    with Service(in_turn(anthropic_reply("{}"))) as service:
        complete(model_at(service, "anthropic/local", params=params), response_format=wanted)

    sent = service.requests[0].json
    assert (sent["max_tokens"], sent["stop_sequences"]) == (50, ["END"])
    assert sent["tool_choice"] == {"type": "any"}
    assert sent["output_config"]["format"]["schema"] == {
        "type": "object",
        "properties": {"minimum": {"type": "number", "description": "(minimum: 0)"}},
        "additionalProperties": False,
    }


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("openai/gpt-4o-mini", openai_reply(None, finish_reason="length")),
        ("anthropic/claude-sonnet-4-6", anthropic_reply(None, stop_reason="max_tokens")),
    ],
)
def test_an_empty_reply_at_the_token_limit_is_an_answer_that_cost_money(name, reply):
    with Service(in_turn(reply)) as service:
        completion = complete(model_at(service, name))

    assert (completion.message.content, completion.finish_reason) == ("", "length")
    assert completion.call.cost_usd > 0


def read(**message):
    return read_reply(json.dumps({"choices": [{"message": message}]}).encode())


def test_a_refusal_is_the_answers_text():
    answer = read(content=None, refusal="I cannot help.")

    assert (answer.message.content, answer.finish_reason) == ("I cannot help.", "refusal")


def test_content_in_parts_is_joined_without_the_thinking():
    parts = [{"type": "thinking", "thinking": []}, {"text": "a"}, {"text": "b"}]

    assert read(content=parts).message.content == "ab"


def test_half_a_character_does_not_lose_the_answer():
    assert read(content="Thanks \ud83d").message.content == "Thanks ?"


def test_arguments_that_are_not_json_are_kept_as_text():
    calls = [{"function": {"name": "track", "arguments": text}} for text in ('{"id": ', "")]

    assert [c.arguments for c in read(tool_calls=calls).message.tool_calls] == ['{"id": ', {}]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (b"<html>Sign in</html>", "not JSON.*Sign in"),
        (b"", "not JSON"),
        (b'{"error": {"message": "No capacity"}}', "no answer: No capacity"),
        (b'{"choices": []}', "no answer"),
        (b'{"choices": 7}', "cannot be read"),
        (b'{"error":' + b"[" * 100_000, "cannot be read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_200_without_an_answer_is_an_error(body, said):
    with pytest.raises(CallError, match=said):
        read_reply(body)


def chunk(choice=0, finish_reason=None, **delta):
    return {"choices": [{"index": choice, "delta": delta, "finish_reason": finish_reason}]}


def fragment(arguments, name=None, index=0, **more):
    return [{"index": index, "function": {"name": name, "arguments": arguments}, **more}]


def stream(*events):
    return event_stream(*events).body.encode()


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_streamed_text_and_the_call_after_it_are_both_kept(newline):
    body = b": keep-alive\n\n" + stream(
        chunk(content="One moment."),
        chunk(tool_calls=fragment('{"id":', "track_parcel", id="c1")),
        chunk(tool_calls=fragment('"B7"}')),
        "[DONE]",
    )

    assert read_stream(body.replace(b"\n", newline)).message == Message(
        "assistant", "One moment.", [ToolCall("track_parcel", {"id": "B7"}, id="c1")]
    )


@pytest.mark.parametrize("seed", range(20))
def test_interleaved_fragments_are_assembled_by_choice_and_call(seed):
    draws, queues = random.Random(seed), []
    for choice in range(2):
        for index in range(3):
            text = json.dumps({"place": [choice, index]})
            queue = [fragment("", f"tool{index}", index, id=f"c{choice}{index}")]
            queue += [fragment(text[i : i + 3], index=index) for i in range(0, len(text), 3)]
            queues.append([chunk(choice, tool_calls=each) for each in queue])
    events = []
    while queues := [queue for queue in queues if queue]:
        events.append(draws.choice(queues).pop(0))
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}

    answer = read_stream(stream(*events, chunk(0, "tool_calls"), usage))

    assert answer.message.tool_calls == [
        ToolCall(f"tool{i}", {"place": [0, i]}, id=f"c0{i}") for i in range(3)
    ]
    assert (answer.usage.input_tokens, answer.usage.output_tokens) == (7, 3)


@pytest.mark.parametrize("ending", [[], [{"error": {"message": "Overloaded"}}, "[DONE]"]])
def test_a_stream_that_breaks_is_an_error_not_a_short_answer(ending):
    with pytest.raises(CallError, match="the stream"):
        read_stream(stream(chunk(content="Your refund is"), *ending))


def test_embeddings_come_back_in_the_order_of_their_texts():
    reply = embeddings_reply([[1, 0], [0, 1]], tokens=1000)
    reply["data"].reverse()
    with Service(in_turn(reply)) as service:
        model = model_at(service, "openai/text-embedding-3-small")
        vectors, call = in_session(lambda session: model.embed(session, ["a", "b"]))
        with pytest.raises(CallError, match="2 vectors for 1 texts"):
            in_session(lambda session: model.embed(session, ["a"]))

    assert service.requests[0].path == "/embeddings"
    assert vectors == [[1, 0], [0, 1]]
    assert (call.role, call.cost_usd) == ("embedding", pytest.approx(0.00002))
