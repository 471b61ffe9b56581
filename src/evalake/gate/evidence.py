"""How strongly one case's trials say that it regressed, or that it did not.

A tally is (passes, failures). docs/gate.md explains the tests and their guarantees.
"""

from functools import lru_cache
from math import comb, exp, lgamma, log

Tally = tuple[int, int]
Mixture = tuple[tuple[float, float, float], ...]


def _mixture(production: dict[float, float], kept: dict[float, float]) -> Mixture:
    """Regressions as (weight, production's pass chance, the candidate's)."""
    return tuple(
        (weight * share_weight, chance, chance * share)
        for chance, weight in production.items()
        for share, share_weight in kept.items()
    )


# Production's pass chance, and the share of it that the candidate keeps, each with its weight.
# The weights only decide how soon a regression is found: the guarantee holds for any.
_TO_CONFIRM = _mixture({0.995: 0.7, 0.85: 0.2, 0.6: 0.1}, {0.0: 0.6, 0.2: 0.15, 0.5: 0.25})
_TO_CLEAR = _mixture({0.99: 0.85, 0.7: 0.15}, {0.0: 0.5, 0.45: 0.5})


@lru_cache(maxsize=1 << 16)
def log_evidence(production: Tally, candidate: Tally) -> float:
    """The log of an e-value against "the candidate passes at least as often as production".

    It is the likelihood under a regression over the best likelihood without one. Without a
    regression it ever reaches x with a chance of at most 1/x, however often it is looked at.
    """
    (passes, fails), (kept, lost) = production, candidate
    if kept * fails < passes * lost:
        unchanged = _log_best((passes + kept, fails + lost))
    else:
        unchanged = _log_best(production) + _log_best(candidate)
    return _log_mixed(_TO_CONFIRM, production, candidate) - unchanged


@lru_cache(maxsize=1 << 16)
def log_odds(production: Tally, candidate: Tally) -> float:
    """The log of how much likelier the trials are under a regression than for a flaky case."""
    passes, fails = production[0] + candidate[0], production[1] + candidate[1]
    # A case that has both passed and failed: its pass chance is taken as Beta(2, 2).
    flaky = log(6) + lgamma(passes + 2) + lgamma(fails + 2) - lgamma(passes + fails + 4)
    return _log_mixed(_TO_CLEAR, production, candidate) - flaky


def drift_p_value(stored: list[Tally], fresh_failures: int, failing_before: int) -> float:
    """How often chance has production fail every fresh trial of this many cases that it passed.

    Without drift the order of a case's trials is arbitrary, so its passes would as readily lie
    among the fresh ones. That could be so for at most the `failing_before` cases on which both
    sides had a failure from the start.
    """
    share = max(comb(p + f, p) / comb(p + f + fresh_failures, p) for p, f in stored)
    cases = len(stored) + failing_before
    return sum(
        exp(
            lgamma(cases + 1)
            - lgamma(k + 1)
            - lgamma(cases - k + 1)
            + _log_likelihood(share, (k, cases - k))
        )
        for k in range(len(stored), cases + 1)
    )


def _log_likelihood(chance: float, tally: Tally) -> float:
    passes, fails = tally
    if (passes and chance == 0) or (fails and chance == 1):
        return float("-inf")
    return (passes * log(chance) if passes else 0) + (fails * log(1 - chance) if fails else 0)


def _log_best(tally: Tally) -> float:
    return _log_likelihood(tally[0] / (sum(tally) or 1), tally)


def _log_mixed(mixture: Mixture, production: Tally, candidate: Tally) -> float:
    terms = [
        log(weight) + _log_likelihood(before, production) + _log_likelihood(after, candidate)
        for weight, before, after in mixture
    ]
    top = max(terms)
    return top + log(sum(exp(term - top) for term in terms))
