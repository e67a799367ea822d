"""Computes the bare value of each metric for each group and window, with as few scans as possible."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple, cast

from ondatra_tui.checks.analyzers import change
from ondatra_tui.checks.analyzers.base import GROUP, WINDOW_INDEX, Aggregate, Analyzer, AnalyzerInput, Inexact, count
from ondatra_tui.checks.analyzers.change import NO_BASELINE, Baseline, Category, Summary, combined, histogram_query
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.patterns import PATTERNS, WhileOpen
from ondatra_tui.errors import InputError
from ondatra_tui.measure.probing import probe_rows, probe_times
from ondatra_tui.measure.scan import ByGroup, aggregate, aggregate_groups, of_no_rows
from ondatra_tui.measure.scope import RowScope, Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import is_number

MAX_GROUPS = 10_000


class MetricRequest(NamedTuple):
    """A metric, and the windows to measure it in. Without windows it is measured once."""

    metric: Metric
    windows: Windows | None = None


Series = dict[Hashable, dict[int, Measurement]]
"""Measurements by group and window index. Without BY, the one group is 0 and has every window."""


class ValueScanner:
    """Runs the queries behind metrics that each name their columns."""

    def __init__(self, table: MeasuredTable, baselines: Mapping[str, Baseline]) -> None:
        self.table = table
        self.baselines = baselines
        self.next_baselines: dict[str, Baseline] = {}
        """The baselines that this table gives the next run. A view has to store them."""
        self.analyzer = cache(self._analyzer)
        self._count_groups = cache(self._groups_in)

    def series(self, requests: Sequence[MetricRequest], also: Iterable[Aggregate]) -> dict[MetricRequest, Series]:
        """The values for each request. `also` joins the scan of the whole table."""
        analyzers = {request: self.analyzer(request.metric) for request in requests}
        scans: dict[tuple[RowScope, str | None, bool], dict[MetricRequest, Analyzer]] = defaultdict(dict)
        for request, analyzer in analyzers.items():
            if self.table.uncommitted:
                probe_rows(self.table, request.metric, analyzer, self.scope(request))
            if analyzer and not (pattern := PATTERNS[request.metric.pattern]).compare:
                only_offenders = bool(request.metric.by) and pattern.counts_rows
                scans[self.scope(request), analyzer.window_expr, only_offenders][request] = analyzer
        plain = scans.get((self.table.scope, None, False), {}).values()
        self.table.aggregate([*also, *(wanted for analyzer in plain for wanted in analyzer.aggregates)])
        series: dict[MetricRequest, Series] = {}
        for (scope, _, only_offenders), sharing in scans.items():
            series |= self._scan(scope, sharing, only_offenders)
        return {request: series[request] if request in series else self._alone(request) for request in analyzers}

    def of_no_rows(self, metric: Metric) -> Measurement:
        """The metric's value in a window or a group that holds no rows."""
        if not (analyzer := self.analyzer(metric)) or PATTERNS[metric.pattern].compare:
            return NO_BASELINE
        values = of_no_rows(self.table.conn, self.table.scope, analyzer.aggregates, analyzer.window_expr)
        return analyzer.compute(*map(values.get, analyzer.aggregates))

    def baseline(self, metric: Metric) -> Baseline:
        """The row count or histogram of the whole table or of each group, for a later run to compare with."""
        summaries = self._summaries(MetricRequest(metric))
        return {json.dumps(group): summary[0] for group, summary in summaries.items()} if metric.by else summaries[0][0]

    def scope(self, request: MetricRequest) -> RowScope:
        metric, windows = request
        # A table without time values has no windows, so a windowed metric sees no rows.
        where = "false" if metric.window and not windows else metric.where
        keys = [self.table.group_key(name) for name in metric.by]
        group = f"row({', '.join(keys)})" if len(keys) > 1 else next(iter(keys), None)
        return self.table.scope._replace(where=where, windows=windows, group=group)

    def _analyzer(self, metric: Metric) -> Analyzer | None:
        """Raises InputError if the table lacks a column, or has the wrong type in it."""
        pattern = PATTERNS[metric.pattern]
        for name in (*metric.columns, *metric.by):
            self.table.find(name, required=not pattern.column_may_be_missing)
        if metric.window:
            self.table.window_column(metric.window)
        if self.table.uncommitted:
            probe_times(self.table, metric)
        return pattern.analyzer(self._input(metric)) if pattern.analyzer else None

    def _input(self, metric: Metric) -> AnalyzerInput:
        return AnalyzerInput(metric.columns, metric.arguments, self.table.fields, self.table.clock, metric.sql_casts)

    def _scan(
        self, scope: RowScope, analyzers: Mapping[MetricRequest, Analyzer], only_offenders: bool
    ) -> dict[MetricRequest, Series]:
        """Computes analyzers that share a scope and a window expression in one query."""
        by_group = self._aggregate(scope, list(analyzers.values()), only_offenders)
        series: dict[MetricRequest, Series] = {}
        for request, (aggregates, compute, *_) in analyzers.items():
            try:
                series[request] = {
                    group: {index: compute(*map(values.get, aggregates)) for index, values in by_window.items()}
                    for group, by_window in by_group.items()
                }
            except Inexact as inexact:
                series |= self._scan(scope, {request: inexact.exact_analyzer}, only_offenders)
            metric, pattern = request.metric, PATTERNS[request.metric.pattern]
            if metric.expected and pattern.while_open is WhileOpen.POOLED:
                for group, by_window in series[request].items():  # a mean or a share of few rows gets a wider range
                    for index, measurement in by_window.items():
                        by_window[index] = measurement._replace(denominator=by_group[group][index][count()])
            if metric.window and pattern.empty_window_is_zero and not scope.group:
                empty = (index for index, values in by_group[0].items() if not values[count()])
                series[request][0] |= dict.fromkeys(empty, Measurement(0))
        return series

    def _aggregate(self, scope: RowScope, analyzers: Sequence[Analyzer], only_offenders: bool) -> ByGroup:
        table, window_expr = self.table, analyzers[0].window_expr
        wanted = [wanted for analyzer in analyzers for wanted in analyzer.aggregates]
        if scope.group:
            filtered = only_offenders and (window_expr or not scope.cumulative)
            if not filtered:
                self._refuse_many_groups(scope)
            return aggregate_groups(table.conn, scope, wanted, window_expr, _offending(analyzers) if filtered else "")
        if scope.windows or window_expr:
            return {0: aggregate(table.conn, scope, wanted, window_expr)}
        if scope.where:
            return {0: {0: table.aggregate_where(scope.where, wanted)}}
        return {0: {0: table.aggregate([count(), *wanted])}}

    def _refuse_many_groups(self, scope: RowScope) -> None:
        if not 0 < self.table.size <= MAX_GROUPS and (groups := self._count_groups(scope)) > MAX_GROUPS:
            raise InputError(f"BY makes {groups:,} groups, and a statistic takes at most {MAX_GROUPS:,}")

    def _groups_in(self, scope: RowScope) -> int:
        return int(self.table.conn.value(f"SELECT count(*) FROM (SELECT DISTINCT {GROUP} FROM {scope.rows()})"))

    def _alone(self, request: MetricRequest) -> Series:
        """Measures a change pattern or a golden file, neither of which can share a scan."""
        metric, windows = request
        scope = self.scope(request)
        if not (compare := PATTERNS[metric.pattern].compare):
            return {0: {index: self._golden(metric, scope.one(index)) for index in scope.indexes}}
        if windows and not self.analyzer(metric) and not is_number(self._input(metric).type):
            return self._category_changes(request, _earlier(metric, windows))
        if windows and metric.window:
            before, after = self._summaries(_earlier(metric, windows)), self._summaries(request)
        elif windows:
            after = self._summaries(_earlier(metric, windows))
            before = {
                group: {index - 1: summary for index, summary in summaries.items()}
                for group, summaries in after.items()
            }
        elif metric.window:
            return {}
        else:
            self.next_baselines[metric.key] = self.baseline(metric)
            if metric.key not in self.baselines:
                return {}
            before, after = (_by_group(metric, known[metric.key]) for known in (self.baselines, self.next_baselines))
        nothing: Summary = 0 if self.analyzer(metric) else {}
        return {
            group: {
                index: compare(before.get(group, {}).get(index, nothing), after.get(group, {}).get(index, nothing))
                for index in scope.indexes
                # A group that is gone has 0 rows, and no distribution.
                if not metric.by or index in after.get(group, ()) or (nothing == 0 and index in before.get(group, ()))
            }
            for group in before.keys() | after.keys() | (set() if metric.by else {0})
        }

    def _category_changes(self, request: MetricRequest, earlier: MetricRequest) -> Series:
        """Compares each window's categories in SQL, since there may be millions."""
        scope, before, inputs = self.scope(request), self.scope(earlier), self._input(request.metric)
        if scope.group:
            self._refuse_many_groups(before)
            self._refuse_many_groups(scope)
        if request.metric.window:
            query = change.shifts_query(inputs, before.indexed(), scope.indexed())
        else:
            query = change.cumulative_shifts_query(inputs, before.indexed())
        shifts: dict[Hashable, dict[int, list[change.Shift]]] = defaultdict(lambda: defaultdict(list))
        for index, group, *shift in self.table.conn.rows(query):
            shifts[group][index].append(change.Shift(*shift))
        return {
            group: {
                index: change.category_change(shifts[group][index])
                for index in scope.indexes
                if not scope.group or any(shift.after for shift in shifts[group][index])
            }
            for group in (shifts if scope.group else [0])
        }

    def _summaries(self, request: MetricRequest) -> Mapping[Hashable, Mapping[int, Summary]]:
        """The row count or the histogram that a change pattern compares, for each group and window."""
        scope = self.scope(request)
        if analyzer := self.analyzer(request.metric):
            counts = self._aggregate(scope, [analyzer], only_offenders=False).items()
            return {group: {index: values[count()] for index, values in rows.items()} for group, rows in counts}
        if scope.group:
            self._refuse_many_groups(scope)
        histograms: dict[Hashable, dict[int, dict[Category, int]]] = defaultdict(lambda: defaultdict(dict))
        if not scope.group:
            histograms[0].update({index: {} for index in scope.indexes})
        query = histogram_query(self._input(request.metric), scope.indexed())
        for index, group, number, text, rows in self.table.conn.rows(query):
            histograms[group][index][text if number is None else number] = rows
        for by_window in histograms.values() if scope.cumulative else ():
            for index in scope.indexes[1:]:
                if index + 1 in by_window:
                    by_window[index] = dict(combined(by_window[index + 1], by_window[index]))
        return histograms

    def _golden(self, metric: Metric, scope: RowScope) -> Measurement:
        from ondatra_tui.compare.golden.check import compare_with_golden

        path = next(tokenize(metric.arguments[0])).value
        return compare_with_golden(self.table.conn, path, scope.rows(), self.table.columns)


