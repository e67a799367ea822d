"""Measures metrics on a table, with as few scans as possible. Runs, backtests and suggestions all measure here."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.base import GROUP, WINDOW, Analyzer, Inexact, count
from ondatra_tui.checks.analyzers.change import Baseline
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.measurement import Measurement, skipped
from ondatra_tui.checks.patterns import PATTERNS, WhileOpen
from ondatra_tui.measure.changes import baseline_changes, baseline_of, window_changes
from ondatra_tui.measure.isolation import probe_rows
from ondatra_tui.measure.ledger import Members, Past, WindowValues, member_name, parse_member
from ondatra_tui.measure.scan import aggregate
from ondatra_tui.measure.scope import WHOLE, RowScope, Slice, Windows
from ondatra_tui.measure.table import MAX_GROUPS, MeasuredTable
from ondatra_tui.measure.windows import place_of, skipped_windows
from ondatra_tui.sql.tokens import tokenize

Values = dict[Slice, Measurement]

_SKIP = ""  # the only member of a window that cannot be judged, which says why


class MetricRequest(NamedTuple):
    """A metric, and the windows to measure it in. Without windows it is measured once."""

    metric: Metric
    windows: Windows | None = None


class MetricRunner:
    """Turns metric requests into measurements. It knows no thresholds, and evaluates nothing."""

    def __init__(self, table: MeasuredTable, baselines: Mapping[str, Baseline] = {}) -> None:
        """`baselines` holds, by metric key, what the change patterns without a window compare with."""
        self.table = table
        self.baselines = baselines
        self.next_baselines: dict[str, Baseline] = {}
        """The baselines that this table gives a later one."""
        self.pasts: dict[Metric, Past] = {}

    def run(self, requests: Iterable[MetricRequest]) -> dict[MetricRequest, list[Measurement]]:
        """The measurements of each request, oldest window first: one for each window, group and selected column."""
        widened = {
            request: request._replace(windows=request.windows and self._past(request.metric).to_scan(request.windows))
            for request in requests
        }
        scanned = self.scan(widened.values())
        return {request: list(self._placed(*request, scanned[wide])) for request, wide in widened.items()}

    def measure(self, metric: Metric, windows: Windows | None = None) -> list[Measurement]:
        (measurements,) = self.run([MetricRequest(metric, windows)]).values()
        return measurements

    def scan(self, requests: Collection[MetricRequest]) -> dict[MetricRequest, dict[int, Members]]:
        """The bare values of each request, by window."""
        expand = self.table.expand
        values = self._values([MetricRequest(one, at) for metric, at in requests for one in expand(metric).values()])
        scanned: dict[MetricRequest, dict[int, Members]] = {}
        for metric, windows in requests:
            scanned[MetricRequest(metric, windows)] = members = defaultdict[int, Members](dict)
            for column, one in expand(metric).items():
                own, name = values[MetricRequest(one, windows)], cache(partial(member_name, column))
                for number, group in sorted(own, key=lambda at: str(at[1])):
                    members[number][name(group)] = own[number, group]
            if windows:
                members |= {at: {_SKIP: why} for at, why in skipped_windows(self.table, metric, windows).items()}
            if windows and metric.window and windows.pooled_with is None:
                self._past(metric).scanned |= {at: WindowValues.of(members[at]) for at in windows.numbers}
        return scanned

    def _past(self, metric: Metric) -> Past:
        return self.pasts.get(metric) or self.pasts.setdefault(metric, Past(self.table, metric))

    def _values(self, requests: Iterable[MetricRequest]) -> dict[MetricRequest, Values]:
        """Takes expanded metrics. Those with the same rows and window expression share a scan."""
        table, values = self.table, dict[MetricRequest, Values]()
        analyzers = {request: table.analyzer(request.metric) for request in requests}
        scans: dict[tuple[RowScope, str | None, bool], dict[MetricRequest, Analyzer]] = defaultdict(dict)
        for request, analyzer in analyzers.items():
            pattern, scope = PATTERNS[request.metric.pattern], table.scope_of(*request)
            if table.uncommitted:
                probe_rows(table, request.metric, scope)
            if analyzer:
                scans[scope, analyzer.window_expr, bool(scope.group) and pattern.counts_rows][request] = analyzer
        for (scope, _, only_offenders), sharing in scans.items():
            values |= self._shared(scope, sharing, only_offenders)
        return values | {request: self._alone(*request) for request in analyzers if request not in values}

    def _shared(
        self, scope: RowScope, analyzers: Mapping[MetricRequest, Analyzer], only_offenders: bool
    ) -> dict[MetricRequest, Values]:
        (window_expr,) = {analyzer.window_expr for analyzer in analyzers.values()}
        wanted = [wanted for analyzer in analyzers.values() for wanted in analyzer.aggregates]
        having = _offending(analyzers.values()) if only_offenders and (window_expr or not scope.cumulative) else ""
        rows = self.table.aggregate_slices(scope, wanted, window_expr, having)
        values: dict[MetricRequest, Values] = {}
        for request, (aggregates, compute, *_) in analyzers.items():
            try:
                own = {at: compute(*map(row.get, aggregates)) for at, row in rows.items()}
            except Inexact as inexact:
                own = self._shared(scope, {request: inexact.exact_analyzer}, only_offenders)[request]
            metric, pattern = request.metric, PATTERNS[request.metric.pattern]
            if metric.expected and pattern.while_open is WhileOpen.POOLED:  # a mean of few rows gets a wider range
                own = {at: one._replace(denominator=rows[at][count()]) for at, one in own.items()}
            if metric.window and pattern.empty_is_zero and not scope.group:
                own |= {at: Measurement(0) for at, row in rows.items() if not row[count()]}
            values[request] = own
        return values

    def _alone(self, metric: Metric, windows: Windows | None) -> Values:
        """Measures a golden file or a change pattern, neither of which can share a scan."""
        table = self.table
        if not PATTERNS[metric.pattern].compare:
            from ondatra_tui.compare.golden import compare_with_golden

            path, scope = next(tokenize(metric.arguments[0])).value, table.scope_of(metric, windows)
            rows = {(number, 0): scope.one(number).rows() for number in scope.numbers}
            return {at: compare_with_golden(table.conn, path, own, table.columns) for at, own in rows.items()}
        if metric.window or windows:
            return window_changes(table, metric, windows) if windows else {}
        self.next_baselines[metric.key] = present = baseline_of(table, metric)
        return baseline_changes(metric, self.baselines[metric.key], present) if metric.key in self.baselines else {}

    def _placed(self, metric: Metric, windows: Windows | None, scanned: Mapping[int, Members]) -> Iterator[Measurement]:
        """Gives each value its window, group and column."""
        if windows:
            self._past(metric).add_to(windows, {at: scanned[at] for at in windows.numbers if _SKIP not in scanned[at]})
        numbers = windows.numbers if windows else [0]
        no_rows = {} if all(scanned[number] for number in numbers) else {_SKIP: self._of_no_rows(metric, windows)}
        names = set(no_rows).union(*(scanned[number] for number in numbers))
        locations = {name: self._location(metric, name) for name in names}
        for number in numbers:
            place = place_of(self.table, metric, windows.column, number) if windows else {}
            for name, measurement in (scanned[number] or no_rows).items():
                yield measurement._replace(**locations[name], **place)

    def _of_no_rows(self, metric: Metric, windows: Windows | None) -> Measurement:
        """The measurement where no group has rows. Absent groups have no statistics, and no range to meet."""
        measurement = skipped("nothing to compare with yet")
        if analyzer := self.table.analyzer(self.table.metric_of(metric, measurement)):
            scope = self.table.scope._replace(where="false")
            values = aggregate(self.table.conn, scope, analyzer.aggregates, analyzer.window_expr)[WHOLE]
            measurement = analyzer.compute(*map(values.get, analyzer.aggregates))
        if metric.window and PATTERNS[metric.pattern].empty_is_zero:
            measurement = Measurement(0)
        if metric.by and windows and (metric.expected or measurement.lacks_rows):
            return skipped("no group has rows")
        return measurement

    def _location(self, metric: Metric, member: str) -> dict[str, Any]:
        column, values = (None, []) if member == _SKIP else parse_member(member)
        return {"column": column, "group": tuple(zip(map(self.table.fields.resolve, metric.by), values, strict=False))}


def _offending(analyzers: Iterable[Analyzer]) -> str:
    """The clauses that keep only the groups with offending rows, and the worst of those if there are very many."""
    counts = [f"({analyzer.offenders_sql})" for analyzer in analyzers]
    orders = (order for offenders in counts for order in (offenders, f"{offenders}::DOUBLE / count(*)"))
    ranks = (f"row_number() OVER (PARTITION BY {WINDOW} ORDER BY {order} DESC, {GROUP} ASC)" for order in orders)
    return f"HAVING greatest({', '.join(counts)}) > 0 QUALIFY least({', '.join(ranks)}) <= {MAX_GROUPS}"
