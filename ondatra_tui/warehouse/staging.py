"""An accumulating model's result before it is written: its cursor variable, its keys, and what a rebuild would lose."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.recipe import count, distinct
from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind, Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.types import Columns
from ondatra_tui.text import counted, one_line
from ondatra_tui.warehouse import rows
from ondatra_tui.warehouse.cursor import Cursor, QueryFailed
from ondatra_tui.warehouse.difference import difference, names
from ondatra_tui.warehouse.scope import Scope
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.whole import aggregate_whole
from ondatra_tui.warehouse.widening import Side, common_type

T = TypeVar("T")
_FIRST_VALUE = "1970-01-01"
_MISMATCH = "Cannot compare values"


class Staged(NamedTuple):
    relation: str
    columns: Columns
    rows: int

    def side(self, column: str) -> Side:
        return Side(self.relation, self.columns[column])


def with_cursor_variable(cursor: Cursor, model: Model, run: Callable[[], T], *, resume: bool) -> T:
    """Runs the model's query with incr_last_value set: to the stored maximum if it resumes, else to the initial."""
    if CURSOR_VARIABLE not in model.query.lower() and not model.reads.macros:
        return run()
    assign = f"SET VARIABLE {CURSOR_VARIABLE} ="
    if resume and model.cursor:
        cursor.rows(f"{assign} (SELECT max({identifier(model.cursor)}) FROM {model.relation})")
        return run()
    initial = model.initial or _FIRST_VALUE
    first, second = _spellings(initial)
    cursor.rows(f"{assign} {first}")
    try:
        return run()
    except QueryFailed as error:
        if model.initial is None and _FIRST_VALUE in str(error):
            raise QueryFailed(f"{error}\nThe cursor is no date; set -- @incremental_initial: 0", error.line) from None
        if not re.search(f"STRING_LITERAL|{_MISMATCH}", str(error)) or cursor.aborted:
            raise
    cursor.rows(f"{assign} {second}")
    return run()


def _spellings(initial: str) -> tuple[str, str]:
    """Text compares with a cursor of any type, but arithmetic has to know that it is a number or a date."""
    if re.fullmatch(r"-?[0-9]+([.][0-9]+)?", initial):
        return initial, literal(initial)
    return literal(initial), f"{literal(initial)}::{'TIMESTAMP' if ':' in initial else 'DATE'}"


def stage_result(transaction: Transaction, *, resume: bool) -> Staged:
    cursor, model = transaction.cursor, transaction.model

    def stage(resume: bool) -> tuple[str, int]:
        return with_cursor_variable(
            cursor, model, lambda: cursor.stage(transaction.storable(model.query)), resume=resume
        )

    try:
        relation, size = stage(resume)
    except QueryFailed as error:
        # A CSV file with only a header has text columns, which do not compare with the stored maximum.
        if not (resume and model.cursor and _MISMATCH in str(error)) or cursor.aborted:
            raise
        relation, size = stage(resume=False)
        if size:
            raise
    staged = Staged(relation, cursor.columns(relation), size)
    check_keys(cursor, model, staged, "the result")
    return staged


def check_keys(cursor: Cursor, model: Model, table: Staged, what: str) -> None:
    """Raises Invalid, showing the rows, for a NULL key or cursor or a repeated unique key."""
    key_name = "@group_key" if model.kind is Kind.PARTITION else "@unique_key"
    roles = dict.fromkeys(model.keys, key_name) | ({model.cursor: "@incremental"} if model.cursor else {})
    for name, role in roles.items():
        try:
            table.columns.spelling(name)
        except Invalid as error:
            raise Invalid(f"{role} in {what}: {error}") from None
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
    if unique and not any(figures[each] == figures[count()] for each in kinds):
        keys = {name: table.columns[name] for name in unique}
        repeated = f"(SELECT {names(keys)} FROM {table.relation} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL)"
        if example := shown(cursor, keys, repeated):
            raise Invalid(f"@unique_key is repeated in {what}, and has to be unique: {example}")


def shown(cursor: Cursor, columns: Columns | dict[str, str], source: str) -> str:
    """A few rows on one line."""
    found = rows.sample(cursor, columns, source)[:3]
    cells = (", ".join(f"{name}={'NULL' if value is None else value}" for name, value in row.items()) for row in found)
    return "; ".join(one_line(row, 120) for row in cells)


class Stakes(NamedTuple):
    """What replacing a table with a result would do."""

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
    found = difference(cursor, result.relation, stored.relation, compared)
    return Stakes(stored.rows if cause else found.right, found.left, cause, found.whole_rows(result.relation, 1))
