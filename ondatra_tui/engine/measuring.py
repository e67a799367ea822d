"""Measures rules on a table as a run does: in the windows that are due, with a sample of the rows that fail."""

from collections.abc import Sequence
from functools import cache, partial

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.warehouse.measure.isolation import KnownFailures
from ondatra_tui.warehouse.measure.runner import MetricRequest, MetricRunner
from ondatra_tui.warehouse.measure.table import MeasuredTable
from ondatra_tui.warehouse.measure.windows import PreviousTable, windows_to_check
from ondatra_tui.warehouse.state.model_state import CachedMeasurements


class RuleMeasurer:
    """Measures rules on one table. A rule whose query throws gets an error, and stops no other."""

    def __init__(
        self, table: MeasuredTable, previous: PreviousTable, failures: KnownFailures, label: str = "the table"
    ) -> None:
        """`label` tells this table's failures from another's: what throws on stored rows may work on new ones."""
        self.table = table
        self.previous = previous
        self.failures = failures
        self.label = label
        self.runner = MetricRunner(table, previous.baselines)
        self._windows = cache(partial(windows_to_check, table, previous))

    def measure(self, rules: Sequence[Rule], also: Sequence[Aggregate] = ()) -> dict[str, CachedMeasurements]:
        """The measurements by metric key. `also` is computed in the same scan, for the table to keep."""
        names = {rule.metric: f"{rule.metric.key} of {self.label}" for rule in rules}
        for metric, name in names.items():  # a mistyped column must not cost the others their shared scan
            self.failures.attempt(self.table.conn, name, partial(self.runner.analyzer, metric))
        usable = {metric: name for metric, name in names.items() if name not in self.failures.messages}
        measured = self.failures.attempt_all(self.table.conn, usable, partial(self._run, rules, also))
        return {
            metric.key: measured.get(metric) or CachedMeasurements((errored(self.failures.messages[name]),))
            for metric, name in names.items()
        }

    def _run(
        self, rules: Sequence[Rule], also: Sequence[Aggregate], metrics: list[Metric]
    ) -> dict[Metric, CachedMeasurements]:
        # The whole table is scanned first, since that also finds the newest values, which the windows end at.
        measured = self.runner.run([MetricRequest(metric) for metric in metrics if not metric.window], also)
        windowed = [MetricRequest(metric, self._windows(*metric.window[:2])) for metric in metrics if metric.window]
        cached = {}
        for request, measurements in (measured | self.runner.run(windowed)).items():
            if self._lost_all_windows(request):
                measurements = [Measurement(100.0, note="no rows with a time are left")]
            for rule in rules:
                if rule.metric == request.metric:
                    self._add_sample(rule, request, measurements)
            cached[request.metric] = CachedMeasurements(tuple(measurements), "", self._valid_between(request.metric))
        return cached

    def _lost_all_windows(self, request: MetricRequest) -> bool:
        """Whether a windowed change in the row count has no window left to measure, where the last commit had one."""
        window, pattern = request.metric.window, PATTERNS[request.metric.pattern]
        emptied = window and not request.windows and window.column.lower() in self.previous.newest
        return bool(emptied and pattern.compare and pattern.empty_window_is_zero)

    def _add_sample(self, rule: Rule, request: MetricRequest, measurements: list[Measurement]) -> None:
        """Samples the measurement that will be reported. Tolerated rows too, in case ALLOW is lowered later."""
        verdicts = [evaluate_one(rule, measurement, self.table.clock.now) for measurement in measurements]
        at = verdicts.index(Verdict.FAIL) if Verdict.FAIL in verdicts else -1
        tolerated = PATTERNS[rule.metric.pattern].counts_rows and measurements[-1].value
        if (at >= 0 or tolerated) and not measurements[at].sample:
            measurements[at] = measurements[at]._replace(sample=self.runner.failing_rows(request, at))

    def _valid_between(self, metric: Metric) -> tuple[int | None, int | None]:
        fresh = metric.columns if PATTERNS[metric.pattern].family is Family.FRESHNESS else ()
        ranges = [self.table.time_range(column) for column in (*fresh, *(metric.window[:1] if metric.window else ()))]
        return (
            max((newest for newest, _ in ranges if newest is not None), default=None),
            min((ahead for _, ahead in ranges if ahead is not None), default=None),
        )
