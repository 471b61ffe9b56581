import gzip
import json
import random
import re
from pathlib import Path

import pytest
from msgspec.structs import astuple

from evalake.api.calibration import calibrate
from evalake.api.reviews import review
from evalake.api.runs import run
from evalake.cli.main import invoke
from evalake.comparison.calibration import Labelled, calibrate_grader
from evalake.errors import InputError
from tests.support.service import openai_reply

ANSWERS = {"a": "yes", "b": "yes", "c": "no", "d": "no", "e": "yes"}


def labelled(label, status, score=None):
    return Labelled(variant="v", case_id="c", label=label, status=status, score=score)


def test_agreement_and_kappa_match_a_worked_example():
    counts = {("good", "passed"): 20, ("good", "failed"): 5, ("bad", "passed"): 10}
    counts |= {("bad", "failed"): 15, ("good", "skipped"): 3}

    found = calibrate_grader("g", [labelled(*key) for key, n in counts.items() for _ in range(n)])

    assert (found.compared, found.skipped, found.agreement, found.kappa) == (50, 3, 0.7, 0.4)
    assert [each.label for each in found.disagreements] == ["bad"] * 10 + ["good"] * 5


def test_an_error_never_agrees_and_alike_labels_give_no_kappa():
    found = calibrate_grader("g", [labelled("bad", "errored"), labelled("bad", "failed", 0.2)])

    assert (found.agreement, found.errored, found.confusion.bad_errored) == (0.5, 1, 1)
    assert (found.kappa, found.best_threshold) == (None, None)


def test_no_pass_mark_beats_the_best_threshold():
    chance = random.Random(5)
    for _ in range(100):
        pairs = [("good", 0.9), ("bad", 0.1)]
        pairs += [(chance.choice(["good", "bad"]), round(chance.random(), 2)) for _ in range(15)]

        def at(mark, pairs=pairs):
            graded = [labelled(a, "passed" if s >= mark else "failed", s) for a, s in pairs]
            return calibrate_grader("g", [*graded, labelled("good", "errored")])

        best = at(0.5).best_threshold
        scores = sorted({score for _, score in pairs})
        assert best.kappa == at(best.threshold).kappa == max(at(s).kappa for s in scores[1:])
        assert best.agreement == at(best.threshold).agreement


def test_a_judge_is_compared_with_the_reviews(recorded, judge, capsys):
    judge.service.handler = lambda request: openai_reply(
        {"score": re.search(r"worth ([\d.]+)", request.prompt)[1], "reasoning": "As it says."}
    )
    own = {"model": "openai/judge", "base_url": judge.service.url}
    answers = {"a": "worth 0.95", "b": "worth 0.9", "c": "worth 0.8", "d": "worth 0.2"}
    run(recorded([{"type": "llm-judge", "criteria": "Right.", "judge": own}], v1=answers))
    with pytest.raises(InputError, match="no ratings yet"):
        calibrate()
    for case_id, rating in zip("abc", ("good", "good", "bad"), strict=True):
        review("last", case_id, rating=rating, note="Checked.")
    review("last", "d", rating="bad", by="agent")

    found = calibrate()

    (grader,) = found.graders
    assert (found.labels, found.agent_labels, grader.agreement, grader.kappa) == (4, 1, 0.75, 0.5)
    assert astuple(grader.best_threshold) == (0.85, 1, 1)
    assert [(d.case_id, d.reason, d.note) for d in grader.disagreements] == [
        ("c", "As it says.", "Checked.")
    ]
    assert invoke(["calibrate"]) == 0
    assert "0.85 (agrees 100.0%, kappa 1.00)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        "id,label\na,good\nb,bad\nc,bad\nd,bad\ne,\nzz,good\n",
        "\ufeffOur labels\n\n Case ID ;Rating\r\na;PASS\r\nb; Fail\r\n\r\nc;0\r\nd;no\r\nzz;1\r\n",
    ],
)
def test_labels_are_read_from_a_file_as_people_save_it(recorded, text):
    run(recorded(v1=ANSWERS))
    Path("labels.csv").write_text(text)

    found = calibrate(labels="labels.csv")

    assert (found.labels, found.unmatched, found.overall.agreed) == (4, ["zz"], 3)
    assert astuple(found.graders[0].confusion) == (1, 0, 0, 1, 2, 0)


