import asyncio
import json
import subprocess
import sys

import polars as pl
import pytest

import evalake
from tests.support.service import Service, error_reply, openai_reply


def test_a_run_is_graded_stored_and_queryable(project, evaluation, model):
    evaluation(variants=("v1", "v2"))
    model.handler = lambda r: openai_reply(
        "no" if (r.json["model"], r.prompt) == ("v2", "q3.") else r.prompt
    )

    output = project("run", "e.yaml", "--json")

    assert output.code == 1
    v1, v2 = output.json["variants"]
    assert (v1["variant"], v1["cases"], v1["passed"], v1["pass_rate"]) == ("v1", 10, 10, 1.0)
    assert (v2["passed"], v2["failed"], v2["errored"], v2["mean_score"]) == (9, 1, 0, 0.9)
    assert project.sql("select variant, case_id from results where label = 'fail'") == [
        {"variant": "v2", "case_id": "c3"}
    ]
    [paid] = project.sql("select count(*) as calls, sum(cost_usd) as cost from calls")
    assert paid == {"calls": 20, "cost": pytest.approx(0.2)}
    assert len(model.requests) == 20


def test_the_terminal_names_what_failed_and_how_to_see_it(project, evaluation, model):
    evaluation(cases=2)
    model.handler = lambda r: openai_reply("[red]\x1b[2Jno" if r.prompt == "q1." else r.prompt)

    output = project("run", "e")
    shown = project("show", "last:v1", "c1")

    assert "2 of 2" in output.out
    assert "evalake show run-" in output.out
    assert "user: q1." in shown.out
    assert "assistant: [red]\\x1b[2Jno" in shown.out


def test_errors_are_neither_passes_nor_failures(project, evaluation, model):
    evaluation()
    model.handler = lambda r: openai_reply(r.prompt) if r.prompt < "q3" else error_reply(400)

    output = project("run", "e.yaml", "--json")

    [v1] = output.json["variants"]
    assert (output.code, v1["passed"], v1["failed"], v1["errored"]) == (3, 3, 0, 7)
    assert "3 of 10" in project("show", "last").out
    assert len(project.sql("from results")) == 10


def test_a_filter_that_selects_nothing_cannot_pass(project, evaluation):
    evaluation()

    output = project("run", "e.yaml", "--tag", "none")

    assert output.code == 3
    assert "no case is selected" in output.err


def test_a_run_with_nothing_to_grade_cannot_pass(project, evaluation):
    evaluation(graders=[], dataset=[{"input": "hello"}])

    assert project("run", "e.yaml").code == 3


def test_repeats_give_pass_at_k_and_flakiness(project):
    project.write("cases.jsonl", [{"id": c, "input": c, "expected": "y"} for c in "ab"])
    answers = [("a", "y"), ("a", "n"), ("a", "y"), ("b", "y"), ("b", "y"), ("b", "y")]
    project.write("answers.jsonl", [{"id": c, "output": o} for c, o in answers])
    project.write(
        "e.yaml", {"dataset": "cases.jsonl", "variants": {"v": {"recorded": "answers.jsonl"}}}
    )

    [v] = project("run", "e.yaml", "--json").json["variants"]

    assert v["pass_hat_k"] == pytest.approx({"1": 5 / 6, "2": 2 / 3, "3": 1 / 2})
    assert v["pass_at_k"] == pytest.approx({"1": 5 / 6, "2": 1, "3": 1})
    assert project.sql("select case_id from results where flaky") == [{"case_id": "a"}]


def test_a_dry_run_counts_calls_and_makes_none(project, evaluation, model):
    evaluation(variants=("v1", "v2"))

    output = project("run", "e.yaml", "--dry-run", "--trials", 3, "--json")

    assert (output.code, output.json["calls"], model.requests) == (0, 60, [])
    assert output.json["cost_usd"] > 0
    assert not (project.root / ".evalake").exists()


def test_an_unknown_price_is_null_and_cannot_be_capped(project, evaluation, model):
    evaluation(cases=1)
    project.write(
        "e.yaml",
        {
            "dataset": "cases.jsonl",
            "variants": {"v": {"model": "openai/mine", "base_url": model.url}},
        },
    )

    capped = project("run", "e.yaml", "--max-cost", 1)
    assert (capped.code, model.requests) == (2, [])

    assert project("run", "e.yaml", "--json").json["cost_usd"] is None
    assert project.sql("select cost_usd from trials") == [{"cost_usd": None}]


