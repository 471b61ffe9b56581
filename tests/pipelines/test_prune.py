import pytest

import evalake
from evalake.storage import prune as storage
from tests.pipelines.support import holders
from tests.support.service import openai_reply

EVERYTHING_OLD = ("prune", "--older-than", 0, "--keep", 1)


def run(project, *options):
    return project("run", "support", *options, "--json").json["run_id"]


def test_old_transcripts_go_and_results_grades_and_trends_stay(project, shop):
    shop.before = lambda request: openai_reply(f"{request.prompt} First words.")
    old = run(project)
    shop.before = lambda request: None
    new = run(project)
    views = ("results", "grades", "score_trends", "calls", "matrices")
    before = [project.sql(f"from {view} order by all") for view in views]
    assert project("prune", "--keep", 1, "--json").json["run_ids"] == []

    assert old in project(*EVERYTHING_OLD, "--dry-run").out
    assert holders(project.root, "First words")
    pruned = project(*EVERYTHING_OLD, "--json").json

    assert (pruned["run_ids"], pruned["kept"]) == ([old], {new: "among the newest"})
    assert pruned["freed_bytes"] > 0
    assert not holders(project.root, "First words")
    assert [project.sql(f"from {view} order by all") for view in views] == before
    assert project.sql("select run_id from runs where pruned_at is not null") == [{"run_id": old}]
    assert project("compare", new, "--baseline", old).code == 0
    assert project("matrix", old).code == 0
    assert "Nothing to prune" in project(*EVERYTHING_OLD).out


def test_commands_that_need_pruned_transcripts_say_so(project, shop):
    old = run(project)
    regraded = project("regrade", old, "--json").json["run_id"]
    project("regrade", run(project))
    assert project(*EVERYTHING_OLD, "--json").json["run_ids"] == [old, regraded]
    stored = project.sql("select run_id from runs")

    for name in (old, regraded):
        for command in (("regrade", name), ("show", name, "c0"), ("export", name, "run.json")):
            refused = project(*command)
            assert (refused.code, "were pruned" in refused.err) == (2, True), command
        with pytest.raises(evalake.InputError, match="were pruned"):
            evalake.get_run(name).trials  # noqa: B018
        with pytest.raises(evalake.InputError, match="were pruned"):
            evalake.save_baseline("good", name)
    assert project.sql("select run_id from runs") == stored


def test_a_change_test_runs_production_again_rather_than_reuse_a_pruned_run(project, shop):
    run(project, "--variant", "v1")
    run(project, "--variant", "v2")
    project(*EVERYTHING_OLD)
    shop.calls()

    tested = project("test", "support", "--candidate", "v2", "--json").json

    assert (tested["verdict"], tested["reuse"]["cases"]) == ("ready", 0)
    assert shop.calls().total() == 12


def test_what_baselines_reviews_tests_and_later_runs_point_to_is_kept(project, shop):
    replaced = run(project, "--save-baseline", "good")
    baseline = run(project, "--save-baseline", "good")
    reviewed = run(project)
    evalake.review(f"{reviewed}:v1", "c0", rating="good")
    answers = run(project)
    project("regrade", answers)
    stopped = run(project, "--max-cost", 0.02)
    tested = project("test", "support", "--candidate", "v2", "--json").json["run_id"]
    run(project)

    pruned = project(*EVERYTHING_OLD, "--json").json

    assert pruned["run_ids"] == [replaced]
    assert [pruned["kept"][each] for each in (baseline, reviewed, answers, stopped, tested)] == [
        "a baseline",
        "reviewed",
        "a later run points to it",
        "unfinished",
        "a change test",
    ]


def test_a_prune_that_is_cut_short_leaves_a_sound_store_and_the_next_finishes(
    project, shop, monkeypatch
):
    shop.before = lambda request: openai_reply("First words.")
    old = run(project)
    shop.before = lambda request: None
    run(project)

    def die(path, frame):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(storage, "write_parquet", die)
        project(*EVERYTHING_OLD)

    assert holders(project.root, "First words")
    assert "were pruned" in project("regrade", old).err
    assert project.sql("select count(*) as n from trials") == [{"n": 24}]
    assert project(*EVERYTHING_OLD, "--json").json["run_ids"] == [old]
    assert not holders(project.root, "First words")
