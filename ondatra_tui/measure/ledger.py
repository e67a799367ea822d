"""Measures windowed rules in the windows that a run has to judge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Span, Verdict, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.window_rules import Reason, TimeChange, windows_to_check
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.open_windows import pool_open_windows
from ondatra_tui.measure.periods import changed_units, period_requests, take_periods, to_keep
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.untimed import measure_strays, strays_key, with_new_strays
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.measure.windows import last_windows, windows_numbered
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.state.model_state import Marks, Periods
from ondatra_tui.text import pluralize

Measured = dict[Metric, list[Measurement]]
_NO_ROWS = Periods({})
_OLD_WINDOWS = 400
_EARLIER_CUT = "the earlier window's first rows have left the table"


def measure_spans(runner: MetricRunner, wanted: Mapping[Metric, Iterable[Span]]) -> Measured:
    """Each metric in these windows, oldest first."""
    requests = []
    for metric, spans in wanted.items():
        assert metric.window
        column = runner.table.window_column(metric.window)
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
        self.measured_rules: dict[Metric, Sequence[Rule]] = {}
        self.period_requests = period_requests(self.table, metrics)
        self.periods = cache(partial(take_periods, self.table))
        self._changes = cache(self._find_changes)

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
        pool_open_windows(self.runner, rules, measured)
        self._add_strays(measured)
        self.measured_rules |= rules
        return measured

    def periods_to_keep(self) -> dict[str, Periods]:
        """The fingerprints that a view has to store, since its present rows cannot be read again."""
        kept = {}
        for request in set(self.period_requests.values()):
            step = partial(self.periods, request)
            if taken := self.failures.attempt(self.table.conn, f"periods {request.key}", step):
                kept[request.key] = to_keep(taken)
        return kept

    def marks_to_keep(self, earlier: Marks) -> Marks:
        """The committed values that a view has to store: of its strays, and of old windows that fail a new check."""
        marks = dict(earlier)
        for metric, rules in self.measured_rules.items():
            marks |= self.committed_strays(metric)
            if metric.key not in self.previous.due and not metric.by:
                step = partial(self._failing_old_windows, metric, rules)
                marks[metric.key] = self.failures.attempt(self.table.conn, f"old windows {metric.key}", step) or ()
        return {key: values for key, values in marks.items() if values}

    def committed_strays(self, metric: Metric) -> Marks:
        """A row pattern's measurements on this table's strays, so that a later write can tell which are new."""

        def measure() -> tuple[Measurement, ...]:
            has_strays = None in self.periods(self.period_requests[metric]).hashes
            return tuple(measure_strays(self.runner, metric)) if has_strays else ()

        if PATTERNS[metric.pattern].family is not Family.ROW:
            return {}
        return {strays_key(metric): self.failures.attempt(self.table.conn, strays_key(metric), measure) or ()}

    def _failing_old_windows(self, metric: Metric, rules: Sequence[Rule]) -> tuple[Measurement, ...]:
        assert metric.window
        windows = last_windows(self.table, metric.window.column, metric.window.seconds, _OLD_WINDOWS)
        if len(windows.indexes) == 1 or PATTERNS[metric.pattern].family is Family.COMPARISON:
            return ()
        request = MetricRequest(metric, windows._replace(indexes=windows.indexes[:-1]))
        return tuple(one for one in self.runner.run([request])[request] if self._fails(rules, one))

    def _choose(self, metric: Metric) -> tuple[Sequence[Windows | None], dict[Span, Reason]]:
        assert metric.window
        column = self.table.window_column(metric.window)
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
            units = {unit for unit in units if unit > newest - _OLD_WINDOWS * calendar.units}
        change = TimeChange(newest, committed, units, cut_before, self.previous.by_edit)
        reasons = windows_to_check(calendar, change, map(calendar.number, self.previous.due.get(metric.key, ())))
        return windows_numbered(column, reasons), {calendar.span(number): why for number, why in reasons.items()}

    def _lost_all_rows(self, metric: Metric) -> bool:
        """Whether a change in the row count, which has no window left to measure, had one at the last commit."""
        pattern = PATTERNS[metric.pattern]
        had_rows = metric.window and metric.window.column.lower() in self.previous.newest
        return bool(had_rows and pattern.compare and pattern.empty_window_is_zero)

    def _find_changes(self, metric: Metric) -> tuple[set[int | None], int | None]:
        """The units whose rows differ from the committed ones, and the oldest time if older rows have been cut off."""
        assert metric.window
        previous, request = self.previous, self.period_requests[metric]
        if previous.added:
            removed = self.periods(request, previous.removed) if previous.removed else _NO_ROWS
            return changed_units(removed, self.periods(request, previous.added)), None
        if before := _NO_ROWS if previous.empty else previous.periods.get(request.key):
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
            elif self._compares_with_cut_window(metric, measurement.window):
                measurement = measurement._replace(value=None, fixed_verdict=Verdict.SKIPPED, note=_EARLIER_CUT)
            if reason is not Reason.EDITED:
                kept.append(measurement)
            elif self._fails(rules, measurement) and measurement.window:
                taken_beyond.append(format_time(measurement.window.date))
        if dates := list(dict.fromkeys(taken_beyond)):
            listed = ", ".join(dates if len(dates) <= 5 else ["…", *dates[-5:]])
            changed = f"this edit changes {pluralize(len(dates), 'older window')} that no run will judge again"
            self._note(f"{changed}, and leaves {_short_name(metric)} beyond its limit there: {listed}")
        return kept

    def _compares_with_cut_window(self, metric: Metric, span: Span | None) -> bool:
        """Whether a change in the row count is from a window that this write has cut off at the table's old end."""
        pattern = PATTERNS[metric.pattern]
        if not (span and metric.window and pattern.compare and pattern.needs_all_rows):
            return False
        changed, cut_before = self._changes(metric)
        calendar = self.table.window_column(metric.window).calendar
        last = calendar.number(span) - metric.window.versus // calendar.unit
        cut = cut_before is not None and calendar.start(last) < cut_before
        return cut and not changed.isdisjoint(range(last - calendar.units + 1, last + 1))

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

    def _add_strays(self, measured: Measured) -> None:
        """Adds the new rows that lie in no window, having a NULL or future time, to a row pattern's newest window."""
        for metric, measurements in measured.items():
            if PATTERNS[metric.pattern].family is not Family.ROW or self.previous.by_edit:
                continue
            newest = measurements[-1]
            if None not in self._changes(metric)[0] or newest.fixed_verdict is Verdict.ERROR:
                continue
            runner = MetricRunner(self.table.on(self.previous.added)) if self.previous.added else self.runner
            committed = () if self.previous.added else self.previous.committed.get(strays_key(metric), ())
            measured[metric] = with_new_strays(runner, metric, measurements, committed)

    def _note(self, text: str) -> None:
        self.notes[Note(NoteKind.WINDOW, text)] = None


def _short_name(metric: Metric) -> str:
    """Names a metric in a note, as in "mean(amount)" or "the check of amount"."""
    pattern, columns = PATTERNS[metric.pattern], ", ".join(metric.columns)
    if pattern.counts_rows or pattern.family is Family.COLUMN:
        return f"the check of {columns}" if columns else "a CHECK"
    return f"{pattern.name}({columns})" if columns else pattern.name


def _by_metric(measured: Mapping[MetricRequest, list[Measurement]]) -> Measured:
    merged: Measured = defaultdict(list)
    for request, measurements in measured.items():
        merged[request.metric] += measurements
    return {metric: sorted(ones, key=lambda one: one.window or ()) for metric, ones in merged.items()}
