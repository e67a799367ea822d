"""Finds every row that offends a check, in the tables of a trial."""

from typing import NamedTuple

from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.engine.trial import Trial
from ondatra_tui.errors import InputError, RefusedError
from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import is_float
from ondatra_tui.warehouse.compare.golden.check import missing_and_extra_rows
from ondatra_tui.warehouse.compare.repeats import RepeatedKeys, repeated_keys, rows_with_keys
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.measure.runner import MetricRunner
from ondatra_tui.warehouse.measure.table import MeasuredTable
from ondatra_tui.warehouse.quarantine.table import QuarantineTable


class OffendingRows(NamedTuple):
    """A query of a check's offending rows, which is valid while the trial lasts."""

    query: str
    repeats: RepeatedKeys | None = None  # for a check on a key


def offending_rows(trial: Trial, model: Model, check: Check, conn: Connection) -> OffendingRows:
    """The rows among those that the check judged. The rows of a repeated key are all there, side by side."""
    result = _judged_result(trial, model, check)
    if check.level is Level.QUARANTINE:
        return OffendingRows(QuarantineTable(conn, model).rows_of(check))
    assert check.rule
    for reads in (model.reads, model.reads_of(check)):
        trial.context.session.pool.make_macros(conn, trial.context.project.macros_for(reads))
    metric = check.rule.metric
    table = MeasuredTable(conn, model.relation, model.table, conn.columns(model.relation), trial.context.clock)
    scope = table.scope._replace(where=metric.where)
    if check.rule.golden:
        path = next(tokenize(metric.arguments[0])).value
        return OffendingRows(missing_and_extra_rows(conn, path, scope.rows(), table.columns))
    analyzer, columns = MetricRunner(table).analyzer(metric), ", ".join(map(identifier, table.columns))
    selection = (analyzer and analyzer.failing_rows_sql) or "WHERE false"
    rows = scope.rows(analyzer and analyzer.window_expr)
    staged, count = conn.stage(f"FROM (SELECT {columns} FROM {rows} {selection}) WHERE {_beyond(check.rule, table)}")
    if not count and result.verdict is Verdict.FAIL and not PATTERNS[metric.pattern].counts_rows:
        raise RefusedError(f"{model.location(check.line)}: no single row offends this check: {result.message}")
    if not (analyzer and analyzer.repeated_key):
        return OffendingRows(f"FROM {staged}")
    together = rows_with_keys(conn, f"SELECT {columns} FROM {scope.rows()}", staged, analyzer.repeated_key)
    return OffendingRows(f"FROM {together}", repeated_keys(conn, together, analyzer.repeated_key))


def _judged_result(trial: Trial, model: Model, check: Check) -> CheckResult:
    """The check's result. Raises if the model or the check did not get as far as a verdict."""
    outcome = trial.results[model.key]
    result = next(result for result in outcome.checks if result.check == check)
    if result.verdict is Verdict.ERROR:
        raise InputError(f"{model.location(check.line)}: {result.message}")
    if not trial.built(model.key):
        raise RefusedError(f"{model.name} has no rows to judge: {outcome.message_with_commands}")
    return result


def _beyond(rule: Rule, table: MeasuredTable) -> str:
    """The condition for a row to break the limit of a min or max, whose analyzer only ranks the rows."""
    if not (own_side := {"min": ">", "max": "<"}.get(rule.metric.pattern)):
        return "true"
    name = table.columns.resolve(rule.metric.columns[0])
    limits = [(f"{own_side}=" if op == "=" else op, limit) for op, limit, _ in rule.thresholds]
    kept = [
        f"{identifier(name)} {op} {literal(limit) if isinstance(limit, str) else limit}"
        for op, limit in [pair for pair in limits if own_side in pair[0]] or limits
    ]
    finite = [f"isfinite({identifier(name)})"] if is_float(table.columns[name]) else []
    return f"NOT ({' AND '.join([*kept, *finite])})"
