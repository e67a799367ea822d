"""Sets the edges of a check's windows, and chooses which of them a run or a backtest measures."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.clock import MICROS
from ondatra_tui.errors import InputError
from ondatra_tui.warehouse.measure.scope import Windows
from ondatra_tui.warehouse.measure.table import MeasuredTable

MAX_EMPTY_WINDOWS = 5000


class PreviousTable(NamedTuple):
    """The table as it was last committed."""

    baselines: Mapping[str, Baseline] = {}
    newest: Mapping[str, int] = {}
    touched: Callable[[], str] | None = None
    """Gives a relation of the rows that this load adds, changes or removes."""


def newest_window(table: MeasuredTable, column: str, seconds: int) -> Windows | None:
    """The window that ends at the column's newest value. Earlier ones step back from it."""
    newest = table.time_range(column).newest
    return None if newest is None else Windows(table.time(column), newest, seconds * MICROS, (0,))


def windows_to_check(table: MeasuredTable, previous: PreviousTable, column: str, seconds: int) -> Windows | None:
    """The newest window, each that holds new or changed rows, and the empty ones since the last commit."""
    if not (windows := newest_window(table, column, seconds)):
        return None
    time, origin, indexes = windows.time, windows.origin, {0}
    sources = [f"{previous.touched()} WHERE true"] if previous.touched else []
    committed = previous.newest.get(column.lower())
    if committed is not None and origin - committed > windows.step:
        sources.append(f"{table.scope.relation} WHERE {time} > {committed}")
        since = (origin - committed) // windows.step
        indexes.update(range(max(0, since - MAX_EMPTY_WINDOWS), since))
    for source in sources:
        rows = table.conn.rows(f"SELECT DISTINCT {windows.window_index} FROM {source} AND {time} <= {origin}")
        indexes.update(index for (index,) in rows)
    return windows._replace(indexes=tuple(sorted(indexes, reverse=True)))


def last_windows(table: MeasuredTable, column: str, seconds: int, most: int) -> Windows:
    """Up to `most` consecutive windows, back to the column's oldest value."""
    if not (windows := newest_window(table, column, seconds)):
        raise InputError(f"{column} has no values")
    oldest = Aggregate(f"min({windows.time})")
    count = min(most, (windows.origin - table.aggregate([oldest])[oldest]) // windows.step + 1)
    return windows._replace(indexes=tuple(range(count - 1, -1, -1)))
