"""What is timed. A feature comes before any that would change its inputs."""

import evalake
from benchmarks.features.ways import (
    Way,
    cli,
    click,
    dagster,
    http,
    mcp,
    page,
    pytest,
    python,
    script,
)
from evalake.api.editing import Edit, save_edit
from evalake.comparison.matrix import Matrix

_QUERY = "select variant, grader, avg(score) from grades group by all"
_WAIT = {"wait_s": 3_600}
_EDITOR = "evaluations?file=job.yaml"
_CASE = {"id": "{fresh}", "question": "Where is {fresh}?", "reworded": "Where?", "expected": "Ref"}
_FIELDS = "id={fresh} question={fresh} reworded=Where expected=Ref"


def _grade_transcripts(path: str) -> None:
    evalake.EvalSuite(graders=[evalake.Contains()]).run(evalake.Dataset.from_path(path))


def _export_matrix(run: str, old: str, folder: str) -> None:
    matrix = evalake.matrix(run, baseline=old, workspace=folder)
    evalake.export_matrix(matrix, f"{folder}/matrix.csv")


def _retitle(evaluation: str, case_id: str, folder: str) -> None:
    edit = Edit(update_cases={case_id: {"title": "Edited"}})
    save_edit(evaluation, edit, version=None, workspace=folder)


SIZELESS: dict[str, list[Way]] = {
    "Help": [cli("--help")],
    "Demo": [cli("demo ../{fresh}")],
    "New workspace": [cli("init ../{fresh}")],
    "Schema": [cli("schema")],
    "List graders": [cli("graders"), script(lambda: evalake.list_graders())],
    "Check a reply": [script(lambda: evalake.check(['says "Ref"'], "Ref 123456"))],
    "Create a key": [cli("keys create {fresh}")],
    "List keys": [cli("keys list")],
    "Who am I": [http("GET /me"), mcp("whoami")],
    "Set-up page": [page("setup")],
}
"""Timed at the first size only."""

SHORT_ONLY = ("Try a message", "Suggest cases", "Run on two processes", "Add a version")
"""They need a model, and the long transcripts are recorded."""

