"""Reading and driving the dashboard's pages."""

import json
import os
import socket
import subprocess
from contextlib import contextmanager
from itertools import takewhile
from urllib.parse import urlsplit

from streamlit.testing.v1 import AppTest

from tests.support.project import COMMAND, wait_until

MARKUP = "<img src=http://outside.invalid/a.png> ![b](http://outside.invalid/b.png)"


@contextmanager
def serving(folder, command=COMMAND, **variables):
    """The address of the folder's dashboard, once it listens."""
    command = [*command, "dashboard", "--port", "0", "--json"]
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


def drawn(name, **params):
    """A page with these parameters in its address, drawn without a browser."""
    app = AppTest.from_function(_script, args=[name], default_timeout=120)
    app.query_params.update(params)
    app.run()
    assert not app.exception, app.exception[0].message
    return app


def _script(name):
    from importlib import import_module

    import_module(f"evalake.dashboards.views.{name}").page()


def html(app):
    return "".join(each.proto.body for each in app.get("html"))


def press(page, name):
    page.get_by_role("button", name=name).click()


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).blur()


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()
