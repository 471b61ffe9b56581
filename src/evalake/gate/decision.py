"""The decision itself, free of I/O: it asks for trials and is told how they went.

decision = Decision(spec, pairs, both_sides=True)
while requests := decision.next_round():
    decision.record(requests, [passed(request) for request in requests])
rules, suspects = decision.rules(), decision.suspects()
"""

from collections.abc import Sequence
from math import log
from typing import Literal, NamedTuple

from evalake.evaluations.gate_spec import GateSpec
from evalake.gate.evidence import Tally, drift_p_value, log_evidence, log_odds
from evalake.gate.pairs import Pair
from evalake.gate.rules import absolute_rules, allowances, regression_rule, slide_rule
from evalake.gate.slide import BROAD, SlideTest
from evalake.records.change_tests import Counts, Rule, Suspect, SuspectStatus

Side = Literal["production", "candidate"]

CASE_ALPHA = 0.015
"""The chance of confirming any case that did not regress, over all suspects and all rounds."""
DRIFT_ALPHA = 0.01
MAX_TRIALS = 80
TRIALS_PER_SUSPECT = 4
MAX_ERRORS = 3
CLEAR_BELOW = log(0.4)
CLEAR_NEVER_PASSED_BELOW = log(0.1)
SLIDE_ROUNDS = 16
DRIFT_TRIALS = 12
MAX_DRIFT_TRIALS = 40
DRIFT_PROBES = 8

TOO_FEW_STORED = "it fails at times, and too few trials are stored to show whether that is new"
_NO_DIFFERENCE = "fresh trials show no real difference"


class Request(NamedTuple):
    """One fresh trial, freshly graded."""

    side: Side
    case_id: str


class _Inquiry:
    """One suspect's fresh trials."""

    def __init__(self, pair: Pair) -> None:
        assert pair.production is not None
        self.pair = pair
        self.stored: Tally = (pair.production.passed_trials, pair.production.failed_trials)
        self.fresh: dict[Side, Tally] = {"production": (0, 0), "candidate": (0, 0)}
        self.errors = 0
        self.status: SuspectStatus = "unconfirmed"
        self.reason = pair.no_rerun
        """Why it is not run again. An inquiry without one is open."""

    def close(self, status: SuspectStatus, reason: str) -> None:
        self.status, self.reason = status, reason

    @property
    def broken_by_errors(self) -> bool:
        scored = sum(self.fresh["production"]) + sum(self.fresh["candidate"])
        return self.errors >= MAX_ERRORS and 2 * self.errors >= scored


