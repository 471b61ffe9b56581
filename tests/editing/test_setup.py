import pytest

import evalake
from evalake.api.datasets import add_to_dataset
from evalake.api.editing import Edit, save_edit
from evalake.api.setup import Connection, set_up, try_connection
from evalake.errors import InputError
from tests.support.service import Service, openai_reply

CASES = [{"id": "a", "input": "Hi", "checks": ['says: "yes"']}]


def test_trying_a_connection_keeps_nothing(project, vault_file):
    with Service(lambda request: {"answer": request.headers["X-Key"]}) as service:
        connection = Connection(
            url=service.url,
            format="custom",
            body='{"q": "{{message}}"}',
            header="X-Key",
            secret="{{canary}}-7f3a91",
        )
        probe = try_connection(connection, "Hi")

    assert service.requests[0].headers["X-Key"] == connection.secret
    assert probe.likely_reply_paths == ["answer"] and "canary" not in str(probe)
    assert vault_file.read_text() == "{}" and list(project.root.iterdir()) == []


def test_production_is_run_again_with_its_saved_key(project):
    def answer(request):
        return openai_reply("no" if "Refuse" in str(request.json) else "yes")

    with Service(answer) as service:
        model = Connection(target="model", model="openai/x", url=service.url, secret="sk-canary-1")
        set_up("bot", model, CASES)
        evalake.save_baseline("production", evalake.run("bot").run_id)
        save_edit("bot", Edit(prompts={"v1": "Refuse."}), version=None)
        test = evalake.change_test("bot", diagnose=False)

    assert (test.verdict, test.rerun) == ("blocked", "both")
    assert {each.headers["Authorization"] for each in service.requests} == {"Bearer sk-canary-1"}


def test_a_variable_is_read_only_when_it_is_asked_for(project):
    made = set_up("bot", Connection(url="http://127.0.0.1:1", key_variable="SHOP_KEY"), CASES)

    assert "api_key: ${SHOP_KEY}" in (project.root / made.path).read_text()


@pytest.mark.parametrize(
    "typed",
    [
        {"url": "http://127.0.0.1:1/${HOME}"},
        {"model": "{{$env.HOME}}"},
        {"system": "{{$secret.HOME}}"},
        {"format": "custom", "body": '{"q": "{{message}}", "k": "${HOME}"}'},
        {"url": "http://me:password@127.0.0.1:1"},
        {"key_variable": "sk-123"},
        {"target": "python", "function": "../bot.py:reply"},
    ],
)
def test_what_is_typed_never_reads_or_leaks(project, typed):
    with pytest.raises(InputError):
        set_up("bot", Connection(**{"url": "http://127.0.0.1:1"} | typed), CASES)

    assert list(project.root.iterdir()) == []


def test_a_good_answer_goes_to_a_dataset_in_the_workspace(project):
    assert add_to_dataset("played", CASES).path.endswith("datasets/played.jsonl")
    with pytest.raises(InputError, match="outside"):
        add_to_dataset("../played.jsonl", CASES)
