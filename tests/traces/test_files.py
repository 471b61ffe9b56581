import gzip
import json
from collections import Counter

import pytest

from evalake.api.datasets import read_dataset
from evalake.api.traces import import_traces
from evalake.cli.main import invoke
from evalake.errors import InputError
from evalake.parsing.messages import case_transcript
from evalake.parsing.secrets import protect
from evalake.traces.files import read_traces

PUBLIC = [
    ("langfuse/agno", "What is currently trending", "To find out", ["duckduckgo_search"]),
    ("langfuse/beeai", "I'm planning a trip", "Barcelona is", ["Wikipedia", "OpenMeteoTool"]),
    ("langfuse/crewai", "\nCurrent Task: Define the HTML", "```html", []),
    ("langfuse/google-adk", "hi", "Hello Langfuse", ["say_hello"]),
    ("langfuse/koog", "Greet and say goodbye", "Hello my darling", ["HelloTool", "ByeTool"]),
    ("langfuse/langgraph", "Search the web", "The search for", ["Web-Search"]),
    ("langfuse/microsoft", "What's the weather", "Current conditions", ["get_weather"]),
    ("langfuse/pydantic-ai-2025", "What is Langfuse?", "Langfuse is a tool", []),
    ("langfuse/pydantic-ai-with", "what is 1+1?", '{"answer": "2"', []),
    ("langfuse/vertex", "What is Langfuse?", "**Langfuse** is", []),
    ("otel/tempo", "list all helm releases", "There are two", ["helm_list_releases"]),
    ("otel/smol", "New task:\nwhat are the AI trends", "Thought:", ["web_search", "final_answer"]),
]


@pytest.mark.parametrize(("name", "question", "reply", "tools"), PUBLIC)
def test_public_traces_import(shared_data, tmp_path, name, question, reply, tools):
    (path,) = shared_data.glob(f"{name}*")
    import_traces(path, out=tmp_path / "drafts.jsonl")
    import_traces(path, out=tmp_path / "transcripts.jsonl", kind="transcripts")

    (draft,) = read_dataset(tmp_path / "drafts.jsonl")
    transcript = case_transcript(*read_dataset(tmp_path / "transcripts.jsonl"))

    assert draft.fields["input"].startswith(question)
    assert draft.get("follow_ups") is None
    assert transcript.output.startswith(reply)
    assert [call.name for call in transcript.tool_calls] == tools
    assert all(call.result for call in transcript.tool_calls) or "smol" in name
    assert Counter(span["kind"] for span in transcript.trace["spans"])["tool"] == len(tools)
    assert transcript.latency_ms > 0


def test_a_call_that_three_libraries_recorded_counts_once(shared_data):
    (path,) = shared_data.glob("otel/tempo*")

    (record,) = import_traces(path, kind="transcripts").records

    assert len(next(read_traces([path])).spans) == 86
    assert record["metrics"]["input_tokens"] == 2256 + 2392
    assert "cost_usd" not in record["metrics"]


@pytest.mark.parametrize(
    ("name", "said"), [("helm", "Jaeger"), ("k8s", "Jaeger"), ("eval_set_helm", "ADK eval set")]
)
def test_other_formats_are_refused_by_name(shared_data, name, said):
    with pytest.raises(InputError, match=said):
        import_traces(shared_data / "otel" / f"{name}.json.gz")


def span(name, start, parent=None, error=None, **attributes):
    return {
        "traceId": "ab" * 16,
        "spanId": f"{start:016x}",
        "parentSpanId": "" if parent is None else f"{parent:016x}",
        "name": name,
        "startTimeUnixNano": str(start * 10**9),
        "endTimeUnixNano": str(start * 10**9 + 5 * 10**8),
        "status": {"code": 2, "message": error} if error else {},
        "attributes": [
            {"key": f"gen_ai.{key.replace('_', '.')}", "value": {"stringValue": value}}
            for key, value in attributes.items()
        ],
    }


def says(role, *parts):
    parts = [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]
    return {"role": role, "parts": parts}


def chat(start, parent, sent, *received):
    messages = {"input_messages": json.dumps(sent), "output_messages": json.dumps(received)}
    return span("chat", start, parent, operation_name="chat", **messages)


