import signal
import subprocess
import sys
import time

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from evalake.assets import stages
from evalake.pipelines import definitions, workspace
from tests.pipelines.support import contents, holders
from tests.support.project import wait_until
from tests.support.service import error_reply, openai_reply

STRICT = [{"type": "contains", "expected": "q1."}]


@pytest.fixture
def instance():
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("support_runs", ["first try"])
        yield instance


def materialize(instance, *names, job="support_run", partition="first try"):
    """Each time from fresh definitions, as after a reload."""
    return (
        definitions()
        .resolve_job_def(job)
        .execute_in_process(
            instance=instance,
            partition_key=partition,
            asset_selection=[dg.AssetKey(["support", name]) for name in names] or None,
            raise_on_error=False,
        )
    )


def shown(result, name):
    (event,) = result.asset_materializations_for_node(f"support__{name}")
    return {key: entry.value for key, entry in event.metadata.items()}


def failure(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message


@pytest.mark.parametrize("options", [(), ("--shards", 2)])
def test_the_assets_give_exactly_the_clis_results_with_each_call_made_once(project, shop, options):
    shop.write(12, trials=2)
    shop.broken = {"q2."}
    shop.before = lambda request: error_reply(400) if request.prompt == "q3." else None
    plain = project("run", "support", "--json")
    asked = shop.calls()

    assets = project("pipeline", "run", "support", *options, "--json")

    assert assets.code == plain.code == 1, assets.err
    assert shop.calls() == asked
    assert contents(project, assets.json["run_id"]) == contents(project, plain.json["run_id"])
    differ = {key for key, value in plain.json.items() if assets.json[key] != value}
    assert differ == {"run_id", "started_at", "finished_at", "variants"}  # variants hold timings
    assert project.sql("from baselines") == []


def test_each_stage_runs_alone_and_shows_its_figures(project, shop, instance):
    shop.before = lambda request: (
        openai_reply("No.") if (request.json["model"], request.prompt) == ("b", "q2.") else None
    )
    assert "Materialize its trials first" in failure(materialize(instance, "grades"))
    assert shown(materialize(instance, "dataset"), "dataset")["cases"] == 6
    assert not shop.calls()

    trials = shown(materialize(instance, "trials"), "trials")
    assert (trials["dagster/row_count"], trials["cost_usd"]) == (12, pytest.approx(0.12))
    assert project.sql("from grades") == []
    grades = shown(materialize(instance, "grades"), "grades")
    assert (grades["passed"], grades["failed"], grades["pass_rate"]) == (11, 1, 11 / 12)
    matrix = shown(materialize(instance, "matrix"), "matrix")
    assert matrix["regressed_cases"] == 1
    assert "| c2 | v2 | pass | fail |" in matrix["regressions"]

    assert materialize(instance).success
    assert shop.calls().total() == 12
    assert len(project.sql("from runs")) == 1


def test_a_changed_grader_marks_grades_stale_and_refreshing_calls_no_target(
    project, shop, instance, monkeypatch
):
    def stale():
        graph = definitions().resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return [
            name
            for name in ("dataset", "trials", "grades", "matrix")
            if resolver.get_status(dg.AssetKey(["support", name]), "first try") == StaleStatus.STALE
        ]

    monkeypatch.setenv("SHOP_KEY", "sk-only-for-answers")
    shop.write(variants={"v1": shop.variant(api_key="${SHOP_KEY}")})
    first = shown(materialize(instance), "grades")
    assert stale() == []
    shop.calls()
    monkeypatch.delenv("SHOP_KEY")
    file = project.root / "support.yaml"
    file.write_text(file.read_text().replace("{{code}}", "q1."))
    assert stale() == ["grades"]

    second = shown(materialize(instance, "grades"), "grades")

    assert (first["passed"], second["passed"]) == (6, 1)
    assert not shop.calls()
    assert stale() == ["matrix"]
    assert shown(materialize(instance, "matrix"), "matrix")["run_id"] == second["run_id"]


def test_refreshing_trials_pays_only_for_the_variant_that_changed(project, shop, instance):
    materialize(instance)
    shop.calls()
    project.write("prompts/v1.md", "Be brief.")

    refreshed = materialize(instance)

    assert set(shop.calls()) == {("a", f"q{i}.") for i in range(6)}
    assert shown(refreshed, "trials")["reused"] == 6
    assert shown(refreshed, "grades")["passed"] == 12


def test_a_retried_step_pays_for_no_finished_call_again(project, shop, instance, monkeypatch):
    collect = stages.collect_trials

    async def crash_halfway(plan, writer, session, on_progress, answerer):
        async def half(slots, session, keep):
            await answerer(iter(list(slots)[:5]), session, keep)
            monkeypatch.setattr(stages, "collect_trials", collect)
            raise OSError("the disk went away")

        await collect(plan, writer, session, on_progress, half)

    monkeypatch.setattr(stages, "collect_trials", crash_halfway)
    monkeypatch.setattr(workspace, "RETRIES", dg.RetryPolicy(max_retries=1))

    result = materialize(instance)

    assert result.retry_attempts_for_node("support__trials") == 1
    assert shown(result, "grades")["passed"] == 12
    assert list(shop.calls().values()) == [1] * 12


def test_a_stopped_or_interrupted_pipeline_run_is_resumed(project, shop):
    shop.write(30)
    stopped = project("pipeline", "run", "support", "--max-cost", 0.05)
    assert (stopped.code, "cost limit" in stopped.out) == (3, True)
    shop.before = lambda request: time.sleep(0.05)
    with project.start("pipeline", "run", "support", "--resume", "--concurrency", 1) as process:
        wait_until(lambda: len(shop.service.requests) >= 10)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, "Every answer so far is kept" in errors) == (3, True), errors

    assert project("pipeline", "run", "support", "--resume").code == 0
    assert 60 <= shop.calls().total() <= 61
    assert len(project.sql("from runs")) == 1


