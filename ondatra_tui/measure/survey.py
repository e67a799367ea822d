"""Surveys a table's columns, for suggestions. It reads every row, since a sample would miss a rare NULL or value."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.checks.clock import DAY, MONTH
from ondatra_tui.measure.scan import aggregate
from ondatra_tui.measure.scope import WHOLE
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import last_windows
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import is_float, is_nested, is_number, is_time

_LISTED = 1300  # above the limit for a category, as it applies to an estimate
_SHORTEST_MONTH = 28


class ValueCount(NamedTuple):
    """One value of a column, as text, and the rows that hold it."""

    text: str
    rows: int
    recent: bool = False  # whether it first came in the later half of the surveyed time


class ColumnSurvey(NamedTuple):
    """One column. `values` lists all of its values if there are few; otherwise `distinct` is an estimate."""

    name: str
    type: str
    nulls: int = 0
    distinct: int = 0
    lowest: float | None = None
    highest: float | None = None
    values: tuple[ValueCount, ...] = ()


class Survey(NamedTuple):
    """The rows of the windows that are backtested, or all rows if there is no time column."""

    rows: int
    columns: tuple[ColumnSurvey, ...]
    time_column: str | None = None
    windows: int = 0  # those that hold rows
    monthly: bool = False  # whether a window is a month, and not a day
    gaps: Sequence[int] = ()  # the days from each day that holds rows to the next
    age: int = 0  # the whole days that have passed since the newest one ended


def survey_table(table: MeasuredTable, time_column: str | None, last: int) -> Survey:
    """Surveys the `last` windows of the time column. They are days, unless rows come only about once a month."""
    scope, recent, numbers, monthly, gaps, age = table.scope, "false", [], False, [], 0
    if time_column:
        windows = last_windows(table, time_column, DAY, last)
        days = sorted(table.extents(windows))
        gaps, calendar = [later - earlier for earlier, later in pairwise(days)], windows.column.calendar
        age = max(calendar.unit_of(calendar.time(table.clock.now)) - days[-1] - 1, 0)
        if monthly := len(gaps) > 1 and median(gaps) >= _SHORTEST_MONTH:
            windows = last_windows(table, time_column, MONTH, last)
        numbers = sorted(table.extents(windows))
        scope = scope._replace(where=windows.covers)
        recent = f"min({windows.column.time}) >= {windows.column.calendar.end(numbers[(len(numbers) - 1) // 2])}"
    wanted = {name: _aggregates(name, type_) for name, type_ in table.columns.items()}
    values = aggregate(table.conn, scope, [part for parts in wanted.values() for part in parts.values()])[WHOLE]
    columns = []
    for name, type_ in table.columns.items():
        column = ColumnSurvey(name, type_, **{field: values[part] for field, part in wanted[name].items()})
        if 0 < column.distinct <= _LISTED and not is_time(type_) and not is_float(type_):
            cell = identifier(name)
            query = f"SELECT {cell}::VARCHAR, count(*), {recent} FROM {scope.rows()} WHERE {cell} IS NOT NULL"
            listed = tuple(ValueCount(*row) for row in table.conn.rows(f"{query} GROUP BY {cell} ORDER BY {cell} ASC"))
            column = column._replace(distinct=len(listed), values=listed)
        columns.append(column)
    return Survey(values[count()], tuple(columns), time_column, len(numbers), monthly, gaps, age)


def repeated_share(table: MeasuredTable, columns: Sequence[str]) -> float:
    """The share of all the table's rows that repeat another's values in these columns."""
    keys = Aggregate(f"count(DISTINCT row({', '.join(map(identifier, columns))}))")
    values = table.aggregate([keys])
    return float(1 - values[keys] / values[count()])


def _aggregates(name: str, type_: str) -> dict[str, Aggregate]:
    """The aggregates for a column, by the field of ColumnSurvey that each one fills."""
    column = identifier(name)
    aggregates = {"nulls": Aggregate(f"count(*) - count({column})")}
    if not is_nested(type_) and type_ != "BLOB":
        aggregates["distinct"] = Aggregate(f"approx_count_distinct({column})")
    if is_number(type_):
        aggregates["lowest"] = Aggregate(f"min({column})::DOUBLE")
        aggregates["highest"] = Aggregate(f"max({column})::DOUBLE")
    return aggregates
