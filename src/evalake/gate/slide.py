"""The suite-level paired test: a broad slide that no single case shows."""

from collections.abc import Sequence
from math import erfc, log, sqrt

from evalake.gate.pairs import Pair
from evalake.records.change_tests import Slide
from evalake.stats import PairedDifference, paired_difference

# One-sided chances of a false alarm.
PASS_RATE_ALPHA = 0.025
SCORE_ALPHA = 0.01
# Where fresh trials can follow, the pass rate's share is spent in two steps (Fisher's product
# rule): AT_ONCE * (1 + ln(WORTH_FOLLOWING / AT_ONCE)) is PASS_RATE_ALPHA.
AT_ONCE = 0.005
WORTH_FOLLOWING = 0.25
# With fewer suspects than this, a slide is not broad and the per-case tests find it.
BROAD = 10
_BET = 0.3
_HALF_A_PASS = 0.5  # the continuity correction
_Z_POWER = 1.2816  # 90%
_Z_ALPHA = 1.96


class SlideTest:
    """Tests the first trials, then follows a doubtful drop on the suspects' fresh trials.

    When it is `broad`, showing that something regressed is enough, so trials may be pooled over
    cases. Otherwise each case has one say, however many trials it has.
    """

    def __init__(
        self, pairs: Sequence[Pair], threshold: float, *, broad: bool, both_sides: bool
    ) -> None:
        rates, scores, variance, extra_trials = [], [], 0.0, 0
        for pair in pairs:
            before, after = pair.production, pair.candidate
            if before is None or pair.errored or before.score is None or after.score is None:
                continue
            n, m = (
                before.passed_trials + before.failed_trials,
                after.passed_trials + after.failed_trials,
            )
            rates.append(after.passed_trials / m - before.passed_trials / n)
            scores.append(after.score - before.score)
            # Of the difference, were the case's trials dealt to the two sides at random.
            passes = before.passed_trials + after.passed_trials
            variance += passes * (n + m - passes) / (n * m * (n + m - 1))
            extra_trials += m - n
        self._rate = paired_difference(rates)
        self._score = self._rate if scores == rates else paired_difference(scores)
        self._spread = sum(d * d for d in rates) / (len(rates) or 1) - (self._rate.delta or 0) ** 2
        self._p_value, score_p_value = _p_of_drop(self._rate), _p_of_drop(self._score)
        if variance and extra_trials > 0:
            # With fewer trials, production's rare failures are mostly unseen, which flatters it.
            self._p_value = max(self._p_value, _p_of_total(sum(rates), variance))
            score_p_value = max(score_p_value, _p_of_total(sum(scores), variance))
        elif variance and extra_trials < 0 and broad:
            # A failure says more where production passed several times than where it passed once.
            self._p_value = _p_of_total(sum(rates) + _HALF_A_PASS, variance)
        can_follow = broad and both_sides
        self._following = can_follow and AT_ONCE < self._p_value <= WORTH_FOLLOWING
        self._log_p = log(self._p_value) if self._following else 0.0
        self._stirred = True
        self.in_pass_rate = self._p_value <= (AT_ONCE if can_follow else PASS_RATE_ALPHA)
        self.in_score = (
            round(self._score.delta or 0, 9) < -threshold and score_p_value <= SCORE_ALPHA
        )

    @property
    def significant(self) -> bool:
        return self.in_pass_rate or self.in_score

    @property
    def in_doubt(self) -> bool:
        """More rounds on the suspects could still show a slide."""
        undecided = log(AT_ONCE) < self._log_p <= log(WORTH_FOLLOWING)
        return self._following and self._stirred and undecided

    def add_round(self, lost: int, gained: int) -> None:
        """Count the fresh pairs of trials that only production, or only the candidate, passed."""
        if self._following and self._log_p > log(AT_ONCE):
            # Without a slide this is a fair bet, which wins x-fold with a chance of at most 1/x.
            self._log_p -= lost * log(1 + _BET) + gained * log(1 - _BET)
            self._stirred = lost + gained > 0

    def conclude(self) -> None:
        """Accept what the fresh trials show. Called when no single case explains them."""
        self.in_pass_rate |= self._log_p <= log(AT_ONCE)

    def summary(self) -> Slide:
        return Slide(
            cases=self._rate.cases,
            delta=self._rate.delta,
            interval=self._rate.interval,
            p_value=self._rate.p_value,
            drop_p_value=self._p_value,
            score_delta=self._score.delta,
            score_p_value=self._score.p_value,
            in_pass_rate=self.in_pass_rate,
            in_score=self.in_score,
            followed=self.in_pass_rate and self._following,
            could_miss=self._could_miss(),
        )

    def _could_miss(self) -> float:
        """The smallest drop in pass rate that the first trials would show nine times in ten.

        A drop of d adds about d to the variance per case, so it solves n d^2 = z^2 (spread + d).
        """
        k = (_Z_ALPHA + _Z_POWER) ** 2 / (self._rate.cases or 1)
        return min(1.0, (k + sqrt(k * k + 4 * k * max(self._spread, 0))) / 2)


def _p_of_total(total: float, variance: float) -> float:
    return erfc(-total / sqrt(2 * variance)) / 2


def _p_of_drop(difference: PairedDifference) -> float:
    if difference.delta is None or difference.p_value is None or difference.delta >= 0:
        return 1.0
    return difference.p_value / 2
