"""Selects the rows behind a check's failures: a sample, or all of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import GROUP, WINDOW
from ondatra_tui.checks.check import Metric, Rule
from ondatra_tui.checks.measurement import Measurement, Row
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.compare import preview
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import untimed_part
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import exact_text, is_float
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize


class RepeatedKeys(NamedTuple):
    """How many keys repeat, and for each column in which their rows differ, in how many keys it does."""

    total: int
    differing: dict[str, int]

    @property
    def summary(self) -> str:
        keys = pluralize(self.total, "repeated key")
        if not self.differing:
            return f"{keys}, whose rows are identical" if self.total else "no key repeats"
        columns = (name if count == self.total else f"{name} ({count:,})" for name, count in self.differing.items())
        return f"{keys}, whose rows differ in {', '.join(columns)}"


class OffendingRows(NamedTuple):
    """A query of a check's offending rows, which is valid while its connection's transaction lasts."""

    query: str
    repeats: RepeatedKeys | None = None  # for a check on a key


def failing_rows(table: MeasuredTable, metric: Metric, measurement: Measurement) -> tuple[Row, ...]:
    """A few of the rows behind one of a metric's measurements."""
    analyzer = table.analyzer(table.metric_of(metric, measurement))
    if not analyzer or not analyzer.failing_rows_sql:
        return ()
    rows = table.rows_of(metric, measurement).rows(analyzer.window_expr)
    return preview.sample(table.conn, table.columns, f"{rows} {analyzer.failing_rows_sql}")


def failing_values(table: MeasuredTable, metric: Metric, measurement: Measurement) -> int:
    """How many distinct values the rows behind a measurement have in the metric's column."""
    analyzer, column = table.analyzer(metric), identifier(table.find(metric.columns[0]))
    assert analyzer
    rows = f"SELECT {column} FROM {table.rows_of(metric, measurement).rows()} {analyzer.failing_rows_sql}"
    return int(table.conn.value(f"SELECT count(DISTINCT {column}) FROM ({rows})"))


def select_offending(table: MeasuredTable, rule: Rule, failures: Sequence[Measurement]) -> OffendingRows:
    """The rows that offend in these measurements' windows and columns. Each repeated key has all its rows together."""
    metrics = table.expand(rule.metric)
    by_column = defaultdict[str | None, list[Measurement]](list)
    for failure in failures:
        by_column[failure.column if failure.column in metrics else next(iter(metrics))].append(failure)
    if not by_column:
        return OffendingRows(f"FROM {table.relation} WHERE false")
    parts = {column: _of_column(table, rule, metrics[column], failing) for column, failing in by_column.items()}
    if None not in parts:  # COLUMNS(…) lists a row once for each column in which it offends
        named = (f'(SELECT {literal(str(column))} AS "(column)", * FROM {rows})' for column, rows in parts.items())
        return OffendingRows(" UNION ALL ".join(named))
    analyzer = table.analyzer(rule.metric)
    if not (analyzer and analyzer.repeated_key):
        return OffendingRows(f"FROM {parts[None]}")
    groups = [identifier(table.find(name)) for name in rule.metric.by]
    order = ", ".join(f"{column} ASC NULLS LAST" for column in [*groups, *analyzer.repeated_key])
    repeats = _repeated_keys(table.conn, parts[None], analyzer.repeated_key, groups)
    return OffendingRows(f"FROM {parts[None]} ORDER BY {order}", repeats)


def _repeated_keys(conn: Connection, relation: str, key: Sequence[str], groups: Sequence[str]) -> RepeatedKeys:
    """Keys repeat within `groups`. One with a NULL in it repeats no other, but elsewhere NULL differs from a value."""
    others = {name: identifier(name) for name in conn.columns(relation) if identifier(name) not in key}
    differs = [f"min({column}) <> max({column}) OR count({column}) NOT IN (0, count(*))" for column in others.values()]
    complete = " AND ".join(f"{column} IS NOT NULL" for column in key)
    keys = (
        f"SELECT {', '.join(['true', *differs])} FROM {relation} WHERE {complete} GROUP BY {', '.join([*groups, *key])}"
    )
    count, *counts = conn.row(f"SELECT coalesce(count_if(COLUMNS(*)), 0) FROM ({keys} HAVING count(*) > 1)")
    by_frequency = sorted(zip(others, counts, strict=True), key=lambda column: -column[1])
    return RepeatedKeys(count, {name: keys for name, keys in by_frequency if keys})


def _of_column(table: MeasuredTable, rule: Rule, metric: Metric, failures: Sequence[Measurement]) -> str:
    """Stages the rows of one expanded metric. Groups need no filter, as one that passes has at most tolerated rows."""
    scopes = [table.scope_of(metric)]
    if metric.window and (spans := {failure.window for failure in failures if failure.window}):
        column = table.window_column(metric)
        scopes = [table.scope_of(metric, windows) for windows in column.windows(map(column.calendar.number, spans))]
    queries = (f"({_selection(table, rule, metric, scope)})" for scope in scopes)
    staged, count = table.conn.stage(" UNION ALL ".join(queries))
    counted = sum(failure.value for failure in failures if isinstance(failure.value, int))
    if metric.window and PATTERNS[metric.pattern].family is Family.ROW and count < counted:
        untimed = table.scope_of(untimed_part(table, metric))  # these were judged with the newest window
        table.conn.rows(f"INSERT INTO {staged} {_selection(table, rule, metric, untimed)}")
    return staged


def _selection(table: MeasuredTable, rule: Rule, metric: Metric, scope: RowScope) -> str:
    analyzer = table.analyzer(metric)
    columns = ", ".join(map(identifier, table.fields))
    if analyzer and (key := analyzer.repeated_key):
        complete = " AND ".join(f"{column} IS NOT NULL" for column in key)
        repeated = f"count(*) OVER (PARTITION BY {WINDOW}, {GROUP}, {', '.join(key)}) > 1"
        without_key = "true" if PATTERNS[metric.pattern].forbids_null_key else "false"
        return f"SELECT {columns} FROM {scope.sliced()} QUALIFY if({complete}, {repeated}, {without_key})"
    if not (analyzer and analyzer.failing_rows_sql):
        return f"SELECT {columns} FROM {scope.rows()} WHERE false"
    rows = f"SELECT {columns} FROM {scope.rows(analyzer.window_expr)} {analyzer.failing_rows_sql}"
    return f"FROM ({rows}) WHERE {_beyond_limit(table, rule, metric)}"


def _beyond_limit(table: MeasuredTable, rule: Rule, metric: Metric) -> str:
    """The condition for a row to break the limit of a min or max, whose analyzer only ranks the rows."""
    if not (own_side := PATTERNS[metric.pattern].row_limit):
        return "true"
    name = table.find(metric.columns[0])
    limits = [(f"{own_side}=" if op == "=" else op, limit) for op, limit, _ in rule.thresholds if not rule.expected]
    value = exact_text(identifier(name), table.fields[name])
    within = [
        f"{value} {op} {literal(limit) if isinstance(limit, str) else limit}"
        for op, limit in [pair for pair in limits if own_side in pair[0]] or limits
    ]
    finite = f"isfinite({identifier(name)})" if is_float(table.fields[name]) else "true"
    return f"NOT ({' AND '.join([*within, finite])})"
