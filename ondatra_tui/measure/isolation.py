"""Keeps one check whose query throws from taking down the others, or the write.

An error in a row aborts DuckDB's transaction, and an uncommitted write would be lost with it. Inside TRY it does not,
so users' SQL is probed there first.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.errors import InputError
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.table import MeasuredTable, named_columns
from ondatra_tui.measure.windows import time_columns
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import TokenKind, tokenize
from ondatra_tui.sql.types import is_number
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed, RetryTransaction
from ondatra_tui.text import one_line

K = TypeVar("K")
T = TypeVar("T")


@dataclass
class KnownFailures:
    """The steps of one model's run that have thrown. DuckDB has no savepoints, so this outlives the transaction."""

    messages: dict[Hashable, str] = field(default_factory=dict)
    rereads: int = 0
    """The number of times that an input file changed while it was read."""

    def attempt(self, conn: Connection, name: Hashable, step: Callable[[], T]) -> T | None:
        """Gives None if the step throws, now or in an earlier try. Raises RetryTransaction if that aborted it."""
        if name in self.messages:
            return None
        try:
            return step()
        except InputError as error:
            self.messages[name] = str(error)
            if isinstance(error, QueryFailed) and conn.aborted:
                raise RetryTransaction from None
            return None

    def attempt_all(
        self, conn: Connection, name: str, items: Iterable[K], step: Callable[[list[K]], dict[K, T]]
    ) -> dict[K, T]:
        """Runs the step on all items at once, or else on each alone. One that throws fails as `(name, item)`."""
        items = [item for item in items if (name, item) not in self.messages]
        if (together := self.attempt(conn, name, partial(step, items))) is not None:
            return together
        alone = (self.attempt(conn, (name, item), partial(step, [item])) for item in items)
        return {item: value for values in alone for item, value in (values or {}).items()}


def verify_fit(table: MeasuredTable, metric: Metric) -> None:
    """Raises InputError if a metric does not fit the table's columns, or if a text that it reads as a time is none."""
    table.expand(metric)
    for name in map(table.find, time_columns(table, metric)):
        if table.uncommitted and table.fields[name] == "VARCHAR":
            _probe(table, table.scope, table.clock.micros(name, "VARCHAR"))


def probe_rows(table: MeasuredTable, metric: Metric, scope: RowScope) -> None:
    """Raises InputError if the metric's WHERE, its condition or an argument of its aggregates throws in the scope."""
    if metric.where:
        _probe(table, scope._replace(where=None), f"CASE WHEN ({metric.where}) THEN 1 END")
    pattern, analyzer = PATTERNS[metric.pattern], table.analyzer(metric)
    if pattern.custom_sql:
        _probe_arguments(table, scope, metric.arguments[0])
    elif pattern.name == "matches":  # DuckDB 1.5 throws on a bad regular expression even inside TRY
        with closing(table.conn.raw.cursor()) as cursor:
            Connection(cursor).rows(f"SELECT regexp_matches('', {metric.arguments[0]})")
    elif pattern.family is Family.ROW and analyzer and analyzer.failing_rows_sql and _may_cast(table, metric):
        _probe(table, scope, analyzer.failing_rows_sql.removeprefix("WHERE "))


def _may_cast(table: MeasuredTable, metric: Metric) -> bool:
    """Whether it compares its column with anything but literals of that column's type."""
    type_ = table.fields.get(metric.columns[0], "") if metric.columns else ""
    own = TokenKind.NUMBER if is_number(type_) else TokenKind.STRING if type_ == "VARCHAR" else None
    tokens = [token for argument in metric.arguments for token in tokenize(argument)]
    return any(token.kind is not own and token.text.strip("<>=!-") for token in tokens)


def _probe_arguments(table: MeasuredTable, scope: RowScope, expression: str) -> None:
    """Probes what is in the outermost brackets that hold no aggregate."""
    for argument in _bracketed(expression):
        refusal = _probe(table, scope, argument)
        if refusal and "aggregate" in refusal.lower():
            _probe_arguments(table, scope, argument)


def _bracketed(expression: str) -> Iterator[str]:
    depth = start = 0
    for token in tokenize(expression):
        if token.text == ")" and not (depth := depth - 1):
            yield expression[start : token.start]
        elif (token.text == "(" and (depth := depth + 1) == 1) or (depth == 1 and token.word in {"DISTINCT", "WHERE"}):
            start = token.end


def _probe(table: MeasuredTable, scope: RowScope, expression: str) -> str | None:
    """Raises InputError for a row in which it throws. Gives the reason if TRY refuses it, as it does a subquery."""
    names = named_columns(table.fields, expression) or list(table.fields)[:1]
    cells = ", ".join(f"{identifier(name)}::VARCHAR" for name in names)
    try:
        rows = table.conn.rows(f"SELECT {cells} FROM {scope.rows()} WHERE TRY(hash({expression})) IS NULL LIMIT 1")
    except QueryFailed as refusal:
        if table.conn.aborted:
            raise
        return str(refusal)
    for row in rows:
        raise InputError(_error_in(table, dict(zip(names, row, strict=True)), expression))
    return None


def _error_in(table: MeasuredTable, row: dict[str, str | None], expression: str) -> str:
    """DuckDB's own message, from a connection that has no transaction to lose. That lacks the macros of config/."""
    texts = {name: "NULL" if text is None else literal(text) for name, text in row.items()}
    cells = ", ".join(f"{text}::{table.fields[name]} AS {identifier(name)}" for name, text in texts.items())
    with closing(table.conn.raw.cursor()) as cursor:
        try:
            Connection(cursor).rows(f"SELECT hash({expression}) FROM (SELECT {cells}) AS {table.scope.alias}")
        except QueryFailed as error:
            if not str(error).startswith(("Catalog Error", "Binder Error")):
                return str(error)
    values = ", ".join(f"{name} = {one_line(text, 60)}" for name, text in texts.items())
    return f"its SQL throws an error in the row with {values}"