@pytest.fixture
def otlp(tmp_path):
    """A file as the Collector writes it, with an export on each line."""

    def write(*spans):
        lines = [json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [s]}]}]}) for s in spans]
        path = tmp_path / "spans.jsonl.gz"
        path.write_bytes(gzip.compress("\n".join(lines).encode()))
        return path

    return write


ASK = says("user", "Refund order 7")
CALL = says("assistant", {"type": "tool_call", "id": "c1", "name": "refund", "arguments": {"n": 7}})


def test_a_failed_tool_is_an_error_in_the_transcript_and_the_trace(otlp, tmp_path):
    path = otlp(
        span("agent", 1, operation_name="invoke_agent"),
        chat(2, 1, [ASK], CALL),
        span("run", 3, 1, error="timed out", tool_name="refund", tool_call_id="c1"),
        chat(4, 1, [ASK, CALL], says("assistant", "Sorry.")),
    )

    import_traces(path, out=tmp_path / "a.jsonl", kind="transcripts", only="errors")

    (case,) = read_dataset(tmp_path / "a.jsonl")
    transcript = case_transcript(case)
    (call,) = transcript.tool_calls
    assert (call.name, call.arguments, call.error) == ("refund", {"n": 7}, "timed out")
    assert case.tags == ("error",)
    assert [event["type"] for event in transcript.trace["events"]] == [
        "user_input",
        "tool_arguments",
        "tool_result",
        "assistant_message",
        "final_response",
    ]
    assert import_traces(path, only="low_scores").traces == []


@pytest.mark.parametrize("requests", [True, False])
def test_a_conversation_in_one_trace_keeps_its_turns(otlp, requests):
    which, more = says("assistant", "Which one?"), says("user", "The red one")
    path = otlp(
        *([span("POST /chat", 1, 99), span("POST /chat", 10, 99)] if requests else []),
        chat(2, 1, [ASK], which),
        chat(11, 10, [ASK, which, more], says("assistant", "Done.")),
    )

    (draft,) = import_traces(path).records
    (record,) = import_traces(path, kind="transcripts").records

    assert (draft["input"], draft["follow_ups"]) == ("Refund order 7", ["The red one"])
    said = ["Refund order 7", "Which one?", "The red one", "Done."]
    assert [message["content"] for message in record["messages"]] == said


def test_an_earlier_reply_never_stands_in_for_a_missing_one(otlp, tmp_path):
    path = otlp(chat(1, None, [says("user", "Hi"), says("assistant", "Hello"), ASK]))

    import_traces(path, out=tmp_path / "a.jsonl", kind="transcripts")

    assert case_transcript(*read_dataset(tmp_path / "a.jsonl")).output is None


def test_a_trace_without_content_is_reported(otlp, capsys):
    path = otlp(span("chat", 1, operation_name="chat"))

    assert invoke(["traces", "import", str(path)]) == 3
    assert "Left out 1 trace with no user message" in capsys.readouterr().err


def test_importing_again_adds_nothing(otlp, tmp_path, capsys):
    command = ["traces", "import", str(otlp(chat(1, None, [ASK]))), "-o", str(tmp_path / "a.jsonl")]

    assert invoke(command) == invoke(command) == 0
    assert "It already had 1." in capsys.readouterr().out
    assert len(read_dataset(tmp_path / "a.jsonl")) == 1


