"""Reads every row that offends a check, those of a rejected write too."""

from typing import TypeVar

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.compare.golden.check import missing_and_extra_rows
from ondatra_tui.compare.repeats import RepeatedKeys
from ondatra_tui.engine.options import RunOptions
from ondatra_tui.engine.trial import Trial
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.measure.offending import OffendingRows, select_offending
from ondatra_tui.measure.runner import MetricRunner
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.project.project import Project
from ondatra_tui.store.connection import Connection
from ondatra_tui.workspace.actions.sql import Reader
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.trial import open_trial
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace
from ondatra_tui.write.quarantine.table import QuarantineTable

T = TypeVar("T")


def read_offending_rows(
    workspace: Workspace,
    project: Project,
    model: Model,
    check: Check,
    read: Reader[T],
    listener: Listener,
    options: RunOptions,
    wait: float = WAIT_SECONDS,
) -> tuple[T, RepeatedKeys | None]:
    """Return what `read` makes of the rows, and how the rows of repeated keys differ if the check is on a key."""
    keys = {model.key, *(project.models.keys() & model.reads_of(check).tables)}
    with open_trial(workspace, project, keys, listener, options, wait) as trial:

        def job(conn: Connection) -> tuple[T, RepeatedKeys | None]:
            rows = _offending_rows(trial, trial.context.project.models[model.key], check, conn)
            return read(conn, rows.query), rows.repeats

        return trial.run(job, "finding the offending rows")


def _offending_rows(trial: Trial, model: Model, check: Check, conn: Connection) -> OffendingRows:
    """The offending rows among those that the check judged. Raises if it did not get as far as a verdict."""
    if check.level is Level.QUARANTINE and check.rule:
        quarantine = QuarantineTable(conn, model)
        if quarantine.read() or trial.built(model.key):  # its rows are stored, so a broken or held model has them too
            return OffendingRows(quarantine.rows_of(check))
    outcome, place = trial.results[model.key], model.place_of(check)
    result = next(result for result in outcome.checks if result.check == check)
    table = trial.judged.get(model.key, {}).get(check)
    if result.verdict is Verdict.ERROR or not check.rule:
        raise InputError(f"{place}: {result.message}")
    if not (table or trial.built(model.key)):
        raise RefusedError(f"{model.name} has no rows to judge: {outcome.message_with_commands}")
    context, rule = trial.context, check.rule
    context.make_macros(conn, model.reads, model.reads_of(check))
    if isinstance(check, ImportedCheck) and check.rows_query:
        return OffendingRows(check.rows_query)
    table = table or MeasuredTable(conn, model.relation, model.table, conn.columns(model.relation), context.clock)
    if rule.golden and result.reported:
        rows = MetricRunner(table).rows_of(rule.metric, result.reported).rows()
        return OffendingRows(missing_and_extra_rows(conn, rule.golden, rows, table.columns))
    counts_rows = PATTERNS[rule.metric.pattern].counts_rows
    tolerated = [measurement for measurement in result.measurements if counts_rows and measurement.value]
    offending = select_offending(table, rule, result.failures or tolerated)
    if result.verdict is Verdict.FAIL and not counts_rows and not conn.value(f"SELECT EXISTS ({offending.query})"):
        raise RefusedError(f"{place}: no single row offends this check: {result.message}")
    return offending
