"""Rows that wait in temporary tables before they are written, and the rules for their keys."""

from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import count, distinct
from ondatra_tui.checks.clock import Clock
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import names, sort_key
from ondatra_tui.errors import InputError, NullKey
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import one_line, pluralize
from ondatra_tui.write.column_types import Side


class RepeatedKey(InputError):
    """Raised when several rows have the same unique key."""


class Staged(NamedTuple):
    """A relation whose columns and size are known."""

    relation: str
    columns: Columns
    rows: int

    @classmethod
    def of(cls, conn: Connection, query: str, columns: Columns | None = None) -> "Staged":
        relation, rows = conn.stage(query)
        return cls(relation, columns or conn.columns(relation), rows)

    def emptied(self) -> "Staged":
        return Staged(f"(FROM {self.relation} LIMIT 0)", self.columns, 0)

    def side(self, column: str) -> Side:
        return Side(self.relation, self.columns[column])

    def stamps(self, conn: Connection, model: Model) -> Columns:
        """The columns of a result that only say when the query ran, and so differ in every stored row."""
        times = [(name, type_) for name, type_ in self.columns.items() if is_time(type_)]
        if not (times and self.rows and model.reads.volatile):
            return Columns()
        tests = ", ".join(f"bool_and({identifier(name)} = now()::{type_})" for name, type_ in times)
        found = conn.row(f"SELECT {tests} FROM {self.relation}")
        return Columns(column for column, is_now in zip(times, found, strict=True) if is_now)


class Delta(NamedTuple):
    """The rows to insert and those to delete first, as temporary tables with the target's columns."""

    added: str
    added_rows: int
    removed: str | None = None
    removed_rows: int = 0


def ahead_of_clock(column: str, type_: str, clock: Clock, limit: int | None = None) -> str:
    """SQL for whether a cursor value is over a day ahead of the clock or after `limit`, and so a typo."""
    if type_ == "VARCHAR":
        column = f"TRY_CAST({column} AS TIMESTAMPTZ)"
    elif not is_time(type_):
        return "false"
    return f"coalesce({column} > make_timestamp({min(clock.future_cutoff, limit or clock.future_cutoff)}), false)"


def newest_versions(conn: Connection, model: Model, result: Staged, clock: Clock) -> Staged:
    """The result without the older versions of a key, which only a merge with a cursor can tell."""
    if not (model.kind is Kind.MERGE and (cursor := model.cursor_column)):
        return result
    order = f"{ahead_of_clock(identifier(cursor), result.columns[cursor], clock)}::INT ASC, {names([cursor])} DESC"
    return _first_by(conn, result, f"rank() OVER (PARTITION BY {names(model.keys)} ORDER BY {order})")


def without_copies(conn: Connection, rows: Staged) -> Staged:
    copy = f"row_number() OVER (PARTITION BY {sort_key(rows.columns)} ORDER BY _ondatra_place ASC)"
    return _first_by(conn, rows, copy)


def _first_by(conn: Connection, rows: Staged, rank: str) -> Staged:
    """Stages the rows of rank 1, in their order."""
    numbered = f"SELECT *, row_number() OVER () AS _ondatra_place FROM {rows.relation}"
    query = f"SELECT * EXCLUDE (_ondatra_place) FROM ({numbered}) QUALIFY {rank} = 1 ORDER BY _ondatra_place ASC"
    return Staged.of(conn, query, rows.columns)


def check_keys(conn: Connection, model: Model, table: Staged, what: str = "the result") -> None:
    """Raises InputError, showing the rows, for a NULL key or cursor or a repeated unique key."""
    key_name = f"@{model.kind.key_directive}"
    roles = dict.fromkeys(model.keys, key_name) | ({model.cursor_column: "@incremental"} if model.cursor_column else {})
    for name, role in roles.items():
        try:
            spelling = table.columns.resolve(name)
        except InputError as error:
            raise InputError(f"{role} in {what}: {error}") from None
        if name not in table.columns:
            raise InputError(f"{role} in {what}: there is no column {name}; did you mean {spelling}?")
    if not roles or not table.rows:
        return
    unique = model.unique_key
    filled = {name: count(identifier(name)) for name in roles}
    counts = [distinct(identifier(unique[0]), unique[0])] if len(unique) == 1 else []
    scope = RowScope(table.relation, "result")
    figures = aggregate_whole(conn, scope, [*filled.values(), *counts], table.columns, table.rows)
    for name, role in roles.items():
        if missing := figures[count()] - figures[filled[name]]:
            example = sample_line(conn, table.columns, f"{table.relation} WHERE {identifier(name)} IS NULL")
            raise NullKey(f"{role} {name} is NULL in {pluralize(missing, 'row')} of {what}: {example}", name)
    if unique and not any(figures[values] == figures[count()] for values in counts):
        keys = {name: table.columns[name] for name in unique}
        repeated = f"(SELECT {names(keys)} FROM {table.relation} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL ASC)"
        if example := sample_line(conn, keys, repeated):
            raise RepeatedKey(f"@unique_key is repeated in {what}, and has to be unique: {example}")


def sample_line(conn: Connection, columns: Mapping[str, str], source: str) -> str:
    """Formats a few rows on one line, for an error message."""
    sample = preview.sample(conn, columns, source)[:3]
    cells = (", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items()) for row in sample)
    return "; ".join(one_line(row, 120) for row in cells)
