"""How often and how soon a call is tried again, and when a service counts as down."""

import asyncio
import random
from collections.abc import Callable

from evalake.models.failures import Failure

FIRST_WAIT_S = 0.05
FIRST_THROTTLED_WAIT_S = 0.5
LONGEST_BACKOFF_S = 30.0
MOST_THROTTLED_TRIES = 100
# Per retry allowed. A limit per minute must be waited out, however short its Retry-After.
THROTTLED_PATIENCE_S = 10.0
# An address that never answered and takes no connection is most likely mistyped.
UNREACHABLE_RETRIES = 4

DOWN_AFTER_CALLS = 3
OUTAGE_PATIENCE_S = 30.0
SKIP_AFTER_CALLS = 10
SKIP_AFTER_S = 15.0

IsSafe = Callable[[Failure], bool] | None
"""Whether a request that may have been carried out can be sent again. With None, it can."""


class Health:
    """The calls in a row that one variant or judge has lost.

    After a few, calls get one try each, so that some inputs that crash a service cannot cost
    the others their answers. Only when that too goes on failing are calls not sent at all.
    """

    def __init__(self) -> None:
        self.now = asyncio.get_running_loop().time
        self.lost = 0
        self.cause = ""
        self.answered_at: float | None = None
        self._failing_since = self._failed_at = 0.0

    def answered(self) -> None:
        self.lost, self.answered_at = 0, self.now()

    def failed(self, cause: str, started: float) -> None:
        if not self.lost:
            self._failing_since = max(started, self.answered_at or started)
        self.lost, self.cause, self._failed_at = self.lost + 1, cause, self.now()

    def answered_within(self, seconds: float) -> bool:
        return self.answered_at is not None and self.now() - self.answered_at < seconds

    @property
    def down(self) -> bool:
        return self.lost >= DOWN_AFTER_CALLS and self._overdue_s() >= 0

    @property
    def hopeless(self) -> bool:
        return (
            self.lost >= SKIP_AFTER_CALLS
            and self._overdue_s() >= SKIP_AFTER_S
            and self.now() - self._failed_at < SKIP_AFTER_S
        )

    def _overdue_s(self) -> float:
        """A service that has worked gets time to come back."""
        patience = 0 if self.answered_at is None else OUTAGE_PATIENCE_S
        return self._failed_at - self._failing_since - patience


class Attempts:
    """The failed tries of one call."""

    def __init__(self, retries: int, health: Health, started: float, is_safe: IsSafe) -> None:
        self.count, self.started = 0, started
        self._retries, self._health, self._is_safe = retries, health, is_safe
        self._errors = self._timeouts = self._stalled = 0
        self._answers_seen = -1

    def wait_after(self, failure: Failure, answers: int) -> float | None:
        """Seconds until the next try, or None to give up. `answers` counts the service's."""
        self.count += 1
        # While others are answered, the service is up: waits do not grow and a queue is moving.
        self._stalled = self._stalled + 1 if answers == self._answers_seen else 1
        self._answers_seen = answers
        if not self._may_retry(failure):
            return None
        first = FIRST_THROTTLED_WAIT_S if failure.kind == "throttled" else FIRST_WAIT_S
        backoff = min(first * 2.0 ** min(self._stalled - 1, 20), LONGEST_BACKOFF_S)
        if failure.wait_s is not None:
            return max(failure.wait_s, FIRST_WAIT_S) * random.uniform(1, 1.1)
        return backoff * random.uniform(0.5, 1)

    def _may_retry(self, failure: Failure) -> bool:
        if failure.kind == "throttled":
            patient = self._health.answered_within(self._retries * THROTTLED_PATIENCE_S)
            return (patient or self._stalled <= self._retries) and self.count < MOST_THROTTLED_TRIES
        if failure.kind in ("rejected", "denied") or self._health.down:
            return False
        if self._is_safe and failure.may_have_acted and not self._is_safe(failure):
            return False
        self._errors += 1
        self._timeouts += failure.kind == "timeout"
        if failure.kind == "unreachable" and self._health.answered_at is None:
            return self._errors <= min(self._retries, UNREACHABLE_RETRIES)
        return self._errors <= self._retries and self._timeouts <= 1
