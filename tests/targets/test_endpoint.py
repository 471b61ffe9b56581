import random
import re

import msgspec
import pytest

from evalake.errors import InputError
from evalake.records import Context
from tests.support.service import Response, Service, event_stream, in_turn, openai_reply


@pytest.fixture
def read(make, ask):
    """The transcript of one reply."""

    def read(reply, **endpoint):
        with Service(lambda _: reply) as service:
            return ask(make({"endpoint": {"url": service.url, **endpoint}}))

    return read


def block(**fields):
    return {"reply": "Done.", "ninjaeval": {"version": 1, **fields}}


def chunk(choice=0, finish_reason=None, **delta):
    return {"choices": [{"index": choice, "delta": delta, "finish_reason": finish_reason}]}


def fragment(arguments, name=None, index=0):
    return [{"index": index, "function": {"name": name, "arguments": arguments}}]


def test_a_conversation_in_the_default_format(make, ask_all):
    with Service(lambda r: {"reply": f"re: {r.json['message']}"}) as service:
        variant = make(
            {"endpoint": service.url, "version": "v4", "model": "m", "system": "Be kind."}
        )
        (first,) = ask_all(variant, [{"input": "a", "follow_ups": ["b"]}])
        (second,) = ask_all(variant, [{"input": "c"}])

    sent = {"system_prompt": "Be kind.", "model": "m", "version": "v4"}
    history = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "re: a"}]
    assert [request.json for request in service.requests[:2]] == [
        {"message": "a", **sent},
        {"message": "b", **sent, "history": history},
    ]
    traces = [
        re.fullmatch("00-([0-9a-f]{32})-[0-9a-f]{16}-01", request.headers["traceparent"])[1]
        for request in service.requests
    ]
    assert traces == [first.trace_id, first.trace_id, second.trace_id] and traces[0] != traces[2]
    assert all(request.headers["X-NinjaEval-Test"] for request in service.requests)
    assert (first.output, first.tool_calls, first.cost_usd, first.sandbox) == (
        "re: b",
        None,
        None,
        False,
    )


def test_keys_and_variables_in_the_address(make, ask, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "from-the-process")
    with Service(lambda _: {"reply": "ok"}) as service:
        endpoint = {
            "url": "{{host}}/${path}",
            "api_key": "${SHOP_KEY}",
            "headers": {"X-Tenant": "{{tenant}}"},
        }
        variables = {"host": service.url, "path": "chat", "tenant": "acme"}
        ask(make({"endpoint": endpoint}, variables=variables), input="Hi", tenant="from-the-case")

    (request,) = service.requests
    assert (request.path, request.headers["x-tenant"]) == ("/chat", "acme")
    assert request.headers["authorization"] == "Bearer from-the-process"


def test_a_case_cannot_choose_the_address(make, ask):
    with Service(lambda _: {}) as service, pytest.raises(InputError, match="Only `vars` and"):
        ask(make({"endpoint": service.url + "/{{input}}"}))


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("written", ["${SHOP}", "canary-7f3a91"])
@pytest.mark.parametrize("header", ["X-Shop-Token", "X-Shop"])
def test_an_echoed_credential_is_in_nothing_that_is_kept(
    make, ask, monkeypatch, status, written, header
):
    monkeypatch.setenv("SHOP", "canary-7f3a91")
    with Service(lambda r: Response({"reply": f"bad {r.headers[header]}"}, status)) as service:
        variant = make({"endpoint": {"url": service.url, "headers": {header: written}}})
        transcript = ask(variant)

    assert service.requests[0].headers[header] == "canary-7f3a91"
    kept = msgspec.json.encode([transcript, variant.snapshot])
    assert b"canary" not in kept and b"[redacted" in kept


@pytest.mark.parametrize("status", [200, 401])
@pytest.mark.parametrize("target", ["endpoint", "model"])
@pytest.mark.parametrize(
    ("url", "header", "value"),
    [
        ("{{host}}/chat", "${SHOP}", "canarybird"),
        ("{{host}}/chat", "shop=${SHOP}; lang=en", "canarybird"),
        ("{{host}}/chat", "{{shop}}", "canarybird"),
        ("{{host}}/chat", "${shop}", "canarybird"),
        ("{{host}}/chat?shop=${SHOP}", "", "canary bird"),
        ("{{host}}/${SHOP}/chat", "", "canarybird"),
        ("${SHOP}", "", "HOST/chat?shop=canarybird"),
        ("${SHOP}/chat", "", "HOST/hooks/canarybirdinacoalmine"),
    ],
)
def test_what_an_address_reads_from_the_environment_is_masked(
    make, ask, monkeypatch, status, target, url, header, value
):
    def echo(request):
        said = f"{request.path} {request.headers['X-Shop']}"
        return Response({"reply": said, **openai_reply(said)}, status)

    with Service(echo) as service:
        monkeypatch.setenv("SHOP", value.replace("HOST", service.url))
        where = (
            {"endpoint": url} if target == "endpoint" else {"model": "openai/m", "base_url": url}
        )
        variables = {"host": service.url, "shop": "${SHOP}"}
        variant = make(where | {"headers": {"X-Shop": header}}, variables=variables)
        transcript = ask(variant)

    assert "canary" in service.requests[0].path + service.requests[0].headers["X-Shop"]
    kept = msgspec.json.encode([transcript, variant.snapshot])
    assert b"canary" not in kept and b"[redacted" in kept
    assert status == 200 or service.url in transcript.error


