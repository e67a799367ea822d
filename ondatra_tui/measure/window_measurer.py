"""Measures windowed rules: in the windows to judge, and in those that only the ledger needs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import pools
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.marks import Mark, committed_mark
from ondatra_tui.checks.windows.rules import Reason
from ondatra_tui.hashing import digest
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.ledger import LedgerSeries
from ondatra_tui.measure.periods import PeriodChanges, period_requests
from ondatra_tui.measure.previous import Change, PreviousTable
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.untimed import Untimed, UntimedChange
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.measure.windows import recent_windows
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.store.state.ledger import Coverage, Ledger
from ondatra_tui.text import pluralize

Measured = dict[Metric, list[Measurement]]
Rules = Mapping[Metric, Sequence[Rule]]

MOST_VALUES = 200_000
"""A write records the values of at most so many old windows and groups for one metric, from the newest back."""
_MOST_EXAMINED, _MOST_EXAMINED_WINDOWS = 20_000, 400  # of those, for a note on the ones that fail


class WindowMeasurer:
    """Measures the windowed metrics of one table. The ledger changes only in `record`."""

    def __init__(
        self,
        runner: MetricRunner,
        previous: PreviousTable,
        ledger: Ledger,
        metrics: Mapping[Metric, str],
        failures: KnownFailures,
    ) -> None:
        """`metrics` are all of the model's, each with a hash of whatever else its values depend on."""
        self.runner = runner
        self.table = runner.table
        self.previous = previous
        self.ledger = ledger
        self.failures = failures
        self.notes: dict[Note, None] = {}
        self.marks: dict[str, list[Mark]] = {}
        """By metric key, the committed values of the changed windows that fail now."""
        self.emptied: set[object] = set()
        """The slices of committed windows that have no rows any more."""
        self._requests = period_requests(self.table, metrics)
        self._names = {
            metric: digest(metric.key, metric.non_ascii, column.time, column.calendar.zone, metrics[metric])
            for metric, (column, _) in self._requests.items()
        }
        """Each metric's series in the ledger. Values under another name cannot be compared with its own."""
        self._periods = cache(lambda request: PeriodChanges(self.table, request, previous, ledger))
        self._series: dict[Metric, LedgerSeries] = {}
        self._updates: dict[str, tuple[Coverage, Mapping[int, Any]]] = {}

    def measure(self, rules: Rules) -> Measured:
        """The measurements that each metric is judged by, oldest window first. `rules` has all that use it."""
        compared = {metric: self._compare(metric) for metric in rules}
        measured = self._run(request for series in compared.values() for request in _to_judge(series))
        for metric, series in compared.items():
            measured[metric] = ones = list(map(series.as_planned, measured[metric]))
            self.emptied.update(one.slice for one in ones if series.is_emptied(one))
            committed = series.as_committed([one for one in ones if self._fails(rules[metric], one)])
            self.marks[metric.key] = [committed_mark(one, self._fails(rules[metric], one)) for one in committed]
        pool_open_windows(self.runner, rules, measured)
        names = {metric: f"old windows of {metric.key}" for metric in rules}  # an error there changes no verdict
        mended = self.failures.attempt_all(self.table.conn, names, partial(self._measure_old, rules), "old windows")
        for metric, series in compared.items():
            if mended.get(metric) and measured[metric][-1].window:
                measured[metric] = sorted(mended[metric] + measured[metric], key=lambda one: one.window or ())
            self._updates[series.name] = series.update(self.runner.values[metric])
            self._updates[series.periods.series] = series.periods.update
        return {metric: self.with_untimed_rows(metric, measured[metric]) for metric in rules}

    def with_untimed_rows(self, metric: Metric, windows: list[Measurement], judge: bool = True) -> list[Measurement]:
        """Adds the failure of a write that is mostly untimed. A row pattern also has to `judge` the new such rows."""
        if metric not in self._requests or windows[-1].fixed_verdict is Verdict.ERROR:
            return windows
        previous, periods, name = self.previous, self._periods(self._requests[metric]), f"{self._names[metric]} untimed"
        self._updates |= {periods.series: periods.update, name: (Coverage(), {})}
        known = name in self.ledger.coverage
        if known and (previous.change is Change.NONE or not periods.touches_untimed):
            return windows
        committed = self.ledger.read(name, Untimed).get(0, Untimed()) if known else None
        untimed = UntimedChange(self.runner, metric, periods, previous, committed)
        self._updates[name] = Coverage(), {0: untimed.present if untimed.present.rows else None}
        can_tell_new = known or previous.added or not previous.rows
        if previous.change in {Change.NONE, Change.EDIT} or not can_tell_new:
            return windows
        return [*untimed.failures(), *(untimed.added_to(windows) if judge else windows)]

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

    def recorded(self, metric: Metric, most: int) -> list[Measurement]:
        """The measurements of the latest windows, as far as the ledger has their values."""
        if metric not in self._requests or self.lacks(metric):
            return []
        series = self._compare(metric)
        newest, step = series.newest or 0, series.calendar.units
        known = series.values(range(newest, newest - most * step, -step))
        return [one for request in series.requests(known) for one in self.runner.recall(request)]

    def _compare(self, metric: Metric) -> LedgerSeries:
        series = LedgerSeries(self._names[metric], metric, self._periods(self._requests[metric]), self.previous)
        self._series[metric] = self.runner.past[metric] = series
        if series.committed is not None and series.newest is not None and series.committed > series.newest:
            now, before = (format_time(series.calendar.span(at).date) for at in (series.newest, series.committed))
            gone = f"the newest rows by {series.column.name} are gone"
            self._note(f"{gone}: the table reached {before}, and now ends at {now}")
        return series

    def _run(self, requests: Iterable[MetricRequest]) -> Measured:
        measured: Measured = defaultdict(list)
        for request, measurements in self.runner.run(list(requests)).items():
            measured[request.metric] += measurements
        return {metric: sorted(ones, key=lambda one: one.window or ()) for metric, ones in measured.items()}

    def _measure_old(self, rules: Rules, metrics: Iterable[Metric]) -> Measured:
        """Measures the windows that are not judged, and gives those that have ceased to fail, for their incidents.

        A first build or an edit notes the latest that fail.
        """
        old, committed, examined, scanned = {}, {}, [], self.runner.values
        notes = self.previous.change in {Change.FIRST_BUILD, Change.EDIT}
        for series in map(self._series.__getitem__, metrics):
            members = max([1, *(len(window.values) for window in scanned[series.metric].values())])
            most = MOST_VALUES // members if series.pattern.analyzer else _MOST_EXAMINED_WINDOWS
            old[series] = [] if series.pattern.family is Family.COMPARISON else series.numbers(Reason.RECORDED)[-most:]
            latest = min(_MOST_EXAMINED // members + 1, _MOST_EXAMINED_WINDOWS)
            committed[series] = series.unjudged(latest)
            examined += series.requests({*committed[series], *(old[series][-latest:] if notes else ())})
        mended = {}
        for metric, measurements in self._run(examined).items():
            series, failures = self._series[metric], [one for one in measurements if self._fails(rules[metric], one)]
            if notes:
                self._note_failures(series, failures)
            before = series.with_values(measurements, committed[series])
            windows = {one.window for one in before if self._fails(rules[metric], one)}
            windows -= {one.window for one in failures}
            mended[metric] = [one for one in measurements if one.window in windows]
        rest = (series.requests(set(numbers) - scanned[series.metric].keys()) for series, numbers in old.items())
        self.runner.scan([request for requests in rest for request in requests])
        return mended

    def _note_failures(self, series: LedgerSeries, failures: Iterable[Measurement]) -> None:
        spans = (one.window for one in failures if one.window)
        recorded = {at for at in series.numbers(Reason.RECORDED) if series.newest is not None and at < series.newest}
        older = (span for span in spans if series.calendar.number(span) in recorded)
        if dates := list(dict.fromkeys(format_time(span.date) for span in older)):
            listed = ", ".join(dates if len(dates) <= 5 else ["…", *dates[-5:]])
            what = "this edit leaves" if self.previous.change is Change.EDIT else "the first build has"
            beyond = f"{_short_name(series.metric)} beyond its limit in {pluralize(len(dates), 'older window')}"
            self._note(f"{what} {beyond}, which it does not judge: {listed}")

    def _fails(self, rules: Iterable[Rule], measurement: Measurement) -> bool:
        return any(evaluate_one(rule, measurement, self.table.clock.now) is Verdict.FAIL for rule in rules)

    def _note(self, text: str) -> None:
        self.notes[Note(NoteKind.WINDOW, text)] = None


def _to_judge(series: LedgerSeries) -> list[MetricRequest]:
    """Where no row has a time and an empty window has no value, the metric is measured on no rows."""
    numbers = series.reasons.keys() - series.numbers(Reason.RECORDED)
    if series.newest is None and not (numbers and series.pattern.empty_window_is_zero):
        return [MetricRequest(series.metric)]
    return series.requests(numbers)


def _short_name(metric: Metric) -> str:
    """Names a metric in a note, as in "mean(amount)" or "the check of amount"."""
    pattern, columns = PATTERNS[metric.pattern], ", ".join(metric.columns)
    if pattern.counts_rows or pattern.family is Family.COLUMN:
        return f"the check of {columns}" if columns else "a CHECK"
    return f"{pattern.name}({columns})" if columns else pattern.name


_ANY_SERIES = None


def pool_open_windows(
    runner: MetricRunner, rules: Mapping[Metric, Sequence[Rule]], measured: dict[Metric, list[Measurement]]
) -> None:
    """Measures each open window together with the latest window that held rows and passed."""
    candidates: dict[MetricRequest, None] = {}
    for metric, measurements in measured.items():
        if metric.window and any(map(pools, rules[metric])):
            column = runner.table.window_column(metric.window)
            for number in {column.calendar.number(one.window) for one in measurements if one.window and one.open_until}:
                if earlier := [other for other in recent_windows(runner.table, column, number) if other < number]:
                    indexes = tuple((number - other) // column.calendar.units for other in earlier)
                    candidates[MetricRequest(metric, Windows(column, number, indexes))] = None
    partners = {
        request: _partners(runner, rules, request, ones) for request, ones in runner.run(list(candidates)).items()
    }
    pooling = {
        (request, at): MetricRequest(
            replace(request.metric, expected=False), request.windows._replace(indexes=(0,), pooled_with=at)
        )
        for request, by_series in partners.items()
        for at in {at for at, _ in by_series.values()}
        if request.windows
    }
    results = runner.run(list(pooling.values()))
    for (request, at), pooled_request in pooling.items():
        by_series, pooled = partners[request], {}
        for one in results[pooled_request]:
            partner = by_series.get(one.slice[1:]) or by_series.get(_ANY_SERIES)
            if partner and partner[0] == at:
                pooled[one.slice] = one._replace(open_until=None, expected=partner[1].expected)
        measured[request.metric] = [
            one._replace(pooled=pooled.get(one.slice, one.pooled)) for one in measured[request.metric]
        ]


def _partners(
    runner: MetricRunner, rules: Mapping[Metric, Sequence[Rule]], request: MetricRequest, earlier: Iterable[Measurement]
) -> dict[object, tuple[int, Measurement]]:
    """For each group and column, the index and the measurement of the latest earlier window that passed."""
    metric, windows = request
    assert windows
    calendar, now = windows.column.calendar, runner.table.clock.now
    pooling = list(filter(pools, rules[metric]))
    partners: dict[object, tuple[int, Measurement]] = {}
    most_passed = defaultdict[object, int](lambda: 1)
    for one in earlier:
        # A warning that fires every day must not leave an audit of the same metric without a partner.
        passed = sum(evaluate_one(rule, one, now) is Verdict.PASS for rule in pooling)
        if one.window and passed >= most_passed[series := one.slice[1:]]:
            most_passed[series] = passed
            partners[series] = (windows.last - calendar.number(one.window)) // calendar.units, one
            if metric.by and PATTERNS[metric.pattern].counts_rows:  # a group without offenders is not listed
                partners[_ANY_SERIES] = partners[series]
    return partners
