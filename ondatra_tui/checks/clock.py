"""The checks' clock, and time columns as wall-clock microseconds, so that a day stays a day when the clocks change."""

from collections.abc import Callable, Set
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import NULL_TYPE, ZONED, is_time

MICROS = 1_000_000
HOUR, DAY = 3_600, 86_400
MONTH = 2_629_746  # the mean month, which is no whole number of hours, so a duration in months can be told apart
_EPOCH = datetime(1970, 1, 1)
_MICRO = timedelta(microseconds=1)
_EARLIEST, _LATEST = ((datetime(year, 1, 3) - _EPOCH) // _MICRO for year in (1, 9999))


class Clock(NamedTuple):
    """The current time and time zone against which checks are evaluated."""

    now: datetime
    zone: tzinfo = UTC
    holiday: Callable[[date], str | None] = lambda _: None
    """Gives the name of a day that the project lists as a holiday."""
    incidents: Set[date] = frozenset()
    """The days on which the table that is being measured had a real incident."""

    @classmethod
    def at(cls, now: datetime, zone: tzinfo) -> "Clock":
        """Create a clock at `now`. A time without a zone is taken to be in `zone`."""
        return cls(now.astimezone(zone) if now.tzinfo else now.replace(tzinfo=zone), zone)

    @property
    def future_cutoff(self) -> int:
        """The future cutoff, a day ahead of the clock. Later values are treated as typos or placeholders."""
        return wall_micros(self.now.astimezone(self.zone)) + DAY * MICROS

    def had_incident(self, start: datetime, end: datetime) -> bool:
        """Whether a window holds a day of a real incident."""
        return not self.incidents.isdisjoint(days_in(start, end))

    def moment(self, micros: int) -> datetime:
        return utc_moment(micros).replace(tzinfo=self.zone)

    def micros(self, column: str, type_: str, aggregate: str = "") -> str:
        """Build SQL for a time column's values in microseconds, or for their min or max."""
        value = identifier(column)
        if type_ in {"VARCHAR", NULL_TYPE, "TIMESTAMPTZ_NS"}:
            value, type_ = f"{value}::TIMESTAMPTZ", ZONED
        elif not is_time(type_):
            raise InputError(f"{column} is {type_}, not a date or a timestamp")
        value = f"{aggregate}({value})"
        # The cast through a time zone is slow, and changes nothing in UTC.
        return f"epoch_us({value})" if type_ == ZONED and self.zone is UTC else f"epoch_us({value}::TIMESTAMP)"


def utc_moment(micros: int) -> datetime:
    """Convert microseconds to a time in UTC, within the years that Python has."""
    return (_EPOCH + min(max(micros, _EARLIEST), _LATEST) * _MICRO).replace(tzinfo=UTC)


def wall_micros(moment: datetime) -> int:
    """Convert a time to microseconds on its own zone's wall clock."""
    return (moment.replace(tzinfo=None) - _EPOCH) // _MICRO


def days_between(first: date, last: date) -> list[date]:
    return [first + timedelta(number) for number in range((last - first).days + 1)]


def days_in(start: datetime, end: datetime) -> list[date]:
    """The days that a window holds, wholly or in part. Its end lies outside it."""
    return days_between(start.date(), (end - _MICRO).date())


def format_time(moment: datetime) -> str:
    """Format a date, with its time unless that is midnight."""
    return moment.replace(tzinfo=None).isoformat(" ", "seconds").removesuffix(" 00:00:00")
