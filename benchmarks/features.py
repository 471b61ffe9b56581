"""Every feature, through each interface that offers it, timed once on fresh inputs."""

import json
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any

from anyio.from_thread import start_blocking_portal
from playwright.sync_api import Browser, sync_playwright

import evalake
from benchmarks import dashboard, workloads
from benchmarks.harness import EVALAKE, duration, mock_service, row, table, timed
from benchmarks.interfaces import http_client, mcp_client

KINDS = {"short": workloads.short_answers, "long": workloads.long_transcripts}
SLOW = ("Validate", "Run", "Re-grade", "Behaviour", "Export CSV", "Change test")
QUERY = "select variant, grader, avg(score) from grades group by all"

Ways = dict[str, Callable[[], object]]
"""By interface."""


class Interfaces:
    """One workspace, with its servers started and their first page served."""

    def __init__(self, folder: Path, browser: Browser | None, stack: ExitStack) -> None:
        self.folder, self._portal = folder, stack.enter_context(start_blocking_portal())
        self._http = stack.enter_context(http_client(folder))
        self._agent = stack.enter_context(
            self._portal.wrap_async_context_manager(mcp_client(folder))
        )
        self._page = browser and stack.enter_context(browser.new_page())
        self.get("/me")()
        if self._page:
            self._dashboard = stack.enter_context(dashboard.serving(folder))
            self.page("")()

    def cli(self, command: str) -> Callable[[], object]:
        return partial(timed, [*EVALAKE, *shlex.split(command)], self.folder)

    def python(self, name: str, *args: Any, **options: Any) -> Callable[[], Any]:
        return partial(getattr(evalake, name), *args, workspace=self.folder, **options)

    def pytest(self) -> Callable[[], object]:
        command = [sys.executable, "-m", "pytest", "job.yaml", "-q", "--tb=no"]
        return partial(timed, command, self.folder)

    def get(self, path: str, **params: Any) -> Callable[[], Any]:
        return lambda: self._http.get(path, params=params).raise_for_status()

    def job(self, path: str, **body: Any) -> Callable[[], object]:
        """Start work over HTTP, and wait for its end."""

        def work() -> None:
            started = self._http.post(path, json=body).raise_for_status().json()
            ask = self.get(f"/jobs/{started.get('job_id') or started['id']}")
            while (job := ask().json())["status"] in ("queued", "running"):
                time.sleep(0.05)
            assert job["status"] == "finished", job

        return work

    def tool(self, name: str, **arguments: Any) -> Callable[[], object]:
        def call() -> None:
            reply = self._portal.call(self._agent.call_tool, name, arguments)
            assert not reply.is_error and "next" not in json.loads(reply.content[0].text), reply

        return call

    def page(self, path: str) -> Callable[[], object] | None:
        """Load a page in Chromium, until its script has ended."""

        def load() -> None:
            self._page.goto(f"{self._dashboard}/{path}")
            self._page.wait_for_function("window.evalakeShell", timeout=120_000)
            self._page.wait_for_selector("[data-test-script-state=notRunning]", timeout=120_000)
            assert not self._page.query_selector("[data-testid=stException]"), path

        return load if self._page else None


