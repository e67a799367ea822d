"""Measures windowed rules against the ledger: finds the windows that changed, measures them, and records the values."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from math import inf
from typing import Any, NamedTuple

from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.expected.timeline import OLDEST_WINDOWS
from ondatra_tui.checks.marks import Mark
from ondatra_tui.checks.measurement import Measurement, Verdict, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.window_rules import Reason, TimeChange, last_completed, windows_to_check
from ondatra_tui.hashing import digest
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.open_windows import pool_open_windows
from ondatra_tui.measure.periods import UNTIMED, PeriodChanges, period_requests
from ondatra_tui.measure.previous import Change, PreviousTable
from ondatra_tui.measure.runner import MetricRunner, Past
from ondatra_tui.measure.scope import TimeColumn
from ondatra_tui.measure.series import NO_VALUES, WindowValues, empty_is_zero, recent_members
from ondatra_tui.measure.untimed import Untimed, UntimedChange
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.measure.windows import windows_numbered
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.store.state.ledger import Coverage, Ledger
from ondatra_tui.text import pluralize

Measured = dict[Metric, list[Measurement]]

MOST_VALUES = 200_000
"""A write records the values of at most so many old windows and groups for one metric, from the newest back."""
_MOST_EXAMINED, _MOST_EXAMINED_WINDOWS = 20_000, 400  # of those, for a note on the ones that fail
_EARLIER_CUT = "the earlier window's first rows have left the table"


def series_name(metric: Metric, column: TimeColumn, context: str = "") -> str:
    """Names a metric in the ledger. Values with another name cannot be compared with its own."""
    return digest(metric.key, metric.non_ascii, column.time, column.calendar.zone, context)


class WindowPlan(NamedTuple):
    """What one run has to do for one windowed metric."""

    series: str
    column: TimeColumn
    change: TimeChange
    reasons: Mapping[int, Reason]

    def numbers(self, *reasons: Reason) -> list[int]:
        return [number for number, reason in self.reasons.items() if reason in reasons]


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
        self.contexts = metrics
        self.failures = failures
        self.notes: dict[Note, None] = {}
        self.marks: dict[str, list[Mark]] = {}
        """By metric key, the committed values of the changed windows that were already failing."""
        self.emptied: set[object] = set()
        """The slices of committed windows that have no rows any more."""
        self._requests = period_requests(self.table, metrics)
        self._periods = cache(lambda request: PeriodChanges(self.table, request, previous, ledger))
        self._updates: dict[str, tuple[Coverage, Mapping[int, Any]]] = {}

    def measure(self, rules: Mapping[Metric, Sequence[Rule]]) -> Measured:
        """The measurements that each metric is judged by, oldest window first. `rules` has all that use it."""
        plans = {metric: self._plan(metric) for metric in rules}
        self.runner.past |= {metric: self._past(metric, plan) for metric, plan in plans.items()}
        judged = {metric: plan.reasons.keys() - plan.numbers(Reason.RECORDED) for metric, plan in plans.items()}
        # Without a time there is no window. Where an empty one has no value, the metric is measured on no rows.
        lacking = [metric for metric, plan in plans.items() if plan.change.newest is None]
        lacking = [
            metric for metric in lacking if not (judged[metric] and PATTERNS[metric.pattern].empty_window_is_zero)
        ]
        measured = self._run({metric: judged[metric] for metric in plans if metric not in lacking}, plans)
        measured |= {one.metric: ones for one, ones in self.runner.run(list(map(MetricRequest, lacking))).items()}
        for metric, plan in plans.items():
            measured[metric] = [self._as_planned(metric, plan, one) for one in measured[metric]]
            self.marks[metric.key] = list(self._committed_marks(metric, rules[metric], plan, measured[metric]))
        pool_open_windows(self.runner, rules, measured)
        names = {metric: f"old windows of {metric.key}" for metric in rules}  # an error there changes no verdict
        self.failures.attempt_all(self.table.conn, names, partial(self._measure_old, rules, plans), "old windows")
        for metric, plan in plans.items():
            self._prepare_update(metric, plan)
        return {metric: self.with_untimed_rows(metric, measured[metric]) for metric in rules}

    def record(self) -> None:
        """Puts what was measured into the ledger. After a change, a series that was not measured is out of date."""
        for series, (coverage, entries) in self._updates.items():
            self.ledger.update(series, coverage, entries)
        if self.previous.change is not Change.NONE:
            self.ledger.keep_only(self._updates)

    def recorded(self, metric: Metric, most: int) -> list[Measurement] | None:
        """The measurements of the latest windows, from their values in the ledger. None if it has none."""
        if metric not in self._requests or not self.is_recorded(metric):
            return None
        plan = self._plan(metric)
        self.runner.past[metric] = past = self._past(metric, plan)
        newest, step = plan.change.newest or 0, plan.column.calendar.units
        requests = _requests({metric: past.values(range(newest, newest - most * step, -step))}, {metric: plan})
        return self.runner.recall(requests[0]) if requests else None

    def is_recorded(self, metric: Metric) -> bool:
        """Whether the ledger knows a windowed metric, or never can because its time column is missing."""
        if not (request := self._requests.get(metric)):
            return True
        return {request.key, self._series(metric)} <= self.ledger.coverage.keys()

    def _series(self, metric: Metric) -> str:
        return series_name(metric, self._requests[metric].column, self.contexts[metric])

    def _plan(self, metric: Metric) -> WindowPlan:
        """Compares the table with its last commit along the metric's time column."""
        assert metric.window
        previous, column, series = self.previous, self.table.window_column(metric.window), self._series(metric)
        calendar, periods = column.calendar, self._periods(self._requests[metric])
        newest, coverage = self.table.newest_unit(column), self.ledger.coverage.get(series)
        committed = coverage and coverage.newest
        if not coverage and (time := previous.newest.get(column.name.lower())) is not None:
            committed = calendar.unit_of(calendar.time(self.table.clock.moment(time)))
        if committed is not None and newest is not None and committed > newest:
            now, before = (format_time(calendar.span(number).date) for number in (newest, committed))
            self._note(f"the newest rows by {column.name} are gone: the table reached {before}, and now ends at {now}")

        judged_from = inf
        if previous.change is Change.DATA and (coverage or previous.added or not previous.rows):
            judged_from = -inf
        elif previous.rejected_since and previous.change is not Change.NONE:
            judged_from = calendar.unit_of(calendar.time(previous.rejected_since))
        changed = periods.changed - {UNTIMED}
        if not coverage and judged_from != -inf:
            changed = periods.present.keys() - {UNTIMED}
        completed = last_completed(calendar, metric, self.table.clock.now)
        change = TimeChange(newest, committed, changed, judged_from, periods.cut_before, completed)

        due = list(map(calendar.number, previous.due.get(metric.key, ())))
        if previous.change is Change.EDIT:  # which may have left the newest rows out
            due = [number for number in due if newest is not None and number <= newest]
        overlapping = (
            {unit + ahead for unit in changed for ahead in range(calendar.units)} if calendar.units > 1 else ()
        )
        reasons = windows_to_check(calendar, change, due, self.ledger.read(series, WindowValues, overlapping))
        if not coverage:
            holding = windows_to_check(calendar, TimeChange(newest, None, periods.present.keys() - {UNTIMED}, inf))
            reasons = dict.fromkeys(holding, Reason.RECORDED) | reasons
        for number in self._compared_with(metric, calendar.unit, changed):
            if calendar.units == 1 and newest is not None and number < newest:
                reasons.setdefault(number, Reason.RECORDED)
        return WindowPlan(series, column, change, dict(sorted(reasons.items())))

    @staticmethod
    def _compared_with(metric: Metric, unit: int, changed: Iterable[int]) -> set[int]:
        """The later units whose value changes too, because a change pattern compares them with these."""
        versus = metric.window.versus if metric.window and PATTERNS[metric.pattern].compare else 0
        return {number + ahead for ahead in {versus // unit, -(-versus // unit)} - {0} for number in changed}

    def _past(self, metric: Metric, plan: WindowPlan) -> Past:
        """The committed values that teach. Where new data changes a window, its present value teaches nothing."""
        coverage = self.ledger.coverage.get(plan.series, Coverage())
        outdated = set(plan.numbers(Reason.DUE, Reason.RECORDED))
        if self.previous.change is not Change.DATA:
            outdated |= self._touched(metric, plan)
        complete = range(0)
        if coverage.first is not None and coverage.newest is not None and plan.column.calendar.units == 1:
            complete = range(coverage.first, coverage.newest + 1)
        entries: dict[int, WindowValues | None] = {}

        def values(numbers: Collection[int]) -> dict[int, WindowValues]:
            if unread := set(numbers) - outdated - entries.keys():
                stored = self.ledger.read(plan.series, WindowValues, unread)
                entries.update({at: stored.get(at, NO_VALUES if at in complete else None) for at in unread})
            return {number: entry for number in numbers if (entry := entries.get(number))}

        periods = self._periods(self._requests[metric])
        return Past(values, lambda: periods.oldest(OLDEST_WINDOWS * plan.column.calendar.units))

    def _touched(self, metric: Metric, plan: WindowPlan) -> set[int]:
        """Every window whose value may have changed, on any alignment."""
        calendar, changed = plan.column.calendar, plan.change.changed
        units = changed | self._compared_with(metric, calendar.unit, changed)
        return {unit + ahead for unit in units for ahead in range(calendar.units)}

    def _run(self, wanted: Mapping[Metric, Iterable[int]], plans: Mapping[Metric, WindowPlan]) -> Measured:
        measured: Measured = defaultdict(list)
        for request, measurements in self.runner.run(_requests(wanted, plans)).items():
            measured[request.metric] += measurements
        return {metric: sorted(ones, key=lambda one: one.window or ()) for metric, ones in measured.items()}

    def _as_planned(self, metric: Metric, plan: WindowPlan, measurement: Measurement) -> Measurement:
        """Treats a measurement as the reason for its window calls for."""
        if not (metric.window and (span := measurement.window)):
            return measurement
        pattern, (_, committed, changed, _, cut_before, _) = PATTERNS[metric.pattern], plan.change
        calendar = plan.column.calendar
        reason = plan.reasons[number := calendar.number(span)]
        has_no_rows = measurement.lacks_rows and measurement.value == 100 if pattern.compare else not measurement.value
        if pattern.empty_window_is_zero and has_no_rows and committed is not None and number <= committed:
            self.emptied.add(measurement.slice)
        if reason is Reason.DUE:
            return measurement._replace(live=True)
        if reason is Reason.OVERDUE:
            return measurement._replace(overdue=True)
        if cut_before is None or not pattern.needs_all_rows:
            return measurement
        if reason is Reason.PARTIAL:
            return skipped("the window's first rows have left the table")._replace(window=span)
        earlier = number - metric.window.versus // calendar.unit
        was_cut = calendar.start(earlier) < cut_before and changed & {*range(earlier - calendar.units + 1, earlier + 1)}
        if pattern.compare and was_cut:
            return measurement._replace(value=None, fixed_verdict=Verdict.SKIPPED, note=_EARLIER_CUT)
        return measurement

    def _committed_marks(
        self, metric: Metric, rules: Sequence[Rule], plan: WindowPlan, measurements: Iterable[Measurement]
    ) -> Iterator[Mark]:
        """Where a changed window fails and its committed value did too, that value."""
        calendar, failing = plan.column.calendar, defaultdict[int, list[Measurement]](list)
        for one in measurements:
            number = calendar.number(one.window) if one.window else None
            if number is not None and plan.reasons[number] is Reason.CHANGED and self._fails(rules, one):
                failing[number].append(one)
        past = self.runner.past[metric].values
        for number, committed in past(failing).items():
            numbers = dict(zip(committed.members, zip(*committed[1:], strict=True), strict=True))
            known = None
            if metric.by and empty_is_zero(metric):
                known = recent_members(past(self.runner.recent(calendar, number)), number, calendar.units)
            for one in failing[number]:
                name = self.runner.member_of(metric, one)
                was_zero = empty_is_zero(metric) and (known is None or name in known)
                if before := numbers.get(name, (0, None) if was_zero else None):
                    as_committed = one._replace(value=before[0], denominator=before[1], fixed_verdict=None)
                    if self._fails(rules, as_committed):
                        yield Mark(before[0], before[1], *one.slice, accepted=False)

    def _measure_old(
        self, rules: Mapping[Metric, Sequence[Rule]], plans: Mapping[Metric, WindowPlan], metrics: Iterable[Metric]
    ) -> Measured:
        """Measures the windows that only the ledger needs. A first build or an edit notes the latest that fail."""
        old, examined = {}, {}
        for metric in metrics:
            pattern, scanned = PATTERNS[metric.pattern], self.runner.values[metric]
            members = max((len(window.members) for window in scanned.values()), default=1) or 1
            most = MOST_VALUES // members if pattern.analyzer else _MOST_EXAMINED_WINDOWS
            old[metric] = [] if pattern.family is Family.COMPARISON else plans[metric].numbers(Reason.RECORDED)[-most:]
            if self.previous.change in {Change.FIRST_BUILD, Change.EDIT}:
                examined[metric] = old[metric][-min(_MOST_EXAMINED // members + 1, _MOST_EXAMINED_WINDOWS) :]
        measured = self._run(examined, plans)
        for metric, measurements in measured.items():
            self._note_failures(metric, rules[metric], plans[metric], measurements)
        unscanned = {metric: set(numbers).difference(self.runner.values[metric]) for metric, numbers in old.items()}
        self.runner.scan(_requests(unscanned, plans))
        return measured

    def _note_failures(
        self, metric: Metric, rules: Sequence[Rule], plan: WindowPlan, measurements: Iterable[Measurement]
    ) -> None:
        calendar, newest = plan.column.calendar, plan.change.newest
        spans = (one.window for one in measurements if one.window and self._fails(rules, one))
        spans = (span for span in spans if newest is not None and calendar.number(span) < newest)
        if dates := list(dict.fromkeys(format_time(span.date) for span in spans)):
            listed = ", ".join(dates if len(dates) <= 5 else ["…", *dates[-5:]])
            what = "this edit leaves" if self.previous.change is Change.EDIT else "the first build has"
            windows = pluralize(len(dates), "older window")
            self._note(f"{what} {_short_name(metric)} beyond its limit in {windows}, which it does not judge: {listed}")

    def _prepare_update(self, metric: Metric, plan: WindowPlan) -> None:
        periods, newest = self._periods(self._requests[metric]), plan.change.newest
        scanned = {at: one for at, one in self.runner.values[metric].items() if newest is not None and at <= newest}
        unknown = (self._touched(metric, plan) | plan.reasons.keys()) - scanned.keys()
        coverage = self.ledger.coverage.get(plan.series)
        first = coverage.first if coverage and coverage.first is not None else min(plan.reasons, default=None)
        if first is not None and newest is not None:
            first = max([first, *(number + 1 for number in unknown if number <= newest)])
        entries = dict.fromkeys(unknown if coverage else ()) | {
            number: values if values.members else None for number, values in scanned.items()
        }
        self._updates[plan.series] = Coverage(None if newest is None else first, newest), entries
        self._updates[periods.series] = periods.update

    def with_untimed_rows(
        self, metric: Metric, measurements: list[Measurement], judge: bool = True
    ) -> list[Measurement]:
        """Adds the failure of a write that is mostly untimed. A row pattern also has to `judge` the new such rows."""
        if metric not in self._requests or measurements[-1].fixed_verdict is Verdict.ERROR:
            return measurements
        periods, series = self._periods(self._requests[metric]), f"{self._series(metric)} untimed"
        self._updates |= {periods.series: periods.update, series: (Coverage(), {})}
        known = series in self.ledger.coverage
        if known and (self.previous.change is Change.NONE or not periods.touches_untimed):
            return measurements
        committed = self.ledger.read(series, Untimed).get(0, Untimed()) if known else None
        untimed = UntimedChange(self.runner, metric, periods, self.previous, committed)
        self._updates[series] = Coverage(), {0: untimed.present if untimed.present.rows else None}
        can_tell_new = known or self.previous.added or not self.previous.rows
        if self.previous.change in {Change.NONE, Change.EDIT} or not can_tell_new:
            return measurements
        return [*untimed.failures(), *(untimed.added_to(measurements) if judge else measurements)]

    def _fails(self, rules: Iterable[Rule], measurement: Measurement) -> bool:
        return any(evaluate_one(rule, measurement, self.table.clock.now) is Verdict.FAIL for rule in rules)

    def _note(self, text: str) -> None:
        self.notes[Note(NoteKind.WINDOW, text)] = None


def _requests(wanted: Mapping[Metric, Iterable[int]], plans: Mapping[Metric, WindowPlan]) -> list[MetricRequest]:
    return [
        MetricRequest(metric, windows)
        for metric, numbers in wanted.items()
        for windows in windows_numbered(plans[metric].column, numbers)
    ]


def _short_name(metric: Metric) -> str:
    """Names a metric in a note, as in "mean(amount)" or "the check of amount"."""
    pattern, columns = PATTERNS[metric.pattern], ", ".join(metric.columns)
    if pattern.counts_rows or pattern.family is Family.COLUMN:
        return f"the check of {columns}" if columns else "a CHECK"
    return f"{pattern.name}({columns})" if columns else pattern.name
