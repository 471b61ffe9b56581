import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.project import COMMAND, wait_until

PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if path is None:
        pytest.skip("needs Chromium: no `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A laptop's window. The test fails if it asks any other machine for anything."""
    # Without the server's content policy, so that it is the pages themselves that are tested.
    window = browser.new_context(viewport={"width": 1440, "height": 900}, bypass_csp=True)
    window.set_default_timeout(PATIENCE_MS)
    outside = []

    def refuse(route):
        outside.append(route.request.url)
        route.abort()

    window.route(lambda url: urlsplit(url).hostname != "127.0.0.1", refuse)
    yield window.new_page()
    window.close()
    assert outside == []


@pytest.fixture
def dashboard():
    """`dashboard(folder)` serves a workspace until the test ends, and returns the address."""
    with ExitStack() as stack:
        yield lambda folder, **variables: stack.enter_context(_serving(folder, variables))


@contextmanager
def _serving(folder, variables):
    command = [*COMMAND, "dashboard", "--port", "0", "--json"]
    options = {"cwd": folder, "env": os.environ | variables, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **options) as server:
        try:
            lines = takewhile(lambda line: line != "}\n", server.stdout)
            url = json.loads("".join(lines) + "}")["url"]
            wait_until(lambda: _listens(urlsplit(url).port))
            yield url
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