def test_a_blob_export_spread_over_files(tmp_path):
    at = "2026-03-01 10:00:00.000"
    step = {"trace_id": "t", "start_time": at, "type": "SPAN"}
    files = {
        "traces": [{"id": "t", "timestamp": at, "project_id": "p", "input": '{"args": ["Hi"]}'}],
        "observations": [
            step | {"id": "a", "output": '{"answer": "Yo", "sources": 1}'},
            step | {"id": "b", "type": "RETRIEVER", "output": [{"id": "d1", "content": "Text"}]},
        ],
        "scores": [{"trace_id": "t", "name": "thumbs", "data_type": "BOOLEAN", "value": 0}],
    }
    for name, records in files.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))

    (record,) = import_traces(tmp_path, kind="transcripts", only="flagged").records

    assert [message["content"] for message in record["messages"]] == ["Hi", "Yo"]
    assert record["contexts"] == [{"id": "d1", "text": "Text"}]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"hello": 1}, "no trace format"),
        ([], "no traces"),
        ({"resourceSpans": [{"scopeSpans": [{"spans": [{"name": "x"}]}]}]}, "traceId"),
        ({"id": "a", "traceId": "t", "type": "SPAN", "startTime": "noon"}, "not an ISO 8601"),
    ],
)
def test_a_broken_file_names_its_fault(tmp_path, document, message):
    (tmp_path / "a.json").write_text(json.dumps(document))

    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        import_traces(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("kind", "value", "flags"),
    [
        ("NUMERIC", "0.2", ["low_score"]),
        ("NUMERIC", "0.9", []),
        ("BOOLEAN", "False", ["low_score"]),
        ("BOOLEAN", "0", ["low_score"]),
        ("BOOLEAN", "true", []),
    ],
)
def test_a_score_written_as_text_counts(tmp_path, kind, value, flags):
    score = {"name": "helpful", "dataType": kind, "value": value}
    trace = {"id": "a", "timestamp": "2026-03-01", "tags": [], "input": "Hi", "scores": [score]}
    (tmp_path / "a.json").write_text(json.dumps(trace))

    assert import_traces(tmp_path / "a.json").traces[0].flags == flags


@pytest.mark.parametrize(("written", "tokens"), [("12", 12), (12, 12), (None, None), ("n/a", None)])
def test_a_token_count_that_is_no_number_is_unknown(otlp, written, tokens):
    call = chat(1, None, [ASK], says("assistant", "Done"))
    call["attributes"].append({"key": "gen_ai.usage.input_tokens", "value": {"intValue": written}})

    (record,) = import_traces(otlp(call), kind="transcripts").records

    assert record["metrics"].get("input_tokens") == tokens


def langfuse_lines(path, count, *more):
    times = {"timestamp": "2027-01-01T00:00:00Z", "tags": []}
    traces = [{"id": f"t{n}", "input": f"Ask {n} " + "x" * 20_000, **times} for n in range(count)]
    path.write_text("\n".join(map(json.dumps, [*traces, *more])))
    return path


def test_traces_beyond_those_kept_are_still_saved_and_counted(tmp_path):
    path, out = langfuse_lines(tmp_path / "a.jsonl", 80), tmp_path / "out.jsonl"

    imported = import_traces(path, out=out, keep=2)

    assert (imported.found, imported.added) == (80, 80)
    assert imported.records == import_traces(path).records[:2]
    assert [each.trace_id for each in imported.traces] == ["t0", "t1"]
    assert [case.id for case in read_dataset(out)] == [f"t{n}" for n in range(80)]


def test_a_bad_trace_after_good_ones_leaves_the_dataset_as_it_was(tmp_path):
    out = tmp_path / "out.jsonl"
    import_traces(langfuse_lines(tmp_path / "a.jsonl", 1), out=out)
    before = out.read_bytes()
    bad = {"id": "bad", "timestamp": "whenever", "tags": []}

    with pytest.raises(InputError, match="trace bad: cannot read"):
        import_traces(langfuse_lines(tmp_path / "a.jsonl", 80, bad), out=out)

    assert out.read_bytes() == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["a.jsonl", "out.jsonl"]


@pytest.mark.parametrize("kind", ["cases", "transcripts"])
def test_a_secret_where_the_title_is_cut_is_masked(tmp_path, kind):
    asked = f"{'a' * 52} {protect('sk-0123456789abcdefghijklmnopqrstuv', 'KEY')} and more"
    trace = {"id": "t", "timestamp": "2027-01-01T00:00:00Z", "tags": [], "input": asked}
    out = tmp_path / "out.jsonl"

    import_traces(langfuse_lines(tmp_path / "a.jsonl", 0, trace), out=out, kind=kind)

    assert "sk-0" not in out.read_text()
    assert read_dataset(out)[0].title.endswith("[redacted KEY] and more")
