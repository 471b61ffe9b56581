"""The ways to use a feature: one kind for each interface."""

import json
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from anyio.from_thread import start_blocking_portal
from playwright.sync_api import Locator, Page, sync_playwright

import evalake
from benchmarks import dashboard
from benchmarks.features import workloads
from benchmarks.harness import EVALAKE, timed
from benchmarks.interfaces import http_client, mcp_client
from evalake.api.common import open_store
from evalake.api.jobs import list_jobs
from evalake.records import Run

Work = Callable[[], object]
_POLL_S = 0.02


class Bench:
    """One workspace. What a feature needs first, such as a run or a server, is made on demand.

    Each attribute can be named in a way's arguments, as in `show {run} {case}`.
    """

    def __init__(self, folder: Path, mock: str, stack: ExitStack) -> None:
        self.folder, self.mock, self._stack = folder, mock, stack
        self._failing = cycle(f"c{tens}9".replace("c0", "c") for tens in range(5))
        self._named = 0

    def fill(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.fill(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self.fill(each) for each in value]
        return value.format_map(self) if isinstance(value, str) else value

    def __getitem__(self, name: str) -> object:
        return getattr(self, name)

    @property
    def case(self) -> str:
        """A failing case, and another each time, so that no way finds another's work done."""
        return next(self._failing)

    @property
    def fresh(self) -> str:
        """A name that nothing has yet."""
        self._named += 1
        return f"fresh{self._named}"

    @cached_property
    def run(self) -> str:
        whole = [run for run in self._runs("run") if len(run.variants) > 1]
        return whole[0].run_id if whole else self._made("run job")["run_id"]

    @property
    def old(self) -> str:
        return f"{self.run}:m0"

    @property
    def new(self) -> str:
        return f"{self.run}:m1"

    @cached_property
    def other_run(self) -> str:
        found = self._runs("regrade")
        return found[0].run_id if found else self._made(f"regrade {self.run}")["run_id"]

    @cached_property
    def test(self) -> str:
        tests = evalake.list_change_tests(workspace=self.folder)
        return tests["test_id"][-1] if len(tests) else self.new_test

    @property
    def new_test(self) -> str:
        """Of the production of now, as a promotion needs."""
        return self._made("test job --no-diagnose --candidate m1")["test_id"]

    @cached_property
    def baseline(self) -> str:
        evalake.save_baseline("kept", self.old, workspace=self.folder)
        return "kept"

    @cached_property
    def baseline_file(self) -> Path:
        self._made(f"export-baseline {self.baseline} kept.gz")
        return self.folder / "kept.gz"

    @cached_property
    def nightly(self) -> str:
        """An evaluation that has had a night."""
        if not len(evalake.list_nights(workspace=self.folder)):
            timed([*EVALAKE, "pipeline", "run", "job", "--night"], self.folder)
        return "job"

    @cached_property
    def inline(self) -> str:
        return workloads.write_inline(self.folder)

    @cached_property
    def traces(self) -> Path:
        return workloads.write_traces(self.folder)

    @cached_property
    def transcripts(self) -> Path:
        return workloads.write_transcripts(self.folder)

    @cached_property
    def http(self) -> Any:
        client = self._stack.enter_context(http_client(self.folder))
        client.get("/me").raise_for_status()
        return client

    @cached_property
    def call_tool(self) -> Callable[[str, dict[str, Any]], Any]:
        portal = self._stack.enter_context(start_blocking_portal())
        client = portal.wrap_async_context_manager(mcp_client(self.folder))
        return partial(portal.call, self._stack.enter_context(client).call_tool)

    def load(self, path: str) -> Page:
        """A page of the dashboard, in Chromium, once its script has ended."""
        url, page = self._browsing
        page.goto(f"{url}/{path}")
        page.wait_for_function("window.evalakeShell")
        return _settled(page)

    @cached_property
    def _browsing(self) -> tuple[str, Page]:
        url = self._stack.enter_context(dashboard.serving(self.folder))
        chromium = self._stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{url}/sql")
        page.wait_for_function("window.evalakeShell")
        return url, _settled(page)

    def _runs(self, kind: str) -> list[Run]:
        return [run for run in open_store(self.folder).runs() if run.kind == kind]

    def _made(self, command: str) -> dict[str, Any]:
        return json.loads(timed([*EVALAKE, *command.split(), "--json"], self.folder).output)


class Way(NamedTuple):
    interface: str
    name: str
    """The command, function, route, tool or page."""
    prepare: Callable[[Bench], Work]
    """Does what must come first, and returns the work to time."""


def cli(command: str, interface: str = "CLI") -> Way:
    def prepare(bench: Bench) -> Work:
        return partial(timed, [*EVALAKE, *bench.fill(shlex.split(command))], bench.folder)

    return Way(interface, command, prepare)


def dagster(command: str) -> Way:
    return cli(f"pipeline {command}", "Dagster")


def pytest(file: str) -> Way:
    command = [sys.executable, "-m", "pytest", file, "-q", "--tb=no"]
    return Way("pytest", file, lambda bench: partial(timed, command, bench.folder))


def python(name: str, *args: Any, then: Callable[[Any], object] = id, **options: Any) -> Way:
    """`then` finishes the work of a result that is lazy. Importing the function is not timed."""

    def prepare(bench: Bench) -> Work:
        work = partial(getattr(evalake, name), *bench.fill(args), **bench.fill(options))
        return lambda: then(work(workspace=bench.folder))

    return Way("Python", name, prepare)


def script(name: str, work: Callable[..., object], *args: str) -> Way:
    return Way("Python", name, lambda bench: partial(work, *bench.fill(args)))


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

    return Way("HTTP", route, prepare)


def mcp(tool: str, **arguments: Any) -> Way:
    def prepare(bench: Bench) -> Work:
        call = partial(bench.call_tool, tool, bench.fill(arguments))

        def work() -> None:
            reply = call()
            assert not reply.is_error and "next" not in json.loads(reply.content[0].text), reply

        return work

    return Way("MCP", tool, prepare)


def page(path: str) -> Way:
    def prepare(bench: Bench) -> Work:
        filled = bench.fill(path)
        bench.load("sql")
        return partial(bench.load, filled)

    return Way("dashboard", path, prepare)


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
            _settled(shown)
            if job:
                jobs = list_jobs(workspace=bench.folder)
                assert len(jobs) > earlier
                while jobs[0].active:
                    time.sleep(_POLL_S)
                    jobs = list_jobs(limit=1, workspace=bench.folder)
                assert jobs[0].status == "finished", jobs[0]

        return work

    return Way("dashboard", path, prepare)


def _button(page: Page, label: str) -> Locator:
    button = page.locator("button:visible", has=page.get_by_text(label, exact=True)).first
    button.wait_for(timeout=20_000)
    return button


def _settled(page: Page) -> Page:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    assert not page.query_selector("[data-testid=stException]"), page.url
    return page