class Decision:
    """Confirms or clears the suspects, a round at a time, until the verdict cannot change.

    Without `both_sides`, only the candidate is run again, against production's stored trials.
    A `partial` test has no verdict to settle, so it follows every suspect to the end.
    """

    def __init__(
        self, spec: GateSpec, pairs: Sequence[Pair], *, both_sides: bool, partial: bool = False
    ) -> None:
        self._spec, self._both_sides, self._partial = spec, both_sides, partial
        self._absolute = list(absolute_rules(spec, pairs))
        self._allowances = allowances(spec, pairs)
        self._inquiries = {pair.case_id: _Inquiry(pair) for pair in pairs if pair.suspect}
        for inquiry in self._inquiries.values():
            if inquiry.pair.has_tag(spec.must_pass_tags):
                inquiry.reason = "it must pass every trial, so it is never excused as noise"
            elif not spec.confirm:
                inquiry.reason = "confirmation is off"
        self._runnable = self._open()
        # Trials pooled over cases show that something regressed, which blocks only when
        # no regression is allowed.
        broad = spec.max_regressions == 0 and len(self._runnable) >= BROAD
        self.slide = SlideTest(pairs, spec.threshold, broad=broad, both_sides=both_sides)
        # The more suspects, the likelier it is that one of them seldom passes on either side.
        self._max_trials = max(MAX_TRIALS, TRIALS_PER_SUSPECT * len(self._runnable))
        failing = [p.production for p in pairs if p.candidate.failed_trials and p.production]
        self._failing_on_both = sum(1 for outcome in failing if outcome.failed_trials)
        # Stored trials helped to pick the suspects, so when they are evidence the error is
        # shared among every case that could have been picked.
        tests = len(self._runnable if both_sides else failing)
        self._confirm_at = log(max(tests, 1) / CASE_ALPHA)
        self._watched = [each for each in self._runnable if both_sides and each.pair.reused]
        if spec.confirm and self.slide.significant:
            # Before a slide is blamed on the candidate, see that production still passes.
            del self._watched[DRIFT_PROBES:]
        elif self._settled():
            self._watched.clear()
        self.rounds = self.trials = 0

    def next_round(self) -> list[Request]:
        """The trials to make now. None are left once the verdict is settled."""
        due = [] if self._settled() else self._open()
        # Long inquiries take several trials a round, which saves time and costs little.
        repeats = max(1, self.rounds // 4)
        if not self._blocked() and self.slide.in_doubt and self.rounds < SLIDE_ROUNDS:
            due, repeats = [each for each in self._runnable if not each.broken_by_errors], 1
        sides: tuple[Side, ...] = (
            ("production", "candidate") if self._both_sides else ("candidate",)
        )
        requests = [Request(s, e.pair.case_id) for e in due for _ in range(repeats) for s in sides]
        return requests or [Request("production", each.pair.case_id) for each in self._watched]

    def record(self, requests: Sequence[Request], passed: Sequence[bool | None]) -> None:
        """Take a round's outcomes, in order. A trial that could not be scored is None."""
        self.rounds += 1
        self.trials += len(requests)
        lost = gained = 0
        before: bool | None = None
        for (side, case_id), outcome in zip(requests, passed, strict=True):
            inquiry = self._inquiries[case_id]
            if outcome is None:
                inquiry.errors += 1
            else:
                passes, fails = inquiry.fresh[side]
                inquiry.fresh[side] = (passes + outcome, fails + (not outcome))
            if side == "production":
                before = outcome
            elif before is not None and outcome is not None:
                lost += before and not outcome
                gained += outcome and not before
        self.slide.add_round(lost, gained)
        for inquiry in self._open():
            self._weigh(inquiry)
        self._watch_for_drift()
        if not self._open() and not self._blocked():
            self.slide.conclude()

    def withdraw(self, case_id: str, reason: str) -> None:
        """Make no more trials of a case. If it is still open, it stays unconfirmed."""
        inquiry = self._inquiries[case_id]
        inquiry.reason = inquiry.reason or reason
        self._runnable = [each for each in self._runnable if each is not inquiry]
        self._watched = [each for each in self._watched if each is not inquiry]

    def stop(self, reason: str) -> None:
        """Make no more trials at all."""
        for inquiry in self._open():
            inquiry.reason = reason
        self._runnable, self._watched = [], []

    def rules(self) -> list[Rule]:
        regressed = self._standing()
        unsure = {c for c in regressed if self._inquiries[c].status == "unconfirmed"}
        rules = [regression_rule(allowance, regressed, unsure) for allowance in self._allowances]
        if self._spec.confirm:
            rules.append(slide_rule(self.slide.summary()))
        return rules + self._absolute

    def suspects(self) -> list[Suspect]:
        return [
            Suspect(
                case_id=case_id,
                status=each.status,
                confirmed=each.status == "confirmed",
                reason=each.reason or "more trials could not have changed the verdict",
                stored=Counts(*each.stored),
                production=Counts(*each.fresh["production"]),
                candidate=Counts(*each.fresh["candidate"]),
            )
            for case_id, each in self._inquiries.items()
        ]

    def drifted(self, unchanged: bool) -> list[str]:
        """The cases on which production's fresh trials contradict its stored ones.

        When the candidate is production `unchanged`, its trials are production's too.
        """
        return [
            case_id
            for case_id, each in self._inquiries.items()
            if each.status == "drift"
            or (unchanged and each.status == "confirmed")
            or (
                unchanged
                and each.status == "unconfirmed"
                and (self.slide.significant or sum(each.fresh["candidate"]) >= self._max_trials)
            )
        ]

    def _open(self) -> list[_Inquiry]:
        return [each for each in self._inquiries.values() if each.reason is None]

    def _standing(self) -> list[str]:
        """The suspects that have not been cleared."""
        return [case_id for case_id, each in self._inquiries.items() if each.status != "noise"]

    def _over_allowance(self, case_ids: list[str]) -> bool:
        return any(len(each.among(case_ids)) > each.limit for each in self._allowances)

    def _blocked(self) -> bool:
        if self.slide.significant or any(rule.effect == "blocked" for rule in self._absolute):
            return True
        return self._over_allowance([c for c in self._standing() if self._inquiries[c].reason])

    def _settled(self) -> bool:
        if self._partial:
            return False
        return self._blocked() or not self._over_allowance(self._standing())

    def _weigh(self, inquiry: _Inquiry) -> None:
        after = inquiry.fresh["candidate"]
        before = inquiry.fresh["production"] if self._both_sides else inquiry.stored
        if inquiry.broken_by_errors:
            inquiry.close("unconfirmed", "its fresh trials kept erroring")
        elif not sum(after) or not sum(before):
            return
        elif log_evidence(before, after) >= self._confirm_at:
            inquiry.close("confirmed", "fresh trials confirm it")
        elif self._clears(before, after):
            inquiry.close("noise", _NO_DIFFERENCE)
        elif not self._both_sides and self._cannot_confirm(before, after):
            only_now = after[1] and not before[1]
            inquiry.close("noise", TOO_FEW_STORED if only_now else _NO_DIFFERENCE)
        elif sum(after) >= self._max_trials:
            inquiry.close("unconfirmed", f"{sum(after)} fresh trials left it in doubt")

    def _clears(self, before: Tally, after: Tally) -> bool:
        if self._both_sides:
            return log_odds(before, after) < (CLEAR_BELOW if after[0] else CLEAR_NEVER_PASSED_BELOW)
        return after[0] > 0 and log_odds(before, after) < CLEAR_BELOW

    def _cannot_confirm(self, stored: Tally, after: Tally) -> bool:
        """Not even failing from here on would set it apart from stored trials, which never grow."""
        passes, fails = after
        at_worst = (passes, max(fails, MAX_TRIALS - passes))
        return passes > 0 and log_evidence(stored, at_worst) < self._confirm_at

    def _watch_for_drift(self) -> None:
        """Follow the cases that production passed before and has failed ever since."""
        silent = [
            each
            for each in self._watched
            if each.fresh["production"][0] == 0 and not each.broken_by_errors
        ]
        failures = min((each.fresh["production"][1] for each in silent), default=0)

        def significant(after: int) -> bool:
            stored = [each.stored for each in silent]
            return drift_p_value(stored, after, self._failing_on_both) <= DRIFT_ALPHA

        if not silent or not significant(MAX_DRIFT_TRIALS):
            silent = []
        elif failures >= DRIFT_TRIALS and significant(failures):
            for each in silent:
                each.close("drift", "production passed it before and now fails it too")
            silent = []
        self._watched = silent


def verdict_of(rules: Sequence[Rule]) -> Literal["ready", "blocked", "undecided"]:
    effects = {rule.effect for rule in rules}
    return "blocked" if "blocked" in effects else "undecided" if "undecided" in effects else "ready"
