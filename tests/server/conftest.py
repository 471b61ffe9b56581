import os
import re
import subprocess
import time
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient

from evalake import Workspace
from evalake.api.jobs import cancel_job, list_jobs, wait_for_job
from evalake.server.app import PREFIX, build_app
from evalake.server.keys import Keys
from tests.support.project import COMMAND, wait_until
from tests.support.service import Service
from tests.support.shop import shop_model, write_shop


class Api:
    """Calls a route, checks its status, and gives its JSON."""

    def __init__(self, client, key):
        self.client, self.key = client, key

    def send(self, method, path, body=None, **more):
        headers = {"Authorization": f"Bearer {self.key}"} | more.pop("headers", {})
        return self.client.request(method, PREFIX + path, json=body, headers=headers, **more)

    def __call__(self, method, path, body=None):
        response = self.send(method, path, body)
        assert response.is_success, response.text
        return response.json()

    def refusal(self, method, path, body=None, status=422):
        response = self.send(method, path, body)
        assert response.status_code == status, response.text
        return response.json()["detail"]

    def wait(self, started):
        """The test or job, once it has ended."""
        is_test = "test_id" in started
        path = f"/change-tests/{started['test_id']}" if is_test else f"/probes/{started['id']}"

        def has_ended():
            progress = self("GET", path)["progress"]
            return progress["done"] == progress["total"]

        wait_until(lambda: has_ended() or time.sleep(0.2))
        return self("GET", path)


@pytest.fixture
def workspace(project, monkeypatch):
    for name in [name for name in os.environ if name.startswith("LANGFUSE_")]:
        monkeypatch.delenv(name)
    found = Workspace(project.root)
    yield found
    for job in list_jobs(workspace=found):
        wait_for_job(cancel_job(job.job_id, workspace=found).job_id, 60, workspace=found)


@pytest.fixture
def model(monkeypatch):
    with Service(shop_model) as service:
        monkeypatch.setenv("OPENAI_BASE_URL", service.url)
        yield service


@pytest.fixture
def api(workspace):
    return Api(TestClient(build_app(workspace)), Keys(workspace).create("test", "owner")[1])


@pytest.fixture
def shop(project, model):
    write_shop(project, model.url)


@pytest.fixture
def serving(workspace):
    """Starts `evalake serve` on a free port, and gives its process and a client."""

    @contextmanager
    def serve(key=None):
        command = [*COMMAND, "serve", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
                with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                    yield process, Api(client, key)
            finally:
                process.terminate()

    return serve