def test_a_short_value_is_masked_in_errors_and_rewrites_no_answer(read, monkeypatch):
    monkeypatch.setenv("SHOP", "acme")
    headers = {"X-Shop": "${SHOP}"}

    assert read(Response("no acme", 401), headers=headers).error.endswith("no [redacted SHOP]")
    assert read({"reply": "This is acme."}, headers=headers).output == "This is acme."


@pytest.mark.parametrize(
    ("key", "kept"),
    [
        ("hunter2", "[redacted KEY], 1 of none. hunter22 14821"),
        ("4821", "hunter2, 1 of none. hunter22 14821"),
        ("none", "hunter2, 1 of none. hunter22 14821"),
        ("1", "hunter2, 1 of none. hunter22 14821"),
    ],
)
def test_a_short_key_is_masked_where_it_stands_alone(read, monkeypatch, key, kept):
    monkeypatch.setenv("KEY", key)
    reply = {"reply": "hunter2, 1 of none. hunter22 14821", "usage": {"prompt_tokens": 4821}}

    transcript = read(reply, api_key="${KEY}")

    assert (transcript.output, transcript.input_tokens) == (kept, 4821)


def test_a_tool_error_pattern_that_never_ends_is_an_error(make, ask, monkeypatch):
    monkeypatch.setattr("evalake.parsing.patterns.REGEX_TIMEOUT_S", 0.01)
    reply = block(tool_calls=[{"name": "find", "result": "a" * 60 + "!"}])
    with Service(lambda _: reply) as service:
        transcript = ask(make({"endpoint": service.url}, tool_error_pattern="(a|aa)+$"))

    assert "tool_error_pattern took over" in transcript.error and transcript.test_problem


def test_an_ordinary_header_value_does_not_rewrite_answers(read):
    transcript = read({"reply": "Send application/json."}, headers={"Accept": "application/json"})

    assert transcript.output == "Send application/json."


def test_credentials_in_the_url_are_sent_and_not_kept(make, ask):
    with Service(lambda r: {"reply": r.path}) as service:
        url = service.url.replace("//", "//ada:open-sesame@") + "/chat?code=long-secret&v=2"
        variant = make({"endpoint": url})
        transcript = ask(variant)

    assert service.requests[0].headers["authorization"].startswith("Basic ")
    assert service.requests[0].path == "/chat?code=long-secret&v=2"
    kept = str([transcript, variant.snapshot, variant.deployment])
    assert "sesame" not in kept and "long-secret" not in kept


@pytest.mark.parametrize("text", ['a 27" screen\nin C:\\shop', '{"a":1}', "{{version}}"])
@pytest.mark.parametrize("body", [{"q": "{{input}}"}, '{"q": "{{message}}"}', '{"q": {{message}}}'])
def test_a_custom_body_carries_any_text(make, ask, text, body):
    with Service(lambda r: {"output": [{"text": r.json["q"]}]}) as service:
        endpoint = {"url": service.url, "body": body, "reply_path": "$.output[0].text"}
        assert ask(make({"endpoint": endpoint}), input=text).output == text


def test_a_custom_body_needs_no_input_when_it_names_the_cases_fields(make, ask):
    with Service(lambda _: "plain text") as service:
        body = {"order": "{{order}}", "n": "{{n}}"}
        variant = make({"endpoint": {"url": service.url, "body": body, "reply_path": "$"}})
        transcript = ask(variant, order="007", n=2)

    assert service.requests[0].json == {"order": "007", "n": 2}
    assert (transcript.output, variant.variables) == ("plain text", {"order", "n"})


