"""Telling a Slack-compatible webhook of a night that is not ready."""

from html import escape
from typing import TYPE_CHECKING

import msgspec

from evalake.api.terms import in_session
from evalake.errors import EvalakeError, SettingError
from evalake.evaluations.schedule_spec import ScheduleSpec
from evalake.models.spec import Limits
from evalake.parsing.secrets import expand, protect, redact
from evalake.records import now
from evalake.records.nights import Night
from evalake.reports.text import cut
from evalake.storage.store import Store

if TYPE_CHECKING:
    from evalake.models.transport import Address

LISTED_CASES = 10
_LIMITS = Limits(timeout_s=15, retries=3)


def webhook_address(schedule: ScheduleSpec) -> Address | None:
    """Raises SettingError. Whoever has such a URL can post, so it is a secret from here on."""
    if not schedule.webhook:
        return None
    from evalake.models.transport import Address

    try:
        address = Address(protect(expand(schedule.webhook, secret=True), "webhook"))
    except SettingError as error:
        raise error.under("schedule", "webhook") from None
    if address.url.path != "/":
        protect(address.label, "webhook")
    return address


def announce(night: Night, schedule: ScheduleSpec, store: Store) -> Night:
    """Post once. A post that fails is noted on the night, and the next attempt tries again."""
    if night.verdict == "ready" or night.notified or not schedule.webhook:
        return night
    try:
        body = msgspec.json.encode({"text": message(night)})
        if address := webhook_address(schedule):
            in_session(_LIMITS, lambda session: session.post(address, body))
    except EvalakeError as error:
        night = msgspec.structs.replace(night, webhook_error=redact(str(error)))
    else:
        night = msgspec.structs.replace(night, notified=True, webhook_error=None)
    store.append(msgspec.structs.replace(night, created_at=now()))
    return night


def message(night: Night) -> str:
    where = f" in {night.environment}" if night.environment else ""
    lines = [f"evalake: the night of {night.evaluation}{where} is {night.verdict}."]
    lines.append(cut(redact(night.summary), 1_500))
    if cases := night.regressions:
        more = f" and {len(cases) - LISTED_CASES:,} more" if len(cases) > LISTED_CASES else ""
        listed = ", ".join(cut(case_id, 80) for case_id in cases[:LISTED_CASES])
        lines.append(f"Regressed: {listed}{more}")
    lines.append("The nightly baseline has not moved.")
    lines += [f"evalake report {test_id}" for test_id in night.test_ids]
    # Slack reads <...> as a link or a mention, such as <!channel>.
    return escape("\n".join(lines), quote=False)
