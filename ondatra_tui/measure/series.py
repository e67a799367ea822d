"""Adds what a window's measurement takes from earlier windows: groups that have gone, and the expected range."""

from collections.abc import Iterable, Mapping, Sequence
from math import gcd

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.clock import DAY, MICROS, MONTH, wall_micros
from ondatra_tui.checks.expected.forecast import Season
from ondatra_tui.checks.expected.ranges import MIN_WINDOWS, SeriesKind, expected_ranges, lookback
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS, Pattern
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.values import Series
from ondatra_tui.text import Unit

ABSENT_WINDOWS = 7
_LONGEST_SEASON = 1440
_NO_ROWS = Measurement(0)
_TOO_EARLY = f"a range needs {MIN_WINDOWS} earlier windows"


def with_lookback(table: MeasuredTable, metric: Metric, windows: Windows) -> Windows:
    """The windows, and all the earlier ones that their measurements depend on, back to the table's first."""
    if metric.expected:
        needed = lookback(next(iter(_periods(metric).values()), None))
    elif _has_absent_groups(metric) and windows.pooled_with is None:
        needed = ABSENT_WINDOWS
    else:
        return windows
    first = (windows.last - table.oldest_unit(windows.column)) // windows.column.calendar.units
    oldest = max(windows.indexes[0], min(windows.indexes[0] + needed, first))
    return windows._replace(indexes=tuple(range(oldest, windows.indexes[-1] - 1, -1)))


def add_absent_groups(metric: Metric, series: Series, indexes: Sequence[int]) -> None:
    """Gives a group 0 rows in the windows that lack it, until it has been absent for seven."""
    if not _has_absent_groups(metric):
        return
    for by_window in series.values():
        seen = None
        for index in indexes if len(by_window) < len(indexes) else ():
            if index in by_window:
                seen = index
            elif seen is not None and seen - index <= ABSENT_WINDOWS:
                by_window[index] = _NO_ROWS


def _has_absent_groups(metric: Metric) -> bool:
    pattern = PATTERNS[metric.pattern]
    return bool(metric.by and metric.window) and pattern.empty_window_is_zero and not pattern.compare


def add_expected(
    metric: Metric, series: Series, windows: Windows, wanted: Iterable[int], skipped: Mapping[int, object]
) -> None:
    """Gives the wanted windows of each group the range that its earlier windows lead one to expect."""
    pattern, indexes = PATTERNS[metric.pattern], windows.indexes
    absent = 0 if pattern.empty_window_is_zero and not pattern.compare else None
    kind, seasons, wanted = _kind(pattern), _seasons(metric, windows), list(wanted)
    for by_window in series.values():
        present = [index for index in wanted if index in by_window]
        past = [by_window.get(index) for index in indexes]
        if any(isinstance(one.value, str) for one in by_window.values()):
            by_window |= dict.fromkeys(present, errored("EXPECTED needs a number, and this value is a date or a text"))
            continue
        values = [
            None if index in skipped else absent if one is None else None if one.value is None else float(one.value)
            for index, one in zip(indexes, past, strict=True)
        ]
        rows = [int(one.denominator or 0) if one else 0 for one in past]
        positions = [indexes[0] - index for index in present]
        ranges = expected_ranges(values, kind, positions, seasons=seasons, rows=rows if any(rows) else None)
        for index, expected in zip(present, ranges, strict=True):
            if expected:
                by_window[index] = by_window[index]._replace(expected=expected)
            elif by_window[index].fixed_verdict in {None, Verdict.FAIL}:
                by_window[index] = by_window[index]._replace(fixed_verdict=Verdict.SKIPPED, note=_TOO_EARLY)


def _kind(pattern: Pattern) -> SeriesKind:
    if pattern.unit is Unit.PERCENT:
        return SeriesKind.CHANGE if pattern.compare else SeriesKind.PERCENT
    return SeriesKind.COUNT if pattern.unit is Unit.ROWS else SeriesKind.NUMBER


def _periods(metric: Metric) -> dict[int, int]:
    """For the week and the day, in seconds, after how many windows the same point in them comes round."""
    seconds = metric.window.seconds if metric.window else MONTH
    periods = {cycle: cycle // gcd(cycle, seconds) for cycle in (7 * DAY, DAY)}
    return {cycle: period for cycle, period in periods.items() if 1 < period <= _LONGEST_SEASON and seconds % MONTH}


def _seasons(metric: Metric, windows: Windows) -> list[Season]:
    calendar = windows.column.calendar
    length = calendar.unit * calendar.units
    starts = [wall_micros(calendar.moment(windows.end(index + 1))) // MICROS for index in windows.indexes]
    return [
        Season(period, [start % cycle // gcd(cycle, length) for start in starts])
        for cycle, period in _periods(metric).items()
    ]
