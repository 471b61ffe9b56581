"""One 100-row matrix page through Python, HTTP and MCP, timed in turn in one run.

python benchmarks/interfaces.py [--cases 5000] [--variants 10]
"""

import argparse
import asyncio
import json
import re
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from harness import EVALAKE, mock_service, report, timed, write_workload
from mcp import Client, StdioServerParameters

import evalake
from evalake.server.keys import Keys

ROWS = 100
WARM_UPS = 3


async def measure(folder: Path, http: httpx.Client, repeats: int, **view: str) -> None:
    server = StdioServerParameters(command=EVALAKE[0], args=[*EVALAKE[1:], "mcp", str(folder)])
    async with Client(server) as agent:

        async def through_python() -> dict:
            return evalake.matrix("last", limit=ROWS, workspace=folder, **view).to_json()

        async def through_http() -> dict:
            return http.get("/api/v1/eng/matrix", params={"limit": ROWS, **view}).json()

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
        with mock_service() as mock:
            write_workload(folder, mock.url, options.cases, options.variants)
            timed([*EVALAKE, "run", "job.yaml", "--concurrency", 64], folder)
        _, key = Keys(evalake.Workspace(folder)).create("benchmark", "read-only")
        command = [*EVALAKE, "serve", str(folder), "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
                headers = {"Authorization": f"Bearer {key}"}
                with httpx.Client(
                    base_url=url, headers=headers, timeout=60, trust_env=False
                ) as http:
                    for view in ({}, {"baseline": "last:m0", "sort": "delta"}):
                        asyncio.run(measure(folder, http, options.repeats, **view))
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
