import json
from pathlib import Path

import jsonschema_rs
import pytest
import yaml

import evalake
from tests.support.service import Service, openai_reply

VALID = """
name: support
dataset: [{question: Hello, answer: Hi}]
prompt: "{{question}}"
variants:
  v1: {model: openai/local, base_url: "http://127.0.0.1:9/v1"}
graders:
  - {type: contains, expected: "{{answer}}"}
"""


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("graders:", "gradrs:", 'line 6: gradrs: unknown key "gradrs". Did you mean "graders"?'),
        (
            "base_url",
            "bas_url",
            'line 5: variants.v1.bas_url: unknown key "bas_url". Did you mean "base_url"?',
        ),
        ("base_url:", "max_steps: 0, base_url:", "line 5: variants.v1.max_steps: Expected a whole"),
        ("name: support", "name:\xa0support", "no-break spaces"),
        ("name: support", "// ours\nname: support", "Start a comment with #"),
        (
            "base_url:",
            'params: {temperature: "0,2"}, base_url:',
            "line 5: variants.v1.params.temperature: Expected a number, got text",
        ),
        ("name: support", "```yaml", "Remove the ``` lines"),
        ("type: contains", "type: contians", 'unknown grader "contians". Did you mean "contains"?'),
        (
            "{{answer}}",
            "{{anser}}",
            'line 7: graders[0]: unknown variable "{{anser}}". Did you mean "answer"?',
        ),
        ("{{question}}", "{{qestion}}", 'unknown variable "{{qestion}}". Did you mean "question"?'),
        ('"{{question}}"', "{{question}}", "Put quotes around"),
        ("name: support", "trials: many", "line 1: trials: Expected a whole number, got text"),
        ("name: support", "production: v11", 'unknown variant "v11". Did you mean "v1"?'),
        ("name: support", "prompt: again", 'line 3: cannot read the YAML: "prompt" is given twice'),
        ("name: support", "gate: {min_score: 80}", "gate.min_score: Expected a number <= 1.0"),
        ("name: support", "environments: {live: {prodution: true}}", 'Did you mean "production"?'),
    ],
)
def test_a_mistake_is_named_with_its_place_and_the_nearest_name(project, right, wrong, message):
    project.write("e.yaml", VALID.replace(right, wrong))

    output = project("run", "e.yaml")

    assert output.code == 2
    assert output.err.startswith("Error: e.yaml")
    assert message in output.err


def test_a_testpion_file_runs_as_it_is(project):
    project.write(
        "datasets/intents.jsonl", [{"id": 1, "message": "Cancel it", "expected": "cancel"}]
    )
    with Service(lambda request: openai_reply({"intent": "cancel"})) as service:
        project.write(
            "tests/ai/intent.yaml",
            f"""
            name: Intent dataset
            type: llm
            model: {{provider: openai, name: my-model, temperature: 0.70, baseUrl: "{service.url}"}}
            prompt:
              template: 'Classify as JSON {{"intent": ...}}: {{{{message}}}}'
              system: Be exact.
            responseFormat: {{type: json, schema: {{type: object, required: [intent]}}}}
            limits: {{tokens: 100}}
            timeoutMs: 60000
            dataset: {{path: ../../datasets/intents.jsonl, idField: id}}
            evaluators:
              - {{type: exact-match, path: $.intent, expected: "{{{{expected}}}}"}}
            assertions:
              - {{type: contains, expected: CANCEL, ignoreCase: true}}
            """,
        )
        output = project("run", "intent DATASET")

    assert output.code == 0, output.err
    sent = service.requests[0].json
    assert (sent["model"], sent["temperature"]) == ("my-model", 0.7)
    assert [m["content"] for m in sent["messages"]] == [
        "Be exact.",
        'Classify as JSON {"intent": ...}: Cancel it',
    ]
    assert len(project.sql("from grades where status = 'passed'")) == 4


def test_a_file_with_no_dataset_is_one_case_and_a_limit_keeps_the_comparison(project):
    with Service(lambda request: openai_reply("Lyon")) as service:
        model = {"name": "openai/m", "base_url": service.url}
        document = {
            "model": model,
            "prompt": "Capital of {{country}}?",
            "input": {"country": "France"},
        }
        project.write("e.yaml", document | {"expected": "paris", "limits": {"tokens": 100}})

        assert project("run", "e.yaml").code == 1
    assert service.requests[0].prompt == "Capital of France?"


