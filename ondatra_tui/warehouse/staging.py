"""Stages an incremental model's result before it is written: checks its keys and finds what a rebuild would lose."""

from typing import NamedTuple

from ondatra_tui.checks.recipe import count, distinct
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns
from ondatra_tui.text import counted, one_line
from ondatra_tui.warehouse import rows
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed
from ondatra_tui.warehouse.difference import difference, names, sort_key
from ondatra_tui.warehouse.scope import Scope
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.watermark import TYPE_MISMATCH, with_cursor_variable
from ondatra_tui.warehouse.whole import aggregate_whole
from ondatra_tui.warehouse.widening import Side, common_type


class RepeatedKey(Invalid):
    """Raised when several rows have the same unique key."""


class Staged(NamedTuple):
    """A relation whose columns and size are known."""

    relation: str
    columns: Columns
    rows: int
    repeats: int = 0
    """How many more rows the query gave, which were copies of these."""

    def side(self, column: str) -> Side:
        return Side(self.relation, self.columns[column])


def stage_result(transaction: Transaction, watermark: str | None = None) -> Staged:
    """Runs the model's query into a temporary table, from the watermark if one is given."""
    cursor, model = transaction.cursor, transaction.model

    def stage(watermark: str | None) -> tuple[str, int]:
        return with_cursor_variable(cursor, model, lambda: cursor.stage(transaction.storable(model.query)), watermark)

    try:
        relation, size = stage(watermark)
    except QueryFailed as error:
        # A CSV file with only a header has text columns, which do not compare with the stored maximum.
        if not (watermark and TYPE_MISMATCH in str(error)) or cursor.aborted:
            raise
        relation, size = stage(None)
        if size:
            raise
    return with_valid_keys(cursor, model, Staged(relation, cursor.columns(relation), size))


def with_valid_keys(cursor: Cursor, model: Model, result: Staged) -> Staged:
    """The result, with one copy of the identical rows that repeat a unique key. Other bad keys raise Invalid."""
    try:
        check_keys(cursor, model, result, "the result")
    except RepeatedKey:
        relation, size = cursor.stage(
            f"SELECT * EXCLUDE (_ondatra_place) FROM (SELECT *, row_number() OVER () AS _ondatra_place "
            f"FROM {result.relation}) QUALIFY _ondatra_place = min(_ondatra_place) "
            f"OVER (PARTITION BY {sort_key(result.columns)}) ORDER BY _ondatra_place ASC"
        )
        result = Staged(relation, result.columns, size, result.rows - size)
        check_keys(cursor, model, result, "the result")
    return result


def check_keys(cursor: Cursor, model: Model, table: Staged, what: str) -> None:
    """Raises Invalid, showing the rows, for a NULL key or cursor or a repeated unique key."""
    key_name = "@group_key" if model.kind is Kind.PARTITION else "@unique_key"
    roles = dict.fromkeys(model.keys, key_name) | ({model.cursor: "@incremental"} if model.cursor else {})
    for name, role in roles.items():
        try:
            spelling = table.columns.spelling(name)
        except Invalid as error:
            raise Invalid(f"{role} in {what}: {error}") from None
        if name not in table.columns:
            raise Invalid(f"{role} in {what}: there is no column {name}; did you mean {spelling}?")
    if not roles or not table.rows:
        return
    unique = () if model.kind is Kind.PARTITION else model.keys
    filled = {name: count(identifier(name)) for name in roles}
    kinds = [distinct(identifier(unique[0]), unique[0])] if len(unique) == 1 else []
    scope = Scope(table.relation, "result")
    figures = aggregate_whole(cursor, scope, [*filled.values(), *kinds], table.columns, table.rows)
    for name, role in roles.items():
        if missing := figures[count()] - figures[filled[name]]:
            example = shown(cursor, table.columns, f"{table.relation} WHERE {identifier(name)} IS NULL")
            raise Invalid(f"{role} {name} is NULL in {counted(missing, 'row')} of {what}: {example}")
    if unique and not any(figures[kind] == figures[count()] for kind in kinds):
        keys = {name: table.columns[name] for name in unique}
        repeated = f"(SELECT {names(keys)} FROM {table.relation} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL ASC)"
        if example := shown(cursor, keys, repeated):
            raise RepeatedKey(f"@unique_key is repeated in {what}, and has to be unique: {example}")


def shown(cursor: Cursor, columns: Columns | dict[str, str], source: str) -> str:
    """A few rows on one line."""
    sample = rows.sample(cursor, columns, source)[:3]
    cells = (", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items()) for row in sample)
    return "; ".join(one_line(row, 120) for row in cells)


class Stakes(NamedTuple):
    """The rows that replacing a table with a result would lose and add."""

    lost: int
    waiting: int
    cause: str = ""
    waiting_rows: str | None = None
    """A query for the result's rows that the table lacks."""


def stakes(cursor: Cursor, stored: Staged, result: Staged) -> Stakes:
    if not stored.rows:
        return Stakes(0, result.rows, waiting_rows=f"FROM {result.relation}")
    compared = {}
    cause = ""
    for name, type_ in stored.columns.items():
        if name not in result.columns:
            cause = f"the result lacks the column {name}"
        elif common := common_type(cursor, name, stored.side(name), result.side(name)):
            compared[name] = common
        else:
            cause = f"{name} would change from {type_} to {result.columns[name]}"
    if not compared:
        return Stakes(stored.rows, result.rows, cause)
    diff = difference(cursor, result.relation, stored.relation, compared)
    return Stakes(stored.rows if cause else diff.right, diff.left, cause, diff.whole_rows(result.relation, 1))
