"""Decides which profiles to compute for a table version."""

from collections.abc import Sequence

from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import InputError
from ondatra_tui.measure.profiles import profile_periods, profile_table
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import windows_numbered
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Profile, TableVersion
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection

_PERIODS = 60


def profile_committed(context: RunContext, outcome: ModelResult, conn: Connection) -> tuple[Profile, ...]:
    model = context.project.models[outcome.model_key]
    assert outcome.version
    try:
        return profiles_of(committed_table(context, model, outcome.version, conn), outcome.version, outcome.checks)
    except InputError:
        return ()


def committed_table(context: RunContext, model: Model, version: TableVersion, conn: Connection) -> MeasuredTable:
    if model.kind.is_view:
        context.make_macros(conn, model.reads)
    return MeasuredTable(conn, model.relation, model.table, Columns(version.columns), context.clock, version.rows)


def profiles_of(table: MeasuredTable, version: TableVersion, checks: Sequence[CheckResult]) -> tuple[Profile, ...]:
    """Profile the whole table, and each window of the first windowed check. An error changes no verdict."""
    try:
        return (profile_table(table, version.rows), *_of_windows(table, checks))
    except InputError:
        return ()


def _of_windows(table: MeasuredTable, checks: Sequence[CheckResult]) -> list[Profile]:
    """Open windows are left out, since a part of a day would look like drift."""
    for result in checks:
        window = result.check.rule and result.check.rule.metric.window
        spans = sorted({one.window for one in result.measurements if one.window and not one.open_until})
        if window and spans:
            column = table.window_column(window)
            sets = windows_numbered(column, map(column.calendar.number, spans[-_PERIODS:]))
            return [profile for windows in sets for profile in profile_periods(table, windows)]
    return []
