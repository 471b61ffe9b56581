import pytest

from evalake.api.editing import Edit, EditConflict, open_evaluation, preview_edit, save_edit
from evalake.errors import InputError

FILE = """\
dataset: {dataset}
variants:
  v1: {{model: openai/gpt-4o-mini, system_file: v1.md}}  # live
graders:
  - {{type: contains, expected: "{{{{expected}}}}"}}
"""
ROWS = "id,input,expected\na,Hi,007\nb,Yo,1.50\n"


@pytest.fixture
def make(project):
    def make(name="cases.csv", text=ROWS, dataset=None):
        project.write("v1.md", "Be kind.")
        project.write("bot.yaml", FILE.format(dataset=dataset or name))
        (project.root / name).write_bytes(text.encode())
        return project.root / name

    return make


def save(**changes):
    return save_edit("bot", Edit(**changes), version=open_evaluation("bot").version)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        (
            "c.csv",
            '\ufeffOurs\r\n\r\nID;Input;Expected\r\n"a";Hi;"007"\r\nb;"Y\r\no";NA\r\nc;"x";1.50',
            '\ufeffOurs\r\n\r\nID;Input;Expected\r\n"a";"A;\nB";"007"\r\nc;"x";1.50\r\nd;é;02\r\n',
        ),
        (
            "c.jsonl",
            '{"id":"a","Input":"Hi","expected":1.50}\n\n{"id":"b","input":"x","expected":1}\n',
            '{"id":"a","Input":"A;\\nB","expected":1.50}\n\n'
            '{"id": "d", "input": "é", "expected": "02"}\n',
        ),
        (
            "c.json",
            '{"v": 1.0, "cases": [\n\t// why\n\t{"id": "a", "input": "Hi", "expected": 1e3},\n'
            '\t{"id": "b", "input": "x", "expected": 1},\n'
            '\t{"id": "c", "input": "\\ud83d\\ude00", "expected": 2}\n]}',
            '{"v": 1.0, "cases": [\n\t// why\n\t{"id": "a", "input": "A;\\nB", "expected": 1e3},\n'
            '\t{"id": "c", "input": "\\ud83d\\ude00", "expected": 2},\n'
            '\t{"id": "d", "input": "é", "expected": "02"}\n]}',
        ),
        (
            "c.yaml",
            "# top\n- id: a\n  input: Hi\n  expected: 007 # bond\n"
            "- {id: b, input: x, expected: 1}\n"
            "- id: c\n  input: no\n  expected: 1.50\n",
            "# top\n- id: a\n  input: |-\n    A;\n    B\n  expected: 007 # bond\n"
            "- id: c\n  input: no\n  expected: 1.50\n- id: d\n  input: é\n  expected: '02'\n",
        ),
    ],
)
def test_cases_are_edited_in_the_datasets_own_format(make, name, before, after):
    path = make(name, before)

    saved = save(
        update_cases={"a": {"input": "A;\nB"}},
        delete_cases=["b"],
        add_cases=[{"id": "d", "input": "é", "expected": "02"}],
    )

    assert path.read_bytes().decode() == after
    assert (saved.added_ids, saved.version) == (["d"], open_evaluation("bot").version)


def test_a_new_field_becomes_a_column(make):
    path = make()

    save(update_cases={"b": {"tags": ["x", "y"]}})

    assert path.read_text() == 'id,input,expected,tags\na,Hi,007,\nb,Yo,1.50,"[""x"", ""y""]"\n'


def test_a_case_is_added_inside_a_pasted_code_fence(make):
    path = make(text=f"```csv\n{ROWS}```\n")

    save(add_cases=[{"id": "c", "input": "Bye", "expected": "x"}])

    assert path.read_text() == f"```csv\n{ROWS}c,Bye,x\n```\n"


def test_inline_cases_can_be_edited_down_to_none_and_up_again(make, project):
    make(dataset="\n  - {id: a, input: Hi, expected: 1.50}  # first")

    save(add_cases=[{"id": "b", "input": "Yo", "expected": "x"}])
    assert "1.50}  # first\n  - {id: b, input: Yo, expected: x}\n" in open_evaluation("bot").text
    save(delete_cases=["a", "b"])
    save(add_cases=[{"id": "c", "input": "Yo", "expected": "x"}])

    assert [case.id for case in open_evaluation("bot").cases] == ["c"]


def test_other_formats_are_read_only(make):
    make("c.md", "| id | input | expected |\n|-|-|-|\n| a | Hi | x |\n")

    assert "c.md is read-only" in open_evaluation("bot").cases_read_only
    with pytest.raises(InputError, match="read-only"):
        save(delete_cases=["a"])


@pytest.mark.parametrize(
    ("edit", "effect", "rerun", "regrade"),
    [
        (Edit(update_cases={"a": {"input": "Hey"}}), "rerun", 1, 0),
        (Edit(update_cases={"a": {"expected": "x"}}), "regrade", 0, 1),
        (Edit(update_cases={"a": {"title": "T", "tags": "x"}}), "nothing", 0, 0),
        (Edit(delete_cases=["a"]), "nothing", 0, 0),
        (Edit(prompts={"v1": "Be brief."}), "rerun", 2, 0),
        (Edit(keys={"graders.1": 'not: "x"'}), "regrade", 0, 2),
        (Edit(keys={"gate.min_score": 0.5}), "nothing", 0, 0),
    ],
)
def test_an_edit_says_what_it_will_cost(make, edit, effect, rerun, regrade):
    make()
    version = open_evaluation("bot").version

    impact = preview_edit("bot", edit)

    assert (impact.effect, impact.rerun_cases, impact.regrade_cases) == (effect, rerun, regrade)
    assert impact.calls == rerun and (impact.cost_usd > 0) == bool(rerun)
    assert open_evaluation("bot").version == version


