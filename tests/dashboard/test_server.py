import socket

import httpx
import pytest
from playwright.sync_api import expect

from evalake.dashboards.server import is_loopback


def test_it_starts_in_an_empty_folder_and_says_what_to_do(project, dashboard, page):
    page.goto(dashboard(project.root))

    expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    expect(page.get_by_text("evalake demo")).to_be_visible()
    assert list(project.root.iterdir()) == []


def test_it_answers_only_to_its_own_name_and_origin(project, dashboard):
    url = dashboard(project.root)

    def get(**headers):
        return httpx.get(url, headers=headers, trust_env=False, timeout=60)

    assert "default-src 'self'" in get().headers["content-security-policy"]
    assert get(host="localhost:9000").status_code == 200
    assert get(host="other.example").status_code == 403
    assert get(origin="http://other.example").status_code == 403


@pytest.mark.parametrize(
    ("host", "loopback"),
    [("127.0.0.1", True), ("::1", True), ("localhost", True), ("0.0.0.0", False), ("", False)],
)
def test_only_loopback_addresses_may_write(host, loopback):
    assert is_loopback(host) is loopback


def test_a_port_in_use_is_named(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        output = project("dashboard", "--port", port)

    assert output.code == 2
    assert f"Cannot listen on 127.0.0.1:{port}" in output.err