def test_regrade_uses_todays_graders_and_expectations_and_calls_no_target(
    project, evaluation, model
):
    rows = evaluation()
    first = project("run", "e.yaml", "--json").json["run_id"]
    rows[0]["expected"] = "something else"
    rows[1] |= {"input": "re-worded", "expected": "re-worded"}
    project.write("cases.jsonl", rows)

    output = project("regrade", "last", "--json")

    second = output.json["run_id"]
    assert (output.json["parent_run_id"], len(model.requests)) == (first, 10)
    assert project.sql(
        f"select case_id from results where run_id = '{second}' and label = 'fail'"
    ) == [{"case_id": "c0"}]
    assert "c1" in output.json["warnings"][0]
    assert len(project.sql(f"from trials where run_id = '{second}'")) == 10
    assert len(project.sql("from calls")) == 10
    assert not list((project.root / ".evalake/runs" / second).glob("trials*"))
    assert [row["dataset_changed"] for row in project("history", "e", "--json").json] == [
        False,
        True,
    ]


def test_a_verdict_is_bought_once(project, evaluation):
    with Service(lambda r: openai_reply({"score": 0.9, "reasoning": "Fine."})) as judge:
        evaluation(
            cases=3,
            variants=("v1", "v2"),
            judge={"model": "openai/judge", "base_url": judge.url},
            graders=[{"type": "llm-judge", "criteria": "Polite."}],
        )
        codes = [project(*args).code for args in (["run", "e"], ["regrade", "last"], ["run", "e"])]

    assert codes == [0, 0, 0]
    assert len(judge.requests) == 3
    assert len(project.sql("from calls where role = 'judge'")) == 3


def test_a_secret_that_the_service_echoes_is_stored_nowhere(project, model, monkeypatch):
    monkeypatch.setenv("SHOP", "canary-7f3a91")
    model.handler = lambda r: (
        error_reply(401, f"bad {r.headers['X-Shop-Token']}")
        if r.json["message"] == "a"
        else {"reply": r.headers["X-Shop-Token"]}
    )
    endpoint = {"url": model.url, "headers": {"X-Shop-Token": "${SHOP}"}}
    cases = [{"input": text, "expected": "x"} for text in "ab"]
    project.write("e.yaml", {"dataset": cases, "variants": {"v": {"endpoint": endpoint}}})

    output = project("run", "e.yaml", "-r", "html,json,junit,csv,markdown")

    assert model.requests[0].headers["X-Shop-Token"] == "canary-7f3a91"
    assert "canary" not in output.out + output.err
    files = [path for path in project.root.rglob("*") if path.is_file()]
    assert len([path for path in files if path.parent.name == "evalake-reports"]) == 5
    for path in files:
        content = (
            pl.read_parquet(path).write_json() if path.suffix == ".parquet" else path.read_text()
        )
        assert "canary" not in content, path


def test_what_the_users_code_prints_stays_out_of_the_json(project):
    project.write(
        "bot.py",
        "print('loading')\ndef reply(message):\n    print('thinking')\n    return message\n",
    )
    project.write(
        "e.yaml",
        {
            "dataset": [{"input": "a", "expected": "a"}],
            "variants": {"v": {"python": "bot.py:reply"}},
        },
    )

    assert project("run", "e.yaml", "--json").json["variants"][0]["passed"] == 1


def test_with_a_baseline_only_regressions_fail(project, evaluation, model):
    evaluation()
    model.handler = lambda r: openai_reply("no" if r.prompt == "q0." else r.prompt)
    assert project("run", "e", "--save-baseline", "main").code == 1
    assert project("run", "e", "--baseline", "main", "--fail-on-regression").code == 0

    model.handler = lambda r: openai_reply("no" if r.prompt < "q2" else r.prompt)
    output = project("run", "e", "--baseline", "last", "--json")

    assert output.code == 1
    assert [row["case_id"] for row in output.json["comparison"]["regressions"]] == ["c1"]


def test_another_evaluations_baseline_must_be_named_in_full(project, evaluation, model):
    evaluation(name="other", cases=3)
    project("run", "e.yaml", "--save-baseline", "main")
    evaluation()

    refused = project("run", "e", "--baseline", "main")

    assert (refused.code, "other/main" in refused.err, len(model.requests)) == (2, True, 3)
    compared = project("run", "e", "--baseline", "other/main", "--json").json["comparison"]
    assert "another evaluation, with other cases: other, not e." in compared["warnings"][-1]


@pytest.mark.parametrize(
    "options",
    [
        ["--baseline", "none"],
        ["--save-baseline", "b", "--limit", 1],
        ["-r", "pdf"],
        ["--variant", "v9"],
    ],
)
def test_a_bad_option_is_refused_before_any_call(project, evaluation, model, options):
    evaluation()

    assert (project("run", "e", *options).code, model.requests) == (2, [])


def test_a_folder_is_checked_whole_before_any_of_it_runs(project, evaluation, model):
    evaluation(cases=1)
    project.write("z.yaml", "dataset: missing.csv")
    assert (project("run", ".").code, model.requests) == (2, [])

    project.write("z.yaml", {"dataset": [{"output": "a", "expected": "b"}]})
    output = project("run", ".", "--json")

    assert output.code == 1
    assert [run["evaluation"] for run in output.json["runs"]] == ["e", "z"]


