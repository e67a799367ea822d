"""Asks the table what the window rules need to know: which windows exist, which are open, and which are ruled out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from ondatra_tui.checks.analyzers.base import count
from ondatra_tui.checks.check import Metric, Window
from ondatra_tui.checks.clock import HOUR, MICROS
from ondatra_tui.checks.measurement import Measurement, skipped
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.windows.calendar import holiday_of
from ondatra_tui.checks.windows.rules import RECENT_WINDOWS, Extent, closes_at
from ondatra_tui.errors import InputError
from ondatra_tui.measure.periods import named_columns
from ondatra_tui.measure.scan import aggregate
from ondatra_tui.measure.scope import TimeColumn, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import identifier, path_parts
from ondatra_tui.sql.tokens import canonical, conjuncts

_SEARCHED_WINDOWS = (2 * RECENT_WINDOWS, 1000)
_PROBE_SECONDS = HOUR // 4
_MOST_PROBES = 3000
_EMPTY = skipped("the window holds no rows")
_IRREGULAR = skipped("the clocks changed in this window")
_RULED_OUT = skipped("the WHERE leaves this window out")


def windows_numbered(column: TimeColumn, numbers: Iterable[int]) -> list[Windows]:
    """These windows, in as few sets as can each be scanned at once. Windows that overlap cannot share a scan."""
    step, aligned = column.calendar.units, defaultdict[int, list[int]](list)
    for number in sorted(numbers):
        aligned[number % step].append(number)
    return [Windows(column, run[-1], tuple((run[-1] - number) // step for number in run)) for run in aligned.values()]


def last_windows(table: MeasuredTable, column: str, seconds: int, most: int, *, whole: bool = False) -> Windows:
    """Up to `most` consecutive windows, back to the oldest value. With `whole`, none starts on a day before that."""
    time_column = table.time_column(column, seconds)
    if (newest := table.newest_unit(time_column)) is None:
        raise InputError(f"{column} has no values")
    calendar, units = time_column.calendar, newest - table.oldest_unit(time_column) + 1
    length = max(1, units // calendar.units) if whole else -(-units // calendar.units)
    return Windows(time_column, newest, tuple(reversed(range(min(most, length)))))


def recent_windows(table: MeasuredTable, column: TimeColumn, number: int) -> list[int]:
    """The latest windows up to this one that hold rows, oldest first."""
    return list(_recent_extents(table, column, number))


def placements(table: MeasuredTable, metric: Metric, windows: Windows | None) -> dict[int, dict[str, Any]]:
    """By index, the fields that place a measurement in each window: its span, when it closes, and its holiday."""
    if not windows:
        return {0: {}}
    places: dict[int, dict[str, Any]] = {}
    for index in windows.indexes:
        span = windows.column.calendar.span(number := windows.number(index))
        closes = _open_until(table, metric.window, windows.column, number) if metric.window else None
        places[index] = {"window": span, "open_until": closes, "holiday": holiday_of(table.clock, metric, span)}
    return places


def skipped_windows(table: MeasuredTable, metric: Metric, windows: Windows) -> dict[int, Measurement]:
    """The windows whose value would mean nothing, by index, each with the reason."""
    pattern, calendar = PATTERNS[metric.pattern], windows.column.calendar
    skips = {}
    if windows.cumulative or not pattern.empty_window_is_zero:
        newest = table.newest_unit(windows.column)  # it holds rows, which spares most runs a scan
        doubtful = [index for index in windows.indexes if windows.number(index) != newest]
        holding = table.extents(windows) if doubtful else {}
        skips = {index: _EMPTY for index in doubtful if windows.number(index) not in holding}
    if metric.window and pattern.needs_all_rows and not calendar.elapsed:
        back = metric.window.versus // calendar.unit if pattern.compare else 0
        numbers = ((index, windows.number(index)) for index in windows.indexes)
        skips |= {index: _IRREGULAR for index, n in numbers if any(map(calendar.has_clock_change, {n, n - back}))}
    if metric.window and metric.where:
        skips |= dict.fromkeys(_ruled_out(table, metric, windows), _RULED_OUT)
    return skips


def _open_until(table: MeasuredTable, window: Window, column: TimeColumn, number: int) -> datetime | None:
    """The moment at which a window closes, or None if it has."""
    calendar = column.calendar
    now, closes = calendar.time(table.clock.now), calendar.end(number) + (window.complete_after or 0) * MICROS
    if now < closes and window.complete_after is None:
        closes = closes_at(calendar, number, _recent_extents(table, column, number)) or now
    return calendar.moment(closes) if now < closes else None


def _recent_extents(table: MeasuredTable, column: TimeColumn, number: int) -> dict[int, Extent]:
    for searched in _SEARCHED_WINDOWS:
        if len(extents := table.extents(Windows(column, number, tuple(reversed(range(searched)))))) > RECENT_WINDOWS:
            break
    return dict(sorted(extents.items())[-RECENT_WINDOWS - 1 :])


def _ruled_out(table: MeasuredTable, metric: Metric, windows: Windows) -> set[int]:
    """The indexes of the windows in which no time can meet the WHERE's conditions on the window's own column."""
    column = windows.column
    root, *fields = path = [column.name] if column.name in table.columns else path_parts(column.name)
    conditions = [part for part in conjuncts(metric.where or "") if _reads_only(table, part, path)]
    if not conditions:
        return set()
    matching = aggregate(table.conn, table.scope._replace(where=metric.where, windows=windows), [])
    if not (empty := [index for index, values in matching.items() if not values[count()]]):
        return set()
    length = windows.end(0) - windows.end(1)
    step = max(min(_PROBE_SECONDS * MICROS, length), length // _MOST_PROBES)
    edges = ", ".join(f"({index}, {windows.end(index + 1)}, {windows.end(index)})" for index in empty)
    probe = f"make_timestamp(unnest(range(low, high, {step})))"
    probe += " AT TIME ZONE 'UTC'" if column.calendar.elapsed else ""
    probe = f"({probe})::{column.type}"
    for field in reversed(fields):
        probe = f"struct_pack({identifier(field)} := {probe})"
    probes = f"SELECT _ondatra_index, {probe} AS {identifier(root)} "
    probes += f"FROM (VALUES {edges}) AS edges(_ondatra_index, low, high)"
    met = " AND ".join(f"({condition})" for condition in conditions)
    possible = table.conn.rows(f"SELECT DISTINCT _ondatra_index FROM ({probes}) AS {table.scope.alias} WHERE {met}")
    return set(empty).difference(index for (index,) in possible)


def _reads_only(table: MeasuredTable, condition: str, path: Sequence[str]) -> bool:
    """Whether a condition reads this column or field of a struct, and no other."""
    if named_columns(table.columns, [condition]) != [table.columns.resolve(path[0])]:
        return False
    others = f" {canonical(condition)} ".replace(f" {canonical(identifier(*path))} ", "  ")
    return len(path) == 1 or not named_columns(table.columns, [others])