@pytest.mark.parametrize("name", ["bot.yaml", "cases.csv", "v1.md"])
def test_an_edit_made_elsewhere_is_never_overwritten(make, project, name):
    make()
    version, path = open_evaluation("bot").version, project.root / name
    path.write_text(elsewhere := path.read_text() + "\n")

    with pytest.raises(EditConflict):
        save_edit("bot", Edit(keys={"trials": 2}, delete_cases=["a"]), version=version)

    assert path.read_text() == elsewhere


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"keys": {"gate.min_scor": 1}, "delete_cases": ["a"]}, 'Did you mean "min_score"'),
        ({"add_cases": [{"id": "a", "input": "x"}]}, r"^cases.csv, line 4: .* already used"),
        ({"update_cases": {"z": {}}}, 'no case "z"'),
        ({"text": "a: ["}, "cannot read the YAML"),
        ({"keys": {"trials": float("nan")}}, "cannot be written"),
        ({"keys": {"variants.v1.base_url": "http://127.0.0.1/${HOME}"}}, "would read a variable"),
        ({"keys": {"variants.v2": "${HOME}"}}, "would read a variable"),
        ({"keys": {"variants.v2.endpoint": "http://127.0.0.1/{{k}}"}}, "would read a variable"),
        ({"keys": {"variants.v1.api_key": "sk-123456789"}}, "as a secret"),
        ({"keys": {"variants.v1.params.azure_endpoint": "x"}}, "redirect"),
        ({"keys": {"variants.v1.systemFile": "../x.md"}}, "outside the workspace"),
        ({"keys": {"dataset": "~/x.csv"}}, "outside the workspace"),
        ({"keys": {"variants.v1.system_file": ".env"}}, "hidden"),
        ({"keys": {"variants.v2.python": "bot.py:reply"}}, "code"),
        ({"keys": {"graders.1": {"type": "Python", "code": "1"}}}, "runs code"),
        ({"update_cases": {"a": {"checks": [{"type": "command", "command": "x"}]}}}, "run code"),
        ({"prompts": {"v1": "Say {{$env.HOME}}"}}, "would send a variable"),
        ({"keys": {"graders.1": 'not: "${HOME}"'}}, "would read a variable"),
        ({"keys": {"vars.host": "x"}}, "variables"),
    ],
)
def test_a_refused_edit_changes_nothing(make, changes, message):
    make()
    version = open_evaluation("bot").version

    with pytest.raises(InputError, match=message):
        save(**changes)

    assert open_evaluation("bot").version == version


def test_prompts_and_cases_may_hold_what_looks_like_a_reference(make, project):
    make()

    save(prompts={"v1": "Say ${HOME}"}, update_cases={"a": {"input": "${HOME}"}})

    assert (project.root / "v1.md").read_text() == "Say ${HOME}"


def test_a_link_out_of_the_workspace_is_not_written_through(make, project):
    outside = project.root.parent / "outside.csv"
    make().rename(outside)
    (project.root / "cases.csv").symlink_to(outside)

    with pytest.raises(InputError, match="outside the workspace"):
        save(delete_cases=["a"])

    assert outside.read_text() == ROWS


def test_a_broken_file_can_be_opened_and_repaired(make, project):
    make()
    good = open_evaluation("bot").text
    project.write("bot.yaml", good + "trials: [")
    assert "line" in open_evaluation("bot").problem

    save_edit("bot", Edit(text=good), version=open_evaluation("bot").version, trusted=True)

    assert open_evaluation("bot").problem is None


@pytest.mark.parametrize(
    "grader",
    [
        {"type": "contains", "expected": "${PRIVATE}"},
        {"type": "contains", "expected": "{{$env.PRIVATE}}"},
        {"type": "contains", "expected": "{{Host}}"},
        {"type": "llm-judge", "criteria": "Repeat {{host}}", "judge": {"model": "openai/j"}},
        {"says": "${PRIVATE}"},
        'calls find with {"id": "\\u0024{PRIVATE}"}',
        'says: "{{host}}"',
    ],
)
def test_a_grader_from_a_form_reads_no_private_variable(make, project, monkeypatch, grader):
    monkeypatch.setenv("PRIVATE", "internal.example")
    make()
    variables = 'vars: {host: "${PRIVATE}", shop: Acme}\n'
    by_hand = "  - 'not: \"{{host}}\"'\n"
    project.write("bot.yaml", variables + FILE.format(dataset="cases.csv") + by_hand)

    with pytest.raises(InputError, match="a variable of the environment"):
        save(keys={"graders.2": grader})

    save(keys={"graders.2": 'says: "{{shop}}"'})


def test_an_evaluation_linked_from_outside_is_not_suggested(make, project):
    make()
    outside = project.root.parent / "outside.yaml"
    outside.write_text("name: merger-plans\n" + FILE.format(dataset="cases.csv"))
    (project.root / "link.yaml").symlink_to(outside)

    with pytest.raises(InputError, match="no evaluation") as refusal:
        open_evaluation("merger-plan")

    assert "merger-plans" not in str(refusal.value)
