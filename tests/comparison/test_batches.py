import random

import pytest

from evalake.api.comparisons import compare, matrix
from evalake.comparison import cells
from tests.support.stored import TIMEOUT, answer, grade, store_run


@pytest.fixture
def workspace(tmp_path):
    """Two runs of several parts, whose cases overlap and come in different orders."""
    chance = random.Random(7)

    def trial(scores):
        grades = grade(chance.choice(scores)), grade(chance.choice([0, 1]), "other")
        scored = answer(*grades, latency_ms=chance.randrange(100, 900))
        return TIMEOUT if chance.random() < 0.05 else scored

    tags = {f"c{n}": {"tags": (f"topic{n % 3}",)} for n in range(0, 700, 2)}
    for scores in ([0.1, 0.3, 0.7, 1], [0, 0.1, 0.3, 0.7]):
        ids = [f"c{n}" for n in chance.sample(range(700), 600)]
        store_run(tmp_path, {v: {id_: trial(scores) for id_ in ids} for v in "ab"}, cases=tags)
    return tmp_path


def test_reading_in_batches_changes_no_answer(workspace, monkeypatch):
    def answers():
        view = {"baseline": "run-1:a", "sort": "delta", "filter": "changed", "workspace": workspace}
        found = matrix(["run-1", "run-2"], **view)
        compared = compare("run-2", "run-1", max_score_drop=0, workspace=workspace)
        return found.to_json(), found.by_tag.to_dicts(), compared.to_json()

    whole = answers()
    monkeypatch.setattr(cells, "BATCH_CELLS", 500)

    assert answers() == whole
    assert whole[2]["missing"] and whole[2]["rises"] and whole[2]["findings"]


@pytest.mark.parametrize("batch_cells", [1, 2, 3])
def test_a_graders_mean_does_not_show_the_order_of_adding(tmp_path, monkeypatch, batch_cells):
    for scores in ([1, 1, 1], [0.1, 0.2, 0.3]):
        store_run(tmp_path, {"a": {f"c{n}": answer(grade(s)) for n, s in enumerate(scores)}})
    monkeypatch.setattr(cells, "BATCH_CELLS", batch_cells)

    findings = compare("run-2", "run-1", workspace=tmp_path).findings

    assert [each.candidate for each in findings if each.metric == "grader_score"] == [0.2]
