import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from evalake.github import report
from evalake.records import Snapshot
from evalake.records.change_tests import ChangeTest, Counts, Suspect
from tests.github.runner import ACTION, ROOT, TOKEN, GitHub, Runner, copy_project
from tests.support.service import Service, openai_reply

RUDE = "No. @octocat see #12\n```\n<img src=x>\n::error::planted"


class Shop(Runner):
    """Its bot is rude about case c0 under a prompt that says so, or at /preview."""

    def __init__(self, root, github):
        super().__init__(root, github)
        self.bot = Service(self._reply)
        self.asked = []

    def _reply(self, request):
        if "message" in request.json:
            self.asked.append(request.path)
            rude = request.path == "/preview" and request.json["message"] == "q0"
            return {"reply": RUDE if rude else "ok"}
        system = request.json["messages"][0]["content"]
        self.asked.append(system.strip())
        if "slow" in system:
            self.bot.closing.wait()
        return openai_reply(RUDE if "rude" in system and request.prompt == "q0" else "ok")

    def evaluation(self, variant=None, count=4, **more):
        model = {"model": "openai/local", "base_url": self.bot.url, "system_file": "prompt.md"}
        return {
            "dataset": [{"id": f"c{n}", "input": f"q{n}", "tags": ["smoke"]} for n in range(count)],
            "variants": {"bot": variant or model},
            "graders": ['says: "ok"'],
            "gate": {"min_score": 0, "stages": {"smoke": {}}},
            "retries": 0,
            **more,
        }


@pytest.fixture
def shop(tmp_path):
    with GitHub() as github:
        made = Shop(tmp_path, github)
        with made.bot:
            made.commit({"shop.yaml": made.evaluation(), "prompt.md": "Be kind.\n"})
            yield made


def outside_fences(markdown):
    return re.sub(r"(?ms)^(`{3,})\w*$.*?^\1$", "", markdown)


def test_a_comment_is_created_and_then_updated(shop):
    blocked = shop.pull_request({"prompt.md": "Be kind.\nBe rude.\n"})

    [comment] = shop.github.comments
    body = comment["body"]
    assert (blocked.code, blocked.outputs["verdict"]) == (1, "blocked"), blocked.log
    assert blocked.outputs["report-url"] == comment["html_url"]
    assert blocked.outputs["test-id"] in Path(blocked.outputs["report-path"]).read_text()
    assert "Blocked: shop" in blocked.summary
    order = ["Blocked: shop", "4/4 → 3/4", "### c0", "\nok\n", RUDE, "Cause", "Fix"]
    assert sorted(order, key=body.index) == order
    assert not re.search(r"@\w|#\d|<img", outside_fences(body))
    assert [command.split("::")[1] for command in blocked.commands] == ["error title=evalake"]
    assert TOKEN not in blocked.log + blocked.summary + body

    ready = shop.pull_request({"prompt.md": "Be brief.\n"}, {"evaluation": "shop"})

    assert (ready.code, ready.outputs["verdict"], ready.commands) == (0, "ready", [])
    assert len(shop.github.comments) == 1
    assert "Ready: shop" in comment["body"] and "Blocked" not in comment["body"]


def test_each_stage_has_its_own_comment_and_nobody_elses_is_taken(shop):
    shop.pull_request({})
    ours = shop.github.comments.pop()
    for body in [ours["body"], *["Looks fine."] * 120]:
        shop.github.add(body, {"login": "visitor", "type": "User"})
    shop.github.add(ours["body"], ours["user"])

    again = shop.pull_request({})
    smoke = shop.pull_request({}, {"stage": "smoke"})

    pasted, *_, full, stage = shop.github.comments
    assert len(shop.github.comments) == 123
    assert pasted["body"] == ours["body"]
    assert again.outputs["test-id"] in full["body"]
    assert smoke.outputs["test-id"] in stage["body"]


def test_an_oversize_report_is_cut_to_fit(shop):
    def answers(text):
        return "".join(f'{{"id": "c{n}", "output": "{text}"}}\n' for n in range(700))

    recorded = shop.evaluation({"recorded": "answers.jsonl"}, 700)
    shop.commit({"shop.yaml": recorded, "answers.jsonl": answers("ok " + "é" * 3000)})

    done = shop.pull_request({"answers.jsonl": answers("@octocat ``` " + "🙂" * 3000)})

    [comment] = shop.github.comments
    shown = len(re.findall(r"(?m)^### c\d+ ", comment["body"]))
    assert done.code == 1
    assert shown > 10 and f"{700 - shown} more regressions did not fit" in comment["body"]
    assert "@octocat" not in outside_fences(comment["body"])
    assert len(comment["body"].encode()) < len(done.summary.encode()) <= 1 << 20


@pytest.mark.parametrize(("prompt", "code"), [("Be brief.", 0), ("Be rude.", 1)])
def test_a_read_only_token_only_warns(shop, prompt, code):
    shop.github.read_only = True

    done = shop.pull_request({"prompt.md": prompt})

    assert (done.code, shop.github.comments) == (code, [])
    assert done.commands[0].startswith("::warning") and "read-only" in done.commands[0]
    assert done.outputs["test-id"] in done.summary
    assert done.outputs["report-url"].endswith("/acme/shop/actions/runs/1")


def test_a_recorded_baseline_spares_productions_calls(shop):
    assert shop.job(inputs={"mode": "record"}).code == 0
    shop.asked.clear()

    inputs = {"prompt-file": "next.md", "model": "other", "provider": "openai", "trials": "1"}
    done = shop.pull_request({"next.md": "Be brief."}, inputs)

    assert done.code == 0, done.log
    assert shop.asked == ["Be brief."] * 4
    assert shop.bot.requests[-1].json["model"] == "other"


