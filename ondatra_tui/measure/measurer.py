"""Measures rules on a table as a run does: in the windows that are due, with the rows and causes of failures."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import Any

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import pools, severity
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.marks import Mark, committed_mark
from ondatra_tui.checks.windows.rules import Reason
from ondatra_tui.hashing import digest
from ondatra_tui.measure.causes import CauseFinder
from ondatra_tui.measure.isolation import KnownFailures, verify_fit
from ondatra_tui.measure.ledger import LedgerSeries
from ondatra_tui.measure.offending import failing_rows, failing_values
from ondatra_tui.measure.periods import Change, PeriodChanges, PreviousTable, period_requests
from ondatra_tui.measure.runner import MetricRequest, MetricRunner
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.untimed import Untimed, with_untimed_rows
from ondatra_tui.measure.windows import recent_extents, valid_between
from ondatra_tui.store.state.ledger import Coverage, Ledger
from ondatra_tui.store.state.model_state import CachedMeasurements
from ondatra_tui.text import pluralize

Measured = dict[Metric, list[Measurement]]

MOST_VALUES = 200_000
"""A write records the values of at most so many old windows and groups for one metric, from the newest back."""
_MOST_EXAMINED, _MOST_EXAMINED_WINDOWS = 20_000, 400  # of those, for a note on the ones that fail


class Measurer:
    """Measures rules on one table. A rule whose query throws gets an error, and stops no other."""

    def __init__(
        self,
        table: MeasuredTable,
        metrics: Mapping[Metric, str],
        previous: PreviousTable | None = None,
        ledger: Ledger | None = None,
        failures: KnownFailures | None = None,
        label: str = "the table",
    ) -> None:
        """`metrics` are all that it may be asked for, each with a hash of whatever else its values depend on.

        `label` tells this table's failures from another's.
        """
        self.table = table
        self.previous = previous or PreviousTable()
        self.ledger = ledger or Ledger(table.conn)
        self.failures = failures or KnownFailures()
        self.label = label
        self.runner = MetricRunner(table, self.previous.baselines)
        self.notes: list[str] = []
        self.marks: dict[str, list[Mark]] = {}
        """By metric key, the committed values of the changed windows that fail now."""
        self.emptied: set[object] = set()
        """The slices of committed windows that have no rows any more."""
        self._requests = period_requests(table, metrics)
        self._names = {
            metric: digest(metric.key, metric.non_ascii, column.time, column.calendar.zone, metrics[metric])
            for metric, (column, _) in self._requests.items()
        }
        """Each metric's series in the ledger. Values under another name cannot be compared with its own."""
        self._periods = cache(lambda request: PeriodChanges(table, request, self.previous, self.ledger))
        self._rules: dict[Metric, list[Rule]] = {}
        self._updates: dict[str, tuple[Coverage, Mapping[int, Any]]] = {}

    def measure(self, rules: Sequence[Rule], moved: Set[Metric] = frozenset()) -> dict[Metric, CachedMeasurements]:
        """The measurements that each rule's metric is judged by, oldest window first.

        The `moved` metrics read a table or a file that may have changed since their values entered the ledger.
        """
        conn, failures, self._rules = self.table.conn, self.failures, defaultdict(list)
        for rule in rules:
            self._rules[rule.metric].append(rule)
        for metric in self._rules:  # a mistyped column must not cost the others their shared scan
            failures.attempt(conn, (self.label, metric), partial(verify_fit, self.table, metric))
        measured = failures.attempt_all(conn, self.label, self._rules, partial(self._measure, moved))
        return {
            metric: measured.get(metric) or CachedMeasurements((errored(failures.messages[self.label, metric]),))
            for metric in self._rules
        }

    def record(self) -> None:
        """Puts what was measured into the ledger. After a change, a series that was not measured is out of date."""
        for name, (coverage, entries) in self._updates.items():
            self.ledger.update(name, coverage, entries)
        if self.previous.change is not Change.NONE:
            self.ledger.keep_only(self._updates)

    def lacks(self, metric: Metric) -> bool:
        """Whether the ledger has yet to know a windowed metric that fits the table."""
        request = self._requests.get(metric)
        return request is not None and not {request.key, self._names[metric]} <= self.ledger.coverage.keys()

    def with_untimed_rows(self, metric: Metric, windows: list[Measurement], *, judge: bool) -> list[Measurement]:
        """Adds the failure of a write that is mostly untimed. A row pattern also has to `judge` the new such rows."""
        if metric not in self._requests or windows[-1].fixed_verdict is Verdict.ERROR:
            return windows
        periods, name = self._periods(self._requests[metric]), f"{self._names[metric]} untimed"
        self._updates |= {periods.series: periods.update, name: (Coverage(), {})}
        known = name in self.ledger.coverage
        if not known or (self.previous.change is not Change.NONE and periods.touches_untimed):
            committed = self.ledger.read(name, Untimed).get(0, Untimed()) if known else None
            present, windows = with_untimed_rows(metric, periods, committed, windows, judge=judge)
            self._updates[name] = Coverage(), {0: present if present.rows else None}
        return windows

    def _measure(self, moved: Set[Metric], metrics: Sequence[Metric]) -> dict[Metric, CachedMeasurements]:
        # The whole table is scanned first, since that also finds the newest values, which place the windows.
        measured = self._run(MetricRequest(metric) for metric in metrics if not metric.window)
        if windowed := {metric: self._compare(metric, metric in moved) for metric in metrics if metric.window}:
            measured |= self._measure_windows(windowed)
        for metric, measurements in measured.items():
            for rule in self._rules[metric]:
                self._explain(rule, measurements)
        return {
            metric: CachedMeasurements(tuple(measurements), "", valid_between(self.table, metric, measurements))
            for metric, measurements in measured.items()
        }

    def _run(self, requests: Iterable[MetricRequest]) -> Measured:
        measured: Measured = defaultdict(list)
        for request, measurements in self.runner.run(requests).items():
            measured[request.metric] += measurements
        return {metric: sorted(ones, key=_window) for metric, ones in measured.items()}

    def _compare(self, metric: Metric, inputs_changed: bool) -> LedgerSeries:
        series = LedgerSeries(self._names[metric], metric, self._periods(self._requests[metric]), inputs_changed)
        self.runner.pasts[metric] = series
        if series.committed is not None and series.newest is not None and series.committed > series.newest:
            now, before = (format_time(series.calendar.span(at).date) for at in (series.newest, series.committed))
            gone = f"the newest rows by {series.column.name} are gone"
            self.notes.append(f"{gone}: the table reached {before}, and now ends at {now}")
        return series

    def _measure_windows(self, compared: Mapping[Metric, LedgerSeries]) -> Measured:
        measured = self._run(request for series in compared.values() for request in _to_judge(series))
        for metric, series in compared.items():
            measured[metric] = ones = list(series.as_planned(measured[metric]))
            self.emptied.update(one.slice for one in ones if series.is_emptied(one))
            committed = series.before_change([one for one in ones if self._fails(metric, one)])
            self.marks[metric.key] = [committed_mark(one, self._fails(metric, one)) for one in committed]
        self._pool_open_windows(measured)
        mended = self.failures.attempt_all(  # an error in an old window changes no verdict
            self.table.conn, "old windows", compared, lambda some: self._measure_old([compared[one] for one in some])
        )
        for metric, series in compared.items():
            ones = measured[metric]
            if metric in mended and ones[-1].window:
                ones = sorted(mended[metric] + ones, key=_window)
            self._updates |= {series.name: series.update(), series.periods.series: series.periods.update}
            measured[metric] = self.with_untimed_rows(metric, ones, judge=True)
        return measured

    def _pool_open_windows(self, measured: Measured) -> None:
        """Measures each open window together with the latest window that held rows and passed."""
        candidates = {}
        for metric in (metric for metric in measured if any(map(pools, self._rules[metric]))):
            column = self.table.window_column(metric)
            for number in {
                column.calendar.number(one.window) for one in measured[metric] if one.window and one.open_until
            }:
                if earlier := tuple(at for at in recent_extents(self.table, column, number) if at < number):
                    candidates[metric, Windows(column, (number,))] = MetricRequest(metric, Windows(column, earlier))
        passed, pooling = self.runner.run(candidates.values()), {}
        for (metric, windows), candidate in candidates.items():
            partners = self._partners(metric, passed[candidate])
            for span in {one.window for one in partners.values() if one.window}:
                together = windows._replace(pooled_with=windows.column.calendar.number(span))
                pooling[MetricRequest(replace(metric, expected=False), together), metric] = span, partners
        results = self.runner.run(request for request, _ in pooling)
        for (request, metric), (span, partners) in pooling.items():
            pooled = {}
            for one in results[request]:
                if (partner := partners.get(one.slice[1:]) or partners.get(None)) and partner.window == span:
                    pooled[one.slice] = one._replace(open_until=None, expected=partner.expected)
            measured[metric] = [one._replace(pooled=pooled.get(one.slice, one.pooled)) for one in measured[metric]]

    def _partners(self, metric: Metric, earlier: Iterable[Measurement]) -> dict[object, Measurement]:
        """For each group and column, its latest measurement that passed. That under None is for any other group."""
        pooling, now = list(filter(pools, self._rules[metric])), self.table.clock.now
        partners: dict[object, Measurement] = {}
        most_passed = defaultdict[object, int](lambda: 1)
        for one in earlier:
            # A warning that fires every day must not leave an audit of the same metric without a partner.
            passed = sum(evaluate_one(rule, one, now) is Verdict.PASS for rule in pooling)
            if passed >= most_passed[member := one.slice[1:]]:
                most_passed[member], partners[member] = passed, one
                if metric.by and PATTERNS[metric.pattern].counts_rows:  # a group without offenders is not listed
                    partners[None] = one
        return partners

    def _measure_old(self, compared: Sequence[LedgerSeries]) -> Measured:
        """Measures the windows that are not judged, and gives those that have ceased to fail, for their incidents.

        A first build or an edit notes the latest that fail.
        """
        old, committed, examined = {}, {}, []
        notes = self.previous.change in {Change.FIRST_BUILD, Change.EDIT}
        for series in compared:
            members = max([1, *(len(window.values) for window in series.scanned.values())])
            most = _MOST_EXAMINED_WINDOWS if series.pattern.name == "distribution" else MOST_VALUES // members
            old[series] = [] if series.pattern.family is Family.COMPARISON else series.numbers(Reason.RECORDED)[-most:]
            latest = min(_MOST_EXAMINED // members + 1, _MOST_EXAMINED_WINDOWS)
            committed[series] = series.unjudged(latest)
            examined += _requests(series, {*committed[series], *(old[series][-latest:] if notes else ())})
        mended, measured = {}, self._run(examined)
        for series in compared:
            metric, measurements = series.metric, measured.get(series.metric, [])
            failing = {one.window for one in measurements if self._fails(metric, one)}
            if notes:
                self._note_failures(series, {series.calendar.number(span) for span in failing if span})
            before = series.with_values(measurements, committed[series])
            windows = {one.window for one in before if self._fails(metric, one)} - failing
            mended[metric] = [one for one in measurements if one.window in windows]
        unscanned = (_requests(series, old[series] - series.scanned.keys()) for series in compared)
        self.runner.scan(list(chain(*unscanned)))
        return mended

    def _note_failures(self, series: LedgerSeries, failing: set[int]) -> None:
        older = (at for at in series.numbers(Reason.RECORDED) if series.newest is not None and at < series.newest)
        if dates := [format_time(series.calendar.span(at).date) for at in older if at in failing]:
            listed = ", ".join(dates if len(dates) <= 5 else ["…", *dates[-5:]])
            what = "this edit leaves" if self.previous.change is Change.EDIT else "the first build has"
            beyond = f"{_short_name(series.metric)} beyond its limit in {pluralize(len(dates), 'older window')}"
            self.notes.append(f"{what} {beyond}, which it does not judge: {listed}")

    def _explain(self, rule: Rule, ones: list[Measurement]) -> None:
        """Adds samples and causes to the worst failure of the first window, and of the last in case that is accepted.

        Tolerated rows are sampled too, in case ALLOW is lowered later.
        """
        table, metric, now = self.table, rule.metric, self.table.clock.now
        placed = (at for at, one in enumerate(ones) if one.window or not metric.window or one.denominator)
        positions = failing = [at for at in placed if evaluate_one(rule, ones[at], now) is Verdict.FAIL]
        if not failing and PATTERNS[metric.pattern].counts_rows:
            positions = [at for at, one in enumerate(ones) if one.value and one.window == ones[-1].window]
        for window in {ones[at].window for at in (*positions[:1], *positions[-1:])}:
            at = max(
                (at for at in positions if ones[at].window == window), key=lambda at: severity(rule, ones[at], now)
            )
            if not (one := ones[at]).sample:
                one = one._replace(sample=failing_rows(table, metric, one))
                if metric.counts_values:
                    one = one._replace(note=f"dbt counts {pluralize(failing_values(table, metric, one), 'value')}")
            if failing and not one.causes:  # a query that throws here changes no verdict
                name, finder = ("causes", self.label, metric), CauseFinder(table, rule, one)
                one = one._replace(causes=self.failures.attempt(table.conn, name, finder.causes) or ())
            ones[at] = one

    def _fails(self, metric: Metric, one: Measurement) -> bool:
        return any(evaluate_one(rule, one, self.table.clock.now) is Verdict.FAIL for rule in self._rules[metric])


def _window(measurement: Measurement) -> tuple[Any, ...]:
    return measurement.window or ()


def _requests(series: LedgerSeries, numbers: Iterable[int]) -> list[MetricRequest]:
    return [MetricRequest(series.metric, windows) for windows in series.column.windows(numbers)]


def _to_judge(series: LedgerSeries) -> list[MetricRequest]:
    """Where no row has a time and an empty window has no value, the metric is measured on no rows."""
    numbers = series.reasons.keys() - series.numbers(Reason.RECORDED)
    if series.newest is None and not (numbers and series.pattern.judges_empty_windows):
        return [MetricRequest(series.metric)]
    return _requests(series, numbers)


def _short_name(metric: Metric) -> str:
    """Names a metric in a note, as in "mean(amount)" or "the check of amount"."""
    pattern, columns = PATTERNS[metric.pattern], ", ".join(metric.columns)
    if pattern.counts_rows or pattern.family is Family.COLUMN:
        return f"the check of {columns}" if columns else "a CHECK"
    return f"{pattern.name}({columns})" if columns else pattern.name
