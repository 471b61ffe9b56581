import random
from itertools import combinations, product
from math import comb

import pytest

from evalake.stats import mcnemar, paired_difference, pass_at_k, pass_hat_k, wilson_interval


def test_pass_at_k_and_pass_hat_k_count_the_ways_to_draw_k_trials():
    for n in range(1, 7):
        for c, k in product(range(n + 1), range(1, n + 1)):
            draws = list(combinations([True] * c + [False] * (n - c), k))

            assert pass_at_k(n, c, k) == sum(map(any, draws)) / len(draws)
            assert pass_hat_k(n, c, k) == sum(map(all, draws)) / len(draws)


def test_more_draws_than_trials_are_refused():
    with pytest.raises(ValueError, match="cannot draw 4 of 3"):
        pass_at_k(3, 1, 4)


@pytest.mark.parametrize(
    ("passed", "n", "expected"),
    [(5, 10, (0.2366, 0.7634)), (0, 10, (0, 0.2775)), (10, 10, (0.7225, 1)), (0, 0, (0, 1))],
)
def test_wilson_interval(passed, n, expected):
    assert wilson_interval(passed, n) == pytest.approx(expected, abs=1e-4)


def test_mcnemar_is_twice_the_binomial_tail():
    rng = random.Random(1)
    pairs = [(0, 0), (0, 5), (181, 8)]
    for fixed, broke in pairs + [(rng.randrange(300), rng.randrange(300)) for _ in range(50)]:
        n = fixed + broke
        tail = sum(comb(n, i) for i in range(min(fixed, broke) + 1))

        assert mcnemar(fixed, broke) == pytest.approx(min(1, 2 * tail / 2**n), rel=1e-14, abs=0)


def test_mcnemar_on_fifty_thousand_changed_cases():
    assert mcnemar(25_220, 24_780) == pytest.approx(0.0496, abs=1e-4)
    assert mcnemar(50_000, 0) == 0


def test_single_trials_get_the_mcnemar_test():
    paired = paired_difference([1] * 20 + [-1] * 9 + [0] * 221)

    assert (paired.cases, paired.delta, paired.p_value) == (250, 0.044, mcnemar(20, 9))
    assert paired.interval == pytest.approx((0.0007, 0.0866), abs=1e-4)


def test_nothing_is_known_without_cases():
    assert paired_difference([]) == (0, None, None, None)


def test_ten_equal_cases_do_not_prove_two_variants_equal():
    paired = paired_difference([0] * 10)

    assert (paired.delta, paired.p_value) == (0, 1)
    assert paired.interval == pytest.approx((-0.231, 0.231), abs=1e-3)


@pytest.mark.parametrize("cases", [1, 3, 10, 1000])
def test_the_interval_keeps_a_width_when_every_case_broke(cases):
    low, high = paired_difference([-1] * cases).interval

    assert low == -1 < high


def test_pass_fractions_get_the_exact_sign_flip_test():
    rng = random.Random(2)
    for _ in range(30):
        thirds = [rng.randint(-2, 3) for _ in range(8)]
        sums = [sum(signs) for signs in product(*[(each, -each) for each in thirds])]
        exact = sum(abs(each) >= abs(sum(thirds)) for each in sums) / len(sums)

        assert paired_difference(each / 3 for each in thirds).p_value == pytest.approx(exact)


@pytest.mark.parametrize(("cases", "trials"), [(30, 1), (30, 4), (250, 5)])
def test_an_unchanged_variant_is_rarely_called_different(cases, trials):
    rng = random.Random(3)

    def fraction(chance):
        return sum(rng.random() < chance for _ in range(trials)) / trials

    chances = [rng.betavariate(0.8, 0.4) for _ in range(cases)]
    tests = [paired_difference([fraction(c) - fraction(c) for c in chances]) for _ in range(200)]

    assert sum(test.p_value < 0.05 for test in tests) <= 16
    assert sum(test.interval[0] <= 0 <= test.interval[1] for test in tests) >= 184
    assert all(test.interval[0] <= test.delta <= test.interval[1] for test in tests)
