"""The `schedule:` block of an evaluation file."""

from datetime import UTC, datetime
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from msgspec import Meta, Struct

from evalake.errors import suggest
from evalake.parsing.settings import build


class ScheduleSpec(Struct, kw_only=True, frozen=True):
    """When and how nights run."""

    cron: str | None = None
    """Five fields, such as `0 2 * * *`. Without it, a night runs only when it is asked for."""
    timezone: str = "UTC"
    webhook: str | None = None
    """A Slack-compatible URL that is told of a night that is not ready."""
    environment: str | None = None
    allow_production: bool = False
    shards: Annotated[int, Meta(ge=1)] | None = None
    dask: str | None = None
    """A Dask scheduler's address."""

    @classmethod
    def of(cls, setting: str | ScheduleSpec | dict[str, object] | None) -> ScheduleSpec:
        """A bare text is the cron line."""
        if isinstance(setting, cls):
            return setting
        return build(cls, {"cron": setting} if isinstance(setting, str | None) else setting)

    def __post_init__(self) -> None:
        if self.cron is not None:
            _check_cron(self.cron)
        try:
            if self.timezone != "UTC":  # every evaluation has this, also where no zone is installed
                ZoneInfo(self.timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            zones = available_timezones()
            city = self.timezone.casefold().replace(" ", "_")
            named = [zone for zone in zones if zone.casefold().endswith(f"/{city}")]
            hint = suggest(named[0] if named else self.timezone, zones)
            raise ValueError(f'unknown time zone "{self.timezone}". {hint}') from None


def _check_cron(cron: str) -> None:
    from cronsim import CronSim, CronSimError

    shape = 'Write minute, hour, day, month and weekday, as in "0 2 * * *"'
    if len(cron.split()) != 5:
        raise ValueError(f'"{cron}" is not a cron line. {shape}')
    try:
        CronSim(cron, datetime.now(UTC))
    except CronSimError as error:
        raise ValueError(f'"{cron}" is not a cron line ({str(error).lower()}). {shape}') from None
