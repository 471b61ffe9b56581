"""Rates, intervals and paired tests, on the standard library alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import comb, erfc, fsum, sqrt
from typing import NamedTuple

Z_95 = 1.959963984540054

# Divisible by every trial count up to 20, so equal sums of pass fractions are equal integers.
_GRID = 232_792_560
_EXACT_STEPS = 30_000


class PairedDifference(NamedTuple):
    """Candidate minus baseline over the cases scored on both. With none, nothing is known."""

    cases: int
    delta: float | None
    interval: tuple[float, float] | None
    """95%, over cases."""
    p_value: float | None
    """Two-sided."""


def pass_at_k(n: int, c: int, k: int) -> float:
    """The chance that at least one of k trials passes, given c passes in n trials."""
    _check_trials(n, c, k)
    return (comb(n, k) - comb(n - c, k)) / comb(n, k)


def pass_hat_k(n: int, c: int, k: int) -> float:
    """The chance that all of k trials pass, given c passes in n trials."""
    _check_trials(n, c, k)
    return comb(c, k) / comb(n, k)


def wilson_interval(passed: int, n: int) -> tuple[float, float]:
    """The 95% interval of a rate. With no cases it is all of 0 to 1."""
    if not 0 <= passed <= n:
        raise ValueError(f"{passed} passes in {n} cases is not a rate")
    centre = (passed + Z_95**2 / 2) / (n + Z_95**2)
    half = Z_95 * sqrt(passed * (n - passed) / (n or 1) + Z_95**2 / 4) / (n + Z_95**2)
    return (0.0 if passed == 0 else centre - half, 1.0 if passed == n else centre + half)


def mcnemar(fixed: int, broke: int) -> float:
    """The exact two-sided p-value for this many fail-to-pass and pass-to-fail cases."""
    n, fewer = fixed + broke, min(fixed, broke)
    if n - 2 * fewer <= 1:
        return 1.0
    term, tail = comb(n, fewer), 0
    for i in range(fewer, -1, -1):
        tail += term
        term = term * i // (n - i + 1)
        if term.bit_length() + 80 < tail.bit_length():  # the rest is below a float's precision
            break
    return 2 * tail / (1 << n)


def paired_difference(differences: Iterable[float] | Mapping[float, int]) -> PairedDifference:
    """Summarise per-case differences in pass fraction or score, each from -1 to 1, or their tally.

    The p-value is the sign-flip test's, which for single trials is the exact McNemar test. The
    interval adds one made-up case that rose and one that fell (for single trials, Bonett and
    Price's interval), so it keeps a width when no case or every case differs.
    """
    counts: Counter[float] = Counter(differences)
    cases = counts.total()
    if not cases:
        return PairedDifference(0, None, None, None)
    total = fsum(value * count for value, count in counts.items())
    squares = fsum(value * value * count for value, count in counts.items())
    largest = max(map(abs, counts)) or 1.0
    padded = cases + 2
    centre = total / padded
    half = Z_95 * sqrt(((squares + 2 * largest**2) / padded - centre**2) / padded)
    interval = (max(-1.0, centre - half), min(1.0, centre + half))
    return PairedDifference(cases, total / cases, interval, sign_flip(counts))


def sign_flip(counts: Counter[float]) -> float:
    """How often giving each difference a random sign puts their sum as far from 0."""
    sizes: Counter[int] = Counter()
    observed = 0
    for value, count in counts.items():
        if steps := round(value * _GRID):
            sizes[abs(steps)] += count
            observed += steps * count
    if observed == 0:
        return 1.0
    if len(sizes) == 1:
        [(size, count)] = sizes.items()
        rose = (count + observed // size) // 2
        return mcnemar(rose, count - rose)
    ways = {0: 1}
    for size, count in sizes.items():
        if len(ways) * count > _EXACT_STEPS or count > 300:
            variance = sum(size * size * count for size, count in sizes.items())
            return erfc(abs(observed) / sqrt(2 * variance))
        grown: dict[int, int] = defaultdict(int)
        for rose in range(count + 1):
            shift, choices = size * (2 * rose - count), comb(count, rose)
            for reached, number in ways.items():
                grown[reached + shift] += number * choices
        ways = grown
    extreme = sum(number for reached, number in ways.items() if abs(reached) >= abs(observed))
    return extreme / (1 << sizes.total())


def _check_trials(n: int, c: int, k: int) -> None:
    if not (0 <= c <= n and 1 <= k <= n):
        raise ValueError(f"cannot draw {k} of {n} trials with {c} passes")
