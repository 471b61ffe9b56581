import gzip
import itertools
import json

import jsonschema_rs
import pytest
import yaml

from evalake.api.traces import import_langfuse
from evalake.cli.main import invoke
from evalake.errors import CallError, InputError, NotFoundError
from evalake.traces import langfuse
from evalake.traces.langfuse import base_url
from evalake.traces.spans import Score, Selection
from tests.support.langfuse import (
    PUBLIC,
    SECRET,
    FakeLangfuse,
)
from tests.support.service import Response, Service

SERVERS = {
    "current": ("traces", "v2/scores"),
    "older scores": ("v3/scores",),
    "older": ("v2/observations", "v3/scores"),
}


@pytest.fixture(autouse=True)
def keys(monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", PUBLIC)
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", SECRET)
    monkeypatch.delenv("LANGFUSE_BASE_URL", raising=False)
    monkeypatch.delenv("LANGFUSE_HOST", raising=False)


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize(
    ("only", "ids"),
    [
        (None, {"fine", "broke", "poor", "both"}),
        ("errors", {"broke", "both"}),
        ("low-scores", {"poor", "both"}),
        ("flagged", {"broke", "poor", "both"}),
    ],
)
def test_traces_are_chosen_across_pages(server, only, ids):
    with Service(FakeLangfuse(SERVERS[server])) as service:
        imported = import_langfuse(url=service.url, only=only)

    assert sorted(record["input"] for record in imported.records) == sorted(f"Ask {i}" for i in ids)
    assert {(t.reply, *t.tool_calls) for t in imported.traces} == {("Done.", "find")}
    assert {t.trace_id: t.flags for t in imported.traces}["both"] == ["error", "low_score"]
    assert {request.method for request in service.requests} == {"GET"}


def nullable(schema):
    """OpenAPI 3.0's `nullable`, as JSON Schema."""
    if isinstance(schema, list):
        return list(map(nullable, schema))
    if not isinstance(schema, dict):
        return schema
    inner = {key: nullable(value) for key, value in schema.items()}
    return {"anyOf": [inner, {"type": "null"}]} if schema.get("nullable") is True else inner


def test_requests_and_replies_follow_the_openapi_spec(shared_data):
    with gzip.open(shared_data / "langfuse" / "openapi.yml.gz") as file:
        spec = yaml.load(file, yaml.CSafeLoader)
    components = json.loads(json.dumps(nullable(spec["components"]), default=str))
    served = []
    for absent in SERVERS.values():
        with Service(fake := FakeLangfuse(absent)) as service:
            import_langfuse(url=service.url, only="flagged", score="helpfulness")
        served += fake.served

    assert len({path for path, _, _ in served}) == 5
    for path, query, body in served:
        operation = spec["paths"][f"/api/public/{path}"]["get"]
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        assert query.keys() <= {parameter["name"] for parameter in operation["parameters"]}
        jsonschema_rs.validate(schema | {"components": components}, body)


@pytest.mark.parametrize("server", SERVERS)
def test_a_limit_and_named_traces(server):
    with Service(FakeLangfuse(SERVERS[server])) as service:
        assert len(import_langfuse(url=service.url, limit=3).records) == 3
        assert import_langfuse(url=service.url, trace_ids=["poor"]).records[0]["id"] == "poor"
        with pytest.raises(NotFoundError, match="gone"):
            import_langfuse(url=service.url, trace_ids=["gone"])


def test_a_rate_limit_is_waited_out_but_not_for_ever():
    fake, busy = FakeLangfuse(), Response({}, 429, {"Retry-After": "0"})
    with Service(lambda r: busy if len(service.requests) % 2 else fake(r)) as service:
        assert len(import_langfuse(url=service.url).records) == 4
    with Service(lambda r: busy) as service, pytest.raises(CallError, match="HTTP 429"):
        import_langfuse(url=service.url)


FAULTS = {
    "timed out": lambda service: service.closing.wait() and b"",
    "takes over 0.5 seconds": lambda service: Response(
        b" " for _ in iter(lambda: service.closing.wait(0.02), True)
    ),
    ": it holds more than 1 MB$": lambda _: Response(itertools.repeat(b" " * 65_536)),
    "more than 1 MB": lambda _: Response(
        gzip.compress(b" " * 5_000_000), headers={"Content-Encoding": "gzip"}
    ),
    "over 5 pages": lambda service: {"data": [], "meta": {"cursor": str(len(service.requests))}},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_reply_that_never_ends_is_given_up(monkeypatch, cause):
    limits = {"TIMEOUT_S": 1, "TOTAL_TIMEOUT_S": 0.5, "MAX_REPLY_SIZE": 1_000_000, "MAX_PAGES": 5}
    for name, limit in limits.items():
        monkeypatch.setattr(langfuse, name, limit)

    with (
        Service(lambda _: FAULTS[cause](service)) as service,
        pytest.raises(CallError, match=cause),
    ):
        import_langfuse(url=service.url)


def test_wrong_or_missing_keys_say_what_to_set(monkeypatch):
    with Service(FakeLangfuse()) as service:
        monkeypatch.setenv("LANGFUSE_SECRET_KEY", "sk-lf-wrong-key")
        with pytest.raises(InputError, match="refused the keys"):
            import_langfuse(url=service.url)
        monkeypatch.delenv("LANGFUSE_SECRET_KEY")
        with pytest.raises(InputError, match="Set LANGFUSE_SECRET_KEY"):
            import_langfuse(url=service.url)

    assert len(service.requests) == 1


def test_a_key_that_a_trace_holds_reaches_no_dataset(tmp_path, capsys):
    fake = FakeLangfuse()
    with Service(lambda r: json.dumps(fake(r)).replace("Done.", SECRET)) as service:
        out = tmp_path / "a.jsonl"
        assert invoke(["traces", "langfuse", "--url", service.url, "-o", str(out), "--json"]) == 0

    written = out.read_text() + capsys.readouterr().out
    assert "[redacted LANGFUSE_SECRET_KEY]" in written
    assert SECRET not in written


def test_the_server_must_be_named():
    assert base_url("US", None) == "https://us.cloud.langfuse.com"
    assert base_url(None, "http://127.0.0.1:3000/") == "http://127.0.0.1:3000"
    with pytest.raises(InputError, match="Say where Langfuse is"):
        base_url(None, None)


@pytest.mark.parametrize(
    ("name", "value", "low"),
    [
        ("helpfulness", 0.5, False),
        ("thumbs", False, True),
        ("verdict", "Incorrect", True),
        ("hallucination", 0.1, False),
        ("Toxicity", 0.9, True),
        ("no_hallucination", 0.1, True),
    ],
)
def test_what_counts_as_a_low_score(name, value, low):
    assert Selection().is_low(Score(name=name, value=value)) is low
