"""Dagster's UI and daemon for a workspace, kept in step with its files."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from http.client import HTTPConnection

import dagster as dg

from evalake.api.listening import listen
from evalake.evaluations.outline import Outline
from evalake.evaluations.workspace import Workspace
from evalake.pipelines.home import dagster_home, open_instance
from evalake.pipelines.workspace import definitions, outlines

HOST = "127.0.0.1"
LOOK_EVERY_S = 3


@dg.definitions
def evalake() -> dg.Definitions:
    """What the code server loads. It starts in the workspace."""
    return dg.Definitions.merge(definitions("."), dg.Definitions(executor=dg.in_process_executor))


def serve(workspace: Workspace, port: int, on_load: Callable[[list[Outline]], None]) -> int:
    """Run until Ctrl-C or a termination signal, and return Dagster's exit code."""
    listen(HOST, port).close()
    open_instance(workspace).dispose()
    loaded = current = [outline for _, outline in outlines(workspace)]
    on_load(loaded)
    # It would advise `dg dev`, which needs a project of its own kind.
    command = [sys.executable, "-P", "-W", "ignore:Function `dev_command`", "-m", "dagster", "dev"]
    command += ["--host", HOST, "--port", str(port)]
    command += ["--module-name", __name__, "--log-level", "warning"]
    environment = os.environ | {
        "DAGSTER_HOME": str(dagster_home(workspace)),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "EVALAKE_STORE": str(workspace.store_path),
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with subprocess.Popen(
        command, cwd=workspace.root, env=environment, stdout=sys.stderr
    ) as dagster:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return dagster.wait(LOOK_EVERY_S)
                before, current = current, [outline for _, outline in outlines(workspace)]
                # Not while the files are still changing: loading takes seconds.
                if before == current != loaded and _reload(port):
                    loaded = current
                    on_load(loaded)
        except KeyboardInterrupt:
            return 0
        finally:
            dagster.terminate()
            dagster.wait()


def _reload(port: int) -> bool:
    """New files, changed schedules and stale assets show only once the definitions load again."""
    query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    with suppress(OSError), closing(HTTPConnection(HOST, port, timeout=120)) as connection:
        connection.request("POST", "/graphql", query, {"content-type": "application/json"})
        return connection.getresponse().status == 200
    return False