def test_bad_input_is_refused_as_run_refuses_it(project, shop):
    shop.write(prompt="{{questoin}}")

    plain, assets = project("run", "support"), project("pipeline", "run", "support")

    assert (assets.code, assets.err) == (2, plain.err)


def test_an_invalid_file_takes_no_other_down(project, shop, instance):
    project.write("torn.yaml", "dataset: [\nschedule:\n  cron: 0 3 * * *\n")
    project.write("cron.yaml", "dataset: cases.jsonl\nschedule: at two\n")
    project.write("twin.yaml", "name: Support!\ndataset: gone.csv\n")
    project.write("odd.yaml", "name: 返金\ndataset: cases.jsonl\n")
    defined = definitions()
    dg.Definitions.validate_loadable(defined)

    assert materialize(instance).success
    assert [each.name for each in defined.schedules] == ["torn_nightly"]
    instance.add_dynamic_partitions("cron_runs", ["x"])
    job = defined.resolve_job_def("cron_run")
    failed = job.execute_in_process(instance=instance, partition_key="x", raise_on_error=False)
    assert 'cron.yaml, line 2: schedule: "at two" is not a cron line' in failure(failed)


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ({"cron": "0 25 * * *"}, "bad hour"),
        ({"cron": "0 2 * * *", "timezone": "Berlin"}, 'Did you mean "Europe/Berlin"?'),
        ({"crn": "0 2 * * *"}, 'Did you mean "cron"?'),
    ],
)
def test_a_wrong_schedule_is_explained(project, shop, schedule, message):
    shop.write(schedule=schedule)

    assert message in project("run", "support").err


def test_definitions_load_without_keys_datasets_or_heavy_libraries(project, shop):
    shop.write(dataset="gone.csv", variants={"v1": "openai/gpt-4o"}, schedule="0 2 * * *")
    code = (
        "import sys, dagster, evalake.pipelines as p;"
        "dagster.Definitions.validate_loadable(p.definitions());"
        "print({'polars', 'duckdb', 'litellm', 'aiohttp', 'distributed'} & set(sys.modules))"
    )

    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)

    assert (loaded.stdout, loaded.stderr) == ("set()\n", "")


def test_dagsters_storage_gets_no_secret_and_no_telemetry(project, shop, monkeypatch, tmp_path):
    secret = "sk-never-in-dagster"
    monkeypatch.setenv("SHOP_KEY", secret)
    monkeypatch.setenv("HOME", str(tmp_path))
    project.write("bot.py", f"def reply(message):\n    print({secret[:5]!r} + {secret[5:]!r})\n")
    variants = {"v1": shop.variant(api_key="${SHOP_KEY}"), "v2": {"python": "bot.py:reply"}}
    shop.write(variants=variants)

    def crash(*_):
        raise RuntimeError(f"while sending {secret}")

    monkeypatch.setattr(stages, "grade_trials", crash)
    with pytest.raises(RuntimeError):
        project("pipeline", "run", "support")

    assert holders(project.root / ".evalake" / "dagster", "while sending [redacted")
    assert not holders(tmp_path, secret)
    assert not list(tmp_path.rglob(".telemetry"))


def test_the_file_sensor_regrades_or_reruns_as_the_edit_requires(project, shop, instance):
    cursor = None

    def tick():
        nonlocal cursor
        defined = definitions()
        given = {"instance_ref": instance.get_ref(), "cursor": cursor, "definitions": defined}
        with dg.build_sensor_context(**given) as context:
            found = defined.resolve_sensor_def("support_files").evaluate_tick(context)
        cursor = found.cursor
        return [(each.job_name, each.partition_key) for each in found.run_requests]

    assert tick() == tick() == []
    shop.write(description="Saved again, and meaning the same.")
    assert tick() == []
    shop.write(graders=STRICT)
    assert (tick(), tick()) == ([("support_regrade", "first try")], [])
    shop.write(graders=[{"type": "no-such-grader"}])
    assert tick() == []
    shop.write(graders=STRICT)
    project.write("prompts/v1.md", "Be brief.")
    assert tick() == [("support_run", "first try")]
    instance.delete_dynamic_partition("support_runs", "first try")
    project.write("prompts/v1.md", "Never run here, so never paid for unasked.")
    assert tick() == []
