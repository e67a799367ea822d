"""Stages an incremental model's result before it is written: checks its keys and finds what a rebuild would lose."""

from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import count, distinct
from ondatra_tui.checks.clock import Clock
from ondatra_tui.compare import preview
from ondatra_tui.compare.row_diff import difference, names, sort_key
from ondatra_tui.errors import InputError, NullKey
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns, is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.text import one_line, pluralize
from ondatra_tui.write.schema_evolution import Side, common_type
from ondatra_tui.write.watermark import TYPE_MISMATCH, ahead_of_clock, with_cursor_variable


class RepeatedKey(InputError):
    """Raised when several rows have the same unique key."""


class Staged(NamedTuple):
    """A relation whose columns and size are known."""

    relation: str
    columns: Columns
    rows: int
    repeats: int = 0
    """How many more rows the query gave, which were copies of these."""
    superseded: int = 0
    """How many more it gave that were older versions of these."""

    @classmethod
    def of(cls, conn: Connection, query: str, columns: Columns | None = None) -> "Staged":
        relation, rows = conn.stage(query)
        return cls(relation, columns or conn.columns(relation), rows)

    def side(self, column: str) -> Side:
        return Side(self.relation, self.columns[column])


def stage_result(transaction: Transaction, watermark: str | None = None, where: str = "") -> Staged:
    """Runs the model's query into a temporary table, from the watermark if one is given. `where` calls its rows a."""
    conn, model, store = transaction.conn, transaction.model, transaction.store
    query = f"FROM ({model.query}\n) AS a WHERE {where}" if where else model.query

    def stage(watermark: str | None) -> tuple[str, int]:
        return with_cursor_variable(conn, model, lambda: conn.stage(store.storable(conn, query)), watermark)

    try:
        relation, size = stage(watermark)
    except QueryFailed as error:
        # A CSV file with only a header has text columns, which do not compare with the stored maximum.
        if not (watermark and TYPE_MISMATCH in str(error)) or conn.aborted:
            raise
        relation, size = stage(None)
        if size:
            raise
    return Staged(relation, conn.columns(relation), size)


def with_valid_keys(conn: Connection, model: Model, result: Staged, clock: Clock) -> Staged:
    """The result with one of the identical rows that repeat a unique key, and for a merge only the newest version.

    Other bad keys are an error.
    """
    try:
        check_keys(conn, model, result, "the result")
    except RepeatedKey:
        newest = result
        if model.kind is Kind.MERGE and (cursor := model.cursor_column):
            order = (
                f"{ahead_of_clock(identifier(cursor), result.columns[cursor], clock)}::INT ASC, {names([cursor])} DESC"
            )
            newest = _first_by(conn, result, f"rank() OVER (PARTITION BY {names(model.keys)} ORDER BY {order})")
        copy = f"row_number() OVER (PARTITION BY {sort_key(result.columns)} ORDER BY _ondatra_place ASC)"
        unique = _first_by(conn, newest, copy)
        result = unique._replace(repeats=newest.rows - unique.rows, superseded=result.rows - newest.rows)
        check_keys(conn, model, result, "the result")
    return result


def _first_by(conn: Connection, rows: Staged, rank: str) -> Staged:
    """Stages the rows of rank 1, in their order."""
    numbered = f"SELECT *, row_number() OVER () AS _ondatra_place FROM {rows.relation}"
    query = f"SELECT * EXCLUDE (_ondatra_place) FROM ({numbered}) QUALIFY {rank} = 1 ORDER BY _ondatra_place ASC"
    return Staged.of(conn, query, rows.columns)


def check_keys(conn: Connection, model: Model, table: Staged, what: str) -> None:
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


class RebuildImpact(NamedTuple):
    """The rows that replacing a table with a result would lose and add."""

    rows_stored: int
    rows_lost: int
    rows_added: int
    cause: str = ""


def rebuild_impact(conn: Connection, stored: Staged, result: Staged) -> RebuildImpact:
    if not stored.rows:
        return RebuildImpact(0, 0, result.rows)
    compared = {}
    cause = ""
    for name, type_ in stored.columns.items():
        if name not in result.columns:
            cause = f"the result lacks the column {name}"
        elif common := common_type(conn, name, stored.side(name), result.side(name)):
            compared[name] = common
        else:
            cause = f"{name} would change from {type_} to {result.columns[name]}"
    if not compared:
        return RebuildImpact(stored.rows, stored.rows, result.rows, cause)
    diff = difference(conn, result.relation, stored.relation, compared)
    return RebuildImpact(stored.rows, stored.rows if cause else diff.right, diff.left, cause)


def lost_rows(conn: Connection, model: Model, stored: Staged, result: Staged) -> int:
    """Counts the keys that the result lacks, or without a key the rows that days, groups or cursor values lose."""
    identities = [model.keys] if model.unique_key else [model.keys, tuple(filter(None, [model.cursor_column]))]
    counted = [
        {name: common_type(conn, name, stored.side(name), result.side(name)) or "VARCHAR" for name in identity}
        for identity in identities
        if identity and all(name in stored.columns and name in result.columns for name in identity)
    ]
    time = None if model.unique_key else model.time_column(stored.columns)
    if time and is_time(stored.columns[time]) and is_time(result.columns.get(time, "")):
        counted.append({time: "DATE"})
    drops = (difference(conn, result.relation, stored.relation, columns, tolerance=None).right for columns in counted)
    return max(0, stored.rows - result.rows, *drops)


def has_rows(conn: Connection, relation: str, condition: str) -> bool:
    return bool(conn.value(f"SELECT EXISTS (FROM {relation} WHERE {condition})"))
