"""Measures metrics on one table, for both runs and backtests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ondatra_tui.checks.analyzers.base import ROUNDED, Aggregate, Analyzer, AnalyzerInput, count
from ondatra_tui.checks.analyzers.change import (
    Category,
    Histogram,
    combined,
    distribution_change,
    histogram_query,
    row_count_change,
)
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.measurement import Measurement, Row, skipped
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse.compare import preview
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.measure.scan import AggregateValues, aggregate
from ondatra_tui.warehouse.measure.scope import RowScope, Windows
from ondatra_tui.warehouse.measure.whole import aggregate_whole
from ondatra_tui.warehouse.state.model_state import Baseline

EMPTY_WINDOW = skipped("the window holds no rows")


class Gauge:
    """Builds and runs the queries that measure metrics on one table."""

    def __init__(self, conn: Connection, relation: str, alias: str, columns: Columns, clock: Clock) -> None:
        self.conn = conn
        self.columns = columns
        self.clock = clock
        self.scope = RowScope(relation, identifier(alias))
        self.size = 0
        """How many rows there are, if that is known. It only chooses between ways to measure."""
        self._analyzers: dict[Metric, Analyzer | None] = {}
        self._whole: AggregateValues = {}
        self._sizes: dict[tuple[object, ...], dict[int, int]] = {}

    def subject(self, metric: Metric) -> AnalyzerInput:
        return AnalyzerInput(metric.columns, metric.arguments, self.columns, self.clock)

    def analyzer(self, metric: Metric) -> Analyzer | None:
        """Raises Invalid if the table lacks a column, or has the wrong type in it."""
        if metric not in self._analyzers:
            self._analyzers[metric] = self._write_analyzer(metric)
        return self._analyzers[metric]

    def _write_analyzer(self, metric: Metric) -> Analyzer | None:
        pattern, subject = PATTERNS[metric.pattern], self.subject(metric)
        if metric.window:
            self.time(metric.window.column)
        if pattern.name != "column_exists":
            for column in metric.columns:
                self.columns.resolve(column)
        return pattern.analyzer(subject) if pattern.analyzer else None

    def time(self, column: str, aggregate: str = "") -> str:
        name = self.columns.resolve(column)
        return self.clock.micros(name, self.columns[name], aggregate)

    def whole(self, parts: Sequence[Aggregate]) -> AggregateValues:
        """These parts over all rows. Each is measured once, so asking for many early saves scans later."""
        if missing := [part for part in parts if part not in self._whole]:
            self._whole |= aggregate_whole(self.conn, self.scope, missing, self.columns, self.size)
        return self._whole

    def shared_parts(self, metrics: Sequence[Metric]) -> list[Aggregate]:
        """What these measures need of the scan over all rows."""
        analyzers = (self.analyzer(metric) for metric in metrics if not metric.window and not metric.where)
        return [part for analyzer in analyzers if analyzer and not analyzer.window_expr for part in analyzer.aggregates]

    def read(self, metrics: Sequence[Metric], grid: Windows | None) -> dict[str, list[Measurement]]:
        """A reading for each of the grid's buckets, or one of the whole table. No change pattern is read alone."""
        scans: dict[tuple[str | None, str | None], dict[str, Analyzer]] = {}
        measurements: dict[str, list[Measurement]] = {}
        for metric in metrics:
            if analyzer := self.analyzer(metric):
                scans.setdefault((metric.where, analyzer.window_expr), {})[metric.key] = analyzer
            else:
                scope = self._scope(metric, grid)
                measurements[metric.key] = [self._golden(metric, scope.one(bucket)) for bucket in scope.buckets]
        for (where, _), analyzers in scans.items():
            measurements |= self._scan(self.scope._replace(where=where, grid=grid), analyzers)
        return measurements

    def _scan(self, scope: RowScope, analyzers: Mapping[str, Analyzer]) -> dict[str, list[Measurement]]:
        """The recipes all derive the same column, if any."""
        derived = next(iter(analyzers.values())).window_expr
        parts = [part for analyzer in analyzers.values() for part in analyzer.aggregates]
        if scope.grid or derived:
            values = aggregate(self.conn, scope, parts, derived)
        elif scope.where:
            values = {0: aggregate_whole(self.conn, scope, parts, self.columns, self.size)}
        else:
            values = {0: self.whole(parts)}
        measurements = {}
        for key, analyzer in analyzers.items():
            measurements[key] = [
                analyzer.compute(*(values[bucket][part] for part in analyzer.aggregates)) for bucket in scope.buckets
            ]
            if analyzer.exact and any(window.note == ROUNDED for window in measurements[key]):
                measurements |= self._scan(scope, {key: analyzer.exact})
        return measurements

    def levels(self, metric: Metric, grid: Windows | None) -> Iterator[Baseline]:
        """What a change pattern compares, for each bucket: a count of rows, or a column's shape."""
        self.analyzer(metric)
        scope = self._scope(metric, grid)
        if metric.pattern == "row_count_change":
            counts = aggregate(self.conn, scope, []) if metric.where or grid else {0: self.whole([count()])}
            yield from (counts[bucket][count()] for bucket in scope.buckets)
            return
        shapes = defaultdict[int, dict[Category, int]](dict)
        for bucket, number, text, held in self.conn.rows(histogram_query(self.subject(metric), scope.bucketed())):
            shapes[bucket][text if number is None else number] = held
        so_far: Histogram = {}
        for bucket in scope.buckets:
            so_far = combined(so_far, shapes[bucket]) if grid and grid.cumulative else shapes[bucket]
            yield so_far

    def windowed(self, metrics: Sequence[Metric], grid: Windows, versus: int = 0) -> dict[str, list[Measurement]]:
        """Each window's reading, dated. Change patterns compare with the window `versus` microseconds earlier."""
        if versus:
            earlier = grid._replace(origin=grid.origin - versus)
            measurements = {
                metric.key: list(map(change, self.levels(metric, earlier), self.levels(metric, grid)))
                for metric in metrics
            }
        else:
            measurements = self.read(metrics, grid)
        counts = {metric.key for metric in metrics if metric.pattern in {"row_count", "row_count_change"}}
        return {key: self.dated(values, grid, counts_rows=key in counts) for key, values in measurements.items()}

    def dated(
        self, measurements: Sequence[Measurement], grid: Windows, *, counts_rows: bool = False
    ) -> list[Measurement]:
        """A period without rows of its own counts as 0 for the two row counts. Other patterns skip it."""
        return [
            (measurement if counts_rows or bucket == 0 or self.sizes(grid)[bucket] else EMPTY_WINDOW)._replace(
                end=self.clock.moment(grid.end(bucket))
            )
            for bucket, measurement in zip(grid.buckets, measurements, strict=True)
        ]

    def sizes(self, grid: Windows) -> dict[int, int]:
        """How many rows of its own each period holds."""
        layout = grid.time, grid.origin, grid.step, grid.buckets[0], len(grid.buckets)
        if layout not in self._sizes:
            counts = aggregate(self.conn, self.scope._replace(grid=grid._replace(cumulative=False)), [])
            self._sizes[layout] = {bucket: counts[bucket][count()] for bucket in grid.buckets}
        return self._sizes[layout]

    def offenders(self, metric: Metric, grid: Windows | None, bucket: int) -> tuple[Row, ...]:
        analyzer = self.analyzer(metric)
        if not analyzer or not analyzer.failing_rows_sql:
            return ()
        source = self._scope(metric, grid).one(bucket).rows(analyzer.window_expr)
        return preview.sample(self.conn, self.columns, f"{source} {analyzer.failing_rows_sql}")

    def _scope(self, metric: Metric, grid: Windows | None) -> RowScope:
        return self.scope._replace(where=metric.where, grid=grid)

    def _golden(self, metric: Metric, scope: RowScope) -> Measurement:
        from ondatra_tui.warehouse.compare.golden.check import compare_with_golden

        return compare_with_golden(self.conn, next(tokenize(metric.arguments[0])).value, scope.rows(), self.columns)


def change(before: Baseline, after: Baseline) -> Measurement:
    if isinstance(before, Mapping) and isinstance(after, Mapping):
        return distribution_change(before, after)
    assert isinstance(before, int) and isinstance(after, int)
    return row_count_change(before, after)
