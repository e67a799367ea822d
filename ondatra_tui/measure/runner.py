"""Measures metrics on a table. Runs, backtests and suggestions all measure here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import OLDEST_WINDOWS, Timeline, timeline_for
from ondatra_tui.checks.measurement import Measurement, Row, skipped
from ondatra_tui.compare import preview
from ondatra_tui.measure.ledger import LedgerSeries
from ondatra_tui.measure.scope import RowScope, Windows
from ondatra_tui.measure.series import (
    Members,
    WindowValues,
    add_expected,
    empty_is_zero,
    member_name,
    parse_member,
    recent,
    recent_members,
)
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.values import MetricRequest, ValueScanner
from ondatra_tui.measure.windows import placements, skipped_windows
from ondatra_tui.sql.quoting import field_path, identifier, literal
from ondatra_tui.sql.tokens import tokenize


class Scanned(NamedTuple):
    """A request's bare values by window index, and the windows that cannot be judged, each with the reason."""

    members: Mapping[int, Members]
    skips: Mapping[int, Measurement]


class MetricRunner:
    """Turns metric requests into measurements. It knows no thresholds, and evaluates nothing."""

    def __init__(self, table: MeasuredTable, baselines: Mapping[str, Baseline] | None = None) -> None:
        """`baselines` holds, by metric key, what the change patterns without a window compare with."""
        self.table = table
        self.scanner = ValueScanner(table, baselines or {})
        self.expand = cache(self._expand)
        self.past: dict[Metric, LedgerSeries] = {}
        """What the ledger knows of a metric's earlier windows, so that they need no scan."""
        self.values = defaultdict[Metric, dict[int, WindowValues]](dict)
        """By number, every window of a windowed metric that has been scanned."""
        self._timeline = cache(self._timeline_of)

    def run(
        self, requests: Sequence[MetricRequest], also: Iterable[Aggregate] = ()
    ) -> dict[MetricRequest, list[Measurement]]:
        """The measurements of each request, oldest window first: one for each window, group and selected column.

        `also` joins the scan of the whole table.
        """
        widened = {request: self._with_unknown_past(request) for request in requests}
        scanned = self.scan(list(widened.values()), also)
        return {request: list(self._placed(request, scanned[widened[request]])) for request in requests}

    def scan(self, requests: Sequence[MetricRequest], also: Iterable[Aggregate] = ()) -> dict[MetricRequest, Scanned]:
        """The bare values of each request. Those of windows are kept in `values` too."""
        parts = {
            request: {column: request._replace(metric=one) for column, one in self.expand(request.metric).items()}
            for request in requests
        }
        series = self.scanner.series([one for by_column in parts.values() for one in by_column.values()], also)
        scanned = {}
        for (metric, windows), by_column in parts.items():
            members = defaultdict[int, Members](dict)
            for column, part in by_column.items():
                for group, by_window in sorted(series[part].items(), key=lambda item: str(item[0])):
                    name = member_name(column, group)
                    for index, measurement in by_window.items():
                        members[index][name] = measurement
            skips = skipped_windows(self.table, metric, windows) if windows else {}
            scanned[MetricRequest(metric, windows)] = Scanned(members, skips)
            if windows and metric.window and windows.pooled_with is None:
                for index in windows.indexes:
                    self.values[metric][windows.number(index)] = WindowValues.of(
                        {} if index in skips else members[index]
                    )
        return scanned

    def recall(self, request: MetricRequest) -> list[Measurement]:
        """As `run`, for windows whose values the metric's `past` knows."""
        metric, windows = request
        assert windows
        if (widened := self._with_unknown_past(request)) != request:
            self.scan([widened])
        known = self.past[metric].values(list(map(windows.number, windows.indexes)))
        members = {index: known[windows.number(index)].measurements() for index in windows.indexes}
        return list(self._placed(request, Scanned(members, {})))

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

    def failing_values(self, metric: Metric, measurement: Measurement) -> int:
        """How many distinct values the rows behind a measurement have in the metric's column."""
        analyzer, column = self.scanner.analyzer(metric), identifier(self.table.find(metric.columns[0]))
        assert analyzer
        rows = f"SELECT {column} FROM {self.rows_of(metric, measurement).rows()} {analyzer.failing_rows_sql}"
        return int(self.table.conn.value(f"SELECT count(DISTINCT {column}) FROM ({rows})"))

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

    def _timeline_of(self, request: MetricRequest) -> Timeline:
        metric, windows = request
        assert windows
        calendar, clock, past = windows.column.calendar, self.table.clock, self.past.get(metric)
        units = past.oldest() if past else self.table.oldest_units(windows.column, OLDEST_WINDOWS * calendar.units)
        occupied = {windows.number((windows.last - unit) // calendar.units) for unit in units}
        return timeline_for(calendar, list(map(windows.number, windows.indexes)), occupied, clock, clock.incidents)

    def _needed(self, request: MetricRequest) -> Collection[int]:
        """The windows whose values the requested ones depend on."""
        metric, windows = request
        if not (windows and metric.window) or windows.pooled_with is not None:
            return ()
        if metric.expected:
            return self._timeline(request).numbers
        calendar = windows.column.calendar
        has_absent_groups = metric.by and empty_is_zero(metric)
        return (
            {at for index in windows.indexes for at in recent(calendar, windows.number(index))}
            if has_absent_groups
            else ()
        )

    def _known(self, metric: Metric, numbers: Collection[int]) -> Mapping[int, WindowValues]:
        """The values that teach: the committed ones, or else those that were scanned."""
        past = self.past.get(metric)
        return {**self.values[metric], **(past.values(numbers) if past else {})}

    def _with_unknown_past(self, request: MetricRequest) -> MetricRequest:
        metric, windows = request
        if not (windows and (needed := self._needed(request))):
            return request
        unknown = set(needed).difference(self._known(metric, needed))
        indexes = {*windows.indexes, *((windows.last - number) // windows.column.calendar.units for number in unknown)}
        return MetricRequest(metric, windows._replace(indexes=tuple(sorted(indexes, reverse=True))))

    def _with_past(self, request: MetricRequest, wanted: Mapping[int, Members]) -> None:
        """Adds to the `wanted` windows, by index, the groups that they lack and their expected ranges."""
        metric, windows = request
        if not (windows and (needed := self._needed(request))):
            return
        past, step = self._known(metric, needed), windows.column.calendar.units
        by_number = {windows.number(index): members for index, members in wanted.items()}
        if metric.by and empty_is_zero(metric):
            for number, members in by_number.items():
                members |= dict.fromkeys(
                    sorted(recent_members(past, windows.column.calendar, number) - members.keys()), Measurement(0)
                )
        if metric.expected and by_number:
            blank = tuple((windows.last - number) // step for number in needed if not past[number].names)
            skips = {}
            if blank and empty_is_zero(metric):  # it is 0, unless it could not be judged
                skips = skipped_windows(self.table, metric, windows._replace(indexes=blank))
            add_expected(metric, by_number, past, self._timeline(request), map(windows.number, skips))

    def _placed(self, request: MetricRequest, scanned: Scanned) -> Iterator[Measurement]:
        """Gives each value its window, group and column, and skips the windows that cannot be judged."""
        metric, windows = request
        places = placements(self.table, metric, windows)
        wanted = {index: scanned.members[index] for index in places if index not in scanned.skips}
        self._with_past(request, wanted)
        no_rows = cache(lambda: self._of_no_rows(next(iter(self.expand(metric).values())), windows))
        located = cache(partial(self._location, metric))
        for index, place in places.items():
            for name, measurement in wanted.get(index, {}).items():
                yield measurement._replace(**located(name), **place)
            if not wanted.get(index):
                yield (scanned.skips.get(index) or no_rows())._replace(**place)

    def _of_no_rows(self, metric: Metric, windows: Windows | None) -> Measurement:
        """The measurement where no group has rows. Absent groups have no statistics, and no range to meet."""
        measurement = self.scanner.of_no_rows(metric)
        if metric.window and measurement.lacks_rows and empty_is_zero(metric):
            measurement = Measurement(0)
        if metric.by and windows and (metric.expected or measurement.lacks_rows):
            return skipped("no group has rows")
        return measurement

    def _location(self, metric: Metric, member: str) -> dict[str, Any]:
        column, values = parse_member(member)
        return {"column": column, "group": tuple(zip(map(self.table.fields.resolve, metric.by), values, strict=False))}