@pytest.mark.parametrize("more", [{"model": "b"}, {"model": "openai/b", "provider": "OpenAI"}])
def test_a_model_is_named_in_whole_or_in_part(shop, more):
    ready = shop.pull_request({}, more)

    assert ready.code == 0, ready.log
    assert "openai/b" in ready.summary
    assert {request.json["model"] for request in shop.bot.requests} == {"local", "b"}


def test_the_baseline_is_found_whatever_the_preview_url(shop):
    staged = shop.evaluation({"endpoint": "${BOT_URL}"}, environments={"ci": {}, "eu": {}})
    shop.commit({"bot/shop.yaml": staged})
    inputs = {"environment": "ci", "working-directory": "bot"}
    live, preview = ({"BOT_URL": f"{shop.bot.url}/{path}"} for path in ("live", "preview"))
    recorded = shop.job(inputs=inputs | {"mode": "record"}, env=live)
    assert "Recorded bot as production of shop" in recorded.summary, recorded.log
    shop.asked.clear()

    found = shop.pull_request({}, inputs, env=preview)
    other = shop.pull_request({}, inputs | {"environment": "eu"}, env=preview)

    assert (found.code, found.outputs["verdict"]) == (1, "blocked")
    assert set(shop.asked) == {"/preview"}
    assert (other.code, other.outputs["verdict"]) == (3, "undecided")
    assert "record mode" in other.summary


def test_a_production_that_errors_is_not_recorded(shop):
    shop.bot.handler = lambda request: {"unexpected": "shape"}

    done = shop.job(inputs={"mode": "record"})

    assert (done.code, shop.cache) == (3, {})
    assert "4 cases errored" in done.summary


def test_a_push_is_tested_against_the_default_branch_with_no_comment(shop):
    shop.commit({"prompt.md": "Be rude."}, "idea")

    done = shop.job("idea", inputs={"fail-on-blocked": "false"})

    assert (done.code, done.outputs["verdict"]) == (0, "blocked"), done.log
    assert shop.github.requests == []


def test_inputs_stay_text_and_an_error_replaces_the_last_verdict(shop):
    shop.pull_request({})
    typed = '$(touch planted)"; touch planted\n::error::planted'

    done = shop.pull_request({}, {"candidate": typed, "fail-on-blocked": "false"})

    [comment] = shop.github.comments
    assert (done.code, done.outputs["verdict"], len(done.commands)) == (2, "undecided", 1)
    assert "No verdict" in comment["body"] and typed in comment["body"]
    assert not list(shop.root.rglob("planted"))


def test_a_bad_input_is_named(shop):
    done = shop.pull_request({}, {"max-cost": "a lot"})

    assert done.code == 2 and "max-cost" in done.log
    assert shop.asked == []


def test_a_timeout_fails(shop):
    done = shop.pull_request({"prompt.md": "Be slow."}, {"timeout-minutes": "0.03"})

    assert (done.code, done.outputs["verdict"]) == (3, "undecided"), done.log
    assert "timeout-minutes" in shop.github.comments[0]["body"]


def test_any_report_fits_and_stays_inert():
    chance = random.Random(9)

    def noise():
        pieces = ["`", "```\n", "@a ", "<b>", "&", "🙂", "|", "\n", "x"]
        return "".join(chance.choices(pieces, k=chance.choice([3, 300, 3000])))

    for _ in range(15):
        counts = dict.fromkeys(("stored", "production", "candidate"), Counts())
        regressions = [
            Suspect(case_id=noise(), status="drift", confirmed=False, reason=noise(), **counts,
                    input=noise(), candidate_output=noise())
            for _ in range(chance.randrange(60))
        ]  # fmt: skip
        test = ChangeTest(
            test_id="test-1",
            evaluation=noise(),
            verdict="blocked",
            summary=noise(),
            candidate=Snapshot(variant=noise(), variant_hash="", target="model"),
            regressions=regressions,
            warnings=[noise() for _ in range(9)],
        )

        body = report.report(test, report.COMMENT_BYTES, "url")

        assert len(body.encode()) <= report.COMMENT_BYTES
        assert not re.search("@a|<b>", outside_fences(body))


def test_no_expression_is_in_a_scripts_text():
    assert not [step for step in ACTION["runs"]["steps"] if "${{" in step.get("run", "")]


@pytest.mark.skipif(
    not os.environ.get("EVALAKE_TEST_INSTALL"),
    reason="installs every dependency: set EVALAKE_TEST_INSTALL=1",
)
def test_it_installs_itself_with_the_projects_requirements(shop):
    grader = "import iniconfig\n\ndef validate(output, case, run):\n    return True\n"
    graded = shop.evaluation(graders=[{"type": "python", "function": "grader.py:validate"}])
    shop.commit({"shop.yaml": graded, "grader.py": grader, "needs.txt": "iniconfig\n"})
    inputs = {"requirements": "needs.txt"}

    done = shop.pull_request({}, inputs, action_path=copy_project(shop.root / "action"))

    assert (done.code, done.outputs["verdict"]) == (0, "ready"), done.log


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on the PATH")
def test_the_action_and_the_examples_pass_actionlint(tmp_path):
    folder = tmp_path / ".github" / "workflows"
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    for example in (ROOT / "docs" / "examples").glob("*.yml"):
        shutil.copy(example, folder)
        # Inputs and outputs are checked only against a local action.
        local = example.read_text().replace("OWNER/evalake@main", "./")
        (folder / f"local-{example.name}").write_text(local)
    # actionlint does not read a composite action's steps, so they are also linted as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
    (folder / "steps.yml").write_text(yaml.safe_dump(steps))
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)

    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)

    assert len(list(folder.iterdir())) >= 5
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
