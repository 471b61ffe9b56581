"""Installing and running the peers. Each gets a fresh home folder, and no telemetry."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.harness import Mock, Timing, timed

_OPENAI = "openai[aiohttp]==3.77.0"
_PROMPTFOO = "promptfoo@0.126.0"
_REQUIREMENTS = {
    "pydantic_evals": ["pydantic-evals==2.85.0", _OPENAI, "anthropic[aiohttp]"],
    "deepeval": ["deepeval==4.3.1", _OPENAI],
    "inspect": ["inspect-ai==0.3.299", _OPENAI],
}
TITLES = {
    "pydantic_evals": "pydantic-evals",
    "deepeval": "DeepEval",
    "promptfoo": "promptfoo",
    "inspect": "Inspect",
}
_QUIET = {
    "DO_NOT_TRACK": "1",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    **{
        f"PROMPTFOO_DISABLE_{name}": "1"
        for name in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    },
    # These two make it quicker.
    "PROMPTFOO_DISABLE_DEBUG_LOG": "1",
    "PROMPTFOO_DISABLE_ADAPTIVE_SCHEDULER": "1",
}


class Peers:
    """Each is installed in a folder of its own. A `node` folder beside them is used if there."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.root.mkdir(parents=True, exist_ok=True)
        self._path = os.pathsep.join([str(self.root / "node" / "bin"), os.environ["PATH"]])
        self._promptfoo = self.root / "promptfoo" / "node_modules" / ".bin" / "promptfoo"

    def ready(self, *names: str) -> list[str]:
        """Those that are or can be installed. It says why each of the others is left out."""
        found = []
        for name in names:
            try:
                self._install(name)
                found.append(name)
            except (OSError, subprocess.CalledProcessError) as error:
                print(f"\n{TITLES[name]} is left out, as it cannot be installed: {error}")
        return found

    def run(
        self, name: str, action: str, folder: Path, mock: Mock, width: int, models: Sequence[str]
    ) -> tuple[Timing, int]:
        """Run the workload in `folder`. Also returns how many trials passed."""
        (folder / "home").mkdir(exist_ok=True)
        env = _QUIET | {"HOME": str(folder / "home"), "PATH": self._path, "MOCK_URL": mock.url}
        for prefix, path in (("OPENAI", "/v1"), ("MOCK", "/v1"), ("ANTHROPIC", "")):
            env |= {f"{prefix}_API_KEY": "mock", f"{prefix}_BASE_URL": mock.url + path}
        if name == "promptfoo":
            return self._run_promptfoo(folder, mock, width, models, env)
        if mock.certificate:
            env["SSL_CERT_FILE"] = str(mock.certificate)
        driver = Path(__file__).with_name(f"{name}_job.py")
        timing = timed([self._python(name), driver, action, width, *models], folder, env)
        return timing, int(timing.output.split()[-1])

    def _run_promptfoo(
        self, folder: Path, mock: Mock, width: int, models: Sequence[str], env: dict[str, str]
    ) -> tuple[Timing, int]:
        store = folder / "promptfoo"
        env = env | {
            "PROMPTFOO_CONFIG_DIR": str(store),
            "PROMPTFOO_FAILED_TEST_EXIT_CODE": "1",
            # It reports that telemetry is off. The mock refuses to pass that on.
            "HTTPS_PROXY": mock.url,
            "https_proxy": mock.url,
        }
        rows = map(json.loads, (folder / "cases.jsonl").read_text().splitlines())
        checks = {"contains": "{{expected}}", "not-contains": "FORBIDDEN", "regex": r"Ref \d{6}"}
        service = {"apiBaseUrl": f"{mock.url}/v1"}
        config = {
            "prompts": ["{{question}}"],
            "providers": [{"id": f"openai:chat:{name}", "config": service} for name in models],
            "defaultTest": {"assert": [{"type": k, "value": v} for k, v in checks.items()]},
            "tests": [{"vars": row} for row in rows],
        }
        (folder / "promptfooconfig.json").write_text(json.dumps(config))
        if not store.exists():  # creating its database is not timed
            timed([self._promptfoo, "list", "evals"], folder, env)
        quiet = ["--no-cache", "--no-table", "--no-progress-bar", "--no-share"]
        timing = timed([self._promptfoo, "eval", "-j", width, *quiet], folder, env)
        with closing(sqlite3.connect(store / "promptfoo.db")) as database:
            query = "select sum(success) from eval_results group by eval_id order by max(rowid)"
            return timing, database.execute(query).fetchall()[-1][0]

    def _python(self, name: str) -> Path:
        return self.root / name / "bin" / "python"

    def _install(self, name: str) -> None:
        def call(*command: object) -> None:
            env = os.environ | _QUIET | {"PATH": self._path}
            arguments = list(map(str, command))
            subprocess.run(arguments, check=True, cwd=self.root, env=env, stdout=sys.stderr)

        if name == "promptfoo":
            if not shutil.which("node", path=self._path):
                raise FileNotFoundError("it needs Node.js 26")
            if not self._promptfoo.exists():
                call("npm", "install", "--prefix", name, "--ignore-scripts", _PROMPTFOO)
            call(self._promptfoo, "--version")  # fails, and says why, when Node is too old
            return
        uv, python = os.environ.get("UV", "uv"), self._python(name)
        if not python.exists():
            call(uv, "venv", "-q", "-p", sys.executable, name)
        call(uv, "pip", "install", "-q", "--compile-bytecode", "-p", python, *_REQUIREMENTS[name])
