import asyncio

import msgspec
import pytest

from evalake.errors import InputError
from evalake.records import Case, Snapshot
from evalake.targets.variant import restore_variant
from tests.support.service import Service, openai_reply

MODEL = {"model": "openai/local", "base_url": "http://127.0.0.1:1/v1"}
CASE = Case(id="c", fields={"input": "Hi"})


def restored(snapshot, like, *today):
    stored = msgspec.json.decode(msgspec.json.encode(snapshot), type=Snapshot)
    return restore_variant(stored, like.context, [variant.spec for variant in today])


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"note": "Why"}, True),
        ({"api_key": "another-key"}, True),
        ({"api_key": "${NOT_SET}"}, True),
        ({"headers": {"X-Api-Key": "another-key"}}, True),
        ({"base_url": "http://ada:secret@127.0.0.1:1/v1"}, True),
        ({"price": {"input": 1}}, True),
        ({"headers": {"X-Arm": "b"}}, False),
        ({"commit": "abc123"}, False),
        ({"system": "S"}, False),
        ({"prompt": "{{input}}!"}, False),
        ({"params": {"max_tokens": 5}}, False),
        ({"tools": [{"name": "t"}]}, False),
        ({"base_url": "http://127.0.0.1:2/v1"}, False),
    ],
)
def test_what_the_hash_covers(make, change, same):
    assert (make(MODEL).hash == make(MODEL | change).hash) == same


def test_a_prompt_file_is_hashed_by_its_contents(make, tmp_path):
    (tmp_path / "a.md").write_text("Be brief.")

    assert make(MODEL | {"system_file": "a.md"}).hash == make(MODEL | {"system": "Be brief."}).hash
    with pytest.raises(InputError, match=r"system_file: Cannot read.*b\.md"):
        make(MODEL | {"system_file": "b.md"})


def test_two_spellings_of_an_endpoint_are_one_variant(make):
    short = make({"endpoint": "http://127.0.0.1:1/chat", "api_key": "a", "sandbox": True})
    long = make({"endpoint": {"url": "http://127.0.0.1:1/chat", "format": "default"}})

    assert short.hash == long.hash
    assert make({"endpoint": "http://u:p@127.0.0.1:1/chat/"}).deployment == long.deployment


def test_references_stay_unresolved_but_their_values_are_hashed(make, monkeypatch):
    settings = {"model": "openai/${NAME}", "api_key": "${KEY}", "headers": {"A": "Bearer ${KEY}"}}
    monkeypatch.setenv("NAME", "small")
    before = make(settings)
    snapshot = before.snapshot
    monkeypatch.setenv("KEY", "rotated-key")

    assert (snapshot.settings, snapshot.model) == (settings, "openai/small")
    assert restored(snapshot, before).rerunnable
    monkeypatch.setenv("NAME", "large")
    assert make(settings).hash != snapshot.variant_hash
    assert not restored(snapshot, before).rerunnable


def test_no_literal_credential_is_stored(make):
    endpoint = {
        "url": "http://ada:hush1@127.0.0.1:1/chat?api_key=hush2&v=2",
        "api_key": "hush3",
        "headers": {"X-Any": "hush4", "Cookie": "hush5 ${X}"},
        "body": {"q": "{{message}}", "auth": {"password": "hush-hush-6"}},
    }

    snapshot = make(
        {"endpoint": endpoint, "params": {"aws_secret_access_key": "hush-hush-7"}}
    ).snapshot

    assert "hush" not in str(snapshot) and "v=2" in str(snapshot)


