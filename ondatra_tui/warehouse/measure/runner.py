"""Computes metrics on a table in as few scans as possible. Runs, backtests and suggestions all measure here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, Analyzer, AnalyzerInput, Inexact, count
from ondatra_tui.checks.analyzers.change import NO_BASELINE, Baseline, Category, Histogram, combined, histogram_query
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement, Row
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.warehouse.compare import preview
from ondatra_tui.warehouse.measure.scan import aggregate
from ondatra_tui.warehouse.measure.scope import RowScope, Windows
from ondatra_tui.warehouse.measure.table import MeasuredTable
from ondatra_tui.warehouse.measure.whole import aggregate_whole
from ondatra_tui.warehouse.measure.windows import in_windows


class MetricRequest(NamedTuple):
    """A metric, and the windows to measure it in. Without windows it is measured once."""

    metric: Metric
    windows: Windows | None = None


Measurements = dict[MetricRequest, list[Measurement]]


class MetricRunner:
    """Turns metric requests into measurements. It knows no thresholds, and evaluates nothing."""

    def __init__(self, table: MeasuredTable, baselines: Mapping[str, Baseline] | None = None) -> None:
        """`baselines` holds, by metric key, what the change patterns without a window compare with."""
        self.table = table
        self.baselines = baselines or {}
        self.next_baselines: dict[str, Baseline] = {}
        """The baselines that this table gives the next run. A view has to store them."""
        self.analyzer = cache(self._analyzer)

    def run(self, requests: Sequence[MetricRequest], also: Iterable[Aggregate] = ()) -> Measurements:
        """One measurement for each window of each request, oldest first. `also` joins the scan of the whole table."""
        scans: dict[tuple[RowScope, str | None], dict[MetricRequest, Analyzer]] = defaultdict(dict)
        for request in requests:
            if (analyzer := self.analyzer(request.metric)) and not PATTERNS[request.metric.pattern].compare:
                scans[self._scope(request), analyzer.window_expr][request] = analyzer
        plain = scans.get((self.table.scope, None), {}).values()
        self.table.aggregate([*also, *(wanted for analyzer in plain for wanted in analyzer.aggregates)])
        measured: Measurements = {}
        for (scope, _), analyzers in scans.items():
            measured |= self._scan(scope, analyzers)
        return {
            request: in_windows(self.table, *request, measured.get(request) or self._alone(request))
            for request in requests
        }

    def on(self, relation: str) -> "MetricRunner":
        """A runner for another relation that has this table's columns."""
        table = self.table
        return MetricRunner(MeasuredTable(table.conn, relation, table.name, table.columns, table.clock))

    def baseline(self, metric: Metric) -> Baseline:
        """The row count or histogram of the whole table, for a later run to compare with."""
        return next(self._levels(MetricRequest(metric)))

    def failing_rows(self, metric: Metric, measurement: Measurement) -> tuple[Row, ...]:
        """A few of the rows behind one of a metric's measurements."""
        analyzer, windows = self.analyzer(metric), None
        if not analyzer or not analyzer.failing_rows_sql:
            return ()
        if metric.window and measurement.window:
            column = self.table.time_column(*metric.window[:2])
            windows = Windows(column, column.calendar.number(measurement.window))
        rows = self._scope(MetricRequest(metric, windows)).rows(analyzer.window_expr)
        return preview.sample(self.table.conn, self.table.columns, f"{rows} {analyzer.failing_rows_sql}")

    def _analyzer(self, metric: Metric) -> Analyzer | None:
        """Raises InputError if the table lacks a column, or has the wrong type in it."""
        pattern = PATTERNS[metric.pattern]
        if metric.window:
            self.table.time_column(*metric.window[:2])
        for column in () if pattern.column_may_be_missing else metric.columns:
            self.table.columns.resolve(column)
        return pattern.analyzer(self._input(metric)) if pattern.analyzer else None

    def _input(self, metric: Metric) -> AnalyzerInput:
        return AnalyzerInput(metric.columns, metric.arguments, self.table.columns, self.table.clock)

    def _scope(self, request: MetricRequest) -> RowScope:
        metric, windows = request
        # A table without time values has no windows, so a windowed metric sees no rows.
        return self.table.scope._replace(
            where="false" if metric.window and not windows else metric.where, windows=windows
        )

    def _scan(self, scope: RowScope, analyzers: Mapping[MetricRequest, Analyzer]) -> Measurements:
        """Computes analyzers that share a scope and a window expression in one query."""
        table, window_expr = self.table, next(iter(analyzers.values())).window_expr
        wanted = [wanted for analyzer in analyzers.values() for wanted in analyzer.aggregates]
        if scope.windows or window_expr:
            values = aggregate(table.conn, scope, wanted, window_expr)
        elif scope.where:
            values = {0: aggregate_whole(table.conn, scope, wanted, table.columns, table.size)}
        else:
            values = {0: table.aggregate(wanted)}
        measured: Measurements = {}
        for request, analyzer in analyzers.items():
            try:
                measured[request] = [
                    analyzer.compute(*map(values[at].get, analyzer.aggregates)) for at in scope.indexes
                ]
            except Inexact as inexact:
                measured |= self._scan(scope, {request: inexact.exact_analyzer})
        return measured

    def _alone(self, request: MetricRequest) -> list[Measurement]:
        """Measures a change pattern or a golden file, neither of which can share a scan."""
        metric, windows = request
        if not (compare := PATTERNS[metric.pattern].compare):
            scope = self._scope(request)
            return [self._golden(metric, scope.one(index)) for index in scope.indexes]
        if windows and metric.window:
            earlier = windows.earlier(metric.window.versus)
            return list(map(compare, self._levels(MetricRequest(metric, earlier)), self._levels(request)))
        if windows:
            wider = windows._replace(indexes=(windows.indexes[0] + 1, *windows.indexes))
            return [compare(*pair) for pair in pairwise(self._levels(MetricRequest(metric, wider)))]
        if metric.window:
            return [NO_BASELINE]
        self.next_baselines[metric.key] = level = next(self._levels(request))
        return [compare(self.baselines[metric.key], level) if metric.key in self.baselines else NO_BASELINE]

    def _levels(self, request: MetricRequest) -> Iterator[Baseline]:
        """The row count or the histogram that a change pattern compares, for each window."""
        scope, conn = self._scope(request), self.table.conn
        if self.analyzer(request.metric):
            counts = {0: self.table.aggregate([count()])} if scope == self.table.scope else aggregate(conn, scope, [])
            yield from (counts[index][count()] for index in scope.indexes)
            return
        histograms = defaultdict[int, dict[Category, int]](dict)
        for index, number, text, rows in conn.rows(histogram_query(self._input(request.metric), scope.indexed())):
            histograms[index][text if number is None else number] = rows
        so_far: Histogram = {}
        for index in scope.indexes:
            so_far = combined(so_far, histograms[index]) if scope.cumulative else histograms[index]
            yield so_far

    def _golden(self, metric: Metric, scope: RowScope) -> Measurement:
        from ondatra_tui.warehouse.compare.golden.check import compare_with_golden

        path = next(tokenize(metric.arguments[0])).value
        return compare_with_golden(self.table.conn, path, scope.rows(), self.table.columns)
