"""The range that `AS EXPECTED` draws for a window, from the windows before it.

The forecast gives the middle of the range, and the forecast's own recent errors give its usual deviation. A range
depends on the `lookback` windows before it and on no others, so a run and a backtest draw the same one.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import accumulate
from math import hypot, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ondatra_tui.checks.expected.forecast import FORECAST_PERIODS, Forecast, SlidingWindow, forecasts
from ondatra_tui.checks.expected.scales import CHANGE, COUNT, COUNT_KNEE, LINEAR, PERCENT, RATIO, ExpectedRange, Scale
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, Season, Timeline
from ondatra_tui.checks.patterns import Pattern
from ondatra_tui.text import Unit

Array = NDArray[np.float64]

_PLAIN_PERIOD = 7  # stands in for the period of a series that has no season
_ERROR_PERIODS, _MAX_ERROR_PERIODS = 4, 8
_MIN_ERRORS = 5
_OUTLIER = 3.0  # an error of over this many times the errors' upper quartile is left out
_SLOT_WEIGHT = 0.2  # the share of the variance that comes from the window's own slot
_CARRY_OVER, _CARRY_LIMIT = 0.3, 4.0  # this share of the last error recurs, if it was within this many deviations
_LEEWAY = 0.04  # added to every deviation, as a share of the value, so that a steady series may still move a little
_UNKNOWN = 0.25  # the deviation, as a share of the value, until there are enough errors to learn it from
_FEW_ROWS = 6  # counts below this are too small to show a season
_SMALLEST, _LARGEST = 1e-60, 1e60  # ratios and products of numbers between these stay finite


class SeriesKind(Enum):
    """What a series measures, which decides how it may vary."""

    COUNT = "count"
    PERCENT = "percent"
    CHANGE = "change"
    NUMBER = "number"

    @classmethod
    def of(cls, pattern: Pattern) -> "SeriesKind":
        if pattern.unit is Unit.PERCENT:
            return cls.CHANGE if pattern.compare else cls.PERCENT
        return cls.COUNT if pattern.unit is Unit.ROWS else cls.NUMBER


class Ranges(NamedTuple):
    """The ranges of some series in the wanted windows."""

    records: list[list[ExpectedRange | None]]

    def at(self, nth: int) -> list[ExpectedRange | None]:
        """Return each series' range in the nth wanted window, or None where under 14 earlier windows have a value."""
        return [row[nth] for row in self.records]


def expected_ranges(
    values: Array,
    kind: SeriesKind,
    timeline: Timeline,
    wanted: Sequence[int],
    rows: Array | None = None,
    judged_rows: Array | None = None,
) -> Ranges:
    """Return the ranges at the `wanted` positions of the timeline, each learned from earlier positions only.

    `values` has a row for each group of one check and column, and a column for each window of the timeline. They are
    the values that teach, and NaN where a window has none. A count or a sum is 0 where a window has no rows.

    `rows`, of the same shape, gives a mean or a share of few rows room for chance. Leave it out for a sum, where
    missing rows are the fault to catch. `judged_rows` has a column for each wanted window, if its rows have changed.
    """
    taught = np.where(timeline.teaches, values, np.nan).tolist()
    counts = [None] * len(taught) if rows is None else np.nan_to_num(rows).astype(int).tolist()
    return Ranges(
        [
            _one_series(one, kind, wanted, seasons=timeline.seasons, rows=n)
            for one, n in zip(taught, counts, strict=True)
        ]
    )


def _lookback(period: int | None) -> int:
    """Return how many earlier windows a range depends on, given the longest season's period."""
    return (FORECAST_PERIODS + _MAX_ERROR_PERIODS) * (period or _PLAIN_PERIOD) + 1


def _one_series(
    values: Sequence[float | None],
    kind: SeriesKind,
    positions: Iterable[int],
    *,
    seasons: Sequence[Season] = (),
    rows: Sequence[int | None] | None = None,
) -> list[ExpectedRange | None]:
    """Return the range of each of `positions`, or None where under 14 earlier windows have a value.

    `values` has one entry for each consecutive window, oldest first. It starts at the table's first window, or at
    least `lookback` windows before the first position. A count is 0, not None, where a window has no rows.

    `seasons` go from longest to shortest: the week, and for windows shorter than a day also the day. A position
    follows the first one that has come round twice. `rows` gives a mean or a share of few rows room for chance. Leave
    it out for a sum, where missing rows are the fault to catch.
    """
    series = [_usable(value) for value in values]
    choices = [*seasons, Season(_PLAIN_PERIOD, [0] * len(series))]
    reach = _lookback(choices[0].period)
    present = [0, *accumulate(value is not None for value in series)]
    crossings = _crosses_zero(series, _MAX_ERROR_PERIODS * choices[0].period) if kind is SeriesKind.NUMBER else None
    usual_scale = {SeriesKind.COUNT: COUNT, SeriesKind.PERCENT: PERCENT, SeriesKind.CHANGE: CHANGE}.get(kind, RATIO)

    passes: dict[tuple[int, Scale], list[ExpectedRange | None]] = {}
    results: list[ExpectedRange | None] = []
    for position in positions:
        if present[position] - present[position - reach if position > reach else 0] < MIN_WINDOWS:
            results.append(None)
            continue
        choice = 0
        while choice < len(seasons) and position < 2 * choices[choice].period:
            choice += 1
        key = choice, LINEAR if crossings and crossings[position] else usual_scale
        if key not in passes:
            passes[key] = _ranges(series, choices[choice], key[1], None if kind is SeriesKind.COUNT else rows)
        results.append(passes[key][position])
    return results


