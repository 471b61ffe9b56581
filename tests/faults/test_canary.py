"""Secrets go in by every door, a service echoes them all, and none may be found anywhere."""

import base64
import gzip
import json
import re

import polars as pl
import pytest
import streamlit as st
from anyio.from_thread import start_blocking_portal
from fastapi.testclient import TestClient
from mcp import Client

import evalake
from evalake.api.jobs import start_job, wait_for_job
from evalake.dashboards import context
from evalake.mcp.server import build_server
from evalake.parsing import secrets, vault
from evalake.server.app import PREFIX, build_app
from evalake.server.keys import Keys
from tests.faults.shop import RULE, TOOL
from tests.support.pages import drawn
from tests.support.service import Service, error_reply, openai_reply

DOORS = ["key", "header", "query", "password", "env", "path", "vault", "judge", "code"]
CANARY = {door: f"c4nary{door}7f3e9b1d" for door in DOORS}
# As they would look inside a Basic header.
ENCODED = base64.b64encode(f"me:{CANARY['password']}".encode()).decode()


def echo(request):
    said = f"{request.path} {' '.join(request.headers.values())}"
    asked = request.json
    if asked.get("model") == "judge":
        return openai_reply({"reasoning": said, "score": 1})
    if b"Refuse" in request.body:
        return error_reply(400, said)
    if "messages" not in asked:
        return {"reply": f"A refund. {said}", "tool_calls": [{"name": "get", "result": said}]}
    if asked["messages"][-1]["role"] != "tool":
        return openai_reply(tool_calls=[("get_order", {said: said})], model=said)
    offer = "A refund" if RULE in asked["messages"][0]["content"] else "Nothing"
    return openai_reply(f"{offer}. {said}")


@pytest.fixture
def service(project, tmp_path, monkeypatch):
    monkeypatch.setenv("EVALAKE_VAULT", str(tmp_path / "vault.json"))
    for name, door in {"SHOP": "env", "STEP": "path", "JUDGE": "judge", "BOT_KEY": "code"}.items():
        monkeypatch.setenv(name, CANARY[door])
    with Service(echo) as service:
        ticket = vault.new_ticket()
        vault.save({ticket: (service.url, CANARY["vault"])})
        model = {"model": "openai/local", "base_url": service.url, "tools": [TOOL]}
        model |= {
            "price": {"input": 1},
            "api_key": CANARY["key"],
            "headers": {"X-Shop": "${SHOP}", "X-Token": ticket},
        }
        with_user = service.url.replace("//", f"//me:{CANARY['password']}@")
        endpoint = {
            "url": f"{with_user}/${{STEP}}/chat?token={CANARY['query']}",
            "headers": {"X-Team": CANARY["header"]},
        }
        cases = [{"id": "late", "input": "Late!"}, {"id": "refused", "input": "Refuse this."}]
        project.write(
            "bot.py",
            """
            import os

            def reply(text):
                if "Refuse" in text:
                    raise ValueError(os.environ["BOT_KEY"])
                return "A refund. " + os.environ["BOT_KEY"]
            """,
        )
        project.write(
            "shop.yaml",
            {
                "dataset": [case | {"tool_results": {"get_order": "late"}} for case in cases],
                "variants": {
                    "old": model | {"system": f"Be brief.\n{RULE}"},
                    "new": model | {"system": "Be brief."},
                    "app": {"endpoint": endpoint},
                    "code": {"python": "bot.py:reply"},
                },
                "production": "old",
                "judge": {
                    "model": "openai/judge",
                    "base_url": service.url,
                    "api_key": "${JUDGE}",
                    "price": {"input": 1},
                },
                "graders": ["says: refund", {"type": "llm-judge", "criteria": "Polite."}],
            },
        )
        yield service


def forget():
    """As a new process would: it cannot mask what an earlier one should not have stored."""
    secrets._secrets.clear()


