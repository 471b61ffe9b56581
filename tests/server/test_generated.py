"""Requests generated from the OpenAPI document. Set EVALAKE_FUZZ_EXAMPLES for a longer run."""

import os
import socket

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies as st
from schemathesis.checks import not_a_server_error

import evalake
from evalake.api import jobs
from evalake.api.diagnoses import get_diagnoses
from tests.support.shop import BAD

EXAMPLES = int(os.environ.get("EVALAKE_FUZZ_EXAMPLES", 5))


@pytest.fixture
def known(shop, api, monkeypatch):
    """The ids of things that exist. From here on, nothing can be called at a generated address."""
    test = evalake.change_test("shop", system=BAD)
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise OSError("no connection may be made")

    def finish_unrun(job, files, workspace):
        job.status = "finished"
        files.write(job)

    monkeypatch.setattr(jobs, "_spawn", finish_unrun)
    for owner, name in [
        (socket, "getaddrinfo"),
        (socket.socket, "connect"),
        (socket.socket, "connect_ex"),
    ]:
        monkeypatch.setattr(owner, name, refuse)
    job_id = api("POST", "/projects/shop/try")["id"]
    yield {
        "projects": "shop",
        "datasets": "shop",
        "versions": "shop:v1",
        "cases": "shop:hello",
        "change-tests": test.test_id,
        "rca": get_diagnoses(test.test_id).diagnoses[0].diagnosis_id,
        "probes": job_id,
        "jobs": job_id,
    }
    assert attempts == []


def test_no_generated_request_causes_a_server_error(api, known):
    schema = schemathesis.openapi.from_asgi("/openapi.json", api.client.app)
    statuses = set()

    def exercise(operation):
        cases = st.one_of([operation.as_strategy(mode) for mode in schemathesis.GenerationMode])

        @seed(EXAMPLES)
        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # a request changes the workspace, so none can be replayed
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.integers(0, 3))
        def send(case, invented):
            if invented < 3:  # or nearly every request would end at "not found"
                for name in {"id", "item_id"} & set(case.path_parameters or ()):
                    case.path_parameters[name] = known[operation.path.split("/")[4]]
                if isinstance(case.body, dict) and "project_id" in case.body:
                    case.body["project_id"] = "shop"
            response = case.call(headers={"Authorization": f"Bearer {api.key}"})
            case.validate_response(response, checks=[not_a_server_error])
            statuses.add(response.status_code)

        send()

    for found in schema.get_all_operations():
        exercise(found.ok())

    assert statuses >= {200, 201, 202, 404, 422}
