"""Decides which profiles to compute for a table version."""

from collections.abc import Callable, Sequence

from ondatra_tui.checks.clock import MICROS, wall_micros
from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import CheckResult, ModelResult, Profile, TableVersion
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.measure.gauge import Gauge
from ondatra_tui.warehouse.measure.profiles import profile_periods, profile_table
from ondatra_tui.warehouse.measure.scope import Windows

_PERIODS = 60


def profile_committed(context: RunContext, outcome: ModelResult, conn: Callable[[], Connection]) -> tuple[Profile, ...]:
    model = context.project.models[outcome.model_key]
    assert outcome.version
    try:
        return profiles_of(gauge_for(context, model, outcome.version, conn()), outcome.version, outcome.checks)
    except InputError:
        return ()


def gauge_for(context: RunContext, model: Model, version: TableVersion, conn: Connection) -> Gauge:
    """For a model's committed table."""
    if model.kind is Kind.VIEW:
        context.session.pool.make_macros(conn, context.project.macros_for(model.reads))
    gauge = Gauge(conn, model.relation, model.table, Columns(version.columns), context.clock)
    gauge.size = version.rows
    return gauge


def profiles_of(gauge: Gauge, version: TableVersion, checks: Sequence[CheckResult]) -> tuple[Profile, ...]:
    """One of the whole table, and one of each window that the first windowed check judged. A profile is a courtesy:
    if it cannot be had there is none, and no verdict changes."""
    try:
        return (profile_table(gauge, version.rows), *_of_windows(gauge, version, checks))
    except InputError:
        return ()


def _of_windows(gauge: Gauge, version: TableVersion, checks: Sequence[CheckResult]) -> list[Profile]:
    for result in checks:
        window = result.check.rule and result.check.rule.metric.window
        if window and (origin := version.newest.get(window.column.lower())) is not None:
            step = window.seconds * MICROS
            ends = (wall_micros(measurement.end) for measurement in result.measurements[-_PERIODS:] if measurement.end)
            buckets = tuple((origin - end) // step for end in ends if end <= origin)
            return profile_periods(gauge, Windows(gauge.time(window.column), origin, step, buckets or (0,)))
    return []
