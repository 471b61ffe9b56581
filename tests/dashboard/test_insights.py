import random

from evalake.api import insights
from evalake.api.common import open_store
from evalake.api.reviews import review
from evalake.dashboards.conversations import mark_differences, steps_of
from evalake.records import Message, Snapshot, ToolCall, Transcript
from evalake.records.change_tests import ChangeTest
from evalake.records.nights import Night
from tests.support.stored import TIMEOUT, store_run


def test_a_case_that_broke_and_stayed_broken_is_newly_failing_and_not_flaky(tmp_path):
    history = {
        "steady": [1, 1, 1, 1],
        "never-passed": [0, 0, 0, 0],
        "broke": [1, 1, 0, 0],
        "mended": [0, 0, 1, 1],
        "by-turns": [1, 0, 1, 1],
        "split-trials": [1, [1, 1, 0], [1, 0, 1], 1],
        "errored": [1, TIMEOUT, 1, TIMEOUT],
    }
    for number in range(4):
        store_run(tmp_path, {"v1": {case: scores[number] for case, scores in history.items()}})

    found = insights.movers(insights.finished_runs(workspace=tmp_path), workspace=tmp_path)

    assert found.newly_failing.select("case_id", "failing_runs", "passed_run_id").rows() == [
        ("broke", 2, "run-2")
    ]
    assert found.flakiest.select("case_id", "failed", "passed", "run_id").rows() == [
        ("split-trials", 2, 6, "run-3"),
        ("by-turns", 1, 3, "run-2"),
    ]


def test_a_label_that_moves_with_the_graders_is_not_flaky(tmp_path):
    for score, graders in ((1, "lenient"), (0, "strict"), (1, "lenient")):
        store_run(tmp_path, {"v1": {"a": score}}, graders_hash=graders)

    found = insights.movers(insights.finished_runs(workspace=tmp_path), workspace=tmp_path)

    assert found.flakiest.is_empty()


def test_each_environment_stands_on_its_newest_full_run_and_night(tmp_path):
    store_run(tmp_path, {"v1": {"a": 1}}, environment="staging")
    store_run(tmp_path, {"v1": {"a": 1}})
    store_run(tmp_path, {"v1": {"a": 0}}, full_suite=False)
    for verdict in ("ready", "broken"):
        night = Night(night_id=verdict, evaluation="support", verdict=verdict, summary="")
        open_store(tmp_path).append(night)

    found = insights.standings(workspace=tmp_path)

    assert [(each.run.run_id, each.night and each.night.verdict) for each in found] == [
        ("run-2", "broken"),
        ("run-1", None),
    ]


def test_a_nights_gate_is_neither_the_latest_run_nor_the_latest_change_test(tmp_path):
    store_run(tmp_path, {"v1": {"a": 1}}, kind="night")
    store_run(tmp_path, {"v1": {"a": 0}}, kind="night")
    store_run(tmp_path, {"v1": {"a": 0}}, kind="test", parent_run_id="run-2")
    found = {"evaluation": "support", "verdict": "blocked", "summary": ""}
    candidate = Snapshot(variant="v1", variant_hash="v1", target="model")
    store = open_store(tmp_path)
    store.append(ChangeTest(test_id="gate", baseline="production", candidate=candidate, **found))
    store.append(Night(night_id="run-2", anchor_test_id="gate", **found))

    [standing] = insights.standings(workspace=tmp_path)
    history = insights.trend_runs(standing.run, workspace=tmp_path)

    assert (standing.test, standing.night_test.test_id) == (None, "gate")
    assert [run.run_id for run in history] == ["run-2", "run-1"]


def test_a_rated_result_leaves_the_review_queue_and_an_error_is_no_failure(tmp_path):
    run = store_run(tmp_path, {"v1": {"a": 1, "b": 0, "c": TIMEOUT}})
    review(run.run_id, "b", rating="bad", workspace=tmp_path)
    review(run.run_id, "a", note="only a note", workspace=tmp_path)

    queue = insights.review_queue(run, workspace=tmp_path)

    assert queue.filter("to_review")["case_id"].to_list() == ["a", "c"]
    assert queue.filter("failed")["case_id"].to_list() == ["b"]


def conversation(reply, *calls):
    messages = [Message("user", "Cancel A1"), Message("assistant", reply)]
    return steps_of(Transcript(messages=messages, tool_calls=[ToolCall(name) for name in calls]))


def test_only_the_words_and_tool_calls_that_differ_are_marked():
    before = conversation("It is not cancelled.", "get_order")
    after = conversation("It is now cancelled.", "get_order", "cancel_order")

    mark_differences(before, after)

    assert [step.call.name for step in after if step.call and step.differs] == ["cancel_order"]
    assert after[0].pieces == [("Cancel A1", False)]
    assert after[-1].pieces == [("It is ", False), ("now ", True), ("cancelled.", False)]


def test_marking_never_changes_the_text():
    chance = random.Random(7)
    for size in [*range(60), 5_000]:
        old, new = ("".join(chance.choices("ab é\n\t<.", k=size)) for _ in range(2))
        before, after = conversation(old), conversation(new)

        mark_differences(before, after)

        assert ["".join(text for text, _ in s[-1].pieces) for s in (before, after)] == [old, new]
