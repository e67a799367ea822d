"""Decides which profiles to compute for a table version."""

from collections.abc import Callable, Sequence

from ondatra_tui.checks.clock import MICROS, wall_micros
from ondatra_tui.engine.options import Context
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.results import CheckResult, Outcome, Profile, Version
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.gauge import Gauge
from ondatra_tui.warehouse.profiles import profile_periods, profile_table
from ondatra_tui.warehouse.scope import Grid

_PERIODS = 60


def profile_committed(context: Context, outcome: Outcome, cursor: Callable[[], Cursor]) -> tuple[Profile, ...]:
    model = context.project.models[outcome.key]
    assert outcome.version
    try:
        return profiles_of(gauge_for(context, model, outcome.version, cursor()), outcome.version, outcome.checks)
    except Invalid:
        return ()


def gauge_for(context: Context, model: Model, version: Version, cursor: Cursor) -> Gauge:
    """For a model's committed table."""
    if model.kind is Kind.VIEW:
        context.session.instance.make_macros(cursor, context.project.macros_for(model.reads))
    gauge = Gauge(cursor, model.relation, model.table, Columns(version.columns), context.clock)
    gauge.size = version.rows
    return gauge


def profiles_of(gauge: Gauge, version: Version, checks: Sequence[CheckResult]) -> tuple[Profile, ...]:
    """One of the whole table, and one of each window that the first windowed check judged. A profile is a courtesy:
    if it cannot be had there is none, and no verdict changes."""
    try:
        return (profile_table(gauge, version.rows), *_of_windows(gauge, version, checks))
    except Invalid:
        return ()


def _of_windows(gauge: Gauge, version: Version, checks: Sequence[CheckResult]) -> list[Profile]:
    for result in checks:
        window = result.check.rule and result.check.rule.measure.window
        if window and (origin := version.newest.get(window.column.lower())) is not None:
            step = window.seconds * MICROS
            ends = (wall_micros(reading.end) for reading in result.readings[-_PERIODS:] if reading.end)
            buckets = tuple((origin - end) // step for end in ends if end <= origin)
            return profile_periods(gauge, Grid(gauge.time(window.column), origin, step, buckets or (0,)))
    return []
