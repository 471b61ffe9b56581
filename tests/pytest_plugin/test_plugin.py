import os
import subprocess
import sys
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

import evalake
from tests.support.service import Response, Service


class Suite:
    """A project with one evaluation, whose endpoint answers `ok` unless the case asks otherwise."""

    def __init__(self, project):
        self.project = project
        self.asked = []
        self.wait = lambda: None
        self.service = Service(self._reply)

    def _reply(self, request):
        question = request.json["message"]
        self.asked.append((request.path.strip("/"), question))
        self.wait()
        if question == "crash":
            return Response(500, "out of order")
        return {"reply": "No\x1b[2J way." if question == "hard" else "ok"}

    def write(self, *questions, variants=("v1",), name="evals/shop.yaml", **more):
        cases = [q if isinstance(q, dict) else {"id": q, "input": q} for q in questions]
        settings = {
            "dataset": cases,
            "variants": {each: {"endpoint": f"{self.service.url}/{each}"} for each in variants},
            "graders": ['says: "ok"'],
            "retries": 0,
        }
        self.project.write(name, settings | more)

    def pytest(self, *args, plugins=()):
        # Other installed plugins take seconds to load.
        loaded = [word for name in ("evalake", *plugins) for word in ("-p", name)]
        env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "160"}
        command = [sys.executable, "-m", "pytest", "-ra", "--strict-markers", *loaded, *args]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)

    def runs(self):
        return self.project.sql("select run_id, status, full_suite from runs order by started_at")


@pytest.fixture
def suite(project):
    made = Suite(project)
    with made.service:
        yield made


def test_cases_are_items_and_errors_are_not_failures(suite):
    suite.write("easy", "hard", "crash")

    done = suite.pytest("evals/shop.yaml", "--junitxml=report.xml")

    [run] = suite.runs()
    assert done.returncode == 1
    assert "1 failed, 1 passed, 1 error" in done.stdout
    assert 'FAILED evals/shop.yaml::v1::hard - Failed: says: "ok"' in done.stdout
    assert "ERROR evals/shop.yaml::v1::crash" in done.stdout
    assert "user:       hard\nassistant:  No\ufffd[2J way." in done.stdout
    assert f"evalake show {run['run_id']}:v1 hard" in done.stdout
    assert f"evalake stored {run['run_id']}" in done.stdout
    assert "items.py" not in done.stdout
    assert run["full_suite"] and len(suite.asked) == 3
    counts = ElementTree.parse("report.xml").find("testsuite").attrib
    assert (counts["failures"], counts["errors"]) == ("1", "1")


def test_a_project_that_does_not_ask_imports_and_pays_nothing(suite):
    suite.write("easy")
    test = """
        import sys

        def test_light():
            heavy = ("evalake", "polars", "msgspec", "yaml")
            loaded = {name for name in sys.modules if name.startswith(heavy)}
            assert loaded == {"evalake", "evalake.pytest_plugin"}
    """
    suite.project.write("test_light.py", test)

    assert "1 passed" in suite.pytest().stdout
    assert suite.asked == []


@pytest.mark.parametrize("ask", [["--evalake"], ["-o", "evalake_files=evals/*.yaml"]])
def test_a_flag_or_an_ini_option_collects_evaluations(suite, ask):
    suite.write("easy")
    suite.write("hard", name="evals/later.yaml", skip=True)
    suite.project.write("evals/settings.yaml", {"colour": "red"})

    assert "1 passed, 1 skipped" in suite.pytest(*ask).stdout
    assert suite.asked == [("v1", "easy")]


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "-m=not evalake"])
def test_looking_makes_no_call(suite, option):
    suite.write("easy")

    assert suite.pytest("evals/shop.yaml", option).returncode in (0, 5)
    assert suite.asked == []


def test_a_keyword_or_tag_gives_a_partial_run(suite):
    suite.write("easy", "hard", {"id": "c", "input": "third", "tags": ["refunds"]})

    assert suite.pytest("evals/shop.yaml", "-k", "easy or refunds").returncode == 0

    assert sorted(suite.asked) == [("v1", "easy"), ("v1", "third")]
    assert [run["full_suite"] for run in suite.runs()] == [False]


