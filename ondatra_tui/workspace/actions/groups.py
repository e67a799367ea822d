"""Measures the past of each group and selected column of a check. The history keeps only the most extreme ones."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Group, Measurement
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import Backtester, BacktestRange
from ondatra_tui.measure.measurer import RuleMeasurer
from ondatra_tui.measure.values import MetricRequest
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import Progress, TableVersion
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.run import run_context
from ondatra_tui.workspace.workspace import Workspace

_MOST_PERIODS, _LEAST_PERIODS = 120, 14
_MOST_MEASUREMENTS = 100_000

Member = tuple[Group, str | None]
"""A group, a selected column, or both."""
MemberSeries = dict[Member, list[Measurement]]


def by_member(measurements: Iterable[Measurement]) -> MemberSeries:
    series = defaultdict[Member, list[Measurement]](list)
    for measurement in measurements:
        if measurement.group or measurement.column:
            series[measurement.group, measurement.column].append(measurement)
    return dict(series)


def measure_members(
    workspace: Workspace, project: Project, model: Model, check: Check, listener: Listener
) -> MemberSeries:
    """Read a check from the ledger, or backtest one without a window. It runs no model, and waits for none."""
    with workspace.session(project, listener, wait=0, read_only=True) as session:
        if not (state := session.contents.state(model.key)):
            return {}
        context = run_context(workspace, project, RunOptions(), session)

        def read(conn: Connection) -> MemberSeries:
            context.make_macros(conn, model.reads_of(check))
            table = context.committed_table(model, state.version, conn)
            measurer = RuleMeasurer(table, context.metrics_of(model), ledger=session.contents.ledger(model.key, conn))
            return by_member(_measure(measurer, model, state.version, check))

        return run_cancellable(session, read, lambda part: listener(Progress(f"reading {model.name}", 0, 1, part)))


def _measure(measurer: RuleMeasurer, model: Model, version: TableVersion, check: Check) -> list[Measurement]:
    assert check.rule
    metric = check.rule.metric

    def last(periods: int) -> list[Measurement]:
        span = BacktestRange(metric.window and metric.window.column, last=periods)
        recorded = measurer.windows.recorded(metric, periods)
        return recorded or Backtester(measurer.table, model, version, span).measure_all(check)

    if PATTERNS[metric.pattern].reconstructible:
        with suppress(RefusedError):  # it has no evident time column
            return last(min(max(_MOST_MEASUREMENTS // len(last(1)), _LEAST_PERIODS), _MOST_PERIODS))
    request = MetricRequest(metric, None)
    return [] if metric.window else measurer.runner.run([request])[request]
