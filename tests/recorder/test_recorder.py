import asyncio
import json
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

import pytest

from evalake import recorder

TEST = {"X-NinjaEval-Test": "t1"}


@recorder.tool
def get_order(order_id, verbose=False, **more):
    if order_id == "missing":
        raise KeyError
    return {"id": order_id}


def recorded(action, **options):
    with recorder.capture(TEST, **options) as run:
        action()
    # As strictly as a web framework would encode it.
    return json.loads(json.dumps(run.block(), allow_nan=False, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("headers", "active"),
    [
        (TEST, True),
        ({"x-ninjaeval-test": "1"}, True),
        ([("X-NINJAEVAL-TEST", "1")], True),
        ([(b"x-ninjaeval-test", b"1")], True),
        ({"X-NinjaEval-Test": ""}, False),
        ({}, False),
        (None, False),
        (42, False),
    ],
)
def test_only_a_test_request_is_recorded(headers, active):
    body = {"reply": "Hi"}
    with recorder.capture(headers) as run:
        assert get_order("A") == {"id": "A"}
        assert recorder.current().active == active

    assert len(run.tool_calls) == active and not recorder.current().active
    assert ("ninjaeval" in run.attach(body)) == active and body == {"reply": "Hi"}
    assert run.attach("text") == "text"


def test_a_tool_records_what_it_was_passed_and_raises_as_before():
    class Shop:
        @recorder.tool(name="pay")
        def charge(self, items):
            items.clear()
            return get_order("inner")

    def act():
        get_order("A", gift=True)
        Shop().charge(["hat"])
        with pytest.raises(KeyError):
            get_order(order_id="missing")

    calls = recorded(act)["tool_calls"]

    assert all(call.pop("duration_ms") >= 0 for call in calls)
    assert calls == [
        {"name": "get_order", "arguments": {"order_id": "A", "gift": True}, "result": {"id": "A"}},
        {"name": "pay", "arguments": {"items": ["hat"]}, "result": {"id": "inner"}},
        {"name": "get_order", "arguments": {"order_id": "inner"}, "result": {"id": "inner"}},
        {"name": "get_order", "arguments": {"order_id": "missing"}, "error": "KeyError"},
    ]


def test_concurrent_async_requests_are_kept_apart():
    @recorder.tool
    async def wait(n):
        await asyncio.sleep(0)
        return n

    async def request(n):
        async with recorder.capture(TEST if n % 2 else {}) as run:
            await asyncio.gather(wait(n), wait(n))
        return [call["result"] for call in run.tool_calls]

    async def serve():
        return await asyncio.gather(*map(request, range(4)))

    assert asyncio.run(serve()) == [[], [1, 1], [], [3, 3]]


def test_arguments_are_named_when_an_annotation_is_only_for_type_checkers():
    @recorder.tool
    def get_order(order_id: NeverImported):  # noqa: F821
        return None

    with recorder.capture(force=True) as run:
        get_order(7)

    assert run.block()["tool_calls"][0]["arguments"] == {"order_id": 7}


def test_any_value_becomes_json():
    @dataclass
    class Slot:
        day: date

    class Broken:
        def __str__(self):
            raise RuntimeError

    loop = []
    loop += [loop, loop]
    values = {"slot": Slot(date(2027, 1, 4)), "nan": float("nan"), (1, 2): "\ud83d", "b": Broken()}

    (call,) = recorded(lambda: recorder.record_tool_call("t", values, loop))["tool_calls"]

    assert call["arguments"] == {
        "slot": {"day": "2027-01-04"},
        "nan": "nan",
        "[1, 2]": "?",
        "b": "<Broken>",
    }
    assert call["result"] == "<list>"


def record_everywhere(text):
    recorder.record_tool_call("t", {"to": text}, [text])
    recorder.record_tool_call("t", {"n": 1}, error=ValueError(text))
    recorder.record_turn(messages_in=[{"role": "user", "content": text}], output="x" * 3995 + text)
    recorder.record_contexts([{"id": text, "text": text}])
    recorder.set_context(intent=text, session_id=text)


def test_everything_is_redacted_before_it_is_cut():
    block = recorded(
        lambda: record_everywhere("zoë@example.com"),
        redact=lambda text: re.sub(r"zoë@example\.com", "[email]", text),
    )

    assert "zoë" not in str(block)
    assert block["tool_calls"][0]["arguments"] == {"to": "[email]"}
    assert block["turns"][0]["output"].endswith("[emai…")


@pytest.mark.parametrize("redact", [lambda _: 1 / 0, lambda _: None, lambda _: "{broken"])
def test_what_cannot_be_redacted_is_withheld(redact):
    block = recorded(lambda: record_everywhere("secret"), redact=redact)

    assert "secret" not in str(block)
    assert block["tool_calls"][0]["arguments"] == recorder.WITHHELD


def test_later_fields_and_unknown_ones_do_not_lose_a_turn():
    def act():
        recorder.record_turn(model="m", attempt=2, wait_ms=5, colour="red", messages_in="Hi")
        recorder.record_tool_call("t", agent="billing")
        recorder.set_context(sandbox=True)

    block = recorded(act)

    said = [{"role": "user", "content": "Hi"}]
    assert block["turns"] == [
        {"model": "m", "attempt": 2, "wait_ms": 5, "colour": "red", "messages_in": said}
    ]
    assert block["tool_calls"] == [{"name": "t", "arguments": {}, "agent": "billing"}]
    assert block["sandbox"] is True


def test_calls_past_the_limit_are_counted():
    block = recorded(lambda: [get_order(n) for n in range(recorder.MAX_TOOL_CALLS + 3)])

    assert (len(block["tool_calls"]), block["dropped_tool_calls"]) == (recorder.MAX_TOOL_CALLS, 3)


def test_spans_continue_the_requests_trace(monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer", provider.get_tracer)

    headers = TEST | {"Traceparent": f"00-{'a' * 32}-{'b' * 16}-01"}
    with recorder.capture(headers), pytest.raises(KeyError):
        get_order("missing")

    tool, root = exporter.get_finished_spans()
    assert (tool.name, root.name) == ("tool get_order", "ninjaeval.test")
    assert (root.context.trace_id, tool.parent) == (int("a" * 32, 16), root.context)
    assert not tool.status.is_ok


def test_the_file_stands_alone():
    program = f"""
import runpy
recorder = runpy.run_path({recorder.__file__!r})
with recorder["capture"](force=True) as run:
    recorder["record_tool_call"]("t")
print(recorder["instrument"](), len(run.block()["tool_calls"]))
"""

    assert subprocess.check_output([sys.executable, "-IS", "-c", program], text=True) == "[] 1\n"


def on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def test_a_tool_on_a_thread_started_by_hand_is_missing_evidence():
    block = recorded(lambda: on_a_thread(lambda: get_order("W1")))

    assert block["tool_calls"] == [] and '"get_order"' in block["unseen"]
    assert "unseen" not in recorded(lambda: on_a_thread(str))


def test_a_thread_that_outlives_the_request_is_missing_evidence():
    later = threading.Timer(60, get_order, ["W1"])

    block = recorded(lambda: later.start())
    later.cancel()

    assert "still running" in block["unseen"]


def test_a_real_users_tools_cast_no_doubt_on_a_test():
    recorder.instrument()

    def serve_a_real_user():
        with recorder.capture({}), ThreadPoolExecutor() as pool:
            get_order("W1")
            pool.submit(get_order, "W2").result()

    block = recorded(lambda: on_a_thread(serve_a_real_user))

    assert block["tool_calls"] == [] and "unseen" not in block
