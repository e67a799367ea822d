"""A relation that is being measured: its columns, the rows that each metric is about, and what scans have found."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import tzinfo
from functools import cache
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import GROUP, Aggregate, Analyzer, AnalyzerInput, count, extreme
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.clock import DAY, Clock
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.calendar import Calendar
from ondatra_tui.checks.windows.rules import Extent
from ondatra_tui.errors import InputError
from ondatra_tui.measure.scan import NOT_ONE_VALUE, AggregateValues, BySlice, aggregate
from ondatra_tui.measure.scope import WHOLE, RowScope, TimeColumn, Windows
from ondatra_tui.measure.states import StateKeeper
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.sql.quoting import field_path, identifier, literal, path_parts
from ondatra_tui.sql.tokens import TokenKind, tokenize
from ondatra_tui.sql.types import Columns, exact_text, fold, is_integer, is_time, is_zoned
from ondatra_tui.store.connection import Connection

MAX_GROUPS = 10_000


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
        self.anticipated: list[Aggregate] = []
        """Aggregates that will be asked for, and so join the next scan of all rows."""
        self.analyzer = cache(self._analyzer)
        self.expand = cache(self._expand)
        self.row = cache(conn.row)
        """Runs a query that several checks may ask for."""
        self._values = defaultdict[str | None, AggregateValues](dict)
        self._ranges: dict[tuple[str, tzinfo], TimeRange] = {}
        self._extents: dict[Windows, dict[int, Extent]] = {}

    def on(self, relation: str) -> "MeasuredTable":
        """Another relation that has this table's columns."""
        other = MeasuredTable(self.conn, relation, self.name, self.columns, self.clock)
        other.uncommitted = self.uncommitted
        return other

    def aggregate(self, aggregates: Iterable[Aggregate], where: str | None = None) -> AggregateValues:
        """Aggregates over all rows that meet a condition, and their count. Each is computed once."""
        known, wanted = self._values[where], [count(), *aggregates, *([] if where else self.anticipated)]
        if missing := [one for one in wanted if one not in known]:
            compute = self.keeper.aggregate if self.keeper else aggregate_whole
            known |= compute(self.conn, self.scope._replace(where=where), missing, self.fields, self.size)
        return known

    def aggregate_slices(
        self, scope: RowScope, aggregates: Iterable[Aggregate], window_expr: str | None = None, having: str = ""
    ) -> BySlice:
        """Aggregates in each window and group. Unless `having` leaves out most groups, there may not be very many."""
        if not (scope.group or scope.windows or window_expr):
            return {WHOLE: self.aggregate(aggregates, scope.where)}
        if not having:
            self.refuse_many_groups(scope)
        return aggregate(self.conn, scope, aggregates, window_expr, having)

    def refuse_many_groups(self, scope: RowScope) -> None:
        if scope.group and not 0 < self.size <= MAX_GROUPS:
            (groups,) = self.row(f"SELECT count(*) FROM (SELECT DISTINCT {GROUP} FROM {scope.rows()})")
            if groups > MAX_GROUPS:
                raise InputError(f"BY makes {groups:,} groups, and a statistic takes at most {MAX_GROUPS:,}")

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

    def _group_keys(self, metric: Metric) -> list[str]:
        """A statistic finds a group again by its name, which a collation would take from any of its spellings."""
        pattern, keys = PATTERNS[metric.pattern], list(map(self.group_key, metric.by))
        if pattern.counts_rows or not (metric.window or pattern.compare):
            return keys
        return [exact_text(key, self.fields[self.find(name)]) for name, key in zip(metric.by, keys, strict=True)]

    def read_by(self, metric: Metric) -> list[str]:
        """The columns that a metric may read. A golden file names columns of its own, so that is all of them."""
        if metric.selects_columns or PATTERNS[metric.pattern].family is Family.COMPARISON:
            return list(self.columns)
        names = map(identifier, metric.columns + metric.by)
        return named_columns(self.columns, *names, *metric.arguments, metric.where or "")

    def _expand(self, metric: Metric) -> dict[str | None, Metric]:
        """The metric for each column that COLUMNS(…) selects. Raises InputError if it does not fit the table."""
        metrics: dict[str | None, Metric] = {None: metric}
        if metric.selects_columns:
            names = self._selected(metric.columns[0])
            exact = metric.exact_case or len(set(map(str.lower, names))) < len(names)  # as with Δ and δ
            single = replace(metric, selects_columns=False, exact_case=exact)
            metrics = {name: replace(single, columns=(name,)) for name in names}
        for one in metrics.values():
            self.analyzer(one)
        for argument in metric.arguments if PATTERNS[metric.pattern].family is Family.ROW else ():
            expands = any(token.word == "COLUMNS" for token in tokenize(argument))
            if expands and len(self.conn.columns(f"(SELECT ({argument}) FROM {self.scope.rows()})")) != 1:
                raise InputError(NOT_ONE_VALUE)
        return metrics

    def _selected(self, selection: str) -> list[str]:
        """The names that COLUMNS(…) selects. DuckDB gives those of COLUMNS(who.*) without the struct's name."""
        _, _, first, second, *_ = tokenize(selection)
        own = f"(SELECT {', '.join(map(identifier, self.columns))} FROM {self.relation})"  # without any of ours
        if second.text == "." and self.columns.get(first.value, "").startswith("STRUCT"):
            fields = self.conn.columns(f"(SELECT {selection} FROM {own})")
            return [field_path(self.columns.resolve(first.value), field) for field in fields]
        return list(self.conn.columns(f"(SELECT {selection} FROM {own} AS {self.scope.alias})"))

    def metric_of(self, metric: Metric, measurement: Measurement) -> Metric:
        """The metric on the one column that a measurement is about, where COLUMNS(…) selects several."""
        by_column = self.expand(metric)
        return by_column.get(measurement.column) or next(iter(by_column.values()))

    def _analyzer(self, metric: Metric) -> Analyzer | None:
        """Takes a metric that is expanded."""
        pattern = PATTERNS[metric.pattern]
        names = [self.find(name, required=not pattern.column_may_be_missing) for name in metric.columns]
        for name in metric.by:
            self.find(name)
        if metric.window:
            self.window_column(metric)
        inputs = AnalyzerInput(metric, names, self.fields, self.clock)
        return pattern.analyzer(inputs) if pattern.analyzer else None

    def scope_of(self, metric: Metric, windows: Windows | None = None) -> RowScope:
        """The rows that a metric is about. Without windows, as where no row has a time, a windowed one has none."""
        keys = self._group_keys(metric)
        group = f"row({', '.join(keys)})" if len(keys) > 1 else next(iter(keys), None)
        where = "false" if metric.window and not windows else metric.where
        return self.scope._replace(where=where, windows=windows, group=group)

    def rows_of(self, metric: Metric, measurement: Measurement) -> RowScope:
        """The rows that one of a metric's measurements is about."""
        windows = None
        if metric.window and measurement.window:
            column = self.window_column(metric)
            windows = Windows(column, (column.calendar.number(measurement.window),))
        scope = self.scope_of(metric, windows)
        conditions = [f"({scope.where})"] if scope.where else []
        for key, (_, value) in zip(self._group_keys(metric), measurement.group, strict=False):
            text = str(value).lower() if isinstance(value, bool) else str(value)
            conditions.append(f"{key} {'IS NULL' if value is None else '= ' + literal(text)}")
        return scope._replace(where=" AND ".join(conditions) or None)

    def time_column(self, column: str, seconds: int) -> TimeColumn:
        """The column on the calendar for windows of this length."""
        name = self.find(column)
        type_ = self.fields[name]
        if type_ == "DATE" and seconds < DAY:
            hint = "write 1d for a day, or 1mo for a month"
            raise InputError(f"{name} is a DATE, so a window of it is at least a day long; {hint}")
        calendar = Calendar.of(seconds, self.clock.zone, zoned=is_zoned(type_) or not is_time(type_))
        clock = self.clock._replace(zone=calendar.axis)
        return TimeColumn(calendar, name, type_, clock.micros(name, type_), clock.future_cutoff)

    def window_column(self, metric: Metric) -> TimeColumn:
        assert metric.window
        return self.time_column(metric.window.column, metric.window.seconds)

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
        """The aggregates that `newest_times` needs, so that they can be anticipated."""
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

    def extents(self, windows: Windows) -> dict[int, Extent]:
        """The extent of each of these windows that holds rows, by number."""
        if (windows := windows._replace(cumulative=False, pooled_with=None)) not in self._extents:
            wanted = [count(), extreme("min", windows.column.time), extreme("max", windows.column.time)]
            values = aggregate(self.conn, self.scope._replace(windows=windows), wanted)
            holding = {at: row for (at, _), row in values.items() if row[count()]}
            self._extents[windows] = {at: Extent(*map(row.__getitem__, wanted)) for at, row in holding.items()}
        return self._extents[windows]


def named_columns(columns: Columns, *expressions: str) -> list[str]:
    """The columns that these pieces of SQL may read."""
    tokens = [token for expression in expressions for token in tokenize(expression)]
    names = {fold(token.value) for token in tokens if token.kind in {TokenKind.WORD, TokenKind.QUOTED}}
    names |= {root for name in names for root in path_parts(name)[:1]}  # the struct that holds a field
    return [name for name in columns if "columns" in names or fold(name) in names]