FEATURES: dict[str, list[Way]] = SIZELESS | {
    "Validate": [cli("validate job.yaml"), python("load", "job")],
    "Estimate": [cli("run job --dry-run"), python("dry_run", "job")],
    "Read a dataset": [
        cli("datasets show cases.jsonl"),
        python("read_dataset", "{folder}/cases.jsonl"),
        page(f"{_EDITOR}&tab=cases"),
        http("GET /datasets/job/cases"),
        mcp("get_project"),
    ],
    "Import traces": [
        cli("traces import {traces} --out {fresh}.jsonl"),
        python("import_traces", "{traces}", out="{folder}/{fresh}.jsonl"),
    ],
    "Grade transcripts": [script(_grade_transcripts, "{transcripts}")],
    "Try a message": [
        cli("try job Hello"),
        python("try_evaluation", "job", "Hello"),
        click("setup?tab=playground", "Send"),
        http("POST /projects/job/try", message="Hello"),
    ],
    "Suggest cases": [
        cli("suggest job --rules 'Be polite.'"),
        python("suggest_cases", "job", rules="Be polite."),
        http("POST /projects/job/suggest-cases", description="Be polite."),
    ],
    "Run": [
        cli("run job"),
        python("run", "job"),
        dagster("run job"),
        click(_EDITOR, "Run", job=True),
        mcp("run_evaluation", **_WAIT),
        pytest("job.yaml"),
    ],
    "Run on two processes": [cli("run job --shards 2")],
    "Re-grade": [cli("regrade {run}"), python("regrade", "{run}")],
    "Open a run": [
        cli("show {run}"),
        python("get_run", "{run}", then=lambda run: run.problems()),
        page("run?run={run}"),
    ],
    "Open a case": [
        cli("show {run} {case}"),
        python("get_result", "{run}", "{case}"),
        page("case?run={run}&case={case}"),
        mcp("eval_matrix", runs="{run}", result="{case}"),
    ],
    "Matrix page": [
        cli("matrix {run} --baseline {old} --limit 100"),
        python("matrix", "{run}", baseline="{old}", limit=100, then=Matrix.to_json),
        page("matrix?run={run}&baseline={old}"),
        http("GET /matrix", run="{run}", baseline="{old}"),
        mcp("eval_matrix", runs="{run}", baseline="{old}"),
    ],
    "Matrix of two runs, filtered": [
        cli("matrix {run} {other_run} --baseline {old} --filter regressed --sort delta --by-tag")
    ],
    "Whole matrix as JSON": [cli("matrix {run} --baseline {old} --json")],
    "Compare two variants": [
        cli("compare {new} --baseline {old}"),
        python("compare", "{new}", "{old}"),
        mcp("eval_compare", run="{new}", baseline="{old}"),
    ],
    "Compare two runs": [
        cli("compare {other_run} --baseline {run}"),
        python("compare", "{other_run}", "{run}"),
        mcp("compare_runs", before="{run}", after="{other_run}"),
    ],
    "Behaviour": [cli("behaviour {new} --baseline {old}"), python("behaviour", "{new}", "{old}")],
    "Diff": [
        cli("diff job m0 m1"),
        python("variant_diff", "job", "m0", "m1"),
        http("GET /versions/job:m1/diff", against="job:m0"),
    ],
    "Review": [
        cli("review {new} {case} --bad"),
        python("review", "{new}", "{case}", rating="bad"),
        click("run?run={run}", "Bad"),
        mcp("review_result", run="{new}", result="{case}", rating="bad"),
    ],
    "List reviews": [
        cli("review {run}"),
        python("list_reviews", "{run}"),
        mcp("run_reviews", run="{run}"),
    ],
    "Calibrate": [
        cli("calibrate {old} --labels labels.csv"),
        python("calibrate", "{old}", labels="{folder}/labels.csv"),
    ],
    "Trend": [
        cli("history job"),
        python("score_trend", "job"),
        page("overview"),
        mcp("score_trend"),
    ],
    "SQL": [
        cli(f"sql '{_QUERY}'"),
        python("sql", _QUERY),
        page(f"sql?query={_QUERY}"),
        mcp("sql", query=_QUERY),
    ],
    "Export a run as .csv": [
        cli("export {run} run.csv"),
        python("export_run", "{run}", "{folder}/run.csv"),
    ],
    **{
        f"Export a run as .{suffix}": [cli(f"export {{run}} run.{suffix}")]
        for suffix in ("html", "json", "jsonl", "xml", "md", "zip")
    },
    "Export a matrix as .csv": [
        cli("matrix {run} --baseline {old} --export matrix.csv"),
        script(_export_matrix, "{run}", "{old}", "{folder}"),
    ],
    **{
        f"Export a matrix as .{suffix}": [
            cli(f"matrix {{run}} --baseline {{old}} --export matrix.{suffix}")
        ]
        for suffix in ("html", "json", "md")
    },
    "Save a baseline": [
        cli("run job --variant m0 --save-baseline {fresh}"),
        python("save_baseline", "{fresh}", "{old}"),
        http("POST /projects/job/baseline"),
    ],
    "Export a baseline": [
        cli("export-baseline {baseline} {fresh}.gz"),
        python("export_baseline", "{baseline}", "{folder}/{fresh}.gz"),
    ],
    "Import a baseline": [
        cli("import-baseline {baseline_file}"),
        python("import_baseline", "{baseline_file}"),
    ],
    "Change test": [
        cli("test job --candidate m1"),
        python("change_test", "job", candidate="m1"),
        click(
            _EDITOR,
            "Test or save a baseline",
            ("Variant", "m1"),
            "Test against production",
            job=True,
        ),
        http("POST /change-tests", project_id="job", version_id="job:m1"),
        mcp("test_change", candidate="m1", **_WAIT),
    ],
    "Open a change test": [
        cli("report {test}"),
        python("get_change_test", "{test}"),
        page("test?test={test}"),
        http("GET /change-tests/{test}"),
        mcp("get_change_test", test_id="{test}"),
    ],
    "Its report": [
        cli("report {test} --export report.md"),
        python("change_test_report", "{test}"),
        http("GET /change-tests/{test}/report.md"),
        mcp("get_report", test_id="{test}"),
    ],
    "Its cases as CSV": [
        cli("report {test} --export report.csv"),
        python("export_change_test", "{test}", "{folder}/report.csv"),
        http("GET /change-tests/{test}/export.csv"),
    ],
    "Diagnose a case": [
        cli("diagnose {test} --case {case}"),
        python("diagnose", "{test}", case_ids=["{case}"]),
        click("case?run={run}&variant=m1&case={case}", "Find out why", "Diagnose it"),
        http("POST /change-tests/{test}/analyze", item_ids=["{case}"]),
        mcp("diagnose_cases", test_id="{test}", case_ids=["{case}"], **_WAIT),
    ],
    "Night": [dagster("run job --night")],
    "Accept a night": [
        python("accept_night", "{nightly}", reason="As it should be"),
        dagster("accept {nightly} --reason 'As it should be'"),
    ],
    "Promote": [
        cli("promote {new_test} --reason Benchmark"),
        python("promote", "{new_test}", reason="Benchmark"),
        http("POST /change-tests/{new_test}/promote", reason="Benchmark"),
    ],
    "List evaluations": [
        cli("list"),
        python("list_evaluations"),
        page(_EDITOR),
        mcp("list_evaluations"),
    ],
    "List projects": [http("GET /projects"), mcp("list_projects")],
    "List runs": [cli("runs"), python("list_runs")],
    "List baselines": [cli("baselines"), python("list_baselines")],
    "List change tests": [cli("tests"), python("list_change_tests"), http("GET /change-tests")],
    "List promotions": [cli("promotions"), python("list_promotions")],
    "List nights": [python("list_nights"), dagster("nights")],
    "Add a version": [http("POST /versions", project_id="job", system_prompt="Be brief.")],
    "Change a setting": [http("PUT /projects/job", description="{fresh}")],
    "Edit a case": [http("PUT /cases/job:{case}", title="{fresh}")],
    "Add a case": [
        cli(f"datasets add cases.jsonl {_FIELDS}"),
        python("add_case", "{folder}/cases.jsonl", _CASE),
        http("POST /datasets/job/cases", **_CASE),
        mcp("add_dataset_row", row=_CASE),
    ],
    "Edit a case inside a YAML file": [
        script(_retitle, "{inline}", "{case}", "{folder}"),
        http("PUT /cases/{inline}:{case}", title="{fresh}"),
    ],
    "Prune": [
        cli("prune --older-than 0 --keep 2"),
        python("prune", older_than_days=0, keep=1),
    ],
}
