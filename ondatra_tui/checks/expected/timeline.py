"""Chooses the earlier windows that a range learns from, and places each in the week and the day."""

from collections.abc import Iterable, Sequence
from heapq import nsmallest
from itertools import pairwise
from math import gcd
from statistics import median_low
from typing import NamedTuple

from ondatra_tui.checks.clock import DAY, MICROS, MONTH, Clock, wall_micros
from ondatra_tui.checks.windows.calendar import Calendar

MIN_WINDOWS = 14
_OLDEST_WINDOWS = 2 * MIN_WINDOWS
PLAIN_PERIOD = 7  # stands in for the period of a series that has no season
_LOOKBACK_PERIODS = 28  # 12 for a forecast, 8 for its errors, and 8 for the default width of groups
_LONGEST_SEASON = 1440
_STRAY_GAP = 4  # times the usual gap between windows that hold rows


class Season(NamedTuple):
    """A cycle that repeats every `period` windows, and each window's place in it, such as its day of the week."""

    period: int
    slots: Sequence[int]


class Timeline(NamedTuple):
    """The consecutive windows that some ranges depend on, oldest first, up to the last one that is wanted."""

    numbers: range
    teaches: Sequence[bool]
    """False for a holiday or a real incident, and for a window from before the table's rows began."""
    seasons: Sequence[Season] = ()
    """From longest to shortest: the week, and for windows shorter than a day also the day."""


def lookback(calendar: Calendar) -> int:
    """Return how many earlier windows a range depends on, not counting holidays and real incidents."""
    return _LOOKBACK_PERIODS * _longest_period(calendar) + 1


def timeline_for(calendar: Calendar, wanted: Sequence[int], occupied: Iterable[int], clock: Clock) -> Timeline:
    """Return the timeline for the `wanted` window numbers, which ascend and lie a whole number of windows apart.

    `occupied` are the numbers of the table's windows that hold rows.
    """
    step, first = calendar.units, _first_window(calendar, occupied, default=wanted[0])

    def teaches(number: int) -> bool:
        if clock.incidents and clock.had_incident(*calendar.span(number)[:2]):
            return False
        day = calendar.moment(calendar.end(number - 1)).date()
        return number >= first and (calendar.unit == MONTH or not clock.holiday(day))

    oldest, missing = wanted[0], lookback(calendar)
    while missing and oldest - step >= first:
        oldest -= step
        missing -= teaches(oldest)
    numbers = range(oldest, wanted[-1] + 1, step)
    starts = [wall_micros(calendar.moment(calendar.start(number))) // MICROS for number in numbers]
    seasons = [
        Season(period, [start % cycle // (cycle // period) for start in starts])
        for cycle, period in _periods(calendar).items()
    ]
    return Timeline(numbers, [teaches(number) for number in numbers], seasons)


def _first_window(calendar: Calendar, occupied: Iterable[int], default: int) -> int:
    """The window with which the table's rows really begin. A few early ones before a long gap hold stray dates."""
    oldest = nsmallest(_OLDEST_WINDOWS, occupied)
    gaps = [(later - earlier) // calendar.units for earlier, later in pairwise(oldest)]
    for index, gap in reversed(list(enumerate(gaps[: MIN_WINDOWS - 1]))):
        usual = median_low(gaps[:index] + gaps[index + 1 :] or [1])
        if gap > min(max(_longest_period(calendar), _STRAY_GAP * usual), lookback(calendar)):
            return oldest[index + 1]
    return oldest[0] if oldest else default


def _periods(calendar: Calendar) -> dict[int, int]:
    """For the week and the day, in seconds, after how many windows the same point in them comes round."""
    periods = {cycle: cycle // gcd(cycle, calendar.unit * calendar.units) for cycle in (7 * DAY, DAY)}
    return {cycle: n for cycle, n in periods.items() if 1 < n <= _LONGEST_SEASON and calendar.unit != MONTH}


def _longest_period(calendar: Calendar) -> int:
    return next(iter(_periods(calendar).values()), PLAIN_PERIOD)