def test_a_template_that_cannot_carry_a_conversation_says_what_to_add(make, ask):
    with Service(lambda _: {"reply": "ok"}) as service:
        body = {"q": "{{message}}"}
        with pytest.raises(InputError, match=r"Add {{history}} or {{messages}}"):
            ask(make({"endpoint": {"url": service.url, "body": body}}), input="a", follow_ups=["b"])
        assert not service.requests
        body["id"] = "{{conversation_id}}"
        ask(make({"endpoint": {"url": service.url, "body": body}}), input="a", follow_ups=["b"])

    assert service.requests[0].json["id"] == service.requests[1].json["id"]


def test_the_openai_format(make, ask):
    reply = openai_reply(tool_calls=[("track", {"id": "B7"})], model="gpt-4o-mini")
    with Service(lambda _: reply) as service:
        endpoint = {"url": service.url, "format": "openai"}
        transcript = ask(
            make({"endpoint": endpoint, "model": "m", "system": "S", "params": {"seed": 1}})
        )

    messages = [{"role": "system", "content": "S"}, {"role": "user", "content": "Hi"}]
    assert service.requests[0].json == {"model": "m", "seed": 1, "messages": messages}
    assert (transcript.output, transcript.tool_calls[0].arguments) == ("", {"id": "B7"})
    assert transcript.input_tokens == 10 and transcript.cost_usd > 0


