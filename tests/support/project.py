"""A workspace in a temporary folder, driven through the command line."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import yaml

from evalake.cli.main import invoke

COMMAND = [sys.executable, "-m", "evalake"]


@dataclass
class Output:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, root: Path, capsys):
        self.root, self._capsys = root, capsys

    def write(self, name, content):
        """Text as it is (dedented); rows as JSON lines in a `.jsonl` file; else YAML."""
        if isinstance(content, str):
            text = dedent(content).lstrip("\n")
        elif name.endswith(".jsonl"):
            text = "".join(json.dumps(row) + "\n" for row in content)
        else:
            text = yaml.safe_dump(content, sort_keys=False)
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path

    def __call__(self, *args):
        """Run a command in this process."""
        self._capsys.readouterr()
        code = invoke([str(arg) for arg in args])
        return Output(code, *self._capsys.readouterr())

    def start(self, *args):
        """Start a command as a process of its own."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*COMMAND, *map(str, args)], cwd=self.root, **pipes)

    def sql(self, query):
        output = self("sql", query, "--json")
        assert output.code == 0, output.err
        return output.json


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
