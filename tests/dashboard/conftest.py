from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest
import streamlit as st
from playwright.sync_api import expect

from evalake.dashboards import context
from evalake.evaluations.workspace import Workspace
from tests.support.pages import drawn, serving

PATIENCE_MS = 90_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture
def view(project):
    st.cache_resource.clear()

    def draw(name, read_only=False, **params):
        context.configure(Workspace(project.root), read_only=read_only)
        return drawn(name, **params)

    return draw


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
        yield lambda folder, **variables: stack.enter_context(serving(folder, **variables))
