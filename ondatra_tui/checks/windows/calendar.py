"""Sets a window's edges on the calendar of the project's time zone.

Time is cut into units: the days, hours or months that a window's length is a whole number of, or else the length
itself. A window is a run of units, and is numbered by its last one. Times are microseconds on the calendar's axis,
which is the wall clock, except that short windows of a column with a time zone count elapsed time.
"""

from datetime import UTC, datetime, timezone, tzinfo
from typing import NamedTuple

from ondatra_tui.checks.clock import DAY, HOUR, MICROS, MONTH, utc_moment, wall_micros
from ondatra_tui.checks.measurement import Span

_ANY_DAY = datetime(2020, 1, 1)


class Calendar(NamedTuple):
    """The windows of one length."""

    unit: int
    """In seconds."""
    units: int
    zone: tzinfo = UTC
    elapsed: bool = False

    @classmethod
    def of(cls, seconds: int, zone: tzinfo = UTC, *, zoned: bool = False) -> "Calendar":
        """The calendar for windows of this length. `zoned` says that the column holds instants."""
        unit = next((unit for unit in (MONTH, DAY, HOUR) if not seconds % unit), seconds)
        return cls(unit, seconds // unit, zone, zoned and seconds < DAY)

    @property
    def axis(self) -> tzinfo:
        """The zone whose wall clock the times are on."""
        return UTC if self.elapsed else self.zone

    @property
    def _offset(self) -> int:
        """Puts elapsed hours on the local hour, where that is not the hour in UTC."""
        offset = self.zone.utcoffset(_ANY_DAY) if self.elapsed else None
        return int(offset.total_seconds()) * MICROS if offset else 0

    def unit_of(self, time: int) -> int:
        """The number of the unit that holds this time, and so of the window that ends just after it."""
        if self.unit == MONTH:
            moment = utc_moment(time)
            return 12 * moment.year + moment.month - 1
        return (time + self._offset) // (self.unit * MICROS)

    def start(self, number: int) -> int:
        return self.end(number - self.units)

    def end(self, number: int) -> int:
        """The first time after the window."""
        if self.unit == MONTH:
            year, month = divmod(min(max(number + 1, 12), 12 * 9999), 12)
            return wall_micros(datetime(year, month + 1, 1))
        return (number + 1) * self.unit * MICROS - self._offset

    def span(self, number: int) -> Span:
        """The window's edges, and its date: the start of its last unit."""
        return Span(*map(self.moment, (self.start(number), self.end(number), self.end(number - 1))))

    def number(self, span: Span) -> int:
        return self.unit_of(self.time(span.date))

    def time(self, moment: datetime) -> int:
        return wall_micros(moment.astimezone(self.axis))

    def moment(self, time: int) -> datetime:
        """It has a fixed offset, because Python takes the hour that repeats in autumn for one hour in a named zone."""
        moment = utc_moment(time)
        if self.zone is UTC:
            return moment
        moment = moment.astimezone(self.zone) if self.elapsed else moment.replace(tzinfo=self.zone)
        offset = moment.utcoffset()
        return moment.replace(tzinfo=timezone(offset) if offset else UTC, fold=0)

    def has_clock_change(self, number: int) -> bool:
        """Whether a short window of wall-clock times holds an hour that the clocks skipped or repeated."""
        if self.elapsed or self.zone is UTC or self.unit * self.units >= DAY:
            return False
        first, last = (utc_moment(time) for time in (self.start(number), self.end(number) - 1))
        return first.replace(tzinfo=self.zone).utcoffset() != last.replace(tzinfo=self.zone, fold=1).utcoffset()
