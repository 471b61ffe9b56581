"""Time a filter, a sort and a cell click in Chromium: 5,000 x 10 in a year of runs, and 50 x 10.

    uv run python -m benchmarks.dashboard [--runs 365] [--repeats 9] [--keep DIR]

Both dashboards are open at once and take turns, so that a busy machine slows them alike.
"""

import argparse
import json
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import takewhile
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from benchmarks.harness import EVALAKE, report
from benchmarks.history import generate_history
from evalake.api.insights import finished_runs

# From the click until the frame in which the new view is on screen.
CLICK = """([link, shown]) => new Promise(done => {
    const started = performance.now();
    document.querySelector(link).click();
    const look = () => document.querySelector(shown)
        ? setTimeout(() => done(performance.now() - started)) : requestAnimationFrame(look);
    look();
})"""


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    command = [*EVALAKE, "dashboard", str(folder), "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = takewhile(lambda line: line != "}\n", server.stdout or ())
            yield json.loads("".join(lines) + "}")["url"]
        finally:
            server.kill()


def settle(page: Page) -> None:
    page.wait_for_selector("[data-test-script-state=notRunning]")
    page.wait_for_function("window.evalakeShell")
    page.wait_for_timeout(300)


def one_round(page: Page, matrix_url: str, number: int) -> dict[str, float]:
    """Each round sorts by another column, and opens the case in another row."""
    page.goto(matrix_url)
    page.wait_for_selector(".grid td a")
    settle(page)
    steps = {
        "sort": (f"th.column:nth-child({number % 10 + 2}) > a", "[data-view='all score']"),
        "filter": (".chips a[href*='filter=regressed']", "[data-view='regressed score']"),
        "cell click": (
            f"tbody tr:nth-child({number % 20 + 1}) td:last-child a",
            ".sides > section + section",
        ),
    }
    taken = {}
    for name, selectors in steps.items():
        taken[name] = page.evaluate(CLICK, selectors)
        settle(page)
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--keep", type=Path, help="Keep the generated stores here, and reuse them.")
    options = parser.parse_args()
    with ExitStack() as stack:
        root = options.keep or Path(stack.enter_context(TemporaryDirectory()))
        urls = {}
        for cases, runs in ((50, 2), (5_000, options.runs)):
            folder = root / f"{cases}x{runs}"
            if not folder.exists():
                folder.mkdir(parents=True)
                generate_history(folder, runs, cases=cases)
            latest, before, *_ = finished_runs(workspace=folder)
            url = stack.enter_context(serving(folder))
            urls[cases] = f"{url}/matrix?run={latest.run_id}&baseline={before.run_id}"
        time.sleep(1)
        chromium = stack.enter_context(sync_playwright()).chromium
        browser = chromium.launch(executable_path=shutil.which("chromium"))
        pages = {n: browser.new_page(viewport={"width": 1440, "height": 900}) for n in urls}
        times: dict[tuple[str, int], list[float]] = defaultdict(list)
        for number in range(options.repeats + 1):
            for cases, page in pages.items():
                for name, ms in one_round(page, urls[cases], number).items():
                    times[name, cases].append(ms)
    for name in ("filter", "sort", "cell click"):
        # The first round pays for imports.
        small, large = (median(times[name, cases][1:]) for cases in urls)
        detail = f"{large:.0f} ms against {small:.0f} ms; at most 1.5 times is the aim"
        report(f"{name}, 5,000 x 10 against 50 x 10", f"{large / small:.2f} times", detail)


if __name__ == "__main__":
    main()
