"""Measures metrics on a table. Runs, backtests and suggestions all measure here."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Group, Measurement, Row, skipped
from ondatra_tui.compare import preview
from ondatra_tui.measure.scope import RowScope, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.values import MetricRequest, Series, ValueScanner
from ondatra_tui.measure.windows import placements, skipped_windows
from ondatra_tui.sql.quoting import field_path, literal
from ondatra_tui.sql.tokens import tokenize


class MetricRunner:
    """Turns metric requests into measurements. It knows no thresholds, and evaluates nothing."""

    def __init__(self, table: MeasuredTable, baselines: Mapping[str, Baseline] | None = None) -> None:
        """`baselines` holds, by metric key, what the change patterns without a window compare with."""
        self.table = table
        self.scanner = ValueScanner(table, baselines or {})
        self.expand = cache(self._expand)

    def run(
        self, requests: Sequence[MetricRequest], also: Iterable[Aggregate] = ()
    ) -> dict[MetricRequest, list[Measurement]]:
        """The measurements of each request, oldest window first: one for each window, group and selected column.

        `also` joins the scan of the whole table.
        """
        scanned = {
            request: {
                column: MetricRequest(metric, self._with_lookback(request))
                for column, metric in self.expand(request.metric).items()
            }
            for request in requests
        }
        series = self.scanner.series([one for by_column in scanned.values() for one in by_column.values()], also)
        return {
            request: list(self._placed(request, {column: (one, series[one]) for column, one in by_column.items()}))
            for request, by_column in scanned.items()
        }

    def baselines(self, metric: Metric) -> dict[str, Baseline]:
        """What a later run compares a change pattern with, by key."""
        return {one.key: self.scanner.baseline(one) for one in self.expand(metric).values()}

    def metric_of(self, metric: Metric, measurement: Measurement) -> Metric:
        """The metric on the one column that a measurement is about, where COLUMNS(…) selects several."""
        by_column = self.expand(metric)
        return by_column.get(measurement.column) or next(iter(by_column.values()))

    def rows_of(self, metric: Metric, measurement: Measurement) -> RowScope:
        """The rows that one of a metric's measurements is about."""
        windows = None
        if metric.window and measurement.window:
            column = self.table.window_column(metric.window)
            windows = Windows(column, column.calendar.number(measurement.window))
        scope = self.scanner.scope(MetricRequest(metric, windows))
        conditions = [f"({scope.where})"] if scope.where else []
        for name, value in measurement.group:
            text = str(value).lower() if isinstance(value, bool) else str(value)
            is_value = "IS NULL" if value is None else f"= {literal(text)}"
            conditions.append(f"{self.table.group_key(name)} {is_value}")
        return scope._replace(where=" AND ".join(conditions) or None)

    def failing_rows(self, metric: Metric, measurement: Measurement) -> tuple[Row, ...]:
        """A few of the rows behind one of a metric's measurements."""
        analyzer = self.scanner.analyzer(self.metric_of(metric, measurement))
        if not analyzer or not analyzer.failing_rows_sql:
            return ()
        rows = self.rows_of(metric, measurement).rows(analyzer.window_expr)
        return preview.sample(self.table.conn, self.table.columns, f"{rows} {analyzer.failing_rows_sql}")

    def _expand(self, metric: Metric) -> dict[str | None, Metric]:
        """The metric for each column that COLUMNS(…) selects. Raises InputError if it does not fit the table."""
        metrics: dict[str | None, Metric] = {None: metric}
        if metric.selects_columns:
            names = self._selected(metric.columns[0])
            metrics = {name: replace(metric, columns=(name,), selects_columns=False) for name in names}
        for one in metrics.values():
            self.scanner.analyzer(one)
        return metrics

    def _selected(self, selection: str) -> list[str]:
        """The names that COLUMNS(…) selects. DuckDB gives those of COLUMNS(who.*) without the struct's name."""
        table = self.table
        _, _, first, second, *_ = tokenize(selection)
        if second.text == "." and table.columns.get(first.value, "").startswith("STRUCT"):
            fields = table.conn.columns(f"(SELECT {selection} FROM (FROM {table.relation}))")
            return [field_path(table.columns.resolve(first.value), field) for field in fields]
        return list(table.conn.columns(f"(SELECT {selection} FROM {table.relation})"))

    def _with_lookback(self, request: MetricRequest) -> Windows | None:
        metric, windows = request
        if not (windows and metric.window and (metric.expected or metric.by)):
            return windows
        from ondatra_tui.measure.series import with_lookback

        return with_lookback(self.table, metric, windows)

    def _placed(
        self, request: MetricRequest, by_column: Mapping[str | None, tuple[MetricRequest, Series]]
    ) -> Iterator[Measurement]:
        """Gives each value its window, group and column, and skips the windows that cannot be judged."""
        metric, windows = request
        (first, scanned), _ = next(iter(by_column.values()))
        skips = skipped_windows(self.table, metric, scanned) if scanned else {}
        if windows and scanned and (metric.expected or metric.by):
            from ondatra_tui.measure.series import add_absent_groups, add_expected

            for _, series in by_column.values():
                add_absent_groups(metric, series, scanned.indexes)
                if metric.expected:
                    add_expected(self.table, metric, series, scanned, windows.indexes, skips)
        slices = [
            (by_window, self._group(metric, group), column)
            for column, (_, series) in by_column.items()
            for group, by_window in sorted(series.items(), key=lambda item: str(item[0]))
        ]
        no_rows = cache(lambda: self._of_no_rows(first, windows))
        for index, place in placements(self.table, metric, windows).items():
            measured = [] if index in skips else [one for one in slices if index in one[0]]
            for by_window, group, column in measured:
                yield by_window[index]._replace(group=group, column=column, **place)
            if not measured:
                yield (skips.get(index) or no_rows())._replace(**place)

    def _of_no_rows(self, metric: Metric, windows: Windows | None) -> Measurement:
        """The measurement where no group has rows. Absent groups have no statistics, and no range to meet."""
        measurement = self.scanner.of_no_rows(metric)
        if metric.by and windows and (metric.expected or measurement.lacks_rows):
            return skipped("no group has rows")
        return measurement

    def _group(self, metric: Metric, key: Hashable) -> Group:
        values = key if isinstance(key, tuple) else (key,)
        return tuple(zip(map(self.table.fields.resolve, metric.by), values, strict=False))