def test_trials_vote_and_labels_pick_their_variant(recorded):
    run(recorded(v1={"a": ["yes", "no", "yes"], "b": ["yes", "no"]}, v2={"a": "no", "b": "no"}))
    labels = [
        {"id": "a", "variant": "v1", "label": True},
        {"id": "b", "variant": "v1", "label": False},
        {"id": "a", "variant": "v2", "label": True},
    ]

    (both,), (first,) = (calibrate(name, labels=labels).graders for name in ("last", "last:v1"))

    assert (both.agreed, both.compared, first.agreed, first.compared) == (2, 3, 2, 2)
    assert both.best_threshold is None
    with pytest.raises(InputError, match="several variants"):
        calibrate(labels=[{"id": "a", "label": "good"}])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na,good\nb,meh\n", 'labels.csv, line 3: the label is "meh"'),
        ("id,label\na,good\na,bad\n", "line 3.*opposite label at labels.csv, line 2"),
        ("id,lable\na,good\n", 'no column "label".*Did you mean "lable"'),
        ("id,label\n", "there are no rows"),
        ("key,label\na,good\n", "--id-field"),
        ("id,label\nzz,good\n", "no labelled row has the id of a case"),
    ],
)
def test_a_bad_labels_file_is_refused_with_its_place(recorded, text, message):
    run(recorded(v1=ANSWERS))
    Path("labels.csv").write_text(text)

    with pytest.raises(InputError, match=message):
        calibrate(labels="labels.csv")


def test_llmbars_accuracies_and_kappas_are_reproduced_from_its_verdicts(shared_data):
    """Output 1 is the answer, which is good when people preferred it."""
    row = (
        r"\| ([\w-]+/[\w.-]+) \| (\d+) \| (\d+) \| (\d+) \| ([\d.]+) \| \d+ \| \d+ \| ([-\d.]+) \|"
    )
    published = re.findall(row, (shared_data / "README.md").read_text())
    assert len(published) == len(list(shared_data.glob("llmbar/*/*.gz"))) == 24

    for name, n, correct, correct_swapped, accuracy, kappa in published:
        items = json.loads(gzip.decompress((shared_data / f"llmbar/{name}.json.gz").read_bytes()))
        plain, swapped = (
            calibrate_grader(name, [llmbar_finding(item, order) for item in items])
            for order in ("swap = False", "swap = True")
        )

        counts = plain.compared, plain.agreed, swapped.agreed
        assert counts == (int(n), int(correct), int(correct_swapped)), name
        assert f"{50 * (plain.agreement + swapped.agreement):.1f}" == accuracy, name
        assert f"{plain.kappa:.4f}" == kappa, name


def test_llmbar_through_a_run_and_the_command(shared_data, recorded, judge, capsys):
    path = shared_data / "llmbar/Natural/PaLM2.Vanilla.json.gz"
    items = json.loads(gzip.decompress(path.read_bytes()))
    winners = [item["results"][-1]["swap = False"]["winner"] for item in items]
    judge.service.handler = lambda request: openai_reply(
        {"verdict": winners[int(re.search(r"Question (\d+)", request.prompt)[1])]}
    )
    own = {"model": "openai/judge", "base_url": judge.service.url}
    grader = {"type": "llm-judge", "prompt": "Which?", "labels": {"1": 1, "2": 0}, "judge": own}
    run(recorded([grader], v1={str(n): item["output_1"] for n, item in enumerate(items)}))
    lines = [f"{n},{item['label'] == 1}\n" for n, item in enumerate(items)]
    Path("labels.csv").write_text("id,label\n" + "".join(lines))

    assert invoke(["calibrate", "last", "--labels", "labels.csv", "--json"]) == 0

    (found,) = json.loads(capsys.readouterr().out)["graders"]
    assert (found["agreement"], round(found["kappa"], 4)) == (0.78, 0.5618)
    assert found["errored"] == sum(winner is None for winner in winners) > 0


def llmbar_finding(item, order):
    winner = str(item["results"][-1][order]["winner"])
    status = {"1": "passed", "2": "failed"}.get(winner, "errored")
    return labelled("good" if item["label"] == 1 else "bad", status)