def test_a_restored_variant_sends_the_stored_prompt_with_todays_key(make, ask, tmp_path):
    with Service(lambda _: openai_reply("ok")) as service:
        settings = {"model": "openai/x", "base_url": service.url, "system_file": "p.md"}
        (tmp_path / "p.md").write_text("Old.")
        old = make(settings | {"api_key": "old-literal", "headers": {"X-Arm": "a"}})
        (tmp_path / "p.md").write_text("New.")
        today = [make(settings | {"api_key": "new-literal", "headers": {"X-Arm": a}}) for a in "ba"]
        variant = restored(old.snapshot, old, *today)
        ask(variant)

    (request,) = service.requests
    assert (variant.hash, variant.rerunnable) == (old.hash, True)
    assert request.json["messages"][0]["content"] == "Old."
    assert (request.headers["authorization"], request.headers["x-arm"]) == (
        "Bearer new-literal",
        "a",
    )


def test_a_key_is_never_lent_to_another_origin(make):
    old = make(MODEL | {"api_key": "old-literal"})
    elsewhere = make(MODEL | {"base_url": "http://127.0.0.1:2/v1", "api_key": "new-literal"})

    with pytest.raises(InputError, match="api_key: this value was never stored"):
        restored(old.snapshot, old, elsewhere).check([CASE])


def test_edited_source_is_not_the_stored_variant(make, tmp_path):
    (tmp_path / "bot.py").write_text("def reply(text): return 'old'")
    old = make({"python": "bot.py:reply"})
    snapshot = old.snapshot

    assert make({"python": "./bot.py:reply"}).deployment == old.deployment
    assert restored(snapshot, old).rerunnable
    (tmp_path / "bot.py").write_text("def reply(text): return 'new'")
    variant = restored(snapshot, old)
    assert (variant.hash, variant.rerunnable) == (snapshot.variant_hash, False)


def test_an_edited_recording_never_answers_for_the_stored_one(make, tmp_path):
    (tmp_path / "a.csv").write_text("id,output\nc,old\n")
    old = make({"recorded": "a.csv"})
    snapshot = old.snapshot
    (tmp_path / "a.csv").write_text("id,output\nc,new\n")

    variant = restored(snapshot, old)

    assert "changed" in asyncio.run(variant.answer(CASE, 0, None)).error
    assert variant.request_hash(CASE) == old.request_hash(CASE)


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"expected": "x", "tags": ["t"], "unused": 1}, True),
        ({"input": "Ho"}, False),
        ({"follow_ups": ["b"]}, False),
        ({"tool_results": {"t": 1}}, False),
        ({"customer": {"goal": "g"}}, False),
    ],
)
def test_what_the_request_hash_covers(make, change, same):
    variant, changed = make(MODEL), Case(id="d", fields=CASE.fields | change)

    assert (variant.request_hash(CASE) == variant.request_hash(changed)) == same


@pytest.mark.parametrize(
    ("target", "one", "other", "same"),
    [
        ("endpoint", "http://localhost:9000/chat/", "http://127.0.0.1:9000/chat", True),
        ("endpoint", "https://Shop.test:443/chat", "https://shop.test/chat", True),
        ("endpoint", "http://localhost.test/chat", "http://127.0.0.1.test/chat", False),
        ("endpoint", "http://shop.test/chat?v=1", "http://shop.test/chat?v=2", False),
        ("python", "./app/bot.py:reply", "app.bot:reply", True),
        ("python", "bot.py:reply", "bot.py:answer", False),
    ],
)
def test_spellings_of_one_deployment(make, target, one, other, same):
    assert (make({target: one}).deployment == make({target: other}).deployment) is same


def test_a_prompt_that_repeats_a_masked_header_is_restored_whole(make, ask, monkeypatch):
    monkeypatch.setenv("TENANT", "northwind")
    with Service(lambda _: {"reply": "Hello"}) as service:
        endpoint = {"url": service.url, "headers": {"X-Tenant": "${TENANT}"}}
        old = make({"endpoint": endpoint, "system": "You work for northwind."})
        ask(old)
        restored = restore_variant(old.snapshot, old.context, [])
        ask(restored)

    assert restored.rerunnable and "northwind" not in str(old.snapshot)
    assert service.requests[1].json["system_prompt"] == "You work for northwind."