def _usable(value: float | None) -> float | None:
    """Return the value as a float, or None for NaN and infinity, which have no place in a sorted list."""
    if value is None or not -_LARGEST < (number := float(value)) < _LARGEST:
        return None
    return 0.0 if -_SMALLEST < number < _SMALLEST else number


def _crosses_zero(values: Sequence[float | None], span: int) -> list[bool]:
    """Say for each window whether the `span` before it hold two values of each sign, so that ratios mean nothing."""
    below = [0] * (span + 1) + list(accumulate(value is not None and value < 0 for value in values))
    above = [0] * (span + 1) + list(accumulate(value is not None and value > 0 for value in values))
    return [below[start + span] - below[start] > 1 < above[start + span] - above[start] for start in range(len(values))]


def _ranges(
    values: Sequence[float | None], season: Season, scale: Scale, rows: Sequence[int | None] | None
) -> list[ExpectedRange | None]:
    """Draw every window's range with one season and scale."""
    period = season.period
    relative = scale is COUNT or scale is RATIO
    predictions = forecasts(values, season, relative=relative, smallest_level=_FEW_ROWS if scale is COUNT else 0)
    shortfalls = _shortfalls(rows, period) if rows else [1.0] * len(values)
    # Windows that are expected to be empty keep their errors apart, or they would narrow the others' range.
    usual_errors, empty_errors = (
        SlidingWindow(_ERROR_PERIODS * period, MIN_WINDOWS, _MAX_ERROR_PERIODS * period) for _ in range(2)
    )
    results: list[ExpectedRange | None] = []
    last_error = 0.0

    for position, (value, forecast, shortfall) in enumerate(zip(values, predictions, shortfalls, strict=True)):
        if forecast is None:
            results.append(None)
            last_error = 0.0
            continue
        expected, _, scatter = forecast
        if scale is PERCENT:
            expected = min(max(expected, 0.0), 100.0)
        elif scale is CHANGE:
            expected = max(expected, 0.0)
        empty = relative and not expected
        errors = empty_errors if empty else usual_errors
        own_scale = LINEAR if empty and scale is RATIO else scale

        recent = errors.before(position)
        if len(recent) < _MIN_ERRORS:
            learned = own_scale.distance(expected, expected * (1 + _UNKNOWN))
        else:
            learned = _usual_error(recent)
            if scatter is not None:
                in_slot = own_scale.distance(expected, expected + scatter)
                learned = sqrt((1 - _SLOT_WEIGHT) * learned * learned + _SLOT_WEIGHT * in_slot * in_slot)
        deviation = _with_room(abs(learned) * shortfall, own_scale, forecast, rows[position] if rows else None)

        middle = expected
        if last_error and expected and abs(last_error) < _CARRY_LIMIT * deviation:
            middle = own_scale.move(expected, _CARRY_OVER * last_error)
        results.append(ExpectedRange(middle, deviation, own_scale))

        last_error = 0.0
        if value is not None:
            error = own_scale.distance(expected, value) / shortfall
            # As a ratio, 0 is very far from anything. Where zeros are common, that would leave no upper limit.
            errors.add(position, min(abs(error), 1.0) if own_scale is RATIO and not value else abs(error))
            if not empty:
                last_error = error
    return results


def _usual_error(errors: list[float]) -> float:
    """Return the root mean square of the sorted errors that are no outliers."""
    count = bisect_right(errors, _OUTLIER * errors[len(errors) * 3 // 4])
    step = count // 64 + 1  # short windows have thousands of errors, and an even sample of them is enough
    sample = errors[step // 2 : count : step]
    return hypot(*sample) / sqrt(len(sample))


def _shortfalls(rows: Sequence[int | None], period: int) -> list[float]:
    """Return how many times more each window's mean varies by chance, for having fewer rows than is usual."""
    window = SlidingWindow(period)
    factors = []
    for position, count in enumerate(rows):
        recent = window.before(position)
        usual = recent[len(recent) // 2] if recent else 0
        factors.append(sqrt(usual / count) if count and count < usual else 1.0)
        if count:
            window.add(position, count)
    return factors


def _with_room(learned: float, scale: Scale, forecast: Forecast, rows: int | None) -> float:
    """Return the deviation to use: the learned one, but no less than chance alone would give, and some leeway."""
    expected, level, _ = forecast
    if scale is RATIO or scale is CHANGE:
        return hypot(learned, _LEEWAY)
    if scale is COUNT:
        # Rows that arrive at random vary by the root of their number. Those that follow a timetable have shown that
        # they vary less, and get that much less room, though at least three rows a deviation.
        randomness = max(3 * learned * sqrt(level + COUNT_KNEE), 3 / sqrt(expected + 1))
        chance = 0.5 / sqrt(expected + COUNT_KNEE) * (randomness if randomness < 1 else 1)
        return hypot(learned if learned > chance else chance, _LEEWAY / 2)
    if scale is PERCENT:
        chance = 0.5 / sqrt(rows) if rows else _LEEWAY / 2
        return hypot(learned if learned > chance else chance, _LEEWAY / 4)
    return hypot(learned, _LEEWAY * (expected or level), 1e-9)
