"""Spares work on a large view or external table: its size is guessed, and its unread text is not hashed."""

import re
from collections.abc import Collection

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.whole import LARGE
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import wide_columns

MIN_ROWS = 1_000_000
"""A smaller table is hashed whole in about a tenth of a second."""


def estimated_size(conn: Connection, view: str) -> int:
    """The rows of a large view that only selects and filters. It is 0 for any other, where guesses are wild."""
    plan = _plan(conn, f"FROM {view}")
    guess = sum(map(int, re.findall(r'"Estimated Cardinality": "(\d+)"', plan)[-1:]))
    return guess if guess > LARGE and not re.search(r'"name": "\w*(JOIN|GROUP_BY|AGGREGATE|PRODUCT)', plan) else 0


def unread_columns(table: MeasuredTable, metrics: Collection[Metric]) -> list[str]:
    """The costly columns that a fingerprint may leave out, if it only has to tell new data for these metrics."""
    if table.size < MIN_ROWS:
        return []
    read = {name for metric in metrics if not _only_counts(metric) for name in table.read_by(metric)}
    names = [name for name in wide_columns(table.columns) if name not in read]
    return names if are_stored(table, names) else []  # an expression has to be evaluated, since it may throw


def is_costly_to_hash(conn: Connection, table: str) -> bool:
    return conn.value(f"SELECT count(*) FROM {table}") >= MIN_ROWS and bool(wide_columns(conn.columns(table)))


def are_stored(table: MeasuredTable, names: Collection[str]) -> bool:
    """Whether there are such columns, and they come straight from a table or a file."""
    query = f"SELECT {', '.join(map(identifier, names))} FROM {table.relation}"
    return bool(names) and _plan(table.conn, query).count('"children":') == 1


def _only_counts(metric: Metric) -> bool:
    """Whether it counts NULLs or repeated keys in the whole table, which every run does afresh."""
    counts = metric.pattern == "not_null" or PATTERNS[metric.pattern].implies_unique
    return counts and not (metric.window or metric.by or metric.where)


def _plan(conn: Connection, query: str) -> str:
    return str(conn.row(f"EXPLAIN (FORMAT json) {query}")[1])
