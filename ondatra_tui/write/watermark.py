"""A model's incremental column, whose highest stored value its query reads as incr_last_value."""

import re
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.types import is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.text import one_line, pluralize

T = TypeVar("T")
TYPE_MISMATCH = "Cannot compare values"
_FIRST_VALUE = "1970-01-01"
_NOT_ISO = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d\d|\d{4}[/.]\d\d?[/.]\d|\d{4}-(\d\d?-)?\d\b|\d{4}-\d\d-\d\d[ T](\d:|.*[ap]m$))"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d"
)
_ISO_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?"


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
    if not (name := model.cursor_column):
        return Watermark()
    column, table = identifier(name), model.relation
    ahead = ahead_of_clock(column, conn.columns(table)[name], clock)
    highest = f"(SELECT max({column}) AS {column} FROM {table})"
    text, is_ahead = conn.row(f"SELECT {column}::VARCHAR, {ahead} FROM {highest}")
    notes: tuple[Note, ...] = ()
    if is_ahead:
        rows = conn.count(f"{table} WHERE {ahead}")
        ignored = f"{pluralize(rows, 'stored row')} with {name} over a day ahead of the clock, up to {text}"
        notes = (Note(NoteKind.CURSOR, f"{CURSOR_VARIABLE} ignores {ignored}", rows),)
        highest = f"(SELECT max({column}) FROM {table} WHERE NOT {ahead})"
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


def check_text_cursor(conn: Connection, name: str, *relations: str) -> None:
    """Raises InputError if a cursor is text that does not sort as its values do."""
    values = " UNION ALL ".join(f"SELECT {identifier(name)}::VARCHAR AS v FROM {relation}" for relation in relations)
    date, number, smallest, lengths, prefixes, not_days = conn.row(
        f"SELECT min(v) FILTER (regexp_matches(v, {literal(_NOT_ISO)}, 'i')), "
        r"bool_and(regexp_full_match(v, '\D*\d+|-?\d+\.\d+')), min(v), count(DISTINCT len(v)), "
        r"count(DISTINCT regexp_extract(v, '^\D*')), "
        f"count_if(NOT regexp_full_match(v, {literal(_ISO_DIGITS)})) FROM ({values})"
    )
    unpadded = number and prefixes == 1 and not_days and (lengths > 1 or re.match(r"[1-9]|0$", smallest))
    if date or unpadded:
        what, cast = ("dates that are not ISO", "strptime") if date else ("numbers that are not padded", "::BIGINT")
        raise InputError(
            f"@incremental {name} is text with {what}, such as {one_line(literal(date or smallest), 60)}. "
            f"That sorts in the wrong order, so rows would be missed. Cast it in the query, as with {cast}"
        )
