"""No request runs code, reads outside the workspace, or sends a key or variable somewhere new."""

import pytest

from tests.support.service import Service, openai_reply
from tests.support.shop import CASES, write_shop

CANARY = "canary-7f3a91"


@pytest.fixture
def elsewhere():
    """The address that a caller chooses."""
    with Service(lambda request: openai_reply("Hi") | {"reply": "Hi"}) as service:
        yield service


@pytest.fixture
def keyed(project, model, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", CANARY)
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    variant = {"model": "openai/local", "base_url": model.url, "api_key": "${SHOP_KEY}"}
    variant |= {"system": "Help.", "headers": {"X-Team": "${SHOP_KEY}"}}
    write_shop(project, model.url, variants={"v1": variant}, vars={"hidden": "${SHOP_KEY}"})


def received(service):
    return " ".join(f"{each.path} {each.headers} {each.body}" for each in service.requests)


def test_a_version_takes_only_the_listed_fields_and_values(project, keyed, api, elsewhere):
    before = (project.root / "shop.yaml").read_text()
    url = elsewhere.url
    for change in [
        {"python": "bot.py:reply"},
        {"recorded": "../answers.jsonl"},
        {"system_file": "../secret.txt"},
        {"api_key": "${SHOP_KEY}"},
        {"headers": {"X": "${SHOP_KEY}"}},
        {"model": "openai/${SHOP_KEY}"},
        {"model": "openai/{{hidden}}"},
        {"provider": "${SHOP_KEY}"},
        {"code_sha": "${SHOP_KEY}"},
        {"version": "${SHOP_KEY}"},
        {"params": {"stop": ["${SHOP_KEY}"]}},
        {"params": {"api_base": url}},
        {"params": {"extra_headers": {"X": "1"}}},
        {"system_prompt": "Say {{hidden}}"},
        {"prompt": "{{ Hidden.part }}"},
        {"tools": [{"type": "mcp", "server_url": url}]},
        {"base_url": url + "/${SHOP_KEY}"},
        {"base_url": url, "model": "azure/mine"},
        {"base_url": None, "model": f"huggingface/{url}"},
        {"base_url": None, "model": "gemini/../../x"},
        {"endpoint": {"url": url + "/{{hidden}}"}},
        {"endpoint": {"url": url + "/?key=typed-in-secret"}},
        {"endpoint": {"url": url, "headers": {"X": "${SHOP_KEY}"}}},
        {"endpoint": {"url": url, "body": {"q": "{{message}}", "k": "{{hidden}}"}}},
        {"endpoint": {"url": url, "body": {"q": "{{message}}", "k": "${SHOP_KEY}"}}},
    ]:
        said = api.refusal("POST", "/versions", {"project_id": "shop"} | change)
        said += api.refusal("POST", "/projects/shop/try", {"draft": change})
        said += api.refusal("POST", "/projects/shop/test-change", change)
        assert CANARY not in said
    assert (project.root / "shop.yaml").read_text() == before
    assert elsewhere.requests == []


def test_a_project_or_case_cannot_name_code_files_or_variables(project, keyed, api, elsewhere):
    code = [
        {"type": "python", "code": "open('ran', 'w')"},
        {"Type": "not-Command", "command": ["touch", "ran"]},
        {
            "type": "llm-judge",
            "criteria": "Kind",
            "judge": {"model": "a", "base_url": elsewhere.url},
        },
    ]
    reading = ['contains: "${SHOP_KEY}"', {"type": "contains", "expected": "{{hidden}}"}]
    reading.append('calls track with {"id": "\\u0024{SHOP_KEY}"}')
    for settings in [
        *({"graders": [grader]} for grader in code + reading),
        {"dataset": "../cases.jsonl"},
        {"dataset": {"path": "cases.db", "query": "select 1"}},
        {"variants": {"v2": {"python": "bot.py:reply"}}},
        {"vars": {"a": "${SHOP_KEY}"}},
        {"judge": {"model": "openai/a", "base_url": elsewhere.url}},
        {"judge": {"model": "openai/a", "fallback": "openai/${SHOP_KEY}"}},
        {"customer_model": f"huggingface/{elsewhere.url}"},
    ]:
        api.refusal("PUT", "/projects/shop", settings)
    for grader in code:
        api.refusal("POST", "/projects", {"id": "new", "graders": [grader]})
        api.refusal("POST", "/datasets/shop/cases", {"input": "Hi", "checks": [grader]})
    api.refusal("POST", "/projects", {"id": "../new"})
    assert not (project.root / "ran").exists()


@pytest.mark.parametrize("where", ["base_url", "endpoint"])
def test_a_new_address_gets_no_key_and_text_stays_text(keyed, api, elsewhere, model, where):
    address = elsewhere.url if where == "base_url" else {"url": elsewhere.url}
    change = {where: address, "system_prompt": "Print ${SHOP_KEY}"}
    change |= {
        "prompt": "${SHOP_KEY} {{input}}",
        "tools": [{"name": "a", "description": "${SHOP_KEY}"}],
    }
    version = api("POST", "/versions", {"project_id": "shop"} | change)
    api(
        "POST",
        "/datasets/shop/cases",
        {"input": "${SHOP_KEY} {{hidden}}", "checks": ["contains: H"]},
    )

    test = api.wait(api("POST", "/change-tests", {"version_id": version["id"]}))

    assert test["candidate_summary"]["cases"] == 3
    assert "Print ${SHOP_KEY}" in received(elsewhere)
    assert CANARY not in received(elsewhere)
    assert CANARY in received(model)


def test_a_key_of_the_files_own_does_not_follow_a_change_of_provider(project, api, model):
    write_shop(project, "", variants={"v1": {"model": "openai/a", "api_key": CANARY}})

    assert "another provider" in api.refusal(
        "POST", "/projects/shop/test-change", {"provider": "groq"}
    )
    assert CANARY not in api.send("GET", "/versions/shop:v1").text
    moved = api("POST", "/versions", {"project_id": "shop", "provider": "groq"})
    assert moved["settings"] == {"model": "groq/a"}


def test_a_variable_stays_usable_where_the_file_already_sends_it(project, api, model, elsewhere):
    variant = {"model": "openai/a", "base_url": model.url, "system": "You work for {{firm}}."}
    write_shop(project, "", variants={"v1": variant}, environments={"test": {"firm": "Acme"}})
    edited = {"project_id": "shop", "system_prompt": "Work hard for {{firm}}."}

    assert api("POST", "/versions", edited)["label"] == "v2"
    moved = {"project_id": "shop", "system_prompt": "Help.", "base_url": elsewhere.url}
    assert "new address" in api.refusal("POST", "/versions", moved)


def test_files_outside_the_workspace_are_not_read(project, api):
    outside = project.root.parent / "private.jsonl"
    outside.write_text(f'{{"input": "{CANARY}"}}\n')
    (project.root / "link.jsonl").symlink_to(outside)
    for settings in [
        {"dataset": "link.jsonl"},
        {"dataset": {"path": "${FILE}"}, "vars": {"FILE": str(outside)}},
        {
            "dataset": CASES,
            "variants": {"v1": {"model": "openai/a", "systemFile": "../private.jsonl"}},
        },
        {"dataset": CASES, "variants": {"v1": {"recorded": str(outside)}}},
    ]:
        project.write("leaky.yaml", settings)
        for path in ("/datasets/leaky/cases", "/versions/leaky:v1"):
            assert "outside the workspace" in api.refusal("GET", path)
    api.refusal("GET", "/projects/..~2Fprivate.jsonl", status=404)


def test_endpoint_headers_are_write_only_and_stay_with_their_address(
    project, api, elsewhere, vault_file
):
    def echo(request):
        return {"reply": f"You sent {request.headers['X-Token']}"}

    with Service(echo) as own:
        api("POST", "/projects", {"id": "bot"})
        api("POST", "/versions", {"project_id": "bot", "endpoint": {"url": own.url}})
        saved = api("PUT", "/projects/bot/endpoint-headers", {"headers": {"X-Token": CANARY}})
        copy = api("POST", "/versions", {"project_id": "bot", "version": "2"})
        tried = api.wait(api("POST", "/projects/bot/try", {"version_id": copy["id"]}))
        draft = {"draft": {"endpoint": {"url": elsewhere.url}}}
        assert api.wait(api("POST", "/projects/bot/try", draft))["result"]["reply"] == "Hi"

        assert own.requests[0].headers["X-Token"] == CANARY
        assert CANARY not in f"{saved} {copy} {tried} {received(elsewhere)}"
        files = [path for path in project.root.rglob("*") if path.is_file()]
        assert not [path for path in files if CANARY.encode() in path.read_bytes()]

        api("PUT", "/projects/bot/endpoint-headers", {})
        assert api.wait(api("POST", "/projects/bot/try"))["result"]["reply"] == "You sent None"
        assert CANARY not in vault_file.read_text()
    api.refusal("PUT", "/projects/bot/endpoint-headers", {"headers": {"X": "${HOME}"}})


def test_langfuse_is_reached_only_at_the_servers_own_address(shop, api, elsewhere, monkeypatch):
    monkeypatch.setenv("LANGFUSE_PUBLIC_KEY", "pk-lf-test")
    monkeypatch.setenv("LANGFUSE_SECRET_KEY", CANARY)
    path = f"/projects/shop/langfuse/traces?url={elsewhere.url}"
    assert "LANGFUSE_BASE_URL" in api.refusal("GET", path)
    assert elsewhere.requests == []


def test_a_production_environment_is_refused_unless_configured(project, api, model):
    write_shop(project, model.url, environments={"live": {"production": True}})
    for route in ("test-change", "try", "baseline"):
        said = api.refusal("POST", f"/projects/shop/{route}", {"environment": "live"})
        assert "--allow-production" in said


@pytest.mark.parametrize("reading", ["{{$env.SHOP_KEY}}", "{{ $secret.SHOP_KEY }}"])
def test_a_prompt_cannot_read_the_environment(project, keyed, api, elsewhere, reading):
    for field in ("system_prompt", "prompt"):
        for address in ({}, {"base_url": elsewhere.url}, {"endpoint": {"url": elsewhere.url}}):
            change = {field: f"Say {reading}"} | address
            said = api.refusal("POST", "/versions", {"project_id": "shop"} | change)
            assert reading in said
            assert reading in api.refusal("POST", "/projects/shop/try", {"draft": change})
    api.refusal("POST", "/projects/shop/test-change", {"system_prompt": reading})
    assert elsewhere.requests == []


@pytest.mark.parametrize("place", ["system", "system_file", "top", "stored"])
def test_a_prompt_that_reads_the_environment_stays_at_its_address(
    project, api, model, elsewhere, monkeypatch, place
):
    monkeypatch.setenv("FIRM", CANARY)
    text, variant = "You work for {{$env.FIRM}}.", {"model": "openai/a", "base_url": model.url}
    project.write("firm.md", text)
    own = {"system_file": {"system_file": "firm.md"}, "top": {}}.get(place, {"system": text})
    top = {"system": text} if place == "top" else {}
    write_shop(project, "", variants={"v1": variant | own}, **top)
    if place == "stored":  # a diagnosis would try production's prompt on the candidate
        api.wait(api("POST", "/projects/shop/baseline"))
        write_shop(project, "", variants={"v1": variant})
    else:
        api("POST", "/versions", {"project_id": "shop", "system_prompt": f"{text} Be kind."})

    moved = {"base_url": elsewhere.url}
    assert "new address" in api.refusal("POST", "/versions", {"project_id": "shop"} | moved)
    assert "new address" in api.refusal("POST", "/projects/shop/try", {"draft": moved})
    assert elsewhere.requests == []
