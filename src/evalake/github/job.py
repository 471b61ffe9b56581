"""The job on a GitHub runner: the event that started it, its outputs, summary and log."""

import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from evalake.errors import InputError


@dataclass(frozen=True)
class Job:
    event: dict[str, Any]
    scratch: Path
    """A folder that lasts as long as the job."""

    @classmethod
    def current(cls) -> Self:
        event, scratch = os.environ.get("GITHUB_EVENT_PATH"), os.environ.get("RUNNER_TEMP")
        if not event or not scratch:
            raise InputError("This runs only in a GitHub Actions job. Elsewhere: evalake test FILE")
        return cls(msgspec.json.decode(Path(event).read_bytes()), Path(scratch))

    @property
    def pull_request(self) -> int | None:
        number = self._get("pull_request", "number")
        return int(number) if number else None

    @property
    def title(self) -> str | None:
        return self._get("pull_request", "title")

    @property
    def commit(self) -> str | None:
        return self._get("pull_request", "head", "sha") or os.environ.get("GITHUB_SHA")

    @property
    def branch(self) -> str:
        return os.environ.get("GITHUB_REF_NAME", "")

    @property
    def base_branch(self) -> str:
        """The branch that the change is meant for."""
        ref = self._get("pull_request", "base", "ref") or self._get("merge_group", "base_ref")
        ref = ref or self._get("repository", "default_branch") or self.branch
        return ref.removeprefix("refs/heads/")

    @property
    def url(self) -> str:
        names = ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")
        return "{}/{}/actions/runs/{}".format(*(os.environ.get(name, "") for name in names))

    def fetch_base(self) -> str:
        """The commit that the change starts from. A checkout is shallow, so it may be fetched."""
        header = _git("cat-file", "commit", "HEAD").stdout.partition("\n\n")[0]
        parents = [line[7:] for line in header.splitlines() if line.startswith("parent ")]
        # The event's base can be older than the one that GitHub merged the pull request into.
        merged = self.pull_request and parents[1:] == [self.commit]
        base = parents[0] if merged else self._get("pull_request", "base", "sha")
        base = base or self._get("merge_group", "base_sha")
        if not base and self.branch == self.base_branch:
            base = self._get("before") or "HEAD"
        if base and _git("cat-file", "-e", "--end-of-options", base).returncode == 0:
            return base
        base = base or f"refs/heads/{self.base_branch}"
        shallow = _git("rev-parse", "--is-shallow-repository").stdout.strip() == "true"
        fetched = _git(
            "fetch", "--no-tags", *(["--depth=1"] if shallow else []), "--", "origin", base
        )
        if fetched.returncode:
            raise InputError(
                f"Cannot fetch the base branch: {fetched.stderr.strip()}"
                " Check out with `fetch-depth: 0`, or record a baseline."
            )
        return _git("rev-parse", "FETCH_HEAD").stdout.strip()

    def _get(self, *keys: str) -> str | None:
        value: Any = self.event
        for key in keys:
            value = (value or {}).get(key)
        return str(value) if value else None


def set_outputs(outputs: dict[str, str]) -> None:
    end = secrets.token_hex(16)
    _append("GITHUB_OUTPUT", "".join(f"{k}<<{end}\n{v}\n{end}\n" for k, v in outputs.items()))


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown)


def annotate(level: Literal["warning", "error"], message: str) -> None:
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::{level} title=evalake::{escaped}", file=sys.stderr, flush=True)


@contextmanager
def plain_log() -> Iterator[None]:
    """The runner obeys log lines that start with `::`, and an answer may hold one."""
    token = secrets.token_hex(16)
    # One stream, because the runner keeps no order between the two.
    with redirect_stdout(sys.stderr):
        print(f"::stop-commands::{token}", flush=True)
        try:
            yield
        finally:
            print(f"\n::{token}::", flush=True)


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


def _git(*args: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(["git", *args], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise InputError(f"Cannot run git, to read the base branch: {error.strerror}.") from None
