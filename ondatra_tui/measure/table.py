"""A relation that is being measured, with what has been learned of it so far."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from datetime import tzinfo
from typing import TYPE_CHECKING, NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count, extreme
from ondatra_tui.checks.check import Window
from ondatra_tui.checks.clock import DAY, Clock
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.checks.windows.rules import Extent
from ondatra_tui.errors import InputError
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import RowScope, TimeColumn, Windows
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.sql.quoting import identifier, path_parts
from ondatra_tui.sql.types import ZONED, Columns, is_integer, is_time
from ondatra_tui.store.connection import Connection

if TYPE_CHECKING:
    from ondatra_tui.measure.states import StateKeeper


class TimeRange(NamedTuple):
    """A time column's newest value up to the clock's future cutoff, and its first value past that."""

    newest: int | None
    ahead: int | None = None


class MeasuredTable:
    """A relation and its columns. `size` is its row count, or 0 if unknown, and only chooses between ways to scan."""

    def __init__(
        self, conn: Connection, relation: str, name: str, columns: Columns, clock: Clock, size: int = 0
    ) -> None:
        self.conn = conn
        self.name = name
        self.scope = RowScope(relation, identifier(name))
        self.relation = relation
        self.columns = columns
        self.fields = columns
        """The columns, and the fields of structs that checks have named. The scope has both."""
        self.clock = clock
        self.size = size
        self.keeper: StateKeeper | None = None
        """If set, it computes the aggregates over all rows, where it can from those before the last load."""
        self.uncommitted = False
        """Whether a query that throws would take a write with it, so that users' SQL is probed first."""
        self.few_valued: dict[RowScope, list[str]] = {}
        """For the rows of each failure so far, the columns that may explain it."""
        self._values: AggregateValues = {}
        self._ranges: dict[tuple[str, tzinfo], TimeRange] = {}
        self._extents: dict[Windows, dict[int, Extent]] = {}

    def on(self, relation: str) -> "MeasuredTable":
        """Another relation that has this table's columns."""
        other = MeasuredTable(self.conn, relation, self.name, self.columns, self.clock)
        other.uncommitted = self.uncommitted
        return other

    def aggregate(self, aggregates: Iterable[Aggregate]) -> AggregateValues:
        """Aggregates over all rows. Each is computed once, so asking for many at a time saves scans later."""
        if missing := [wanted for wanted in aggregates if wanted not in self._values]:
            self._values |= self.aggregate_where(None, missing)
        return self._values

    def aggregate_where(self, condition: str | None, aggregates: Iterable[Aggregate]) -> AggregateValues:
        """Aggregates over the rows that meet a condition, and their count."""
        scope, wanted = self.scope._replace(where=condition), [count(), *aggregates]
        if self.keeper:
            return self.keeper.aggregate(scope, wanted, self.fields, self.size)
        return aggregate_whole(self.conn, scope, wanted, self.fields, self.size)

    def find(self, name: str, *, required: bool = True) -> str:
        """The table's spelling of a column, or of the path to a struct's field, which from then on acts as a column."""
        if name not in self.fields and len(parts := path_parts(name)) > 1 and parts[0] in self.columns:
            root, *path = parts
            cell = f"({identifier(self.columns.resolve(root))}).{identifier(*path)} AS {identifier(name)}"
            relation = f"(SELECT *, {cell} FROM {self.scope.relation})"
            with nullcontext() if required else suppress(InputError):
                self.fields, self.scope = self.conn.columns(relation), self.scope._replace(relation=relation)
        return self.fields.resolve(name) if required else name

    def group_key(self, name: str) -> str:
        """SQL for a BY column, as a value that JSON keeps exactly."""
        name = self.find(name)
        plain = is_integer(self.fields[name]) or self.fields[name] in {"BOOLEAN", "VARCHAR"}
        return identifier(name) if plain else f"{identifier(name)}::VARCHAR"

    def time_column(self, column: str, seconds: int) -> TimeColumn:
        """The column on the calendar for windows of this length."""
        name = self.find(column)
        type_ = self.fields[name]
        if type_ == "DATE" and seconds < DAY:
            hint = "write 1d for a day, or 1mo for a month"
            raise InputError(f"{name} is a DATE, so a window of it is at least a day long; {hint}")
        calendar = Calendar.of(seconds, self.clock.zone, zoned=type_ == ZONED or not is_time(type_))
        clock = self.clock._replace(zone=calendar.axis)
        return TimeColumn(calendar, name, type_, clock.micros(name, type_), clock.future_cutoff)

    def window_column(self, window: Window) -> TimeColumn:
        return self.time_column(window.column, window.seconds)

    def time_range(self, column: str, axis: tzinfo | None = None) -> TimeRange:
        """On the wall clock of `axis`, which is the project's time zone unless given."""
        name, clock = self.find(column), self.clock._replace(zone=axis or self.clock.zone)
        if (key := (name, clock.zone)) not in self._ranges:
            highest, cutoff = Aggregate(clock.micros(name, self.fields[name], "max")), clock.future_cutoff
            self._ranges[key] = TimeRange(newest := self.aggregate([highest])[highest])
            if newest is None or newest > cutoff:  # 'infinity' gives None too
                time = clock.micros(name, self.fields[name])
                edges = [
                    Aggregate(f"{edge}(CASE WHEN {time} {op} {cutoff} THEN {time} END)")
                    for edge, op in (("max", "<="), ("min", ">"))
                ]
                self._ranges[key] = TimeRange(*map(self.aggregate(edges).get, edges))
        return self._ranges[key]

    def newest_aggregates(self) -> list[Aggregate]:
        """The aggregates that `newest_times` needs, so that a caller can add them to an earlier scan."""
        return [Aggregate(self.clock.micros(*column, "max")) for column in self.columns.items() if is_time(column[1])]

    def newest_times(self, *, scan: bool = True) -> dict[str, int]:
        """The newest value of each time column, by lower-case name. Without `scan`, only those already known."""
        if scan:
            self.aggregate(self.newest_aggregates())
            for name in (name for name, type_ in self.columns.items() if is_time(type_)):
                self.time_range(name)
        on_wall = ((name, newest) for (name, axis), (newest, _) in self._ranges.items() if axis is self.clock.zone)
        return {name.lower(): newest for name, newest in on_wall if newest is not None}

    def newest_unit(self, column: TimeColumn) -> int | None:
        """The number of the window that ends just after the column's newest value. None if it has no values."""
        newest = self.time_range(column.name, column.calendar.axis).newest
        return None if newest is None else column.calendar.unit_of(newest)

    def oldest_unit(self, column: TimeColumn) -> int:
        """The number of the unit that holds the column's oldest value. The column has to have one."""
        oldest = Aggregate(f"min({column.time})")
        return column.calendar.unit_of(self.aggregate([oldest])[oldest])

    def oldest_units(self, column: TimeColumn, most: int) -> list[int]:
        """The numbers of the first units that hold rows."""
        windows = Windows(column._replace(calendar=column.calendar._replace(units=1)), 0)
        windows = windows._replace(last=column.calendar.unit_of(column.cutoff))
        units = f"SELECT DISTINCT {windows.last} - {windows.steps_back} FROM {self.scope.relation}"
        return [
            unit
            for (unit,) in self.conn.rows(f"{units} WHERE {column.time} <= {column.cutoff} ORDER BY 1 ASC LIMIT {most}")
        ]

    def extents(self, windows: Windows) -> dict[int, Extent]:
        """The extent of each of these windows that holds rows, by number."""
        if (windows := windows._replace(cumulative=False, pooled_with=None)) not in self._extents:
            wanted = [count(), extreme("min", windows.column.time), extreme("max", windows.column.time)]
            values = aggregate(self.conn, self.scope._replace(windows=windows), wanted)
            extents = {windows.number(index): Extent(*map(row.__getitem__, wanted)) for index, row in values.items()}
            self._extents[windows] = {number: extent for number, extent in extents.items() if extent.rows}
        return self._extents[windows]
