"""One reply in a run goes wrong. Its case errors, with the cause, and the others are kept."""

import gzip
import itertools
import json
import tracemalloc
import zlib

import pytest

from evalake.datasets import download
from evalake.models import transport
from tests.faults.shop import answer, write_shop
from tests.support.service import Response, Service, openai_reply


def hangs(service):
    service.closing.wait()
    return b""


def trickles(service):
    return Response(b" " for _ in iter(lambda: service.closing.wait(0.05), True))


def bomb(service):
    packer = zlib.compressobj(1, wbits=31)
    packed = b"".join(packer.compress(bytes(2**20)) for _ in range(200)) + packer.flush()
    return Response(gzip.compress(packed), headers={"Content-Encoding": "gzip, gzip"})


def run_with(project, role, fault, **settings):
    def handler(request):
        asked = "app" if request.path == "/chat" else request.json["model"]
        return fault(service) if asked == role and b"order 1 " in request.body else answer(request)

    with Service(handler) as service:
        write_shop(project.root, service.url, cases=3, retries=0, **settings)
        output = project("run", "shop", "--variant", "app" if role == "app" else "old", "--json")
    [summary] = output.json["variants"]
    return summary, project("show", "last", "c1").out


ROLES = pytest.mark.parametrize("role", ["local", "app", "judge"])


@ROLES
@pytest.mark.parametrize("fault", [hangs, trickles])
def test_a_reply_that_never_ends_times_out(project, role, fault):
    summary, shown = run_with(project, role, fault, timeout_s=2)

    assert (summary["passed"], summary["errored"]) == (2, 1)
    assert "timed out after 2 s" in shown


@ROLES
@pytest.mark.parametrize("fault", [lambda _: Response(itertools.repeat(b" " * 65_536)), bomb])
def test_a_huge_reply_is_refused_before_it_fills_the_memory(project, monkeypatch, role, fault):
    monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 2**21)
    tracemalloc.start()
    summary, shown = run_with(project, role, fault)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert (summary["passed"], summary["errored"]) == (2, 1)
    assert "is over 2 MiB" in shown
    assert peak < 100 * 2**20


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


ODD = {
    "deep": lambda: nested(100_000),
    "surrogate": lambda: {"reply": "\ud800"} | openai_reply("\ud800"),
    "nul": lambda: {"reply": "\0"} | openai_reply("\0"),
    "bytes": lambda: b"\xff\xfe\0",
    "not gzip": lambda: Response(b"{}", headers={"Content-Encoding": "gzip"}),
    "usage": lambda: {"reply": "x"} | openai_reply("x", usage={"prompt_tokens": 10**30}),
    **{
        f"arguments {depth}": lambda depth=depth: (
            f'{{"reply": "x", "tool_calls": [{{"name": "f", "arguments": {nested(depth)}}}],'
            + json.dumps(openai_reply("x", tool_calls=[("get_order", nested(depth))]))[1:]
        )
        for depth in (300, 600, 930)
    },
}


@ROLES
@pytest.mark.parametrize("odd", ODD)
def test_an_odd_reply_harms_no_other_case_and_no_report(project, role, odd):
    summary, _ = run_with(project, role, lambda _: ODD[odd]())

    assert (summary["cases"], summary["passed"]) == (3, 2)
    for name in ("out.html", "out.json", "out.xml"):
        assert project("export", "last", name).code == 0


def test_a_dataset_that_trickles_is_given_up(project, monkeypatch):
    monkeypatch.setattr(download, "TOTAL_TIMEOUT_S", 0.2)
    with Service(lambda _: trickles(service)) as service:
        project.write("e.yaml", {"dataset": {"url": f"{service.url}/cases.csv"}})
        output = project("run", "e.yaml")

    assert (output.code, "takes over 0.2 seconds" in output.err) == (2, True)


def test_a_dataset_that_is_packed_unasked_is_read(project):
    packed = Response(gzip.compress(b"output\nHello\n"), headers={"Content-Encoding": "gzip"})
    with Service(lambda _: packed) as service:
        dataset = {"url": f"{service.url}/cases.csv"}
        project.write("e.yaml", {"dataset": dataset, "graders": ["says: Hello"]})

        assert project("run", "e.yaml").code == 0
