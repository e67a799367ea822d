"""Backtests checks: computes from the current table what each would have measured at the end of past periods."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.checks.check import Check, Metric
from ondatra_tui.checks.clock import DAY, MICROS
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.verdicts import judges_new_rows
from ondatra_tui.errors import InputError, RefusedError, UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.results import BacktestResult, CheckBacktest, Profile, Progress, TableVersion
from ondatra_tui.sql.types import Columns, is_time
from ondatra_tui.warehouse.measure.gauge import Gauge, change
from ondatra_tui.warehouse.measure.profiles import profile_periods
from ondatra_tui.warehouse.measure.scope import Windows
from ondatra_tui.warehouse.measure.survey import KnownFailures, PreviousTable, Survey, is_change

MAX_PERIODS = 5000
_PROFILED_PERIODS = 365


class BacktestRange(NamedTuple):
    """A backtest's range: the `last` periods of `step` seconds, by a time column that is chosen if not given."""

    by: str | None = None
    step: int = DAY
    last: int = 365

    def checked(self) -> "BacktestRange":
        if self.last < 1:
            raise UnavailableError("a backtest covers at least 1 period")
        if self.last > MAX_PERIODS:
            raise RefusedError(f"{self.last:,} periods are over a backtest's limit of {MAX_PERIODS:,}")
        return self


class _Layout(NamedTuple):
    """The time column and periods of a check's backtest. Checks with the same layout share their scans."""

    column: str
    step: int
    cumulative: bool
    versus: int | None
    """For a change pattern."""


def time_column(model: Model, version: TableVersion) -> str:
    """The cursor, a window's column or the only time column. Raises Refused if there is no telling."""
    times = {name.lower(): name for name, type_ in version.columns if is_time(type_)}
    windows = [check.rule.metric.window.column for check in model.checks if check.rule and check.rule.metric.window]
    windows = [name for name in windows if name in Columns(version.columns)]
    choices = [
        *([times[model.cursor_column.lower()]] if model.cursor_column and model.cursor_column.lower() in times else []),
        *windows,
    ]
    if choices or len(times) == 1:
        return (choices or [*times.values()])[0]
    if not times:
        raise RefusedError(f"{model.name} has no date or timestamp column to step back by")
    raise RefusedError(f"{model.name} has several time columns; choose one with --by: {', '.join(times.values())}")


class Backtester:
    """Backtests one model's checks on its committed table."""

    def __init__(self, gauge: Gauge, model: Model, version: TableVersion, span: BacktestRange) -> None:
        self.gauge = gauge
        self.model = model
        self.version = version
        self.span = span.checked()
        self.by = span.by or time_column(model, version)
        self.survey = Survey(gauge, KnownFailures(), PreviousTable())

    def run(
        self, checks: Sequence[Check], report: Callable[[Progress], None], *, profiles: bool = True
    ) -> BacktestResult:
        try:
            self._grid(_Layout(self.by, self.span.step, False, None))
        except InputError as error:
            raise RefusedError(f"cannot step back through {self.model.name}: {error}") from None
        results = {check: CheckBacktest(check, why_not=why) for check in checks if (why := _why_not(check))}
        layouts: dict[_Layout, list[Check]] = {}
        for check in checks:
            if check not in results:
                layouts.setdefault(self._layout(check), []).append(check)
        for done, (layout, group) in enumerate(layouts.items()):
            report(Progress(f"backtesting {self.model.name}", done, len(layouts) + 1))
            results |= self._reconstruct(layout, group)
        report(Progress(f"profiling {self.model.name}", len(layouts), len(layouts) + 1))
        version = replace(self.version, newest={**self.version.newest, **self.survey.known_newest()})
        return BacktestResult(
            self.model.key, version, tuple(map(results.__getitem__, checks)), self._profiles() if profiles else ()
        )

    def _layout(self, check: Check) -> _Layout:
        assert check.rule
        metric = check.rule.metric
        if window := metric.window:
            return _Layout(window.column.lower(), window.seconds, False, window.versus if is_change(metric) else None)
        cumulative = not judges_new_rows(self.model, check)
        return _Layout(self.by.lower(), self.span.step, cumulative, 0 if is_change(metric) else None)

    def _grid(self, layout: _Layout) -> Windows:
        origin = self.survey.reach(layout.column).newest
        if origin is None:
            raise InputError(f"{layout.column} has no values")
        time, step = self.gauge.time(layout.column), layout.step * MICROS
        oldest = Aggregate(f"min({time})")
        periods = min(self.span.last, (origin - self.gauge.whole([oldest])[oldest]) // step + 1)
        return Windows(time, origin, step, tuple(range(periods - 1, -1, -1)), layout.cumulative)

    def _reconstruct(self, layout: _Layout, checks: list[Check]) -> dict[Check, CheckBacktest]:
        try:
            grid = self._grid(layout)
            measurements = self._read(layout, grid, list({c.key: c.rule.metric for c in checks if c.rule}.values()))
        except InputError as error:
            if len(checks) == 1:
                return {checks[0]: CheckBacktest(checks[0], why_not=str(error))}
            return {check: self._reconstruct(layout, [check])[check] for check in checks}
        return {check: _measured(check, layout, grid, measurements[check.key or ""]) for check in checks}

    def _read(self, layout: _Layout, grid: Windows, metrics: list[Metric]) -> dict[str, list[Measurement]]:
        if not layout.cumulative:
            return self.gauge.windowed(metrics, grid, (layout.versus or 0) * MICROS)
        # One more period gathers all that is older, and is what the oldest change compares with.
        wider = grid._replace(buckets=(grid.buckets[0] + 1, *grid.buckets))
        if layout.versus is None:
            measurements = {key: values[1:] for key, values in self.gauge.read(metrics, wider).items()}
        else:
            measurements = {
                metric.key: [change(*pair) for pair in pairwise(self.gauge.levels(metric, wider))] for metric in metrics
            }
        return {key: self.gauge.dated(values, grid) for key, values in measurements.items()}

    def _profiles(self) -> tuple[Profile, ...]:
        grid = self._grid(_Layout(self.by, self.span.step, False, None))
        profiles = profile_periods(self.gauge, grid._replace(buckets=grid.buckets[-_PROFILED_PERIODS:]))
        return tuple(replace(profile, reconstructed=True) for profile in profiles)


def _why_not(check: Check) -> str | None:
    if check.rule is None:
        return check.problem
    pattern = PATTERNS[check.rule.metric.pattern]
    return None if pattern.reconstructible else f"{pattern.name} cannot be reconstructed from this table's rows"


def _measured(check: Check, layout: _Layout, grid: Windows, measurements: list[Measurement]) -> CheckBacktest:
    pairs = [
        pair
        for pair in zip(grid.buckets, measurements, strict=True)
        if pair[1].fixed_verdict not in {Verdict.SKIPPED, Verdict.ERROR}
    ]
    if not pairs:
        return CheckBacktest(check, why_not=measurements[-1].note)
    periods, cached = zip(*pairs, strict=True)
    return CheckBacktest(check, cached, layout.column, layout.step, periods, len(grid.buckets))
