import asyncio
import random
import subprocess
from contextlib import suppress

import pytest

from evalake.diagnosis.lines import LineChanges, patch, spliced, splices
from evalake.diagnosis.noise import Noise, settle
from evalake.diagnosis.search import MAX_TRIALS, ControlFailed, Inconclusive, Search
from evalake.records.change_tests import Counts


def search(size, fails, noise=0.0, rng=None):
    async def trial(changes):
        return fails(changes) == (rng is not None and rng.random() < noise)

    return Search(size, trial, Noise(), Counts())


def needs(*causes):
    return lambda changes: any(changes & cause == cause for cause in causes)


@pytest.mark.parametrize("together", [1, 2, 3])
def test_it_finds_exactly_the_changes_that_fail_together(together):
    rng = random.Random(together)
    for _ in range(60):
        size = rng.randint(together, 120)
        cause = sum(1 << each for each in rng.sample(range(size), together))

        assert asyncio.run(search(size, needs(cause)).find()).causes == [cause]


def test_two_faults_that_each_break_the_case_are_both_put_back():
    found = asyncio.run(search(30, needs(1 << 4, 1 << 21)).find())

    assert found.causes == [1 << 4, 1 << 21]
    assert found.kept == (1 << 30) - 1 - (1 << 4) - (1 << 21)


def test_a_change_that_a_later_one_makes_up_for_is_not_blamed():
    def fails(changes):
        return bool(changes >> 9 & 1 or (changes >> 2 & 1 and not changes >> 6 & 1))

    for size in range(10, 40):
        assert asyncio.run(search(size, fails).find()).causes == [1 << 9]


def test_noise_seldom_misleads_it_and_never_proves_a_fix_that_fails():
    rng, right = random.Random(0), 0
    for _ in range(300):
        cause = sum(1 << each for each in rng.sample(range(30), rng.choice([1, 1, 2])))
        try:
            found = asyncio.run(search(30, needs(cause), 0.1, rng).find())
        except Inconclusive:
            continue
        right += found.causes == [cause]
        assert not needs(cause)(found.kept)

    assert right >= 270


def test_it_ends_even_when_every_trial_is_a_coin_toss():
    rng = random.Random(0)
    for _ in range(200):
        with suppress(Inconclusive):
            asyncio.run((made := search(12, needs(1 << 5), 0.5, rng)).find())
        assert made.trials <= MAX_TRIALS


def test_it_gives_up_when_the_control_fails_or_the_failure_does_not_repeat():
    with pytest.raises(ControlFailed):
        asyncio.run(search(8, lambda changes: True).find())
    with pytest.raises(Inconclusive, match="does not repeat"):
        asyncio.run(search(8, lambda changes: False).find())


def test_nothing_passes_without_a_trial():
    async def trial():
        return True

    counts = Counts()

    assert asyncio.run(settle(Noise(), counts, trial, accept=0.01))
    assert counts == Counts(1, 0)


def test_lines_are_added_reworded_removed_or_moved():
    before = "Be kind.\nKeep answers short.\nNever guess.\nOne.\nTwo.\nThree.\n"
    after = "Keep answers very short.\nUse French.\nOne.\nTwo.\nThree.\nBe kind.\n"

    found = LineChanges("system", before, after).changes

    assert [(c.change, c.production_line, c.line) for c in found] == [
        ("changed", 2, 1),
        ("added", None, 2),
        ("moved", 1, 6),
        ("removed", 3, None),
    ]


def random_text(rng):
    lines = ["", "a b c", "a b d", "e", "f g", "h", "é\u2028\x0c"]
    return "\n".join(rng.choices(lines, k=rng.randint(0, 12)))


def test_no_changes_give_the_old_text_and_all_give_the_new():
    rng = random.Random(0)
    for _ in range(500):
        before, after = random_text(rng), random_text(rng)
        lines = LineChanges("system", before, after)

        assert lines.text(()) == before
        assert lines.text(range(len(lines.changes))) == after
        assert spliced(before, splices(before, after)) == after


def test_git_applies_the_patch(tmp_path):
    rng, file = random.Random(1), tmp_path / "prompt.md"
    for _ in range(15):
        before, after = "x\n" + random_text(rng), "y\n" + random_text(rng)
        file.write_bytes(before.encode())

        diff = patch("prompt.md", before, after).encode()
        subprocess.run(["git", "apply"], input=diff, cwd=tmp_path, check=True, capture_output=True)

        assert file.read_bytes().decode() == after
