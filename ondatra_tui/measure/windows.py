"""Asks the table what the window rules need to know: which windows exist, which are open, and which are ruled out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.checks.check import Metric, Window
from ondatra_tui.checks.clock import DAY, HOUR, MICROS, MONTH, wall_micros
from ondatra_tui.checks.measurement import Measurement, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.rules import RECENT_WINDOWS, Extent, closes_at, last_completed
from ondatra_tui.errors import InputError
from ondatra_tui.measure.scan import aggregate
from ondatra_tui.measure.scope import TimeColumn, Windows
from ondatra_tui.measure.table import MeasuredTable, named_columns
from ondatra_tui.sql.quoting import identifier, path_parts
from ondatra_tui.sql.tokens import canonical, conjuncts

_SEARCHED_WINDOWS = (2 * RECENT_WINDOWS, 1000)
_PROBE_SECONDS = HOUR // 4
_MOST_PROBES = 3000
_EMPTY = skipped("the window holds no rows")
_IRREGULAR = skipped("the clocks changed in this window")
_RULED_OUT = skipped("the WHERE leaves this window out")


def last_windows(table: MeasuredTable, column: str, seconds: int, most: int, *, whole: bool = False) -> Windows:
    """Up to `most` consecutive windows, back to the oldest value. With `whole`, none starts on a day before that."""
    time_column = table.time_column(column, seconds)
    if (newest := table.newest_unit(time_column)) is None:
        raise InputError(f"{column} has no values")
    calendar, oldest = time_column.calendar, Aggregate(f"min({time_column.time})")
    units = newest - calendar.unit_of(table.aggregate([oldest])[oldest]) + 1
    length = max(1, units // calendar.units) if whole else -(-units // calendar.units)
    return time_column.last_windows(newest, min(most, length))


def place_of(table: MeasuredTable, metric: Metric, column: TimeColumn, number: int) -> dict[str, Any]:
    """The fields that place a measurement in a window: its span, when it closes, and its holiday."""
    span = column.calendar.span(number)
    closes = _open_until(table, metric.window, column, number) if metric.window else None
    excusable = metric.expected and column.calendar.unit != MONTH
    return {
        "window": span,
        "open_until": closes,
        "holiday": table.clock.holiday(span.date.date()) if excusable else None,
    }


def skipped_windows(table: MeasuredTable, metric: Metric, windows: Windows) -> dict[int, Measurement]:
    """The windows whose value would mean nothing, by number, each with the reason."""
    pattern, calendar = PATTERNS[metric.pattern], windows.column.calendar
    skips = {}
    if windows.cumulative or not pattern.judges_empty_windows:
        doubtful = {*windows.numbers} - {table.newest_unit(windows.column)}  # that one holds rows
        skips = dict.fromkeys(doubtful - table.extents(windows).keys(), _EMPTY) if doubtful else {}
    if metric.window and pattern.needs_all_rows and not calendar.elapsed:
        back = metric.window.versus // calendar.unit if pattern.compare else 0
        skips |= {at: _IRREGULAR for at in windows.numbers if any(map(calendar.has_clock_change, {at, at - back}))}
    if metric.window and metric.where:
        skips |= dict.fromkeys(_ruled_out(table, metric, windows), _RULED_OUT)
    return skips


def valid_between(
    table: MeasuredTable, metric: Metric, measurements: Iterable[Measurement]
) -> tuple[int | None, int | None]:
    """The future cutoffs between which no time value becomes current, and no window opens or closes."""
    ranges = list(map(table.time_range, time_columns(table, metric)))
    after = [newest for newest, _ in ranges if newest is not None]
    before = [ahead for _, ahead in ranges if ahead is not None]
    if metric.window and after:
        clock, delay = table.clock, (DAY + (metric.window.complete_after or 0)) * MICROS
        after.append(min(clock.future_cutoff, after[0] + metric.window.seconds * MICROS + delay))
        closes = (one.open_until.astimezone(clock.zone) for one in measurements if one.open_until)
        before += [wall_micros(moment) + DAY * MICROS for moment in closes]
        calendar = table.window_column(metric).calendar
        if (completed := last_completed(calendar, metric, clock.now)) is not None:
            for edges, number in ((after, completed), (before, completed + 1)):
                edges.append(wall_micros(calendar.moment(calendar.end(number)).astimezone(clock.zone)) + delay)
    return max(after, default=None), min(before, default=None)


def time_columns(table: MeasuredTable, metric: Metric) -> list[str]:
    """The columns that a metric reads as times."""
    fresh = table.expand(metric).values() if PATTERNS[metric.pattern].family is Family.FRESHNESS else ()
    return [*(one.columns[0] for one in fresh), *([metric.window.column] if metric.window else [])]


def untimed_part(table: MeasuredTable, metric: Metric) -> Metric:
    """A windowed metric on the rows that lie in no window."""
    where = f"{table.window_column(metric).in_no_window} AND ({metric.where or 'true'})"
    return replace(metric, window=None, expected=False, where=where)


def _open_until(table: MeasuredTable, window: Window, column: TimeColumn, number: int) -> datetime | None:
    """The moment at which a window closes, or None if it has."""
    calendar = column.calendar
    now, closes = calendar.time(table.clock.now), calendar.end(number) + (window.complete_after or 0) * MICROS
    if now < closes and window.complete_after is None:
        closes = closes_at(calendar, number, recent_extents(table, column, number)) or now
    return calendar.moment(closes) if now < closes else None


def recent_extents(table: MeasuredTable, column: TimeColumn, number: int) -> dict[int, Extent]:
    """The latest windows up to this one that hold rows, oldest first."""
    for searched in _SEARCHED_WINDOWS:
        if len(extents := table.extents(column.last_windows(number, searched))) > RECENT_WINDOWS:
            break
    return dict(sorted(extents.items())[-RECENT_WINDOWS - 1 :])


def _ruled_out(table: MeasuredTable, metric: Metric, windows: Windows) -> set[int]:
    """The windows in which no time can meet the WHERE's conditions on the window's own column."""
    column = windows.column
    root, *fields = path = [column.name] if column.name in table.columns else path_parts(column.name)
    conditions = [part for part in conjuncts(metric.where or "") if _reads_only(table, part, path)]
    if not conditions:
        return set()
    matching = aggregate(table.conn, table.scope._replace(where=metric.where, windows=windows), [])
    if not (empty := [number for (number, _), values in matching.items() if not values[count()]]):
        return set()
    length = column.calendar.end(windows.last) - column.calendar.start(windows.last)
    step = max(min(_PROBE_SECONDS * MICROS, length), length // _MOST_PROBES)
    edges = ", ".join(f"({at}, {column.calendar.start(at)}, {column.calendar.end(at)})" for at in empty)
    probe = f"make_timestamp(unnest(range(low, high, {step})))"
    probe += " AT TIME ZONE 'UTC'" if column.calendar.elapsed else ""
    probe = f"({probe})::{column.type}"
    for field in reversed(fields):
        probe = f"struct_pack({identifier(field)} := {probe})"
    probes = f"SELECT _ondatra_number, {probe} AS {identifier(root)} "
    probes += f"FROM (VALUES {edges}) AS edges(_ondatra_number, low, high)"
    met = " AND ".join(f"({condition})" for condition in conditions)
    possible = table.conn.rows(f"SELECT DISTINCT _ondatra_number FROM ({probes}) AS {table.scope.alias} WHERE {met}")
    return set(empty).difference(number for (number,) in possible)


def _reads_only(table: MeasuredTable, condition: str, path: Sequence[str]) -> bool:
    """Whether a condition reads this column or field of a struct, and no other."""
    if named_columns(table.columns, condition) != [table.columns.resolve(path[0])]:
        return False
    others = f" {canonical(condition)} ".replace(f" {canonical(identifier(*path))} ", "  ")
    return len(path) == 1 or not named_columns(table.columns, others)
