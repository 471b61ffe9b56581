import gzip
import json
import random

import msgspec
import pytest

from evalake.errors import InputError
from evalake.parsing.messages import case_transcript, read_contexts, read_messages, transcript_of
from evalake.parsing.tool_calls import read_tool_calls
from evalake.records import Case, Context, Message, ToolCall, Transcript

CHAT = {
    "id": "c1",
    "type": "function",
    "function": {"name": "get_order", "arguments": '{"id":"B7"}'},
}
RESPONSES = {
    "type": "function_call",
    "id": "fc_9",
    "call_id": "c1",
    "name": "get_order",
    "arguments": '{"id":"B7"}',
}
ANTHROPIC = {"type": "tool_use", "id": "c1", "name": "get_order", "input": {"id": "B7"}}
FLAT = {"id": "c1", "tool": "get_order", "args": {"id": "B7"}}
ASK = {"role": "user", "content": "Where is B7?"}
REPLY = {"role": "assistant", "content": "Shipped."}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(content, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


@pytest.mark.parametrize("call", [CHAT, RESPONSES, ANTHROPIC, FLAT])
def test_every_call_shape_reads_the_same_bare_or_listed(call):
    wanted = [ToolCall("get_order", {"id": "B7"}, id="c1")]
    assert read_tool_calls(call) == read_tool_calls([call]) == wanted
    assert read_tool_calls(json.dumps([call])) == wanted


@pytest.mark.parametrize("raw", [{"verb": "get_order"}, [7], {"nmae": "x", "arguments": {}}, "a b"])
def test_an_unknown_call_shape_is_reported(raw):
    with pytest.raises(InputError, match="tool call 1 has an unknown shape"):
        read_tool_calls(raw)


@pytest.mark.parametrize(
    ("given", "read"),
    [("", {}), (None, {}), ("null", {}), ("{oops", "{oops"), ('"{}"', '"{}"'), ("[1]", "[1]")],
)
def test_arguments_are_decoded_once_or_kept_as_they_came(given, read):
    assert read_tool_calls({"name": "f", "arguments": given})[0].arguments == read


def test_a_call_keeps_its_outcome():
    done, broke = read_tool_calls(
        [{"name": "a", "output": {"n": 0}, "duration_ms": "35"}, {"name": "b", "error": "locked"}]
    )
    assert (done.result, done.duration_ms, broke.error) == ({"n": 0}, 35, "locked")


@pytest.mark.parametrize(
    "middle",
    [
        [calling(CHAT), result("shipped")],
        [
            {"type": "reasoning"},
            RESPONSES,
            {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
        ],
        [
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm"}, ANTHROPIC]},
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c1",
                        "content": [{"type": "text", "text": "shipped"}],
                    }
                ],
            },
        ],
    ],
)
def test_every_provider_gives_the_same_transcript(middle):
    assert transcript_of([ASK, *middle, REPLY]) == Transcript(
        messages=[
            Message("user", "Where is B7?"),
            Message("assistant", "", [ToolCall("get_order", {"id": "B7"}, id="c1")]),
            Message("tool", "shipped", tool_call_id="c1"),
            Message("assistant", "Shipped."),
        ],
        output="Shipped.",
        tool_calls=[ToolCall("get_order", {"id": "B7"}, "shipped", id="c1")],
    )


def test_the_reply_is_only_text_and_never_blank():
    parts = [{"type": "text", "text": "One"}, {"type": "image_url", "image_url": {}}, None, "Two"]
    said = [{"role": "assistant", "content": parts}, {"role": "assistant", "content": " \n"}]
    assert transcript_of(said).output == "One\nTwo"
    assert transcript_of([ASK]).output is None


def test_results_find_their_calls_when_ids_repeat():
    calls = transcript_of(
        [ASK, calling(CHAT), ASK, calling(CHAT, CHAT), result("Error: no"), result({"é": 1})],
        tool_error_pattern="^Error",
    ).tool_calls
    assert [(call.result, call.error, call.reply) for call in calls] == [
        (None, None, 0),
        (None, "Error: no", 1),
        ('{"é": 1}', None, 1),
    ]


