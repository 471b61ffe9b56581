import socket

import pytest


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(self, address):
        raise AssertionError(f"the demo tried to reach {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)


def test_the_demo_shows_a_real_regression_and_leaves_a_history(project):
    output = project("demo")

    assert output.code == 0, output.err
    assert "a small program of ours, not a model" in output.out
    assert output.out.index("BLOCKED") < output.out.index("cancel-delivered")
    assert "+Only pending orders can be cancelled." in output.out
    assert "evalake dashboard" in output.out
    tests = project.sql("select distinct test_id, verdict from change_tests")
    assert sorted(test["verdict"] for test in tests) == ["blocked", "ready", "ready"]
    assert project.sql("select verdict from nights") == [{"verdict": "ready"}]
    tested = project.sql("select name from baselines where test_id is not null order by name")
    assert tested == [{"name": "nightly"}, {"name": "production"}]
    assert len(project.sql("select distinct run_id from score_trends")) >= 5
    assert project.sql("select distinct case_id from results where flaky") == [
        {"case_id": "vague-complaint"}
    ]
    assert project.sql('select rating, "by" from reviews') == [{"rating": "bad", "by": "agent"}]


def test_it_keeps_out_of_a_used_folder_and_sees_a_mended_prompt_the_second_time(project):
    project.write("notes.txt", "mine")

    first = project("demo", "--json").json
    with (project.root / "evalake-demo/prompts/v2.md").open("a") as prompt:
        prompt.write("Only pending orders can be cancelled.\n")
    second = project("demo", "--json")

    assert sorted(path.name for path in project.root.iterdir()) == ["evalake-demo", "notes.txt"]
    assert {each["case_id"] for each in first["regressions"]} == {
        "cancel-delivered",
        "cancel-shipped",
    }
    assert first["next"][0] == "cd evalake-demo"
    assert (second.code, second.json["verdict"]) == (0, "ready")
