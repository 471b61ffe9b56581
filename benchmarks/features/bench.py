"""A workspace under test, with the runs and servers that features need."""

import json
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import cycle
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from playwright.sync_api import Page, sync_playwright

import evalake
from benchmarks import dashboard
from benchmarks.features import workloads
from benchmarks.harness import EVALAKE, timed
from benchmarks.interfaces import http_client, mcp_client
from evalake.api.common import open_store
from evalake.records import Run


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
        return settled(page)

    @cached_property
    def _browsing(self) -> tuple[str, Page]:
        url = self._stack.enter_context(dashboard.serving(self.folder))
        chromium = self._stack.enter_context(sync_playwright()).chromium
        page = chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(f"{url}/sql")
        page.wait_for_function("window.evalakeShell")
        return url, settled(page)

    def _runs(self, kind: str) -> list[Run]:
        return [run for run in open_store(self.folder).runs() if run.kind == kind]

    def _made(self, command: str) -> dict[str, Any]:
        return json.loads(timed([*EVALAKE, *command.split(), "--json"], self.folder).output)


def settled(page: Page) -> Page:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    assert not page.query_selector("[data-testid=stException]"), page.url
    return page