def _earlier(metric: Metric, windows: Windows) -> MetricRequest:
    """The request for what these windows are compared with: those of VERSUS, or the same and one period before."""
    if metric.window:
        return MetricRequest(metric, windows.earlier(metric.window.versus))
    return MetricRequest(metric, windows._replace(indexes=(windows.indexes[0] + 1, *windows.indexes)))


def _by_group(metric: Metric, baseline: Baseline) -> Mapping[Hashable, Mapping[int, Summary]]:
    if not metric.by or isinstance(baseline, int):
        return {0: {0: cast(Summary, baseline)}}
    groups = ((json.loads(str(group)), summary) for group, summary in baseline.items())
    return {tuple(group) if isinstance(group, list) else group: {0: summary} for group, summary in groups}


def _offending(analyzers: Iterable[Analyzer]) -> str:
    """The clauses that keep only the groups with offending rows, and the worst of those if there are very many."""
    counts = [f"({analyzer.offenders_sql})" for analyzer in analyzers]
    orders = (order for offenders in counts for order in (offenders, f"{offenders}::DOUBLE / count(*)"))
    ranks = (f"row_number() OVER (PARTITION BY {WINDOW_INDEX} ORDER BY {order} DESC, {GROUP} ASC)" for order in orders)
    return f"HAVING greatest({', '.join(counts)}) > 0 QUALIFY least({', '.join(ranks)}) <= {MAX_GROUPS}"
