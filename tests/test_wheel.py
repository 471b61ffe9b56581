"""The wheel works outside the checkout, with only the dependencies that it declares."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import httpx
import pytest

from tests.github.runner import copy_project

pytestmark = pytest.mark.skipif(
    not os.environ.get("EVALAKE_TEST_INSTALL"),
    reason="installs every dependency: set EVALAKE_TEST_INSTALL=1",
)
FOLDERS = {"src/evalake": "evalake"} | {
    name: f"evalake/{name}" for name in ("storage", "assets", "pipelines", "dashboards")
}


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def test_the_wheel_is_whole_and_runs_the_demo_the_pipeline_and_the_dashboard(project, tmp_path):
    uv = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets UV to its own path
    assert uv, "needs uv"
    source = copy_project(tmp_path / "source")
    wanted = {
        f"{package}/{path.relative_to(source / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for path in (source / folder).rglob("*")
        if path.is_file()
    }

    # By way of the source distribution, so that it is whole too.
    subprocess.run([uv, "build", "-q", "-o", tmp_path / "dist", source], check=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        assert {name for name in packed.namelist() if ".dist-info/" not in name} == wanted

    venv = tmp_path / "venv"
    subprocess.run([uv, "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run([uv, "pip", "install", "-q", "-p", venv, wheel], check=True)
    evalake = venv / "bin" / "evalake"

    assert json.loads(output_of(evalake, "demo", "--json"))["verdict"] == "blocked"
    run = json.loads(output_of(evalake, "pipeline", "run", "support", "--json"))
    assert [(each["cases"], each["errored"]) for each in run["variants"]] == [(20, 0), (20, 0)]

    serve = [evalake, "dashboard", "--port", "0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            url = dashboard.stdout.readline().split()[-1]
            assert "<html" in httpx.get(url, timeout=60, trust_env=False).text
        finally:
            dashboard.terminate()
