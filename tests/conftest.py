import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

SHARED_DATA = Path(
    os.environ.get("EVALAKE_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
)

# A shell's background job ignores Ctrl-C, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Without a login, a cloud's library would ask the machine's metadata service for one.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the public reference data: set EVALAKE_TEST_DATA to its folder")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def no_live_keys(monkeypatch):
    """A developer's own keys and store must never be reached from a test."""
    for name in list(os.environ):
        if name.endswith("_API_KEY") or name == "EVALAKE_STORE":
            monkeypatch.delenv(name)


@pytest.fixture
def project(tmp_path, monkeypatch, capsys):
    """An empty workspace, which is also the current folder."""
    from tests.support.project import Project

    root = tmp_path / "project"
    root.mkdir()
    monkeypatch.chdir(root)
    return Project(root, capsys)


@pytest.fixture(autouse=True)
def vault_file(tmp_path, monkeypatch):
    """A developer's own vault is never read or written."""
    path = tmp_path / "config" / "vault.json"
    monkeypatch.setenv("EVALAKE_VAULT", str(path))
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if (path := next(filter(None, map(shutil.which, names)), None)) is None:
        pytest.skip("needs Chromium: no `chromium` on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(autouse=True)
def _own_main_module(monkeypatch):
    """Streamlit's AppTest leaves its script there, which a later process pool would run again."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