def test_a_stream_is_assembled_by_choice_and_call(read):
    stream = event_stream(
        chunk(content="One moment."),
        chunk(tool_calls=fragment('{"id":', "track_parcel")),
        chunk(1, content="Other", tool_calls=fragment('{"x":', "other")),
        chunk(tool_calls=fragment("{}", "notify", index=1)),
        chunk(tool_calls=fragment('"B7"}')),
        chunk(1, tool_calls=fragment("1}")),
        {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
        {"ninjaeval": {"version": 1, "sandbox": True}},
        "[DONE]",
    )

    transcript = read(stream, format="openai", stream=True)

    assert (transcript.output, transcript.input_tokens, transcript.sandbox) == (
        "One moment.",
        7,
        True,
    )
    assert [(call.name, call.arguments) for call in transcript.tool_calls] == [
        ("track_parcel", {"id": "B7"}),
        ("notify", {}),
    ]


@pytest.mark.parametrize(
    ("reply", "endpoint", "message"),
    [
        (event_stream(chunk(content="Half")), {"format": "openai"}, "broke off"),
        ({"id": "x", "data": {"answer": "Hello there"}}, {}, '"data.answer".*reply_path'),
        ({"reply": None}, {}, "no reply"),
        ({"error": "Out of order"}, {"format": "openai"}, "Out of order"),
        ("<html>", {}, "no reply"),
        ("[" * 100_000, {}, "100 levels"),
        ({"reply": "ok", "docs": [1]}, {"contexts_path": "docs"}, "unknown shape"),
    ],
    ids=range(7),
)
def test_an_unreadable_reply_is_an_error(read, reply, endpoint, message):
    transcript = read(reply, **endpoint)

    assert re.search(message, transcript.error) and transcript.output is None


def test_half_a_character_becomes_valid_text(read):
    assert read('{"reply": "ok \\ud83d"}').output == "ok \ufffd"


def test_contexts_are_read_from_their_path(read):
    reply = {"reply": "ok", "meta": {"docs": ["a", {"id": 7, "text": "b"}]}}

    assert read(reply).contexts is None
    assert read(reply, contexts_path="meta.docs").contexts == [
        Context("doc-1", "a"),
        Context("7", "b"),
    ]


def test_every_field_of_the_block(read):
    shared = {"attempt": 2, "agent": "billing", "parent": "triage"}
    turn = {
        "model": "gpt-4o-mini", "messages_in": [{"role": "user", "content": "Hi"}], "output": "",
        "tool_calls": ["refund"], "prompt_tokens": 3600, "completion_tokens": 40, "latency_ms": 820,
        "wait_ms": 60_000, "params": {"temperature": 0}, "model_version": "2024-07-18", **shared,
    }  # fmt: skip
    call = {"name": "refund", "arguments": '{"id": 1}', "error": "No", "duration_ms": 35, **shared}
    reply = block(tool_calls=[call], turns=[turn], session_id="s1", intent="refund", sandbox=True)

    transcript = read(reply | {"tool_calls": [{"name": "replaced"}]})

    assert msgspec.to_builtins(transcript.tool_calls) == [call | {"arguments": {"id": 1}}]
    turn["input_tokens"], turn["output_tokens"] = (
        turn.pop("prompt_tokens"),
        turn.pop("completion_tokens"),
    )
    assert msgspec.to_builtins(transcript.turns) == [turn]
    assert (transcript.session_id, transcript.intent, transcript.sandbox) == ("s1", "refund", True)
    assert transcript.cost_usd == pytest.approx((3600 * 0.15 + 40 * 0.6) / 1e6)
    assert (transcript.latency_ms, transcript.notes, transcript.tool_calls_cut) == (0, [], False)


@pytest.mark.parametrize(
    ("reply", "kept", "cut"),
    [
        (block(tool_calls=[{"name": "t"}] * 49), 49, False),
        (block(tool_calls=[{"name": "t"}] * 50), 50, True),
        (block(tool_calls=[{"name": "t"}] * 50, dropped_tool_calls=0), 50, False),
        (block(tool_calls=[{"name": "t"}] * 60), 60, False),
        (block(tool_calls=[{"name": "t"}] * 1001), 1000, True),
        (block(tool_calls=[{"name": "t"}], dropped_tool_calls=3), 1, True),
        (block(tool_calls=[{"name": "t"}, {"what": "?"}]), 1, True),
        (block(tool_calls=[], turns=[{"tool_calls": ["refund"]}]), 0, True),
        (block(tool_calls=[]) | {"tool_calls": [{"tool": "t", "args": {}}]}, 1, False),
        (block(tool_calls=[], unseen="A thread was still running."), 0, True),
        ({"reply": "ok", "tool_calls": [], "ninjaeval": "broken"}, 0, True),
    ],
)
def test_calls_that_may_be_unseen_are_flagged(read, reply, kept, cut):
    transcript = read(reply)

    assert (len(transcript.tool_calls), transcript.tool_calls_cut) == (kept, cut)
    assert bool(transcript.notes) == cut


def test_tool_calls_and_the_sandbox_over_a_conversation(make, ask):
    replies = in_turn({"reply": "a"}, block(tool_calls=[{"name": "refund"}], sandbox=True))
    with Service(replies) as service:
        transcript = ask(make({"endpoint": service.url}), input="1", follow_ups=["2"])

    assert transcript.tool_calls[0].reply == 1
    assert transcript.tool_calls_cut and not transcript.sandbox


def test_turns_that_were_cut_leave_the_cost_unknown(read):
    turn = {"model": "gpt-4o-mini", "prompt_tokens": 10, "completion_tokens": 1}

    assert read(block(turns=[turn] * 19)).input_tokens == 190
    assert read(block(turns=[turn] * 20)).cost_usd is None


def test_a_malformed_block_never_loses_the_reply(make, ask_all):
    rng = random.Random(6)
    junk = [None, True, -1, 1e400, "", "x" * 5000, [], [None], {}, {"a": []}, [[1]], 10**30]

    def spoiled(*keys):
        return {key: rng.choice(junk) for key in keys if rng.random() < 0.5}

    def reply(_):
        turn = spoiled("model", "messages_in", "output", "tool_calls", "prompt_tokens", "wait_ms",
                       "completion_tokens", "params", "attempt", "other")  # fmt: skip
        call = spoiled("name", "arguments", "result", "error", "duration_ms", "attempt")
        top = spoiled("version", "turns", "tool_calls", "sandbox", "intent", "dropped_turns")
        return block(**{"turns": [turn], "tool_calls": [call]} | top)

    with Service(reply) as service:
        transcripts = ask_all(
            make({"endpoint": service.url}), [{"input": "Hi"}] * 300, concurrency=1
        )

    assert {(t.output, t.error) for t in transcripts} == {("Done.", None)}
    for transcript in transcripts:
        msgspec.json.decode(msgspec.json.encode(transcript), type=type(transcript))
        assert (transcript.input_tokens or 0) < 2**63


@pytest.mark.parametrize(("sandbox", "sent"), [(False, 1), (True, 2)])
def test_a_request_that_timed_out_is_sent_again_only_in_a_sandbox(make, ask_all, sandbox, sent):
    with Service(lambda _: service.closing.wait() and {}) as service:
        variant = make({"endpoint": service.url, "sandbox": sandbox})
        (transcript,) = ask_all(variant, [{"input": "Cancel W1"}], retries=3, timeout_s=0.5)

    assert "timed out" in transcript.error and len(service.requests) == sent


def test_a_chat_service_that_lists_its_calls_may_have_none_in_some_replies(make, ask):
    replies = (
        openai_reply("Hi"),
        openai_reply("Found", tool_calls=[("find", {})]),
        openai_reply("Bye"),
    )
    with Service(in_turn(*replies)) as service:
        variant = make({"endpoint": {"url": service.url, "format": "openai"}})
        transcript = ask(variant, input="a", follow_ups=["b", "c"])

    assert [call.name for call in transcript.tool_calls] == ["find"]
    assert not transcript.tool_calls_cut
