"""Measures rules on a table as a run does: in the windows that are due, with the rows and causes of failures."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.clock import DAY, MICROS, wall_micros
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import severity
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.rules import last_completed
from ondatra_tui.measure.causes import CauseFinder
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.previous import PreviousTable
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.measure.window_measurer import WindowMeasurer
from ondatra_tui.store.state.ledger import Ledger
from ondatra_tui.store.state.model_state import CachedMeasurements
from ondatra_tui.text import pluralize


class RuleMeasurer:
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
        self.failures = failures or KnownFailures()
        self.label = label
        self.runner = MetricRunner(table, self.previous.baselines)
        self.windows = WindowMeasurer(self.runner, self.previous, ledger or Ledger(table.conn), metrics, self.failures)

    def measure(self, rules: Sequence[Rule], also: Sequence[Aggregate] = ()) -> dict[Metric, CachedMeasurements]:
        """The measurements of each rule's metric. `also` is computed in the same scan, for the table to keep."""
        names = {rule.metric: f"{rule.metric.key} of {self.label}" for rule in rules}
        for metric, name in names.items():  # a mistyped column must not cost the others their shared scan
            self.failures.attempt(self.table.conn, name, partial(self.runner.expand, metric))
        usable = {metric: name for metric, name in names.items() if name not in self.failures.messages}
        by_metric = defaultdict[Metric, list[Rule]](list)
        for rule in rules:
            by_metric[rule.metric].append(rule)
        measured = self.failures.attempt_all(self.table.conn, usable, partial(self._run, by_metric, also))
        for rule in rules:
            if entry := measured.get(rule.metric):
                measured[rule.metric] = entry._replace(measurements=self._with_causes(rule, entry.measurements))
        return {
            metric: measured.get(metric) or CachedMeasurements((errored(self.failures.messages[name]),))
            for metric, name in names.items()
        }

    def _run(
        self, rules: Mapping[Metric, list[Rule]], also: Sequence[Aggregate], metrics: list[Metric]
    ) -> dict[Metric, CachedMeasurements]:
        # The whole table is scanned first, since that also finds the newest values, which place the windows.
        whole = self.runner.run([MetricRequest(metric) for metric in metrics if not metric.window], also)
        measured = {request.metric: measurements for request, measurements in whole.items()}
        if windowed := {metric: rules[metric] for metric in metrics if metric.window}:
            measured |= self.windows.measure(windowed)
        for metric, measurements in measured.items():
            for rule in rules[metric]:
                self._add_sample(rule, measurements)
        return {
            metric: CachedMeasurements(tuple(measurements), "", self._valid_between(metric, measurements))
            for metric, measurements in measured.items()
        }

    def _add_sample(self, rule: Rule, measurements: list[Measurement]) -> None:
        """Samples the failures that may be reported. Tolerated rows are sampled too, in case ALLOW is lowered later."""
        positions = self._failing(rule, measurements)
        if not positions and PATTERNS[rule.metric.pattern].counts_rows:
            positions = [
                at for at, one in enumerate(measurements) if one.value and one.window == measurements[-1].window
            ]
        for at in self._reportable(rule, measurements, positions):
            if not measurements[at].sample:
                sample = self.runner.failing_rows(rule.metric, measurements[at])
                measurements[at] = measurements[at]._replace(sample=sample)
                if rule.metric.counts_values:
                    values = self.runner.failing_values(rule.metric, measurements[at])
                    measurements[at] = measurements[at]._replace(note=f"dbt counts {pluralize(values, 'value')}")

    def _with_causes(self, rule: Rule, measured: Sequence[Measurement]) -> tuple[Measurement, ...]:
        """Explains the failures that may be reported. A query that throws here changes no verdict."""
        measurements = list(measured)
        for at in self._reportable(rule, measurements, self._failing(rule, measurements)):
            if not measurements[at].causes:
                step = CauseFinder(self.runner, rule, measurements[at]).causes
                causes = self.failures.attempt(self.table.conn, f"causes of {rule.metric.key}", step)
                measurements[at] = measurements[at]._replace(causes=causes or ())
        return tuple(measurements)

    def _failing(self, rule: Rule, measurements: Sequence[Measurement]) -> list[int]:
        now = self.table.clock.now
        placed = (at for at, one in enumerate(measurements) if one.window or not rule.metric.window or one.denominator)
        return [at for at in placed if evaluate_one(rule, measurements[at], now) is Verdict.FAIL]

    def _reportable(self, rule: Rule, measurements: Sequence[Measurement], positions: Sequence[int]) -> Iterator[int]:
        """Of these positions, the worst in the first window, and in the last in case the first is accepted."""
        for window in {measurements[at].window for at in (*positions[:1], *positions[-1:])}:
            in_window = (at for at in positions if measurements[at].window == window)
            yield max(in_window, key=lambda at: severity(rule, measurements[at], self.table.clock.now))

    def _valid_between(self, metric: Metric, measurements: Iterable[Measurement]) -> tuple[int | None, int | None]:
        """The future cutoffs between which no time value becomes current, and no window opens or closes."""
        is_freshness = PATTERNS[metric.pattern].family is Family.FRESHNESS
        fresh = [one.columns[0] for one in self.runner.expand(metric).values()] if is_freshness else []
        ranges = [self.table.time_range(column) for column in (*fresh, *(metric.window[:1] if metric.window else ()))]
        after = [newest for newest, _ in ranges if newest is not None]
        before = [ahead for _, ahead in ranges if ahead is not None]
        if metric.window and after:
            clock, delay = self.table.clock, (DAY + (metric.window.complete_after or 0)) * MICROS
            after.append(min(clock.future_cutoff, after[0] + metric.window.seconds * MICROS + delay))
            closes = (one.open_until.astimezone(clock.zone) for one in measurements if one.open_until)
            before += [wall_micros(moment) + DAY * MICROS for moment in closes]
            column = self.table.window_column(metric.window)
            if (completed := last_completed(column.calendar, metric, clock.now)) is not None:
                deadlines = (column.calendar.moment(column.calendar.end(at)) for at in (completed, completed + 1))
                passed, coming = (wall_micros(moment.astimezone(clock.zone)) + delay for moment in deadlines)
                after.append(passed)
                before.append(coming)
        return max(after, default=None), min(before, default=None)
