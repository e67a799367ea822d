"""Measures windowed rules in the windows that a run has to judge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import pools
from ondatra_tui.checks.measurement import Measurement, Span, Verdict, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.window_rules import Reason, TimeChange, windows_to_check
from ondatra_tui.engine.previous import PreviousTable
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.text import pluralize
from ondatra_tui.warehouse.db.errors import RetryTransaction
from ondatra_tui.warehouse.measure.isolation import KnownFailures
from ondatra_tui.warehouse.measure.periods import changed_units, period_requests, take_periods, to_keep
from ondatra_tui.warehouse.measure.runner import MetricRequest, MetricRunner
from ondatra_tui.warehouse.measure.scope import Windows
from ondatra_tui.warehouse.measure.windows import recent_windows, windows_numbered
from ondatra_tui.warehouse.state.model_state import Periods

Measured = dict[Metric, list[Measurement]]
_NO_ROWS = Periods({})
_EDITED_WINDOWS = 400
_SAMPLED = 20
_ANY_SERIES = None


def measure_spans(runner: MetricRunner, wanted: Mapping[Metric, Iterable[Span]]) -> Measured:
    """Each metric in these windows, oldest first."""
    requests = []
    for metric, spans in wanted.items():
        assert metric.window
        column = runner.table.time_column(*metric.window[:2])
        requests += [MetricRequest(metric, one) for one in windows_numbered(column, map(column.calendar.number, spans))]
    return _by_metric(runner.run(requests))


class WindowMeasurer:
    """Chooses each metric's windows by how the table has changed, and measures them."""

    def __init__(
        self, runner: MetricRunner, previous: PreviousTable, failures: KnownFailures, metrics: Iterable[Metric]
    ) -> None:
        """`metrics` are all of the model's, since they share the fingerprints of their periods."""
        self.runner = runner
        self.table = runner.table
        self.previous = previous
        self.failures = failures
        self.notes: dict[Note, None] = {}
        self.period_requests = period_requests(self.table, metrics)
        self.periods = cache(partial(take_periods, self.table))

    def measure(self, rules: Mapping[Metric, Sequence[Rule]]) -> Measured:
        """The measurements of each metric, oldest window first. `rules` has all that use it."""
        chosen = {metric: self._choose(metric) for metric in rules}
        requests = [MetricRequest(metric, windows) for metric, (sets, _) in chosen.items() for windows in sets]
        measured = _by_metric(self.runner.run(requests))
        unmarked = {}
        for metric, (_, reasons) in chosen.items():
            if not reasons and self._lost_all_rows(metric):
                measured[metric] = [Measurement(100.0, note="no rows with a time are left")]
            measured[metric] = self._by_reason(metric, rules[metric], measured[metric], reasons)
            if spans := self._needing_marks(rules[metric], measured[metric], reasons):
                unmarked[metric] = spans
        if unmarked:  # the committed rows are hidden now, so the write starts over and measures them first
            self.failures.committed_windows |= unmarked
            raise RetryTransaction
        self._pool(rules, measured)
        self._add_strays(measured)
        return measured

    def periods_to_keep(self) -> dict[str, Periods]:
        """The fingerprints that a view has to store, since its present rows cannot be read again."""
        kept = {}
        for request in set(self.period_requests.values()):
            step = partial(self.periods, request)
            if taken := self.failures.attempt(self.table.conn, f"periods {request.key}", step):
                kept[request.key] = to_keep(taken)
        return kept

    def _choose(self, metric: Metric) -> tuple[Sequence[Windows | None], dict[Span, Reason]]:
        assert metric.window
        column = self.table.time_column(*metric.window[:2])
        if (newest := self.table.newest_unit(column)) is None:
            return [None], {}
        calendar, committed = column.calendar, self.previous.newest.get(column.name.lower())
        if committed is not None:
            committed = calendar.unit_of(calendar.time(self.table.clock.moment(committed)))
            if committed > newest:
                now, before = (format_time(calendar.span(number).date) for number in (newest, committed))
                self._note(
                    f"the newest rows by {column.name} are gone: the table reached {before}, and now ends at {now}"
                )
        changed, cut_before = self._changes(metric)
        units = {unit for unit in changed if unit is not None}
        if self.previous.by_edit:
            units = {unit for unit in units if unit > newest - _EDITED_WINDOWS * calendar.units}
        change = TimeChange(newest, committed, units, cut_before, self.previous.by_edit)
        reasons = windows_to_check(calendar, change, map(calendar.number, self.previous.due.get(metric.key, ())))
        return windows_numbered(column, reasons), {calendar.span(number): why for number, why in reasons.items()}

    def _lost_all_rows(self, metric: Metric) -> bool:
        """Whether a change in the row count, which has no window left to measure, had one at the last commit."""
        pattern = PATTERNS[metric.pattern]
        had_rows = metric.window and metric.window.column.lower() in self.previous.newest
        return bool(had_rows and pattern.compare and pattern.empty_window_is_zero)

    def _changes(self, metric: Metric) -> tuple[set[int | None], int | None]:
        """The units whose rows differ from the committed ones, and the oldest time if older rows have been cut off."""
        assert metric.window
        previous, request = self.previous, self.period_requests[metric]
        if previous.added:
            removed = self.periods(request, previous.removed) if previous.removed else _NO_ROWS
            return changed_units(removed, self.periods(request, previous.added)), None
        if before := previous.periods.get(request.key):
            after = self.periods(request)
            cut = before.oldest is not None and after.oldest is not None and after.oldest > before.oldest
            return changed_units(before, after), after.oldest if cut else None
        if since := previous.rejected_since.get(metric.window.column.lower()):
            first = request.column.calendar.unit_of(request.column.calendar.time(since))
            return changed_units(_NO_ROWS._replace(known_from=first), self.periods(request)), None
        return {None} if previous.written else set(), None

    def _by_reason(
        self, metric: Metric, rules: Sequence[Rule], measurements: list[Measurement], reasons: Mapping[Span, Reason]
    ) -> list[Measurement]:
        """Treats each measurement as the reason for its window calls for."""
        committed = {mark.slice: mark for mark in self.previous.committed.get(metric.key, ())}
        kept, taken_beyond = [], []
        for measurement in measurements:
            reason = reasons.get(measurement.window) if measurement.window else None
            if reason in {Reason.CHANGED, Reason.EDITED}:
                measurement = measurement._replace(committed=committed.get(measurement.slice))
            if reason is Reason.DUE:
                measurement = measurement._replace(live=True)
            elif reason is Reason.PARTIAL and PATTERNS[metric.pattern].needs_all_rows:
                measurement = skipped("the window's first rows have left the table")._replace(window=measurement.window)
            if reason is not Reason.EDITED:
                kept.append(measurement)
            elif self._fails(rules, measurement) and measurement.window:
                taken_beyond.append(format_time(measurement.window.date))
        if dates := list(dict.fromkeys(taken_beyond)):
            listed = ", ".join(dates[-5:]) if len(dates) <= 5 else f"…, {', '.join(dates[-5:])}"
            changed = f"this edit changes {pluralize(len(dates), 'older window')} that no run will judge again"
            name = metric.key.partition(" over ")[0].removesuffix("()")
            self._note(f"{changed}, and leaves {name} beyond its limit there: {listed}")
        return kept

    def _needing_marks(
        self, rules: Sequence[Rule], measurements: Iterable[Measurement], reasons: Mapping[Span, Reason]
    ) -> set[Span]:
        """The older windows that fail, and whose committed value has yet to be measured."""
        asked = self.failures.committed_windows.get(rules[0].metric, set())
        older = (one for one in measurements if one.window and reasons[one.window] is Reason.CHANGED)
        spans = {one.window for one in older if one.window and not one.committed and self._fails(rules, one)}
        return spans if self.previous.readable and not asked else set()

    def _fails(self, rules: Iterable[Rule], measurement: Measurement) -> bool:
        return any(evaluate_one(rule, measurement, self.table.clock.now) is Verdict.FAIL for rule in rules)

    def _pool(self, rules: Mapping[Metric, Sequence[Rule]], measured: Measured) -> None:
        """Measures each open window together with the latest window that held rows and passed."""
        candidates: dict[MetricRequest, None] = {}
        for metric, measurements in measured.items():
            if metric.window and any(map(pools, rules[metric])):
                column = self.table.time_column(*metric.window[:2])
                for number in {
                    column.calendar.number(one.window) for one in measurements if one.window and one.open_until
                }:
                    if earlier := [other for other in recent_windows(self.table, column, number) if other < number]:
                        indexes = tuple((number - other) // column.calendar.units for other in earlier)
                        candidates[MetricRequest(metric, Windows(column, number, indexes))] = None
        partners = {
            request: self._partners(rules, request, ones) for request, ones in self.runner.run(list(candidates)).items()
        }
        pooling = {
            (request, at): MetricRequest(
                replace(request.metric, expected=False), request.windows._replace(indexes=(0,), pooled_with=at)
            )
            for request, by_series in partners.items()
            for at in {at for at, _ in by_series.values()}
            if request.windows
        }
        results = self.runner.run(list(pooling.values()))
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
        self, rules: Mapping[Metric, Sequence[Rule]], request: MetricRequest, earlier: Iterable[Measurement]
    ) -> dict[object, tuple[int, Measurement]]:
        """For each group and column, the index and the measurement of the latest earlier window that passed."""
        metric, windows = request
        assert windows
        calendar, now = windows.column.calendar, self.table.clock.now
        partners: dict[object, tuple[int, Measurement]] = {}
        for one in earlier:
            if one.window and all(evaluate_one(rule, one, now) is Verdict.PASS for rule in rules[metric]):
                partners[one.slice[1:]] = (windows.last - calendar.number(one.window)) // calendar.units, one
                if metric.by and PATTERNS[metric.pattern].counts_rows:  # a group without offenders is not listed
                    partners[_ANY_SERIES] = partners[one.slice[1:]]
        return partners

    def _add_strays(self, measured: Measured) -> None:
        """Adds the new rows that lie in no window, having a NULL or future time, to a row pattern's newest window."""
        for metric, measurements in measured.items():
            if PATTERNS[metric.pattern].family is not Family.ROW or self.previous.by_edit:
                continue
            newest = measurements[-1]
            if None not in self._changes(metric)[0] or newest.fixed_verdict is Verdict.ERROR:
                continue
            runner = self.runner.on(self.previous.added) if self.previous.added else self.runner
            column = runner.table.time_column(*metric.window[:2]) if metric.window else None
            where = f"{column and column.in_no_window} AND ({metric.where or 'true'})"
            request = MetricRequest(replace(metric, window=None, where=where))
            positions = {one.slice: at for at, one in enumerate(measurements)}
            for number, strays in enumerate(one for one in runner.run([request])[request] if one.denominator):
                sample = runner.failing_rows(request.metric, strays) if strays.value and number < _SAMPLED else ()
                strays = strays._replace(window=newest.window, open_until=newest.open_until, sample=sample)
                if (at := positions.get(strays.slice)) is None:
                    measurements.append(strays)
                else:
                    measurements[at] = _with_strays(measurements[at], strays)

    def _note(self, text: str) -> None:
        self.notes[Note(NoteKind.WINDOW, text)] = None


def _with_strays(measurement: Measurement, strays: Measurement) -> Measurement:
    if measurement.fixed_verdict:
        return strays
    value, rows = (int(ours or 0) + int(theirs or 0) for ours, theirs in zip(measurement[:2], strays[:2], strict=True))
    pooled = measurement.pooled and _with_strays(measurement.pooled, strays)
    return measurement._replace(value=value, denominator=rows, pooled=pooled, sample=strays.sample)


def _by_metric(measured: Mapping[MetricRequest, list[Measurement]]) -> Measured:
    merged: Measured = defaultdict(list)
    for request, measurements in measured.items():
        merged[request.metric] += measurements
    return {metric: sorted(ones, key=lambda one: one.window or ()) for metric, ones in merged.items()}
