"""What a failed request means: whether to send it again, and when."""

import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Literal

from evalake.errors import CallError
from evalake.models.replies import gist
from evalake.parsing.secrets import redact_error

Kind = Literal[
    "rejected",  # this request is wrong, and others may be fine
    "denied",  # the key or the address is wrong, so others will fail too
    "exhausted",  # no call will work for a long while
    "throttled",
    "transient",
    "unreachable",  # nothing was sent
    "timeout",  # it may have been paid for
]

LONGEST_WAIT_S = 120

_OUT_OF_QUOTA = re.compile(
    rb"insufficient_quota|credit_balance_exhausted|enforced_spend_limit_reached"
    rb"|organization_usage_limit_exceeded|(organization|project|api_key)_spend_limit_exceeded"
    rb"|credit balance is too low|reached your specified (workspace )?API usage limits"
)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


class Failure(CallError):
    """One request failed. `wait_s` is how long the service asked to be left alone."""

    def __init__(
        self,
        kind: Kind,
        message: str,
        status: int | None = None,
        body: bytes = b"",
        wait_s: float | None = None,
    ) -> None:
        super().__init__(redact_error(message))
        self.kind, self.status, self.body, self.wait_s = kind, status, body, wait_s

    @property
    def may_have_acted(self) -> bool:
        """The request may have been carried out, since it was neither unsent nor turned away."""
        if self.kind not in ("timeout", "transient", "rejected"):
            return False
        busy = self.status == 503 and self.wait_s is not None
        return self.status is None or (self.status >= 500 and not busy)

    def noting(self, note: str) -> Failure:
        return Failure(self.kind, f"{self} ({note})", self.status, self.body, self.wait_s)


def failure_of(source: str, status: int, headers: Mapping[str, str], body: bytes) -> Failure:
    """Read an error reply from `source`. The names of `headers` are in lower case."""
    message = f"{source} answered {status}: {gist(body)}"
    should_retry = headers.get("x-should-retry")
    wait_s = _retry_after(headers)
    kind: Kind
    if status == 402 or (status in (400, 403, 429) and _OUT_OF_QUOTA.search(body)):
        kind, message = "exhausted", f"{message} (the account is out of quota or credit)"
    elif status in (401, 403, 404, 405) and should_retry != "true":
        kind = "denied"
    elif should_retry == "false":
        kind = "rejected"
    elif status in (408, 409, 429) or status >= 500 or should_retry == "true":
        kind = "throttled" if status in (429, 529) else "transient"
        if wait_s is not None and wait_s > LONGEST_WAIT_S:
            kind, message = "exhausted", f"{message} (it asks for a wait of {wait_s:,.0f} s)"
        elif wait_s is None and status == 429:
            wait_s = _limit_reset(headers)
    else:
        kind = "rejected"
    return Failure(kind, message, status, body, wait_s)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+\.?\d*", headers.get(name, "").strip()):
            return float(headers[name]) * unit
    try:
        date = parsedate_tz(headers.get("retry-after", ""))
        return None if date is None else max(mktime_tz(date) - time.time(), 0)
    except ValueError, OverflowError:
        return None


def _limit_reset(headers: Mapping[str, str]) -> float | None:
    """When a used-up limit is full again. It has room long before, so the wait is capped."""
    for limit in ("requests", "tokens"):
        if headers.get(f"x-ratelimit-remaining-{limit}") == "0":
            parts = re.findall(
                r"(\d+\.?\d*)(ms|h|m|s)", headers.get(f"x-ratelimit-reset-{limit}", "")
            )
            return min(sum(float(n) * _SECONDS[unit] for n, unit in parts), 20) or None
    return None
