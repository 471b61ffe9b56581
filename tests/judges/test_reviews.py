import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from evalake.api.common import open_store
from evalake.api.reviews import list_reviews, review, to_review
from evalake.api.runs import regrade, run
from evalake.cli.main import invoke
from evalake.errors import InputError, NotFoundError


@pytest.fixture(autouse=True)
def finished(recorded):
    return run(
        recorded(v1={"a": "yes", "b": "no", "c": "yes"}, v2={"a": "no", "b": "no", "c": "no"})
    )


def test_what_is_left_out_stays_and_none_clears():
    review("last:v1", "a", rating="bad", note="  Rude.  ")

    assert review("last:v1", "a", rating="good").note == "Rude."
    assert review("last", "a", variant="v1", note=None).rating == "good"
    review("last:v1", "a", rating=None)
    assert list_reviews().reviews == []


def test_a_note_alone_leaves_the_result_unreviewed_and_is_cut():
    assert len(review("last:v1", "a", note="x" * 3000).note) == 2000
    review("last:v1", "c", rating="good")

    listed = list_reviews("last:v1")

    assert (listed.good, listed.bad, listed.to_review, len(listed.reviews)) == (1, 0, 2, 2)
    assert [each.case_id for each in to_review("last:v1")] == ["b", "a"]


def test_an_agents_rating_stays_marked_when_a_person_adds_a_note():
    review("last:v1", "a", rating="bad", by="agent")

    noted = review("last:v1", "a", note="Not so sure.")

    assert (noted.by, noted.note_by) == ("agent", "person")


def test_reviews_follow_the_answers_into_a_regrade_but_not_into_a_new_run():
    review("last:v1", "a", rating="bad")

    regrade("last")
    assert list_reviews().bad == 1
    run("shop.yaml")
    assert list_reviews().bad == 0


def test_ratings_saved_beside_two_runs_are_all_kept_and_change_no_result(finished):
    before = open_store().sql("from results").rows()
    results = [(f"{finished.run_id}:{v}", case) for v in ("v1", "v2") for case in "abc"]

    with ThreadPoolExecutor(8) as pool:
        work = [pool.submit(run, "shop.yaml") for _ in range(2)]
        work += [pool.submit(review, *result, rating="good") for result in results]
    for each in work:
        each.result()

    assert list_reviews(finished.run_id).good == 6
    assert open_store().sql("select count(*) from reviews").item() == 6
    assert open_store().sql("from results where run_id = ?", [finished.run_id]).rows() == before


def test_a_wrong_name_is_refused():
    with pytest.raises(InputError, match="several variants: v1, v2"):
        review("last", "a", rating="good")
    with pytest.raises(NotFoundError, match='no case "aa"'):
        review("last:v1", "aa", rating="good")
    with pytest.raises(InputError, match='not "great"'):
        review("last:v1", "a", rating="great")


def test_the_command(capsys):
    def json_of(*args):
        assert invoke(["review", *args, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert json_of("last:v2", "b", "--bad", "--note", "[red]Curt", "--agent")["by"] == "agent"
    assert json_of()["bad"] == 1
    assert json_of("--todo")["to_review"] == 5
    assert invoke(["review"]) == 0
    assert "[red]Curt" in capsys.readouterr().out
    assert json_of("last:v2", "b", "--clear")["note"] is None
    assert invoke(["review", "last:v2", "b", "--good", "--bad"]) == 2
    assert invoke(["review", "b", "--good"]) == 2
