"""The manual is true.

A page's `python`, `sql` and `sh` blocks run in order, in its own copy of the demo workspace, with
no key and no network. Of `sh`, that is each `evalake` line, unless it serves, names an address or
holds a placeholder. Fence an example that cannot run there as `py` or `console`: it is still
compiled, or checked for real commands and options.
"""

import json
import re
import shlex
import shutil
import socket
import subprocess
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import jsonschema_rs
import pytest
import yaml
from markdown_it import MarkdownIt

import evalake
from evalake.cli.main import invoke
from evalake.evaluations.load import load_evaluation
from evalake.evaluations.schema import evaluation_schema
from evalake.storage.sql import view_names
from tests.support.commands import REGENERATE, commands, reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = commands()
NOT_RUN = re.compile(
    r"^evalake (dashboard|serve|mcp|pipeline dev|traces langfuse)\b|://|\b[A-Z]+_(ID|HEAD)\b|\$"
)


@cache
def tokens(page):
    blocks = MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def fences(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def pages_with(*languages):
    chosen = [page for page in PAGES if not languages or fences(page, *languages)]
    return pytest.mark.parametrize("page", chosen, ids=[page.name for page in chosen])


def command_lines(text):
    """The words after each `evalake` that starts a command, up to the shell's next operator."""
    start = r"(?:^ *|\$ |\$\(|&& |uv run |-- |Example: )evalake +([^\n]*)"
    for found in re.finditer(start, text.replace("\\\n", " "), re.MULTILINE):
        lexer = shlex.shlex(found[1], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = [*lexer, ";"]
        yield words[: next(i for i, word in enumerate(words) if re.fullmatch("[|&;>)]+", word))]


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(self, address):
        pytest.fail(f"an example tried to reach {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    root = tmp_path_factory.mktemp("demo")
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("EVALAKE_STORE", raising=False)
        assert invoke(["demo", str(root)]) == 0
        evalake.run("support", workspace=root)
    git = ["git", "-C", root, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for line in ("init -q", "add .", "commit -qm demo", "update-ref refs/remotes/origin/main HEAD"):
        subprocess.run([*git, *line.split()], check=True)
    return root


@pytest.fixture
def workspace(project, demo):
    """The demo, whose last run has both variants, and the files that examples name."""
    shutil.copytree(demo, project.root, dirs_exist_ok=True)
    fields = {"id": "a", "input": "Hi", "question": "Hi", "must_say": "Hi", "output": "Hi"}
    project.write("cases.csv", f"{','.join(fields)}\n{','.join(fields.values())}\n")
    for name in ("cases.jsonl", "answers.jsonl", "production.jsonl"):
        project.write(name, [fields])
    project.write("evals/hello.yaml", {"dataset": "../cases.csv", "graders": ["says: Hi"]})
    project.write("graders.py", "def on_policy(output, case, run):\n    return True\n")
    project.write("labels.csv", "id,label\ncancel-delivered,bad\nstatus-pending,good\n")
    said = {"input.value": "Hi", "output.value": "Hello", "openinference.span.kind": "AGENT"}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in said.items()]
    span = {"traceId": "a" * 32, "spanId": "b" * 16, "name": "agent", "attributes": attributes}
    span |= {"startTimeUnixNano": "1700000000000000000", "endTimeUnixNano": "1700000001000000000"}
    project.write(
        "spans.json", json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    )
    return project


@pages_with("python", "sh", "sql")
def test_the_examples_run(page, workspace):
    names = {"__name__": "example"}
    for block in fences(page, "python", "sh", "sql"):
        if block.info == "python":
            # Padded, so that a traceback gives the page's own line.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
        elif block.info == "sql":
            workspace.sql(block.content)
        else:
            for line in block.content.replace("\\\n", " ").splitlines():
                if line.startswith("evalake ") and not NOT_RUN.search(line):
                    output = workspace(*next(command_lines(line)))
                    assert output.code in (0, 1), f"{line}\n{output.err}{output.out}"


@pages_with("py", "json")
def test_the_other_examples_parse(page):
    for block in fences(page, "py"):
        compile(block.content, page, "exec")
    for block in fences(page, "json"):
        json.loads(block.content)


@pages_with("yaml")
def test_the_evaluations_load(page, workspace):
    schema = jsonschema_rs.validator_for(evaluation_schema())
    for block in fences(page, "yaml"):
        shown = yaml.safe_load(block.content)
        if "jobs" in shown:  # a workflow of GitHub's
            continue
        if "endpoint" in shown:
            shown = {"variants": {"bot": shown}}
        schema.validate(shown)
        # A fragment leaves out the dataset, the judge and the variables that it uses.
        variables = dict.fromkeys(re.findall(r"{{(\w+)}}", block.content), "http://127.0.0.1")
        whole = {"judge": "openai/judge", "vars": variables, **shown, "dataset": "cases.csv"}
        load_evaluation(workspace.write("example.yaml", whole))


@pages_with()
def test_commands_and_options_are_real(page):
    code = [t.content for t in tokens(page) if t.type in ("fence", "code_block", "code_inline")]
    for words in (words for text in code for words in command_lines(text)):
        line = " ".join(["evalake", *words])
        named = [c for name, c in COMMANDS.items() if name[: len(words)] == (*words[: len(name)],)]
        assert named or words[0] in ("--help", "--version"), f"No such command: {line}"
        known = {o for c in named for p in c.params for o in (*p.opts, *p.secondary_opts)}
        used = {word.partition("=")[0] for word in words if re.match("--?[a-z]", word)}
        assert used <= known | {"--help", "--version"}, f"No such option: {line}"


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pages_with()
def test_links_lead_somewhere(page):
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens(page)]
    for link in filter(None, links):
        if not re.match("[a-z]+:", link):
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    linked = {str(token.attrs.get("href")).partition("#")[0] for token in tokens(PAGES[0])}

    assert {f"docs/{page.name}" for page in PAGES[1:]} <= linked


def test_the_page_of_the_store_lists_every_view_with_real_columns(demo):
    page = (ROOT / "docs/store.md").read_text(encoding="utf-8")
    listed = dict(re.findall(r"^\| `(\w+)` \|.*\|(.*)\|$", page, re.MULTILINE))

    assert set(listed) == set(view_names())
    for view, text in listed.items():
        columns = evalake.sql(f"describe {view}", workspace=demo)["column_name"]
        assert set(re.findall(r"`(\w+)`", text)) <= set(columns), view


def test_the_page_of_commands_is_current():
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")

    assert page == reference(), f"Run: {REGENERATE}"
