import json
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

import evalake
from evalake.mcp.server import build_server
from tests.support.service import Service
from tests.support.shop import BAD, GOOD, RULE, shop_model, write_shop

TOOLS = """
whoami list_projects get_project test_change get_change_test diagnose_cases get_report
list_evaluations run_evaluation eval_matrix eval_compare compare_runs score_trend run_reviews
review_result add_dataset_row sql
"""


class Agent:
    """The official client, from ordinary code."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def __call__(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content[0].text
        return json.loads(result.content[0].text)

    def refusal(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error, result.content[0].text
        return result.content[0].text


@contextmanager
def connected(server):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Agent(portal, client)


def over_stdio(project, *options):
    arguments = ["-m", "evalake", "mcp", *options]
    return connected(
        StdioServerParameters(command=sys.executable, args=arguments, cwd=project.root)
    )


def in_process(project, max_tests=10, allow_production=False):
    workspace = evalake.Workspace(project.root)
    return connected(
        build_server(workspace, max_tests=max_tests, allow_production=allow_production)
    )


@pytest.fixture
def model():
    with Service(shop_model) as service:
        yield service


@pytest.fixture
def agent(project, model):
    write_shop(project, model.url)
    with in_process(project) as agent:
        yield agent


def test_an_agent_tests_a_bad_prompt_applies_the_fix_and_is_ready(project, model):
    write_shop(project, model.url)
    assert project("run", "shop", "--save-baseline", "production").code == 0
    project.write("prompt.md", BAD)

    with over_stdio(project) as agent:
        blocked = agent("test_change", wait_s=300)
        assert agent("get_change_test", id=blocked["test_id"]) == blocked
        [regression] = blocked["regressions"]
        diagnosis = regression["diagnosis"]
        assert (blocked["verdict"], regression["case_id"]) == ("blocked", "refund")
        assert diagnosis["cause"] == "prompt_issue"
        assert RULE in diagnosis["evidence"]

        patch = diagnosis["fix"]["patch"].encode()
        subprocess.run(["git", "apply", "-"], input=patch, cwd=project.root, check=True)

        assert agent("test_change", wait_s=300)["verdict"] == "ready"
        assert agent("whoami")["tests_left"] == 8
        assert "refund" in agent("get_report", test_id=blocked["test_id"])["report"]
        again = agent("diagnose_cases", test_id=blocked["test_id"], wait_s=300)
        assert again["diagnoses"] == [{"case_id": "refund"} | diagnosis]
    assert "Be brief." in (project.root / "prompt.md").read_text()
    assert len(evalake.list_promotions()) == 1


def test_it_starts_in_an_empty_folder_with_every_tool_and_none_that_ships(project):
    with over_stdio(project) as agent:
        tools = agent.portal.call(agent.client.list_tools).tools
        assert sorted(tool.name for tool in tools) == sorted(TOOLS.split())
        assert agent("list_projects") == {"projects": [], "total": 0}
        assert agent("sql", query="select count(*) as n from runs")["rows"] == [[0]]
        assert "no argument" in agent.refusal("run_evaluation", save_baseline="production")
    assert list(project.root.iterdir()) == []


def test_what_the_users_code_prints_never_reaches_the_protocol(project):
    project.write(
        "bot.py",
        """
        import os
        print("importing", end="")
        os.write(1, b"straight to the descriptor\\n")
        def reply(message):
            print("answering", flush=True)
            return "ok"
        """,
    )
    dataset = [{"input": "a", "expected": "ok"}]
    project.write("bot.yaml", {"dataset": dataset, "variants": {"v1": {"python": "bot.py:reply"}}})
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    call = {"name": "run_evaluation", "arguments": {"wait_s": 300}}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([sys.executable, "-m", "evalake", "mcp"], **pipes) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline()) if "id" in message else None

        send(id=1, method="initialize", params=hello)
        send(method="notifications/initialized")
        reply = send(id=2, method="tools/call", params=call)
        rest, _ = server.communicate()

    assert json.loads(reply["result"]["content"][0]["text"])["outcome"] == "passed"
    assert rest == ""


def test_a_slow_test_is_pending_and_the_session_has_a_limit(project, model):
    released = threading.Event()
    model.handler = lambda request: released.wait(120) and shop_model(request)
    write_shop(project, model.url)
    with in_process(project, max_tests=1) as agent:
        assert "no stage" in agent.refusal("test_change", stage="smoke")
        pending = agent("test_change", system_prompt=GOOD + "Smile.", wait_s=0)
        assert "limit of 1" in agent.refusal("test_change")
        released.set()

        assert pending["verdict"] == "pending"
        assert (
            agent("get_change_test", test_id=pending["test_id"], wait_s=300)["verdict"] == "ready"
        )


def test_a_production_environment_is_called_only_when_configured(project, model):
    write_shop(project, model.url, environments={"live": {"production": True}})
    with in_process(project) as agent:
        for tool in ("run_evaluation", "test_change"):
            assert "--allow-production" in agent.refusal(tool, environment="live")
    assert model.requests == []
    with in_process(project, allow_production=True) as agent:
        assert agent("run_evaluation", environment="live", wait_s=300)["outcome"] == "passed"


def test_nothing_outside_the_workspace_is_read_or_written(project, model, agent):
    outside = project.root.parent / "outside"
    outside.mkdir()
    (outside / "cases.jsonl").write_text('{"input": "canary"}\n')
    (outside / "other.yaml").write_text("name: canary\ndataset: cases.jsonl\n")
    (project.root / "link").symlink_to(outside)
    (project.root / "linked.yaml").symlink_to(outside / "other.yaml")
    project.write("leaky.yaml", {"dataset": "link/cases.jsonl"})

    said = [
        *(agent.refusal("get_project", project=name) for name in ("linked.yaml", "leaky")),
        agent.refusal("run_evaluation", project=str(outside / "other.yaml")),
        agent.refusal("test_change", project="../outside/other.yaml"),
        agent.refusal("sql", query=f"from read_text('{outside}/cases.jsonl')"),
        agent.refusal("sql", query=f"copy (select 1) to '{outside}/new.csv'"),
        json.dumps([agent("list_evaluations"), agent("list_projects")]),
    ]
    for dataset in ("../outside/new.jsonl", "link/cases.jsonl", ".evalake/new.jsonl", "a\0.jsonl"):
        said.append(agent.refusal("add_dataset_row", dataset=dataset, row={"input": "x"}))

    assert "canary" not in " ".join(said)
    assert sorted(each.name for each in outside.iterdir()) == ["cases.jsonl", "other.yaml"]
    assert (outside / "cases.jsonl").read_text().count("\n") == 1


def test_an_override_cannot_read_a_variable_or_name_an_address(agent, model):
    for change in ({"model": "${HOME}"}, {"params": {"api_base": model.url}}, {"code_sha": "${A}"}):
        agent.refusal("test_change", **change)
    assert (agent("whoami")["tests_left"], model.requests) == (10, [])


def test_stored_runs_are_read_in_pages(project, agent):
    before = evalake.run("shop").run_id
    project.write("prompt.md", BAD)
    after = evalake.run("shop").run_id

    first = agent("eval_matrix", runs=[after], baseline=before, sort="delta", limit=1)
    assert (first["total"], first["next_offset"], first["rows"][0]["case_id"]) == (2, 1, "refund")
    assert ["fail", 0, "regressed"] in first["rows"][0]["cells"]
    assert "next_offset" not in agent("eval_matrix", offset=1)
    [trial] = agent("eval_matrix", run=after, result="refund")["trials"]
    assert trial["transcript"]["output"] == "I do not know."

    assert agent("eval_compare", baseline=before)["regressions"][0]["case_id"] == "refund"
    assert agent("eval_compare", baseline=before, maxRegressions=1)["passed"] is True
    assert agent("compare_runs", before=before, after=after)["passed"] is False
    assert "max_regressions" in agent.refusal("eval_compare", baseline=before, max_regresions=1)
    assert [point["pass_rate"] for point in agent("score_trend")["points"]] == [0.5, 1]

    numbers = agent("sql", query="from range(5)", offset=2, limit=2)
    assert numbers == {"columns": ["range"], "rows": [[2], [3]], "next_offset": 4}
    long = agent("sql", query="select repeat('x', 100000) from range(100)")
    assert len(json.dumps(long)) < 70_000
    assert long["next_offset"] == len(long["rows"])


def test_a_review_is_marked_as_an_agents(agent):
    evalake.run("shop")
    agent("review_result", run="last", result="refund", rating="bad", note="Too short")
    agent("review_result", run="last", result="refund", note=None)

    [review] = agent("run_reviews")["reviews"]
    assert (review["rating"], review["by"], review.get("note")) == ("bad", "agent", None)


def test_rows_are_added_to_a_project_or_a_named_dataset(project, agent):
    assert agent("add_dataset_row", row={"id": "new", "input": "Hi"})["case_id"] == "new"
    assert (
        agent("add_dataset_row", dataset="more", row={"input": "Hi"})["path"]
        == "datasets/more.jsonl"
    )

    shop = agent("get_project")
    assert [case["id"] for case in shop["cases"]] == ["refund", "hello", "new"]
    assert shop["variants"]["v1"]["system"] == GOOD


def test_messages_name_tools_and_arguments_and_no_command_line_option(agent):
    assert agent.refusal("eval_matrix").endswith("Start one with: run_evaluation")
    assert agent.refusal("get_report").endswith("Start one with: test_change")
    assert "--base" not in agent.refusal("test_change", base="main")
    assert "a commit (`base`)" in agent("test_change")["summary"]
    agent("run_evaluation")

    assert agent.refusal("eval_matrix", filter="regressed").endswith("add `baseline`.")