def _features(use: Interfaces) -> Iterator[tuple[str, Ways]]:
    """In the order in which each leaves what the next needs."""
    cli, python, get, tool, page = use.cli, use.python, use.get, use.tool, use.page
    wait = {"wait_s": 3_600}
    yield "Validate", {"CLI": cli("validate job.yaml"), "Python": python("dry_run", "job")}
    yield (
        "Run",
        {
            "CLI": cli("run job"),
            "Python": python("run", "job"),
            "Dagster": cli("pipeline run job"),
            "MCP": tool("run_evaluation", **wait),
            "pytest": use.pytest(),
        },
    )
    yield "Re-grade", {"CLI": cli("regrade last"), "Python": python("regrade", "last")}

    run = python("get_run", "last")().run_id
    old, new = f"{run}:m0", f"{run}:m1"
    matrix = python("matrix", run, baseline=old, limit=100)
    yield (
        "Matrix page",
        {
            "CLI": cli(f"matrix {run} --baseline {old} --limit 100"),
            "Python": lambda: matrix().to_json(),
            "dashboard": page(f"matrix?run={run}&baseline={old}"),
            "HTTP": get("/matrix", run=run, baseline=old),
            "MCP": tool("eval_matrix", runs=run, baseline=old),
        },
    )
    yield (
        "Compare",
        {
            "CLI": cli(f"compare {new} --baseline {old}"),
            "Python": python("compare", new, old),
            "MCP": tool("eval_compare", run=new, baseline=old),
        },
    )
    yield (
        "Behaviour",
        {
            "CLI": cli(f"behaviour {new} --baseline {old}"),
            "Python": python("behaviour", new, old),
        },
    )
    yield (
        "Open a case",
        {
            "CLI": cli(f"show {run} c9"),
            "Python": python("get_result", run, "c19"),
            "dashboard": page(f"case?run={run}&case=c29"),
            "MCP": tool("eval_matrix", runs=run, result="c39"),
        },
    )
    yield (
        "Review",
        {
            "CLI": cli(f"review {new} c9 --bad"),
            "Python": python("review", new, "c19", rating="bad"),
            "dashboard": page(f"run?run={run}"),
            "MCP": tool("review_result", run=new, result="c29", rating="bad"),
        },
    )
    yield "Calibrate", {"CLI": cli(f"calibrate {run}"), "Python": python("calibrate", run)}
    yield (
        "Trend",
        {
            "CLI": cli("history job"),
            "Python": python("score_trend", "job"),
            "dashboard": page(""),
            "MCP": tool("score_trend"),
        },
    )
    yield (
        "SQL",
        {
            "CLI": cli(f"sql '{QUERY}'"),
            "Python": python("sql", QUERY),
            "dashboard": page(f"sql?query={QUERY}"),
            "MCP": tool("sql", query=QUERY),
        },
    )
    yield "Export HTML", {"CLI": cli(f"export {run} out.html")}
    yield "Export JUnit", {"CLI": cli(f"export {run} out.xml")}
    yield (
        "Export CSV",
        {
            "CLI": cli(f"export {run} out.csv"),
            "Python": python("export_run", run, use.folder / "out.csv"),
        },
    )

    yield (
        "Change test",
        {
            "CLI": cli("test job --candidate m1"),
            "Python": python("change_test", "job", candidate="m1"),
            "HTTP": use.job("/change-tests", project_id="job", version_id="job:m1"),
            "MCP": tool("test_change", candidate="m1", **wait),
        },
    )
    test = python("get_change_test", "last")().test_id
    yield (
        "Its report",
        {
            "CLI": cli(f"report {test} --export report.md"),
            "Python": python("change_test_report", test),
            "dashboard": page(f"test?test={test}"),
            "HTTP": get(f"/change-tests/{test}/report.md"),
            "MCP": tool("get_report", test_id=test),
        },
    )
    yield (
        "Diagnose a case",
        {
            "CLI": cli(f"diagnose {test} --case c9"),
            "Python": python("diagnose", test, case_ids=["c19"]),
            "HTTP": use.job(f"/change-tests/{test}/analyze", item_ids=["c29"]),
            "MCP": tool("diagnose_cases", test_id=test, case_ids=["c39"], **wait),
        },
    )
    yield "Promote", {"CLI": cli(f"promote {test} --reason benchmark")}
    yield "Night", {"Dagster": cli("pipeline run job --night")}


def features(scratch: Path, cases: int, full: bool) -> None:
    """Unless `full`, the largest workload gets the `SLOW` features through one interface."""
    columns: dict[str, dict[tuple[str, str], str]] = {}
    with mock_service() as mock, sync_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium) if chromium else None
        if not browser:
            print("\nThe dashboard is left out: chromium is not installed.")
        for size, (kind, write) in product(((50, 2), (cases, 10)), KINDS.items()):
            folder = scratch.resolve() / str(len(columns))
            write(folder, mock.url, *size)
            brief = not full and (size[1], kind) == (10, "long")
            with ExitStack() as stack:
                taken = dict(_time_all(Interfaces(folder, browser, stack), brief))
            columns[f"{size[0]:,} x {size[1]}, {kind}"] = taken
    table("Feature", "Interface", *columns)
    for names in next(iter(columns.values())):
        row(*names, *(taken.get(names, "-") for taken in columns.values()))


def _time_all(use: Interfaces, brief: bool) -> Iterator[tuple[tuple[str, str], str]]:
    for feature, ways in _features(use):
        for interface, work in islice(ways.items(), 1 if brief and feature in SLOW else None):
            if work:
                started = time.perf_counter()
                work()
                taken = duration(time.perf_counter() - started)
                print(f"{feature}, {interface}: {taken}", file=sys.stderr)
                yield (feature, interface), taken