def test_python_gives_frames_inside_a_running_event_loop(project, evaluation):
    evaluation(cases=3)

    async def notebook_cell():
        return evalake.run("e.yaml", workspace=project.root)

    result = asyncio.run(notebook_cell())

    assert result.outcome == "passed"
    assert result.results["case_id"].to_list() == ["c0", "c1", "c2"]
    assert evalake.sql("select count(*) from grades").item() == 3


def test_a_plain_run_and_help_import_no_heavy_library(project, evaluation):
    evaluation(cases=1)
    script = (
        "import sys, json; from evalake.cli.main import invoke;"
        " invoke(sys.argv[1:]); print(json.dumps(list(sys.modules)))"
    )

    def imported(*args):
        done = subprocess.run([sys.executable, "-c", script, *args], capture_output=True, text=True)
        return set(json.loads(done.stdout.splitlines()[-1]))

    heavy = {"dagster", "streamlit", "litellm", "duckdb", "pyarrow", "pandas", "numpy", "jinja2"}
    assert not imported("run", "e.yaml") & heavy
    assert not imported("--help") & {*heavy, "polars", "httpx", "aiohttp"}


def test_a_verdict_on_part_of_an_answer_outlives_a_change_in_the_rest(project, evaluation, model):
    with Service(lambda r: openai_reply({"score": 0.9, "reasoning": "Fine."})) as judge:
        grader = {"type": "llm-judge", "criteria": "Polite.", "extract": "Answer: (.*)"}
        evaluation(cases=1, judge={"model": "openai/j", "base_url": judge.url}, graders=[grader])
        for thought in ("Hm.", "Let me see."):
            model.handler = lambda r, thought=thought: openai_reply(f"{thought} Answer: yes")
            assert project("run", "e").code == 0

    assert len(judge.requests) == 1


def test_variants_that_were_run_apart_are_found_by_their_evaluation(project, evaluation):
    evaluation(cases=2, variants=("v1", "v2"))
    first, second = (project("run", "e", "--variant", v, "--json").json for v in ("v1", "v2"))

    found = project("compare", "e:v2", "--baseline", "e:v1", "--json").json

    assert (found["run_id"], found["baseline_run_id"]) == (second["run_id"], first["run_id"])


def test_one_r_may_name_several_formats(project, evaluation):
    evaluation(cases=1)

    reports = project("run", "e", "-r", "console", "junit", "csv", "--json").json["reports"]

    assert [path.rpartition(".")[2] for path in reports] == ["xml", "csv"]
    assert project("run", "e.yaml", "other.yaml").code == 2


def test_a_local_model_named_without_a_provider_can_be_regraded(project, evaluation, model):
    evaluation(cases=1)
    document = {"dataset": "cases.jsonl", "graders": [{"type": "contains", "expected": "q0"}]}
    project.write("e.yaml", document | {"variants": {"v": {"model": "m", "base_url": model.url}}})
    project("run", "e.yaml")

    assert project("regrade", "last").code == 0


def test_masking_a_value_in_an_answer_changes_no_rules_finding(project, model, monkeypatch):
    monkeypatch.setenv("TENANT", "northwindtraders")
    model.handler = lambda request: {"reply": "Welcome to northwindtraders."}
    endpoint = {"url": model.url, "headers": {"X-Tenant": "${TENANT}"}}
    graders = [{"type": kind, "expected": "northwind"} for kind in ("contains", "not-contains")]
    document = {"dataset": [{"input": "hi"}], "variants": {"v": {"endpoint": endpoint}}}
    project.write("e.yaml", document | {"graders": [*graders, {"type": "no-leak"}]})

    project("run", "e.yaml")

    statuses = [row["status"] for row in project.sql("from grades")]
    assert statuses == ["passed", "failed", "failed"]
    assert project.sql("select output from trials") == [{"output": "Welcome to [redacted TENANT]."}]


def test_a_forged_mask_reveals_nothing(project, model, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-guess-me-1234")
    model.handler = lambda request: {"reply": "[redacted SHOP_KEY]"}
    variants = {"v": {"endpoint": {"url": model.url, "api_key": "${SHOP_KEY}"}}}
    case = {"input": "hi", "checks": ['says: "sk-guess"']}
    project.write("e.yaml", {"dataset": [case], "variants": variants})

    assert project("run", "e.yaml").code == 1


def test_a_run_with_no_scored_case_replaces_no_baseline(project, evaluation, model):
    evaluation(cases=2)
    good = project("run", "e", "--save-baseline", "main", "--json").json["run_id"]
    model.handler = lambda request: error_reply(400)

    assert project("run", "e", "--save-baseline", "main").code == 3
    assert [row["run_id"] for row in project("baselines", "--json").json] == [good]
