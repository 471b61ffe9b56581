import pytest

import evalake
from evalake.api.editing import Edit, open_evaluation, save_edit
from evalake.api.editing.files import create_evaluation, delete_evaluation, duplicate_evaluation
from evalake.errors import InputError
from evalake.parsing.vault import origin_of
from tests.support.service import Service, openai_reply

KEY = "canary-${HOME}-7f3a91"
CASES = [{"id": "a", "input": "Hi"}]


def echo(request):
    said = f"{request.headers['Authorization']} {request.headers['X-Shop']}"
    return openai_reply(said) | {"reply": said}


def variant(target, url):
    return {"endpoint": url} if target == "endpoint" else {"model": "openai/x", "base_url": url}


def create(target, url):
    secrets = {"variants.v1.api_key": KEY, "variants.v1.headers.X-Shop": "shop-canary"}
    create_evaluation("bot", {"variants": {"v1": variant(target, url)}}, CASES, secrets=secrets)


@pytest.mark.parametrize("target", ["endpoint", "model"])
def test_a_secret_reaches_its_own_origin_and_nothing_else(project, vault_file, target):
    with Service(echo) as ours, Service(echo) as other:
        create(target, ours.url)
        result = evalake.run("bot")
        file = project.root / "bot.yaml"
        file.write_text(file.read_text().replace(ours.url, other.url))
        with pytest.raises(InputError, match=f"was saved for {ours.url}"):
            evalake.run("bot")

    assert ours.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert ours.requests[0].headers["X-Shop"] == "shop-canary" and other.requests == []
    assert "canary" not in result.trials["output"][0] + str(open_evaluation("bot"))
    assert not [p for p in project.root.rglob("*") if p.is_file() and b"canary" in p.read_bytes()]
    assert vault_file.stat().st_mode & 0o777 == 0o600


def test_a_new_key_changes_no_file_and_no_copy(project, vault_file):
    with Service(echo) as service:
        create("endpoint", service.url)
        version = open_evaluation("bot").version
        edit = Edit(secrets={"variants.v1.api_key": "second-key"})
        assert save_edit("bot", edit, version=version).version == version
        duplicate_evaluation("bot", "copy")
        save_edit("copy", Edit(secrets={"variants.v1.api_key": "third-key"}), version=None)
        evalake.run("bot")

    assert service.requests[0].headers["Authorization"] == "Bearer second-key"
    for name in ("bot", "copy"):
        delete_evaluation(name, forget_secrets=True)
    assert vault_file.read_text() == "{}"


@pytest.mark.parametrize("key", ["${SHOP_KEY}", "typed-in-key"])
def test_a_form_cannot_point_a_files_key_at_another_address(project, key):
    endpoint = {"url": "http://127.0.0.1:1/chat", "api_key": key}
    project.write("bot.yaml", {"dataset": CASES, "variants": {"v1": {"endpoint": endpoint}}})

    def point(url):
        save_edit("bot", Edit(keys={"variants.v1.endpoint.url": url}), version=None)

    point("http://127.0.0.1:1/v2")
    with pytest.raises(InputError, match="would be sent there"):
        point("http://127.0.0.1:2/v2")


def test_the_vault_is_never_inside_the_workspace(project, monkeypatch):
    monkeypatch.setenv("EVALAKE_VAULT", str(project.root / "vault.json"))

    with pytest.raises(InputError, match="inside this workspace"):
        create("endpoint", "http://127.0.0.1:1")

    assert list(project.root.iterdir()) == []


def test_an_origin_is_a_scheme_a_host_and_a_port():
    assert origin_of("HTTPS://me@Shop.test:443/a?b") == "https://shop.test"
    assert origin_of("http://[::1]:80") != origin_of("http://[::1]:81")
    with pytest.raises(InputError):
        origin_of("https://other.test\\@shop.test/")
