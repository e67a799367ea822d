"""Finds the highest stored value of a model's incremental column, which its query reads as incr_last_value."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.types import is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.text import pluralize

T = TypeVar("T")
TYPE_MISMATCH = "Cannot compare values"
_FIRST_VALUE = "1970-01-01"


class Watermark(NamedTuple):
    """The highest stored cursor value that is not over a day ahead of the clock."""

    sql: str | None = None
    """An expression for the value. None if there is none, so that the initial value applies."""
    text: str | None = None
    notes: tuple[Note, ...] = ()


def ahead_of_clock(column: str, type_: str, clock: Clock) -> str:
    """SQL for whether a cursor value is over a day ahead of the clock, and so a typo or a placeholder."""
    if type_ == "VARCHAR":
        column = f"TRY_CAST({column} AS TIMESTAMPTZ)"
    elif not is_time(type_):
        return "false"
    return f"coalesce({column} > make_timestamp({clock.future_cutoff}), false)"


def read_watermark(conn: Connection, model: Model, clock: Clock) -> Watermark:
    if not model.cursor_column:
        return Watermark()
    column, type_ = identifier(model.cursor_column), conn.columns(model.relation)[model.cursor_column]
    highest = f"(SELECT max({column}) AS highest FROM {model.relation})"
    text, is_ahead = conn.row(f"SELECT highest::VARCHAR, {ahead_of_clock('highest', type_, clock)} FROM {highest}")
    notes: tuple[Note, ...] = ()
    if is_ahead:
        ahead = ahead_of_clock(column, type_, clock)
        rows = conn.value(f"SELECT count(*) FROM {model.relation} WHERE {ahead}")
        ignored = (
            f"{pluralize(rows, 'stored row')} with {model.cursor_column} over a day ahead of the clock, up to {text}"
        )
        notes = (Note(NoteKind.CURSOR, f"{CURSOR_VARIABLE} ignores {ignored}", rows),)
        highest = f"(SELECT max({column}) FROM {model.relation} WHERE NOT {ahead})"
        text = conn.value(f"SELECT {highest}::VARCHAR")
    return Watermark(None if text is None else highest, text, notes)


def may_read_watermark(model: Model) -> bool:
    return CURSOR_VARIABLE in model.query.lower() or bool(model.reads.macros)


def with_cursor_variable(conn: Connection, model: Model, run: Callable[[], T], watermark: str | None = None) -> T:
    """Runs the model's query with incr_last_value set to the SQL in `watermark`, or else to the initial value."""
    if not may_read_watermark(model):
        return run()
    assign = f"SET VARIABLE {CURSOR_VARIABLE} ="
    if watermark:
        conn.rows(f"{assign} {watermark}")
        return run()
    first, second = _spellings(model.initial_cursor or _FIRST_VALUE)
    conn.rows(f"{assign} {first}")
    try:
        return run()
    except QueryFailed as error:
        if model.initial_cursor is None and _FIRST_VALUE in str(error):
            raise QueryFailed(f"{error}\nThe cursor is no date; set -- @incremental_initial: 0", error.line) from None
        if not re.search(f"STRING_LITERAL|{TYPE_MISMATCH}", str(error)) or conn.aborted:
            raise
    conn.rows(f"{assign} {second}")
    return run()


def _spellings(initial: str) -> tuple[str, str]:
    """Text compares with a cursor of any type, but arithmetic has to know that it is a number or a date."""
    if re.fullmatch(r"-?[0-9]+([.][0-9]+)?", initial):
        return initial, literal(initial)
    return literal(initial), f"{literal(initial)}::{'TIMESTAMP' if ':' in initial else 'DATE'}"
