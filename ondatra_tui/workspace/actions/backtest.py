"""Reconstructs the past of a model's checks from its committed table."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from ondatra_tui.checks.check import Check
from ondatra_tui.checks.measurement import Group, Measurement
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.errors import RefusedError
from ondatra_tui.history.observations import record_backtest
from ondatra_tui.history.profiles import record_profiles
from ondatra_tui.measure.backtest import Backtester, BacktestRange, time_column
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.results import BacktestResult, Progress, Status, TableVersion
from ondatra_tui.sql.types import is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.workspace.events import Event, Waiting
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task

T = TypeVar("T")
Report = Callable[[Progress], None]
Member = tuple[Group, str | None]
"""A group, a selected column, or both."""
MemberSeries = dict[Member, list[Measurement]]

_MOST_PERIODS, _LEAST_PERIODS = 120, 14
_MOST_MEASUREMENTS = 100_000


def backtest(task: Task, model: Model, span: BacktestRange) -> BacktestResult:
    """Reconstruct the past of a model's checks, and record it in the history."""
    span.checked()

    def work(table: MeasuredTable, version: TableVersion, report: Report) -> BacktestResult:
        return Backtester(table, model, version, span).run(model.checks, report)

    result = on_committed_table(task, model, work)
    with task.workspace.history.writing() as db:
        record_backtest(db, result)
        record_profiles(db, model.key, result.version.fingerprint, result.profiles)
    return result


def time_columns(task: Task, model: Model) -> tuple[list[str], bool]:
    """Return the time columns that a backtest can use, and whether the first is the obvious choice."""
    with task.session(read_only=True) as session:
        state = session.contents.state(model.key)
    if state is None:
        raise RefusedError(f"{model.name} has no table yet")
    names = [name for name, type_ in state.version.columns if is_time(type_)]
    try:
        evident = time_column(model, state.version)
    except RefusedError:
        if not names:
            raise
        return names, False
    return [evident, *(name for name in names if name.lower() != evident.lower())], True


def on_committed_table(task: Task, model: Model, work: Callable[[MeasuredTable, TableVersion, Report], T]) -> T:
    """Bring the model up to date with the watcher's safeguards, and then run `work` on its table."""

    def pass_on(event: Event) -> None:
        if isinstance(event, Progress | Waiting):
            task.listener(event)

    updating = replace(task, listener=pass_on, options=RunOptions(protect_rows=True, volatile=frozenset()))
    outcome = Run(updating, task.project.upstream([model.key])).execute("backtest")[model.key]
    with task.session(read_only=True) as session:
        state = session.contents.state(model.key)
        version = state.version if state else None
        if model.kind.is_external or outcome.measured:  # another program's rows are there to be read, even if they fail
            version = outcome.version or (version if outcome.status is Status.BLOCKED else None)
        if version is None or outcome.rows is None or model.problem:
            raise RefusedError(f"{model.name} has no table to look at: {outcome.message_with_commands}")
        context = task.context(session)
        stage = [Progress(f"reading {model.name}", 0, 1)]

        def job(conn: Connection) -> T:
            context.make_macros(conn, *model.check_reads.values())
            return work(context.committed_table(model, version, conn), version, stage.append)

        def tick(part: float) -> None:
            # A step is several statements, each of which starts from zero. The bar must not run backwards.
            at = len(stage) - 1  # the job's thread may add a step meanwhile
            stage[at] = stage[at]._replace(part=max(part, stage[at].part))
            task.listener(stage[at])

        return run_cancellable(session, job, tick)


def by_member(measurements: Iterable[Measurement]) -> MemberSeries:
    series = defaultdict[Member, list[Measurement]](list)
    for measurement in measurements:
        if measurement.group or measurement.column:
            series[measurement.group, measurement.column].append(measurement)
    return dict(series)


def measure_members(task: Task, model: Model, check: Check) -> MemberSeries:
    """Backtest each group and selected column of a check. It runs no model."""
    with task.session(read_only=True) as session:
        if not (state := session.contents.state(model.key)):
            return {}
        context = task.context(session)

        def read(conn: Connection) -> MemberSeries:
            context.make_macros(conn, model.reads_of(check))
            table = context.committed_table(model, state.version, conn)
            return by_member(_measure(table, model, state.version, check))

        return task.query(session, read, f"reading {model.name}")


def _measure(table: MeasuredTable, model: Model, version: TableVersion, check: Check) -> list[Measurement]:
    assert check.rule
    metric = check.rule.metric

    def last(periods: int) -> list[Measurement]:
        span = BacktestRange(metric.window and metric.window.column, last=periods)
        return Backtester(table, model, version, span).measure_all(check)

    if PATTERNS[metric.pattern].reconstructible:
        with suppress(RefusedError):  # it has no evident time column
            return last(min(max(_MOST_MEASUREMENTS // len(last(1)), _LEAST_PERIODS), _MOST_PERIODS))
    return [] if metric.window else MetricRunner(table).measure(metric)
