"""One 100-row matrix page through Python, HTTP and MCP, timed in turn in one run.

python -m benchmarks.interfaces [--cases 5000] [--variants 10]
"""

import argparse
import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from mcp import Client, StdioServerParameters

import evalake
from benchmarks.harness import EVALAKE, report
from benchmarks.history import generate_history
from evalake.server.keys import Keys

ROWS = 100
WARM_UPS = 3


def mcp_client(folder: Path) -> Client:
    return Client(
        StdioServerParameters(command=EVALAKE[0], args=[*EVALAKE[1:], "mcp", str(folder)])
    )


@contextmanager
def http_client(folder: Path) -> Iterator[httpx.Client]:
    """Of an `evalake serve` that runs for as long as the block."""
    _, key = Keys(evalake.Workspace(folder)).create("benchmark", "owner")
    command = [*EVALAKE, "serve", str(folder), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
            headers = {"Authorization": f"Bearer {key}"}
            with httpx.Client(
                base_url=f"{url}/api/v1/eng", headers=headers, timeout=600, trust_env=False
            ) as http:
                yield http
        finally:
            server.terminate()


async def measure(folder: Path, http: httpx.Client, repeats: int, **view: str) -> None:
    async with mcp_client(folder) as agent:

        async def through_python() -> dict:
            return evalake.matrix("last", limit=ROWS, workspace=folder, **view).to_json()

        async def through_http() -> dict:
            return http.get("/matrix", params={"limit": ROWS, **view}).json()

        async def through_mcp() -> dict:
            reply = await agent.call_tool("eval_matrix", {"limit": ROWS, **view})
            return json.loads(reply.content[0].text)

        ways = {"Python": through_python, "HTTP": through_http, "MCP": through_mcp}
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(WARM_UPS + repeats):
            pages = []
            for name, way in ways.items():
                started = time.perf_counter()
                page = await way()
                seconds[name].append(time.perf_counter() - started)
                pages.append([row["case_id"] for row in page["rows"]])
            assert len(pages[0]) == ROWS and pages[0] == pages[1] == pages[2]

    medians = {name: median(times[WARM_UPS:]) for name, times in seconds.items()}
    for name, taken in medians.items():
        figure = f"{name}, {'against a baseline' if view else 'plain page'}"
        report(figure, f"{taken * 1000:.1f} ms", f"{taken / medians['Python']:.2f} x Python")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5_000)
    parser.add_argument("--variants", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=30)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        generate_history(folder, 1, cases=options.cases, variants=options.variants)
        with http_client(folder) as http:
            for view in ({}, {"baseline": "last:m0", "sort": "delta"}):
                asyncio.run(measure(folder, http, options.repeats, **view))


if __name__ == "__main__":
    main()
