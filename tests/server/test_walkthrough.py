import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evalake

MANUAL = Path(__file__).parents[2] / "docs" / "http.md"


@pytest.mark.skipif(not all(map(shutil.which, ["bash", "curl", "jq"])), reason="needs curl and jq")
def test_the_manuals_commands_lead_from_an_empty_folder_to_a_promoted_change(
    project, model, serving
):
    blocks = re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    blocks.remove("evalake serve\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    with serving() as (_, api):
        url = str(api.client.base_url).rstrip("/")
        script, places = re.subn(r"http://127\.0\.0\.1:8700", url, "".join(blocks))
        assert places == 1
        assert api.client.get("/openapi.json").is_success
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
        )

    assert done.returncode == 0, done.stdout + done.stderr
    printed = done.stdout.splitlines()
    assert printed[:4] == ['"owner"', '"support"', '"support:v1"', '"Happy to help."']
    assert "Refunds are possible" in printed[printed.index('"blocked"') + 1]
    assert printed[-3:] == ['"ready"', '"v2 is production."', '"v2"']
    assert [each.variant for each in evalake.list_promotions("support")] == ["v2"]
    assert "ready" in (project.root / "report.md").read_text().lower()
