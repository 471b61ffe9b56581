import random
from collections import defaultdict
from math import exp, log

import pytest

from benchmarks import gate_simulation as simulation
from benchmarks.gate_simulation import outcome
from evalake.evaluations.gate_spec import GateSpec, TagRule
from evalake.gate.decision import MAX_TRIALS, Decision, verdict_of
from evalake.gate.evidence import drift_p_value, log_evidence
from evalake.gate.pairs import Pair

SPEC = GateSpec(min_score=0)


def pairs(suspects, cases=20, stored=1):
    return [
        Pair(str(i), outcome(stored, stored), outcome(int(i >= suspects), 1), i < suspects)
        for i in range(cases)
    ]


def drive(decision, passes):
    while requests := decision.next_round():
        decision.record(requests, [passes(*request) for request in requests])
    return verdict_of(decision.rules()), [each.status for each in decision.suspects()]


@pytest.mark.parametrize("chance", [0.05, 0.3, 0.5, 0.7, 0.95])
def test_evidence_against_an_unchanged_case_rarely_gets_high_however_often_it_is_looked_at(chance):
    """Worked out exactly, over every path of forty rounds."""
    paths, crossed = {(0, 0): 1.0}, 0.0
    for rounds in range(1, 41):
        grown = defaultdict(float)
        for (before, after), share in paths.items():
            for a, b in ((0, 0), (0, 1), (1, 0), (1, 1)):
                step = chance ** (a + b) * (1 - chance) ** (2 - a - b)
                grown[before + a, after + b] += share * step
        paths = {
            (before, after): share
            for (before, after), share in grown.items()
            if log_evidence((before, rounds - before), (after, rounds - after)) < log(20)
        }
        crossed = 1 - sum(paths.values())

    assert 0 < crossed <= 1 / 20


def test_each_round_that_only_production_passes_multiplies_the_evidence_by_up_to_four():
    gain = exp(log_evidence((21, 0), (0, 21)) - log_evidence((20, 0), (0, 20)))

    assert 3.9 < gain <= 4


def test_the_chance_of_drift_against_hand_worked_numbers():
    assert drift_p_value([(1, 0)], 3, 0) == pytest.approx(1 / 4)
    assert drift_p_value([(3, 0)], 3, 0) == pytest.approx(1 / 20)
    assert drift_p_value([(1, 0), (1, 0)], 1, 1) == pytest.approx(1 / 2)


def test_confirming_one_case_leaves_the_others_unconfirmed():
    decision, rounds = Decision(SPEC, pairs(2), both_sides=True), iter(range(99))

    found = drive(
        decision, lambda side, case: side == "production" or (case == "1" and next(rounds) == 2)
    )

    assert found == ("blocked", ["confirmed", "unconfirmed"])


def test_a_suspect_whose_fresh_trials_error_is_not_cleared():
    decision = Decision(SPEC, pairs(1), both_sides=True)

    assert drive(decision, lambda side, _: side == "production" or None) == (
        "blocked",
        ["unconfirmed"],
    )
    assert decision.rounds == 3


def test_against_stored_trials_only_a_pass_can_clear():
    decision = Decision(SPEC, pairs(3, cases=500), both_sides=False)

    assert drive(decision, lambda *_: False) == ("blocked", ["unconfirmed"] * 3)
    assert decision.suspects()[0].candidate.failed >= MAX_TRIALS


def test_a_tags_own_allowance_is_confirmed_too():
    tagged = pairs(1)
    tagged[0].tags = ("refunds",)
    spec = GateSpec(min_score=0, max_regressions=5, tags={"refunds": TagRule(max_regressions=0)})

    found = drive(Decision(spec, tagged, both_sides=True), lambda side, _: side == "production")

    assert found == ("blocked", ["confirmed"])


def test_more_trials_of_the_candidate_than_of_production_are_no_slide():
    stored_once = [Pair(str(i), outcome(1, 1), outcome(2 + (i >= 7), 3)) for i in range(50)]

    assert not Decision(SPEC, stored_once, both_sides=False).slide.significant


def test_a_larger_suite_could_miss_a_smaller_slide():
    small, large = (Decision(SPEC, pairs(0, n), both_sides=True).slide.summary() for n in (50, 500))

    assert (small.could_miss, large.could_miss) == pytest.approx((0.21, 0.021), abs=0.001)


@pytest.mark.parametrize("seed", range(20))
def test_every_decision_ends_and_accounts_for_every_suspect(seed):
    rng = random.Random(seed)
    suspects = rng.randrange(30)
    spec = GateSpec(min_score=0, max_regressions=rng.choice([0, 0, 3]))
    some = pairs(suspects, 60, rng.choice([1, 3]))
    some += [Pair(f"fixed{i}", outcome(0, 1), outcome(1, 1)) for i in range(rng.randrange(30))]
    for pair in some:
        pair.reused = rng.random() < 0.5
    chances = defaultdict(lambda: rng.choice([0, 0.5, 1, rng.random()]))
    decision = Decision(spec, some, both_sides=rng.random() < 0.5)

    verdict, found = drive(
        decision, lambda *key: None if rng.random() < 0.1 else rng.random() < chances[key]
    )

    standing = sum(status != "noise" for status in found)
    assert len(found) == suspects and decision.rounds < 100
    assert (verdict == "blocked") == (standing > spec.max_regressions or decision.slide.significant)


@pytest.mark.parametrize("both_sides", [True, False])
def test_a_short_simulation_lets_noise_through_and_catches_a_broken_case(both_sides):
    unchanged, broken = (
        simulation.simulate(simulation.beta_fit, 115, scenario, both_sides, 200, seed=1)
        for scenario in ("unchanged", "one case broken")
    )

    assert unchanged["gate"] <= 0.05 < 0.97 <= broken["gate"]
    assert unchanged["any regression"] > 0.99


def test_more_trials_of_the_candidate_are_no_slide_in_score_either():
    """A case that passes nine times in ten usually passes its one stored trial."""
    stored_once = [Pair(str(i), outcome(1, 1), outcome(9, 10)) for i in range(20)]

    assert not Decision(SPEC, stored_once, both_sides=False).slide.significant


@pytest.mark.parametrize(("stored", "slid"), [(1, False), (3, True)])
def test_failures_say_more_where_production_passed_several_times(stored, slid):
    some = pairs(10, 100, stored)
    some += [Pair(f"fixed{i}", outcome(0, stored), outcome(1, 1)) for i in range(3)]

    assert Decision(SPEC, some, both_sides=False).slide.significant == slid


def test_among_many_suspects_one_that_seldom_passes_is_followed_for_longer():
    some = pairs(50, 500) + [Pair(f"fixed{i}", outcome(0, 1), outcome(1, 1)) for i in range(50)]
    decision, trials = Decision(SPEC, some, both_sides=False), iter(range(999))

    verdict, _ = drive(decision, lambda _, case: case != "0" or next(trials) == 120)

    assert verdict == "ready"
