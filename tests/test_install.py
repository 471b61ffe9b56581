"""An installed evalake works outside the checkout, with only its declared dependencies."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from evalake.dashboards.app import PAGES
from tests.github.runner import copy_project
from tests.support.pages import serving

pytestmark = pytest.mark.skipif(
    not os.environ.get("EVALAKE_TEST_INSTALL"),
    reason="installs every dependency: set EVALAKE_TEST_INSTALL=1",
)
# Where each folder of the source lands in the installed package.
FOLDERS = {"src/evalake": ""} | {
    name: f"{name}/" for name in ("storage", "assets", "pipelines", "dashboards")
}
UV = os.environ.get("UV", "uv")  # `uv run` sets UV to its own path


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    return done.stdout


def as_wheel(source):
    # By way of the source distribution, so that it is whole too.
    subprocess.run([UV, "build", "-q", "-o", source.parent / "dist", source], check=True)
    [wheel] = (source.parent / "dist").glob("*.whl")
    return wheel


def as_git_url(source):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add evalake"]):
        subprocess.run([*git, *command], cwd=source, check=True)
    return f"git+{source.as_uri()}"


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("packed", [as_wheel, as_git_url])
def test_it_is_whole_and_runs_the_demo_the_pipeline_and_the_dashboard(
    project, tmp_path, browser, packed
):
    source, venv = copy_project(tmp_path / "source"), tmp_path / "venv"
    wanted = {
        f"{package}{name}"
        for folder, package in FOLDERS.items()
        for name in files_in(source / folder)
    }
    subprocess.run([UV, "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run([UV, "pip", "install", "-q", "-p", venv, packed(source)], check=True)
    shutil.rmtree(source)
    [installed], evalake = venv.glob("lib/*/site-packages/evalake"), venv / "bin" / "evalake"

    assert {name for name in files_in(installed) if "__pycache__" not in name} == wanted
    assert json.loads(output_of(evalake, "demo", "--json"))["verdict"] == "blocked"
    run = json.loads(output_of(evalake, "pipeline", "run", "support", "--json"))
    assert [(each["cases"], each["errored"]) for each in run["variants"]] == [(20, 0), (20, 0)]
    with serving(project.root, [evalake]) as url, browser.new_context() as window:
        window.set_default_timeout(120_000)
        page = window.new_page()
        for name in PAGES:
            page.goto(url if name == "overview" else f"{url}/{name}")
            page.wait_for_selector('[data-test-script-state="notRunning"] .ev h1')
            assert page.get_by_role("alert").all_inner_texts() == [], name
