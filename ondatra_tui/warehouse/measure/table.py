"""A relation that is being measured, with the whole-table aggregates that have been taken of it."""

from collections.abc import Iterable
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count
from ondatra_tui.checks.clock import Clock
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, is_time
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.measure.scan import AggregateValues, aggregate
from ondatra_tui.warehouse.measure.scope import RowScope, Windows
from ondatra_tui.warehouse.measure.whole import aggregate_whole


class TimeRange(NamedTuple):
    """A time column's newest value up to the clock's future cutoff, and its first value past that."""

    newest: int | None
    ahead: int | None = None


class MeasuredTable:
    """A relation and its columns. `size` is its row count, or 0 if unknown, and only chooses between ways to scan."""

    def __init__(
        self, conn: Connection, relation: str, alias: str, columns: Columns, clock: Clock, size: int = 0
    ) -> None:
        self.conn = conn
        self.scope = RowScope(relation, identifier(alias))
        self.columns = columns
        self.clock = clock
        self.size = size
        self._values: AggregateValues = {}
        self._ranges: dict[str, TimeRange] = {}
        self._window_sizes: dict[Windows, dict[int, int]] = {}

    def aggregate(self, aggregates: Iterable[Aggregate]) -> AggregateValues:
        """Aggregates over all rows. Each is computed once, so asking for many at a time saves scans later."""
        if missing := [wanted for wanted in aggregates if wanted not in self._values]:
            self._values |= aggregate_whole(self.conn, self.scope, missing, self.columns, self.size)
        return self._values

    def time(self, column: str, function: str = "") -> str:
        """SQL for a time column in microseconds, or for an aggregate function of it."""
        name = self.columns.resolve(column)
        return self.clock.micros(name, self.columns[name], function)

    def time_range(self, column: str) -> TimeRange:
        if (name := self.columns.resolve(column)) not in self._ranges:
            highest, cutoff = Aggregate(self.time(name, "max")), self.clock.future_cutoff
            self._ranges[name] = TimeRange(newest := self.aggregate([highest])[highest])
            if newest is None or newest > cutoff:  # 'infinity' gives None too
                time = self.time(name)
                edges = [
                    Aggregate(f"{edge}(CASE WHEN {time} {op} {cutoff} THEN {time} END)")
                    for edge, op in (("max", "<="), ("min", ">"))
                ]
                self._ranges[name] = TimeRange(*map(self.aggregate(edges).get, edges))
        return self._ranges[name]

    def newest_aggregates(self) -> list[Aggregate]:
        """The aggregates that `newest_times` needs, so that a caller can add them to an earlier scan."""
        return [Aggregate(self.time(name, "max")) for name, type_ in self.columns.items() if is_time(type_)]

    def newest_times(self, *, scan: bool = True) -> dict[str, int]:
        """The newest value of each time column, by lower-case name. Without `scan`, only those already known."""
        if scan:
            self.aggregate(self.newest_aggregates())
            for name in (name for name, type_ in self.columns.items() if is_time(type_)):
                self.time_range(name)
        return {name.lower(): newest for name, (newest, _) in self._ranges.items() if newest is not None}

    def window_sizes(self, windows: Windows) -> dict[int, int]:
        """The number of rows in each window."""
        if (windows := windows._replace(cumulative=False)) not in self._window_sizes:
            counts = aggregate(self.conn, self.scope._replace(windows=windows), [])
            self._window_sizes[windows] = {index: counts[index][count()] for index in windows.indexes}
        return self._window_sizes[windows]