def test_other_cases_of_each_variant_are_one_partial_run(suite):
    suite.write("easy", {"id": "a::b[1]", "input": "odd"}, variants=("v1", "v2"))

    done = suite.pytest("evals/shop.yaml::v1::easy", "evals/shop.yaml::v2::a%3A:b%5B1%5D")

    assert "2 passed" in done.stdout
    assert sorted(suite.asked) == [("v1", "easy"), ("v2", "odd")]
    assert [run["full_suite"] for run in suite.runs()] == [False]


def test_xdist_workers_share_one_concurrent_run(suite, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("TMPDIR", str(temporary := tmp_path_factory.mktemp("temporary")))
    suite.write(*(f"q{n}" for n in range(7)), "hard", variants=("v1", "v2"))
    suite.wait = threading.Barrier(8, timeout=60).wait

    done = suite.pytest("evals/shop.yaml", "-n", "2", "--evalake-trials=2", plugins=["xdist"])

    [run] = suite.runs()
    assert "2 failed, 14 passed" in done.stdout
    assert "Passed 0 of 2 trials." in done.stdout
    assert f"evalake stored {run['run_id']}" in done.stdout
    assert list(Counter(suite.asked).values()) == [2] * 16
    assert evalake.get_run().results.height == 16
    assert not list(temporary.glob("evalake*"))


def test_a_worker_that_dies_does_not_buy_an_answer_twice(suite):
    bot = """
        import os
        from pathlib import Path

        def reply(message):
            if message == "q2" and not Path("died").exists():
                Path("died").touch()
                os._exit(1)
            with open("asked", "a") as file:
                print(message, file=file)
            return "ok"
    """
    suite.project.write("bot.py", bot)
    cases = [{"id": f"q{n}", "input": f"q{n}", "expected": "ok"} for n in range(6)]
    variants = {"v1": {"python": "bot.py:reply"}}
    suite.project.write("bot.yaml", {"dataset": cases, "variants": variants, "concurrency": 1})

    suite.pytest("bot.yaml", "-n", "2", plugins=["xdist"])

    assert (suite.project.root / "asked").read_text().split() == [f"q{n}" for n in range(6)]
    assert [run["status"] for run in suite.runs()] == ["finished"]


def test_an_autouse_fixture_can_start_the_service(suite):
    suite.write("easy")
    path = suite.project.root / "evals/shop.yaml"
    path.write_text(path.read_text().replace(suite.service.url, "${SHOP_URL}"))
    conftest = f"""
        import os
        import pytest

        @pytest.fixture(scope="session", autouse=True)
        def shop():
            os.environ["SHOP_URL"] = "{suite.service.url}"
    """
    suite.project.write("conftest.py", conftest)

    assert "1 passed" in suite.pytest("evals/shop.yaml").stdout


def test_a_mistake_in_the_file_is_named_without_a_traceback(suite):
    suite.write("easy", graders=[{"type": "contians"}])

    done = suite.pytest("evals/shop.yaml")

    assert done.returncode != 0
    assert 'Did you mean "contains"?' in done.stdout
    assert ".py:" not in done.stdout and suite.asked == []


def test_production_needs_leave(suite):
    suite.write("easy", environments={"live": {"production": True}})
    command = ["evals/shop.yaml", "--evalake-env=live"]

    refused = suite.pytest(*command).stdout
    assert "1 error" in refused and "add --evalake-allow-production" in refused
    assert suite.asked == []
    assert "1 passed" in suite.pytest(*command, "--evalake-allow-production").stdout


def test_an_ungraded_case_is_skipped_but_an_ungraded_run_is_an_error(suite):
    suite.write("easy", {"id": "graded", "input": "q", "expected": "ok"}, graders=[])

    assert "1 passed, 1 skipped" in suite.pytest("evals/shop.yaml").stdout
    alone = suite.pytest("evals/shop.yaml", "-k", "easy")
    assert alone.returncode == 1 and "Nothing was evaluated" in alone.stdout


def test_a_spent_budget_is_an_error_that_says_how_to_finish(suite):
    model = {"model": "openai/gpt-4o-mini", "base_url": suite.service.url}
    cases = [{"id": "a", "input": "q", "expected": "ok"}]
    suite.project.write("paid.yaml", {"dataset": cases, "variants": {"v1": model}})

    done = suite.pytest("paid.yaml", "--evalake-max-cost=0")

    assert "1 error" in done.stdout and "evalake run paid.yaml --resume" in done.stdout
    assert suite.service.requests == []