def test_a_result_marked_as_an_error_is_the_calls_error():
    part = {"type": "tool_result", "tool_use_id": "c1", "content": "locked", "is_error": True}
    transcript = transcript_of([calling(ANTHROPIC), {"role": "user", "content": [part]}])
    assert transcript.tool_calls[0].error == "locked"


def test_a_message_of_unknown_shape_is_named():
    with pytest.raises(InputError, match="message 2: unknown shape"):
        read_messages([ASK, {"speaker": "bot"}])


def test_calls_under_a_mistyped_role_are_not_dropped():
    with pytest.raises(InputError, match='the role "asistant"'):
        read_messages(calling(CHAT) | {"role": "asistant"})


def test_contexts_without_ids_are_numbered():
    assert read_contexts(["a", {"id": 7, "text": "b"}]) == [
        Context("doc-1", "a"),
        Context("7", "b"),
    ]
    with pytest.raises(InputError, match="context 1"):
        read_contexts([{"title": "a"}])


def test_a_case_gives_its_own_answer_metrics_and_trace():
    fields = {"output": "Hi", "metrics": {"latency_ms": "820"}, "input": {"trace": {"runs": []}}}
    transcript = case_transcript(Case(id="a", fields=fields))
    assert (transcript.output, transcript.latency_ms) == ("Hi", 820)
    assert (transcript.trace, transcript.tool_calls) == ({"runs": []}, None)


@pytest.mark.parametrize(
    "fields", [{}, {"messages": [3]}, {"output": "a", "metrics": {"cost_usd": "x"}}]
)
def test_a_case_with_no_readable_answer_is_errored(fields):
    assert case_transcript(Case(id="a", fields=fields)).error


def test_any_json_is_read_or_refused_and_what_is_read_can_be_stored():
    rng = random.Random(5)
    keys = ["role", "content", "type", "text", "tool_calls", "function", "function_call", "name"]
    keys += ["arguments", "id", "tool_call_id", "result", "error", "attempt", "toolResult", "parts"]
    leaves = [
        None,
        True,
        0,
        2.5,
        "",
        "{",
        "{}",
        "assistant",
        "user",
        "tool",
        "text",
        "tool_use",
        "tool_result",
        "function_call",
    ]

    def value(depth):
        pick = rng.random()
        if depth == 0 or pick < 0.45:
            return rng.choice(leaves)
        if pick < 0.65:
            return [value(depth - 1) for _ in range(rng.randrange(3))]
        return {key: value(depth - 1) for key in rng.sample(keys, rng.randrange(7))}

    read = 0
    for _ in range(4000):
        raw = [
            {key: value(3) for key in rng.sample(keys, 5)} | {"role": rng.choice(leaves[6:10])}
            for _ in range(2)
        ]
        for reader in (read_tool_calls, read_contexts, read_messages):
            try:
                assert isinstance(reader(value(3)), list)
            except InputError:
                continue
        try:
            transcript = transcript_of(raw, tool_error_pattern="tool")
        except InputError:
            continue
        read += 1
        assert msgspec.json.decode(msgspec.json.encode(transcript), type=Transcript) == transcript
    assert read > 1000


def test_recorded_airline_conversations(shared_data):
    runs = json.loads(gzip.decompress((shared_data / "tau-airline/gpt-4o.json.gz").read_bytes()))
    transcripts = [transcript_of(run["traj"], tool_error_pattern="^Error") for run in runs]
    calls = [call for transcript in transcripts for call in transcript.tool_calls]
    assert len(calls) == 577
    assert sum(call.error is not None for call in calls) == 21
    assert all(call.result is not None or call.error for call in calls)


def test_a_key_that_means_nothing_changes_nothing():
    plain = [ASK, calling(CHAT), result("ok"), calling(FLAT) | {"content": "Wait."}, REPLY]
    noted = [ASK, calling(CHAT | {"index": 0}), *plain[2:]]
    assert transcript_of([message | {"seen": 1} for message in noted]) == transcript_of(plain)