def test_a_rag_file_grades_recorded_answers_with_the_rag_metrics(project):
    record = {
        "query": "When are refunds available?",
        "contexts": ["Refunds are available for 30 days."],
        "answer": "Refunds are available for 30 days.",
        "expected": "Refunds are available for 30 days.",
    }
    project.write("e.yaml", {"type": "rag", "dataset": {"records": [record]}})

    assert project("run", "e.yaml").code == 0
    assert {row["grader"] for row in project.sql("from grades")} == {
        "context-precision",
        "context-recall",
        "groundedness",
        "answer-relevance",
        "citation",
    }


@pytest.mark.parametrize(("key", "graded"), [("model", "Its own."), ("variants", "The model's.")])
def test_a_rag_record_with_an_answer_needs_no_call(project, key, graded):
    asked = {"question": "When?", "contexts": ["Now."]}
    records = [asked | {"id": "a", "answer": "Its own."}, asked | {"id": "b", "answer": ""}]
    with Service(lambda _: openai_reply("The model's.")) as service:
        model = {"model": "openai/local", "base_url": service.url}
        tested = model if key == "model" else {"v": model}
        project.write("e.yaml", {"type": "rag", "dataset": records, key: tested})
        project("run", "e.yaml")

    outputs = [row["output"] for row in project.sql("from trials order by case_id")]
    assert outputs == [graded, "The model's."]
    assert len(service.requests) == outputs.count("The model's.")


def test_an_environment_fills_variables_is_recorded_and_guards_production(project):
    with Service(lambda request: {"reply": request.json["message"]}) as service:
        project.write(
            "e.yaml",
            {
                "dataset": [{"input": "hi", "expected": "hi from Acme"}],
                "prompt": "{{input}} from {{shop}}",
                "variants": {"v": {"endpoint": {"url": "{{url}}/chat", "api_key": "${token}"}}},
                "environments": {
                    "live": {
                        "production": True,
                        "variables": {
                            "url": service.url,
                            "shop": "Acme",
                            "token": "typed-in-secret",
                        },
                    }
                },
            },
        )
        refused = project("run", "e.yaml", "-e", "live")
        assert (refused.code, "--allow-production" in refused.err, service.requests) == (
            2,
            True,
            [],
        )
        assert 'Did you mean "live"?' in project("run", "e.yaml", "-e", "liv").err

        assert project("run", "e.yaml", "-e", "live", "--allow-production").code == 0

    [run] = project.sql("from runs")
    assert (run["environment"], run["production_environment"]) == ("live", True)
    assert json.loads(run["variables"]) == {
        "url": service.url,
        "shop": "Acme",
        "token": "[redacted token]",
    }


def test_a_variant_that_is_not_run_needs_no_key(project):
    variants = {
        "recorded": {},
        "model": {"model": "openai/m", "base_url": "${NO_SUCH_URL}", "api_key": "${NO_SUCH_KEY}"},
        "service": {"endpoint": {"url": "${NO_SUCH_URL}", "api_key": "${NO_SUCH_KEY}"}},
    }
    project.write(
        "e.yaml",
        {"dataset": [{"input": "a", "output": "b", "expected": "b"}], "variants": variants},
    )

    assert project("run", "e.yaml", "--variant", "recorded").code == 0
    assert project("regrade", "last").code == 0
    assert "NO_SUCH_" in project("run", "e.yaml", "--variant", "model").err


def test_listing_shows_an_invalid_file_beside_the_others_and_no_dataset(project):
    project.write("a.yaml", VALID)
    project.write("team/b.yaml", "dataset: [oops")
    project.write("cases.yaml", [{"input": "a"}])

    listed = project("list", "--json").json

    assert [(row["name"], row["cases"], bool(row["error"])) for row in listed] == [
        ("support", 1, False),
        ("b", None, True),
    ]