def through_commands(project):
    for command in [
        "run shop --variant old --save-baseline production",
        "run shop --variant app --save-baseline deployed",
        "test shop --candidate new --export out/test.html",
        "run shop --variant old --concurrency 1 --max-cost 0.000025",
        "pipeline run shop",
        "regrade last",
        *(f"try shop Hello --variant {name}" for name in ("old", "app", "code")),
        "try shop Refuse --variant app",
        *(f"export last out/run.{suffix}" for suffix in ("html", "json", "xml", "csv", "md")),
        *(f"report last --export out/test.{suffix}" for suffix in ("json", "xml", "csv", "md")),
        "matrix last --export out/matrix.html",
        *(f"export-baseline {name} out/{name}.gz" for name in ("production", "deployed")),
        *(f"show last {case} --json" for case in ("late", "refused")),
        "diff shop old app --json",
        "list --json",
        "validate shop --json",
    ]:
        forget()
        output = project(*command.split())
        assert output.code != 2, output.err
        yield command, output.out + output.err
    job = wait_for_job(start_job("run", file="shop").job_id, 300)
    assert job.status == "finished", job.error


def through_http(workspace):
    key = Keys(workspace).create("test", "owner")[1]
    client = TestClient(build_app(workspace), headers={"Authorization": f"Bearer {key}"})
    test = f"change-tests/{evalake.get_change_test().test_id}"
    for path in [
        "projects", "projects/shop", "versions/shop:old", "versions/shop:app",
        "versions/shop:app/diff", "matrix?runs=last", test, f"{test}/report.md",
        f"{test}/export.json",
    ]:  # fmt: skip
        forget()
        reply = client.get(f"{PREFIX}/{path}")
        assert reply.is_success, (path, reply.text)
        yield path, reply.text


def through_mcp(workspace):
    server = build_server(workspace, max_tests=1, allow_production=False)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(server)) as c:
        for tool, arguments in {
            "list_projects": {},
            "get_project": {},
            "get_change_test": {"test_id": "last"},
            "get_report": {"format": "json"},
            "eval_matrix": {},
            "sql": {"query": "from variants"},
        }.items():
            forget()
            result = portal.call(c.call_tool, tool, arguments)
            assert not result.is_error, result.content
            yield tool, result.content[0].text


def through_pages(workspace):
    st.cache_resource.clear()
    context.configure(workspace, read_only=True)
    for name, params in [
        *((name, {}) for name in ("overview", "matrix", "run", "test", "setup")),
        *(("case", {"case": case, "variant": "app"}) for case in ("late", "refused")),
        *(("evaluations", {"tab": tab}) for tab in ("variants", "runs", "graders", "file")),
    ]:
        forget()
        app = drawn(name, **params)
        yield f"{name} {params}", "".join(str(getattr(each, "proto", "")) for each in app.main)


def through_files(root):
    for path in root.rglob("*"):
        if path.suffix == ".parquet":
            yield path, json.dumps(pl.read_parquet(path).to_dicts(), default=str)
        elif path.is_file() and path.name != "shop.yaml":
            content = path.read_bytes()
            yield path, repr(gzip.decompress(content) if path.suffix == ".gz" else content)


def test_no_secret_is_found_anywhere(project, service):
    workspace = evalake.Workspace(project.root)

    texts = dict(through_commands(project))
    for source in (through_http, through_mcp, through_pages):
        texts |= source(workspace)
    texts |= through_files(project.root)

    sent = "".join(f"{request.path} {request.headers}" for request in service.requests)
    assert {door for door in DOORS if CANARY[door] not in sent} == {"password", "code"}
    assert ENCODED in sent
    assert "[redacted" in texts["show last late --json"]
    assert {"jobs", "dagster", "runs", "diagnoses"} <= {*re.findall(r"\w+", str([*texts]))}
    found = {place: {*re.findall(f"c4nary[a-z]+|{ENCODED}", text)} for place, text in texts.items()}
    leaks = [f"{place}: {leaked}" for place, leaked in found.items() if leaked]
    assert not leaks, "\n".join(leaks)
