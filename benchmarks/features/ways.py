"""The ways to use a feature: one kind for each interface."""

import json
import shlex
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from playwright.sync_api import Locator, Page

import evalake
from benchmarks import dashboard
from benchmarks.features.bench import Bench, settled
from benchmarks.harness import EVALAKE, timed
from evalake.api.jobs import list_jobs

Work = Callable[[], object]
_POLL_S = 0.02


class Way(NamedTuple):
    interface: str
    prepare: Callable[[Bench], Work]
    """Does what must come first, and returns the work to time."""


def cli(command: str, interface: str = "CLI") -> Way:
    def prepare(bench: Bench) -> Work:
        return partial(timed, [*EVALAKE, *bench.fill(shlex.split(command))], bench.folder)

    return Way(interface, prepare)


def dagster(command: str) -> Way:
    return cli(f"pipeline {command}", "Dagster")


def pytest(file: str) -> Way:
    command = [sys.executable, "-m", "pytest", file, "-q", "--tb=no"]
    return Way("pytest", lambda bench: partial(timed, command, bench.folder))


def python(name: str, *args: Any, then: Callable[[Any], object] = id, **options: Any) -> Way:
    """`then` finishes the work of a result that is lazy. Importing the function is not timed."""

    def prepare(bench: Bench) -> Work:
        work = partial(getattr(evalake, name), *bench.fill(args), **bench.fill(options))
        return lambda: then(work(workspace=bench.folder))

    return Way("Python", prepare)


def script(work: Callable[..., object], *args: str) -> Way:
    return Way("Python", lambda bench: partial(work, *bench.fill(args)))


def http(route: str, **data: Any) -> Way:
    """Such as `GET /matrix`. Work that the server only starts is timed to its end."""

    def prepare(bench: Bench) -> Work:
        client, (method, path) = bench.http, bench.fill(route).split()
        sent = {"params" if method == "GET" else "json": bench.fill(data)}

        def work() -> None:
            reply = client.request(method, path, **sent)
            assert reply.is_success, reply.text
            if reply.status_code == 202:
                job = f"/jobs/{reply.json().get('job_id') or reply.json()['id']}"
                while (found := client.get(job).json())["status"] in ("queued", "running"):
                    time.sleep(_POLL_S)
                assert found["status"] == "finished", found

        return work

    return Way("HTTP", prepare)


def mcp(tool: str, **arguments: Any) -> Way:
    def prepare(bench: Bench) -> Work:
        call = partial(bench.call_tool, tool, bench.fill(arguments))

        def work() -> None:
            reply = call()
            assert not reply.is_error and "next" not in json.loads(reply.content[0].text), reply

        return work

    return Way("MCP", prepare)


def page(path: str) -> Way:
    def prepare(bench: Bench) -> Work:
        filled = bench.fill(path)
        bench.load("sql")
        return partial(bench.load, filled)

    return Way("dashboard", prepare)


def click(path: str, *steps: str | tuple[str, str], job: bool = False) -> Way:
    """Press buttons and fill in labelled fields. Only the last press, and its `job`, is timed."""

    def prepare(bench: Bench) -> Work:
        shown = bench.load(bench.fill(path))
        *first, last = steps
        for step in first:
            if isinstance(step, str):
                _button(shown, step).click()
            else:
                field = shown.get_by_role("combobox", name=step[0]).last
                field.fill(step[1])
                field.press("Enter")
            dashboard.settle(shown)
        button = _button(shown, last)
        earlier = len(list_jobs(workspace=bench.folder))

        def work() -> None:
            button.click()
            shown.wait_for_selector("[data-test-script-state=running]")
            settled(shown)
            if job:
                jobs = list_jobs(workspace=bench.folder)
                assert len(jobs) > earlier
                while jobs[0].active:
                    time.sleep(_POLL_S)
                    jobs = list_jobs(limit=1, workspace=bench.folder)
                assert jobs[0].status == "finished", jobs[0]

        return work

    return Way("dashboard", prepare)


def _button(page: Page, label: str) -> Locator:
    button = page.locator("button:visible", has=page.get_by_text(label, exact=True)).first
    button.wait_for(timeout=20_000)
    return button
