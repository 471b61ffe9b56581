"""Runs the steps of action.yml as GitHub's runner does, against a stand-in for its API."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import yaml

from tests.support.service import Response, Service

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
TOKEN = "ghs_standin0123456789"
BOT = {"login": "github-actions[bot]", "type": "Bot"}


class GitHub(Service):
    """The comments of pull request 7 in acme/shop."""

    def __init__(self):
        super().__init__(self._answer)
        self.comments = []
        self.read_only = False

    def add(self, body, user):
        number = len(self.comments) + 1
        url = f"{self.url}/acme/shop/pull/7#issuecomment-{number}"
        self.comments.append({"id": number, "body": body, "user": user, "html_url": url})
        return self.comments[-1]

    def _answer(self, request):
        url = urlsplit(request.path)
        listing = url.path == "/repos/acme/shop/issues/7/comments"
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return Response({"message": "Bad credentials"}, 401)
        if url.path == "/user" or (self.read_only and request.method != "GET"):
            return Response({"message": "Resource not accessible by integration"}, 403)
        if listing and request.method == "GET":
            query = {key: int(value) for key, [value] in parse_qs(url.query).items()}
            size, page = min(query.get("per_page", 30), 100), query.get("page", 1)
            link = {"Link": f'<{self.url}{url.path}?page={page + 1}>; rel="next"'}
            more = page * size < len(self.comments)
            return Response(
                self.comments[(page - 1) * size : page * size], 200, link if more else {}
            )
        if len(request.json["body"]) > 65_536:
            return Response({"message": "Body is too long (maximum is 65536 characters)"}, 422)
        if listing and request.method == "POST":
            return Response(self.add(request.json["body"], BOT), 201)
        edited = re.fullmatch(r"/repos/acme/shop/issues/comments/(\d+)", url.path)
        if edited and request.method == "PATCH":
            self.comments[int(edited[1]) - 1]["body"] = request.json["body"]
            return self.comments[int(edited[1]) - 1]
        return Response({"message": "Not Found"}, 404)


@dataclass
class Finished:
    code: int
    log: str
    summary: str
    outputs: dict

    @property
    def commands(self):
        """The workflow commands in the log that the runner would obey."""
        obeyed = re.sub(r"(?ms)^::stop-commands::(\w+)$.*?^::\1::$", "", self.log)
        return re.findall(r"(?m)^\s*(::.*)", obeyed)


class Runner:
    """A repository on GitHub. Each job gets a new machine with a shallow checkout of it."""

    def __init__(self, root, github):
        self.root, self.github = root, github
        self.origin = root / "origin"
        self.cache = {}
        self._jobs = 0
        self.origin.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *args, cwd=None):
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *args]
        return subprocess.check_output(command, cwd=cwd or self.origin, text=True).strip()

    def commit(self, files, branch="main"):
        if branch != "main":
            self.git("checkout", "-q", "-B", branch, "main")
        for name, content in files.items():
            path = self.origin / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else yaml.safe_dump(content))
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change")
        self.git("checkout", "-q", "main")

    def pull_request(self, files, inputs=None, **options):
        """Change these files in pull request 7, and run the action on GitHub's merge of it."""
        self.commit(files, "change")
        head, base = self.git("rev-parse", "change"), self.git("rev-parse", "main")
        self.git("checkout", "-q", "-B", "merge", "main")
        self.git("merge", "-q", "--no-ff", "-m", "Merge", "change")
        self.git("checkout", "-q", "main")
        request = {"number": 7, "title": "Ping @everyone", "head": {"sha": head}}
        event = {"pull_request": request | {"base": {"ref": "main", "sha": base}}}
        return self.job("merge", event, inputs, **options)

    def job(self, branch="main", event=None, inputs=None, env=None, action_path=None):
        """With `action_path`, evalake is really installed from there."""
        self._jobs += 1
        home = self.root / f"job-{self._jobs}"
        work, temp = home / "work", home / "temp"
        temp.mkdir(parents=True)
        self.git("clone", "-q", "--depth=1", "-b", branch, self.origin.as_uri(), str(work))
        if action_path is None:
            (temp / "evalake").symlink_to(sys.prefix)
        event = {"repository": {"default_branch": "main"}, **(event or {})}
        (home / "event.json").write_text(json.dumps(event))
        variables = {
            **os.environ,
            "GITHUB_ACTION_PATH": str(action_path or ROOT),
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_RUN_ID": str(self._jobs),
            "GITHUB_SHA": self.git("rev-parse", branch),
            "GITHUB_REF_NAME": "7/merge" if "pull_request" in event else branch,
            "GITHUB_WORKSPACE": str(work),
            "GITHUB_EVENT_PATH": str(home / "event.json"),
            "GITHUB_OUTPUT": str(home / "output"),
            "GITHUB_STEP_SUMMARY": str(home / "summary"),
            "RUNNER_TEMP": str(temp),
            **(env or {}),
        }
        return self._steps({"evaluation": "shop.yaml", **(inputs or {})}, home, variables)

    def _steps(self, inputs, home, variables):
        assert set(inputs) <= set(ACTION["inputs"])
        context = {"github.token": TOKEN}

        def fill(text):
            return re.sub(r"\$\{\{ (\S+) \}\}", lambda match: context.get(match[1], ""), text)

        for name, declared in ACTION["inputs"].items():
            context[f"inputs.{name}"] = inputs.get(name, fill(declared.get("default", "")))
        code, log = 0, ""
        (home / "summary").touch()
        for step in ACTION["runs"]["steps"]:
            tests = re.findall(r"(\S+) == '(\w*)'", step.get("if", ""))
            if code or any(context[name] != value for name, value in tests):
                continue
            if "uses" in step:
                self._use_cache(step["uses"], {k: fill(v) for k, v in step["with"].items()})
                continue
            (home / "output").write_text("")
            done = subprocess.run(
                ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", fill(step["run"])],
                cwd=home / "work" / fill(step["working-directory"]),
                env=variables | {name: fill(value) for name, value in step["env"].items()},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            code, log = done.returncode, log + done.stdout
            written = re.findall(r"(?ms)^(\S+)<<(\w+)\n(.*?)\n\2$", (home / "output").read_text())
            context |= {f"steps.{step['id']}.outputs.{name}": v for name, _, v in written}
        outputs = {name: fill(each["value"]) for name, each in ACTION["outputs"].items()}
        return Finished(code, log, (home / "summary").read_text(), outputs)

    def _use_cache(self, action, given):
        path = Path(given["path"])
        if action.startswith("actions/cache/save@"):
            self.cache.setdefault((given["key"], path.name), path.read_bytes())
            return
        for (key, name), content in self.cache.items():  # the newest wins
            if key.startswith(given["restore-keys"]) and name == path.name:
                path.write_bytes(content)


def copy_project(target):
    """What GitHub downloads for `uses:`, without this checkout's build folders."""
    ignored = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "tests")
    return shutil.copytree(ROOT, target, ignore=ignored)
