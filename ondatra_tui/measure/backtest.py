"""Backtests checks: computes from the current table what each would have measured at the end of past periods."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.clock import DAY
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import extremes_by_window
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.errors import InputError, RefusedError, UnavailableError
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.profiles import profile_periods
from ondatra_tui.measure.runner import MetricRequest, MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import last_windows
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.results import BacktestResult, CheckBacktest, Progress, TableVersion
from ondatra_tui.sql.types import Columns, is_time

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


def time_column(model: Model, version: TableVersion) -> str:
    """The model's time column. Raises RefusedError if it has none, or several to choose from."""
    if column := model.time_column(Columns(version.columns)):
        return column
    times = [name for name, type_ in version.columns if is_time(type_)]
    if not times:
        raise RefusedError(f"{model.name} has no date or timestamp column to go by")
    raise RefusedError(f"{model.name} has several time columns; choose one with --by: {', '.join(times)}")


class Backtester:
    """Measures checks in each past period of a committed table."""

    def __init__(self, table: MeasuredTable, model: Model, version: TableVersion, span: BacktestRange) -> None:
        self.table = table
        self.model = model
        self.version = version
        self.span = span.checked()
        self.by = span.by or time_column(model, version)
        self.runner = MetricRunner(table)

    def run(
        self, checks: Sequence[Check], report: Callable[[Progress], None], *, profiles: bool = True
    ) -> BacktestResult:
        try:
            periods = last_windows(self.table, self.by, self.span.step, self.span.last)
        except InputError as error:
            raise RefusedError(f"cannot step back through {self.model.name}: {error}") from None
        report(Progress(f"backtesting {self.model.name}", 0, 2))
        failures, usable = KnownFailures(), [check for check in checks if not _why_not(check)]
        measured = failures.attempt_all(self.table.conn, "backtest", usable, self._measure)
        results = tuple(
            measured.get(check) or CheckBacktest(check, why_not=_why_not(check) or failures.messages["backtest", check])
            for check in checks
        )
        report(Progress(f"profiling {self.model.name}", 1, 2))
        latest = periods._replace(numbers=periods.numbers[-_PROFILED_PERIODS:])
        profiled = profile_periods(self.table, latest) if profiles else ()
        version = replace(self.version, newest={**self.version.newest, **self.table.newest_times(scan=False)})
        reconstructed = tuple(replace(profile, reconstructed=True) for profile in profiled)
        return BacktestResult(self.model.key, version, results, reconstructed)

    def measure_all(self, check: Check) -> list[Measurement]:
        """Every group and selected column of one check, in every period. `run` keeps only the extremes."""
        return self.runner.measure(*self._request(check))

    def _measure(self, checks: list[Check]) -> dict[Check, CheckBacktest]:
        requests = {check: self._request(check) for check in checks}
        measured = self.runner.run(requests.values())
        return {check: self._result(check, request, measured[request]) for check, request in requests.items()}

    def _request(self, check: Check) -> MetricRequest:
        assert check.rule
        metric = check.rule.metric
        column, step = metric.window[:2] if metric.window else (self.by, self.span.step)
        windows = last_windows(self.table, column, step, self.span.last, whole=bool(metric.window))
        cumulative = not metric.window and not self.model.judges_new_rows(check)
        return MetricRequest(metric, windows._replace(cumulative=cumulative))

    def _result(self, check: Check, request: MetricRequest, measurements: list[Measurement]) -> CheckBacktest:
        assert request.windows
        calendar, last = request.windows.column.calendar, request.windows.last
        unusable = {Verdict.SKIPPED, Verdict.ERROR}
        closed = (one for one in measurements if one.fixed_verdict not in unusable and not one.open_until)
        if not (kept := extremes_by_window(closed)):
            return CheckBacktest(check, why_not=measurements[-1].note or "its only window is still open")
        column, step = request.windows.column.name, calendar.unit * calendar.units
        periods = tuple((last - calendar.number(one.window)) // calendar.units for one in kept if one.window)
        return CheckBacktest(check, tuple(kept), column.lower(), step, periods, len(request.windows.numbers))


def _why_not(check: Check) -> str | None:
    if check.rule is None:
        return check.problem
    if check.level is Level.QUARANTINE:
        return "the rows that it sets aside are not in the table, so it cannot be reconstructed"
    pattern = PATTERNS[check.rule.metric.pattern]
    if isinstance(check, ImportedCheck) and pattern.custom_sql:
        return "its SQL reads whole tables, so it cannot be reconstructed"
    return None if pattern.reconstructible else f"{pattern.name} cannot be reconstructed from this table's rows"
