import re

import pytest

from evalake.server.app import MAX_BODY_BYTES, PREFIX
from evalake.server.keys import Keys

# The routes that clients of NinjaEval's API call.
EXPECTED = """
GET /me, GET /projects, GET /projects/x, PUT /projects/x, DELETE /projects/x, POST /versions,
GET /versions/x, GET /versions/x/diff, POST /projects/x/datasets, GET /datasets/x/cases,
POST /datasets/x/cases, PUT /cases/x, DELETE /cases/x, POST /change-tests, GET /change-tests,
GET /change-tests/x, POST /change-tests/x/analyze, POST /rca/x/apply-test-fix,
POST /change-tests/x/promote, GET /change-tests/x/report.md, GET /change-tests/x/export.csv,
GET /change-tests/x/export.json, POST /projects/x/test-change, PUT /projects/x/endpoint-headers,
POST /projects/x/try, POST /projects/x/suggest-cases, GET /probes/x,
GET /projects/x/langfuse/traces, GET /projects/x/langfuse/traces/x/case
"""


@pytest.fixture
def routes(api):
    paths = api.client.get("/openapi.json").json()["paths"]
    return {
        (method.upper(), re.sub(r"\{\w+\}", "x", path.removeprefix(PREFIX)))
        for path, methods in paths.items()
        for method in methods
    }


def test_every_route_refuses_a_missing_or_wrong_key(api, routes):
    assert routes >= {tuple(route.split()) for route in EXPECTED.split(",")}
    api.key = "evk_wrong"
    for method, path in routes:
        assert api.client.request(method, PREFIX + path, content="{").status_code == 401
        assert "API key" in api.refusal(method, path, status=401)


def test_every_write_refuses_a_read_only_key(api, workspace, routes):
    api.key = Keys(workspace).create("viewer", "read-only")[1]
    for method, path in routes:
        assert (api.send(method, path, {}).status_code == 403) == (method != "GET")
    assert api("GET", "/me")["can"] == ["read"]


def test_a_key_is_stored_hashed_and_stops_working_when_revoked(project, api):
    api.key = project("keys", "create", "ci").out.strip()
    assert api("GET", "/me")["role"] == "member"
    stored = b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file())
    assert api.key.encode() not in stored
    assert api.key not in project("keys", "list", "--json").out

    assert project("keys", "revoke", "ci").code == 0
    api.refusal("GET", "/me", status=401)
    assert project("keys", "revoke", "ci").code == 2


def test_a_body_has_a_limit_of_size_and_depth(api):
    def post(content):
        headers = {"Content-Type": "application/json"}
        return api.send("POST", "/projects", content=content, headers=headers)

    assert post(b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert post(iter([b" " * MAX_BODY_BYTES, b"{}"])).status_code == 413
    assert "50 levels" in post('{"id": "a", "gate": ' + '{"a":' * 99 + "1" + "}" * 100).text
    assert post("[" * 100_000).status_code in (400, 422)
    for value in ("NaN", '"\\ud800"'):
        assert post(f'{{"id": "a", "gate": {{"min_score": {value}}}}}').status_code == 422


def test_the_reference_page_lists_every_route_and_names_nothing_outside(api, routes):
    page = api.client.get("/docs").text
    assert page.count('<details class="card">') == len(routes)
    assert not re.search(r"<script|<link|<img|https?://", page)