def test_the_schema_takes_the_shipped_files_and_refuses_a_slip(project):
    validator = jsonschema_rs.validator_for(project("schema").json)
    shipped = Path(evalake.__file__).parent / "demo"

    for path in (shipped / "sample/support.yaml", shipped / "starter/evaluation.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    validator.validate(yaml.safe_load(VALID))
    assert not validator.is_valid(yaml.safe_load(VALID.replace("base_url", "bas_url")))
    assert not validator.is_valid(yaml.safe_load(VALID.replace("contains", "contians")))


def test_a_new_workspace_runs_and_is_never_overwritten(project):
    assert project("init").code == 0
    assert project("run", "evaluation.yaml").code == 0
    assert "already exists" in project("init").err


def test_editing_what_a_recorded_case_must_say_keeps_its_id(project):
    ids = []
    for must_say in ("refund", "credit"):
        record = {"question": "Why?", "must_say": must_say, "output": "A refund."}
        grader = {"type": "contains", "expected": "{{must_say}}"}
        project.write("e.yaml", {"dataset": [record], "graders": [grader]})
        ids.append(evalake.load("e.yaml").cases[0].id)

    assert ids[0] == ids[1]


def test_a_quoted_number_among_the_params_is_that_number(project, monkeypatch):
    monkeypatch.setenv("SEED", "7")
    params = {"temperature": "0.2", "maxTokens": 50.0, "seed": "${SEED}", "stop": "1"}
    with Service(lambda _: openai_reply({"score": 1})) as service:
        settings = {
            "dataset": [{"input": "Hi", "expected": "Hello"}],
            "variants": {"v1": {"model": "openai/a", "base_url": service.url, "params": params}},
            "Judge": {"model": "openai/b", "base_url": service.url, "temperature": "0.5"},
            "graders": ["llm-judge"],
        }
        project.write("e.yaml", settings)
        assert project("run", "e.yaml").code == 0

    asked, judged = (request.json for request in service.requests)
    sent = [asked[name] for name in ("temperature", "max_tokens", "seed", "stop")]
    assert json.dumps([*sent, judged["temperature"]]) == '[0.2, 50, 7, "1", 0.5]'


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"check": ["refuses"]}, 'field "check" of 1 case (b). Did you mean "checks"?'),
        ({"Expected Behaviour": "Refuses"}, "or use {{Expected Behaviour}} in a grader"),
        ({"expected": {"rubric": "Refuses"}}, "expected.rubric of 1 case (b). Name a judge"),
        ({"expected": {"trace": {"max_step_cost_usd": 1}}}, "Add a trace grader"),
        ({}, "No grader applies to 1 case (b)"),
    ],
)
def test_what_no_grader_reads_is_warned_of(project, fields, warning):
    graded = {"id": "a", "output": "Hello", "checks": ["says: hello"]}
    project.write("e.yaml", {"dataset": [graded, {"id": "b", "output": "Take two", **fields}]})

    for command in ("validate", "run"):
        assert warning in " ".join(project(command, "e.yaml").err.split())


def test_a_field_that_is_used_is_not_warned_of(project):
    project.write("cases.csv", "tag,expected_city,expected_reply\nTour,Oslo,Go to Oslo\n")
    settings = {
        "dataset": {"path": "cases.csv", "expected_field": "expected_reply"},
        "prompt": "{{tag}}",
        "model": "openai/a",
        "graders": ["says: {{expected_city}}"],
    }
    project.write("e.yaml", settings)

    output = project("validate", "e.yaml")

    assert (output.code, output.err) == (0, "")


def test_a_json_evaluation_with_a_slip_is_not_left_out_of_its_folder(project):
    project.write("good.yaml", VALID)
    project.write("other.json", '{\n  "variants": [], // not ours\n}')
    assert project("validate").code == 0

    project.write("e.json", '{\n  "name": "e"\n  "dataset": "cases.csv"\n}')

    assert "e.json, line 3" in project("validate").err


@pytest.mark.parametrize(("written", "name"), [('""', "e"), ("1.50", "1.50"), ('" a "', "a")])
def test_an_evaluation_is_listed_under_the_name_that_it_runs_under(project, written, name):
    project.write("e.yaml", VALID.replace("support", written))

    assert evalake.list_evaluations()["name"].to_list() == [name]
    assert evalake.load(name).name == name


def test_a_utf16_evaluation_is_refused_by_name_and_not_passed_over(project):
    project.write("good.yaml", VALID)
    (project.root / "wide.yaml").write_text(VALID.replace("support", "wide"), encoding="utf-16")

    output = project("validate")

    assert output.code == 2
    assert "wide.yaml: this is not UTF-8" in output.out + output.err


def test_a_slip_in_a_json_evaluation_is_named_as_json(project):
    project.write("e.json", '{\n"name": "a"\n"trials": 2}')

    output = project("run", "e.json")

    assert output.code == 2
    assert "e.json, line 3: cannot read the JSON" in output.err


@pytest.mark.parametrize("text", ["", " \n", "\ufeff"])
def test_an_empty_prompt_file_is_refused_before_any_call(project, text):
    project.write("p.md", text)
    with Service(lambda request: openai_reply("Hi")) as service:
        valid = VALID.replace("http://127.0.0.1:9/v1", service.url)
        project.write("e.yaml", valid.replace("{model:", "{system_file: p.md, model:"))
        project.write("plain.yaml", valid + "production: v1\n")

        named = project("run", "e.yaml")
        override = project("test", "plain.yaml", "--system-file", "p.md")

    assert (named.code, override.code, service.requests) == (2, 2, [])
    assert "line 5: variants.v1.system_file" in named.err
    assert "p.md is empty" in named.err
    assert "p.md is empty" in override.err
