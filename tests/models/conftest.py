import os

import pytest

from evalake.models import retries


@pytest.fixture(autouse=True)
def plain_network(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_BASE_URL", "_API_BASE")):
            monkeypatch.delenv(name)


@pytest.fixture
def short_waits(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_WAIT_S", 0.0001)
    monkeypatch.setattr(retries, "FIRST_THROTTLED_WAIT_S", 0.0001)
