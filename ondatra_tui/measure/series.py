"""Adds what a window's measurement takes from earlier windows: groups that have gone, and the expected range."""

from collections.abc import Mapping, Sequence

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, Timeline, timeline_for
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.values import Series

ABSENT_WINDOWS = 7
_NO_ROWS = Measurement(0)
_TOO_EARLY = f"a range needs {MIN_WINDOWS} earlier windows"


def with_lookback(table: MeasuredTable, metric: Metric, windows: Windows) -> Windows:
    """The windows, and all the earlier ones that their measurements depend on, back to the table's first."""
    if metric.expected:
        needed = len(_timeline(table, windows).numbers) - 1 - windows.indexes[0] + windows.indexes[-1]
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
    table: MeasuredTable,
    metric: Metric,
    series: Series,
    scanned: Windows,
    wanted: Sequence[int],
    skipped: Mapping[int, object],
) -> None:
    """Gives the wanted windows of each group the range that its earlier windows lead one to expect."""
    import numpy as np

    from ondatra_tui.checks.expected.ranges import SeriesKind, expected_ranges

    if any(isinstance(one.value, str) for by_window in series.values() for one in by_window.values()):
        for by_window in series.values():
            by_window |= dict.fromkeys(
                by_window, errored("EXPECTED needs a number, and this value is a date or a text")
            )
        return
    pattern, timeline = PATTERNS[metric.pattern], _timeline(table, scanned._replace(indexes=tuple(wanted)))
    absent = _NO_ROWS if pattern.empty_window_is_zero and not pattern.compare else Measurement()
    indexes = [(scanned.last - number) // scanned.column.calendar.units for number in timeline.numbers]
    past = [
        [Measurement() if index in skipped else by_window.get(index, absent) for index in indexes]
        for by_window in series.values()
    ]
    shape = len(series), len(indexes)
    values = np.array([[one.value for one in row] for row in past], float).reshape(shape)
    rows = np.array([[one.denominator or 0 for one in row] for row in past], float).reshape(shape)
    positions = [indexes[0] - index for index in wanted]
    ranges = expected_ranges(values, SeriesKind.of(pattern), timeline, positions, rows if rows.any() else None)
    for nth, index in enumerate(wanted):
        for by_window, expected in zip(series.values(), ranges.at(nth), strict=True):
            if index not in by_window:
                continue
            if expected:
                by_window[index] = by_window[index]._replace(expected=expected)
            elif by_window[index].fixed_verdict in {None, Verdict.FAIL}:
                by_window[index] = by_window[index]._replace(fixed_verdict=Verdict.SKIPPED, note=_TOO_EARLY)


def _timeline(table: MeasuredTable, windows: Windows) -> Timeline:
    wanted = [windows.number(index) for index in windows.indexes]
    return timeline_for(windows.column.calendar, wanted, [table.oldest_unit(windows.column)], table.clock)
