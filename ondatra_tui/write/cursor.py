"""A model's incremental column: the value that its query reads as incr_last_value, and the changes that this hides.

A load records in its own state the times that it changed, for each model downstream that filters on its cursor. That
model records in its state which of them it has seen, so a kill between the two loses nothing.
"""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple, TypeVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Model
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.aliases import Aliases
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.references import CURSOR_VARIABLE
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns, fold, is_number, is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed
from ondatra_tui.store.session import Transaction
from ondatra_tui.store.state.model_state import ChangedTimes
from ondatra_tui.text import one_line, pluralize
from ondatra_tui.write.plan import Days, Follower
from ondatra_tui.write.staging import Delta, Staged, ahead_of_clock

T = TypeVar("T")
_TYPE_MISMATCH = "Cannot compare values"
_FIRST_VALUE = "1970-01-01"
_FIRST_TEXT = literal(f" {_FIRST_VALUE}")  # it sorts before other text, and is still a date to a cast
_NOT_ISO = (
    r"^(\d\d?[-/.]\d\d?[-/.]\d\d|\d{4}[/.]\d\d?[/.]\d|\d{4}-(\d\d?-)?\d\b|\d{4}-\d\d-\d\d[ T](\d:|.*[ap]m$))"
    r"|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]+\d"
)
_TABLE_NAME = re.compile(r'(\b[^\W\d]\w*|"[^"]+")\.')  # before a column
_ISO_DIGITS = r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?"


class Watermark(NamedTuple):
    """The highest stored cursor value that was not over a day ahead of the clock when it was loaded."""

    sql: str | None = None
    """An expression for the value. None if there is none, so that the initial value applies."""
    text: str | None = None
    notes: tuple[Note, ...] = ()


def read_watermark(conn: Connection, model: Model, clock: Clock, limit: int | None) -> Watermark:
    if not (name := model.cursor_column):
        return Watermark()
    column, table = identifier(name), model.relation
    ahead = ahead_of_clock(column, conn.columns(table)[name], clock, limit)
    highest = f"(SELECT max({column}) AS {column} FROM {table})"
    text, is_ahead = conn.row(f"SELECT {column}::VARCHAR, {ahead} FROM {highest}")
    notes: tuple[Note, ...] = ()
    if is_ahead:
        rows = conn.count(f"{table} WHERE {ahead}")
        ignored = f"{pluralize(rows, 'stored row')} with {name} over a day ahead of the clock when loaded, up to {text}"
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
        if not re.search(f"STRING_LITERAL|{_TYPE_MISMATCH}", str(error)) or conn.aborted:
            raise
    conn.rows(f"{assign} {second}")
    return run()


def stage_result(transaction: Transaction, watermark: str | None = None, where: str = "") -> Staged:
    """Runs the model's query into a temporary table, from the watermark if one is given. `where` calls its rows a."""
    conn, model, store = transaction.conn, transaction.model, transaction.session.store
    query = f"FROM ({model.query}\n) AS a WHERE {where}" if where else model.query

    def stage(watermark: str | None) -> Staged:
        return with_cursor_variable(conn, model, lambda: Staged.of(conn, store.storable(conn, query)), watermark)

    try:
        result = stage(watermark)
        return stage(_FIRST_TEXT) if not watermark and may_lack_text(conn, model, result) else result
    except QueryFailed as error:
        # A CSV file with only a header has text columns, which do not compare with the stored maximum.
        if watermark and _TYPE_MISMATCH in str(error) and not conn.aborted:
            with suppress(QueryFailed):
                if not (result := stage(_FIRST_TEXT)).rows:
                    return result
        raise


def may_lack_text(conn: Connection, model: Model, result: Staged) -> bool:
    """Whether the default initial value may have hidden rows of a text cursor, as `0042` and `04 Mar` sort lower."""
    name = model.cursor_column or ""
    is_text = result.columns.get(name) == "VARCHAR" and may_read_watermark(model) and model.initial_cursor is None
    return is_text and not conn.exists(result.relation, f"{identifier(name)} LIKE '____-__%'")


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


def changed_times(
    conn: Connection, model: Model, delta: Delta | None, followers: Iterable[Follower]
) -> dict[str, ChangedTimes]:
    """For each follower, the times that this write changes together with those that it has not seen yet.

    A row counts at its own time, and at each value that the follower's cursor expressions give for it.
    """
    changed = {follower.model.key: follower.unseen for follower in followers if follower.unseen}
    if not (followers and delta and (delta.added_rows or delta.removed_rows)):
        return changed
    columns = conn.columns(delta.added)
    for follower, queries, cursor_type, unseen, _ in (one for one in followers if not one.is_restated):
        cursor = follower.cursor_column if (follower.cursor_column or "") in columns else None
        name = None if is_number(cursor_type) else cursor or _time_for(follower, model, columns)
        type_, is_cursor = columns[name] if name else cursor_type, name in {cursor, None}
        aliases, roots = Aliases(queries), [identifier(follower.cursor_column or ""), CURSOR_VARIABLE]
        expressions = [*chain(*map(aliases.spelled_out, roots)), *([identifier(name)] if name else [])]
        cells = list(_computable(conn, expressions, type_, delta.added))
        if not cells or (is_number(cursor_type) and unseen and not unseen.same_column):
            if is_number(cursor_type):  # any of its rows may be affected
                changed[follower.key] = ChangedTimes("-inf", "inf", "DOUBLE", False, time.time_ns())
            continue
        cell = f"unnest([{', '.join(cells)}])"
        values = [f"SELECT {cell} AS v FROM {delta.added}"]
        if delta.removed_rows and follower.keys != model.keys:  # with the same key, a new version replaces the old one
            values.append(f"SELECT {cell} FROM {delta.removed}")
        values += [f"SELECT TRY_CAST({literal(end)} AS {type_})" for end in (unseen[:2] if unseen else ())]
        first, last = conn.row(f"SELECT min(v)::VARCHAR, max(v)::VARCHAR FROM ({' UNION ALL '.join(values)})")
        if first is not None:
            changed[follower.key] = ChangedTimes(first, last, type_, is_cursor, time.time_ns())
    return changed


def _computable(conn: Connection, expressions: Iterable[str], type_: str, rows: str) -> Iterator[str]:
    """SQL for those of the expressions that DuckDB can compute from one of these rows alone."""
    for expression in {form for text in expressions for form in (text, _TABLE_NAME.sub("", text))}:
        value = f"TRY(({expression})::{type_})"
        with suppress(QueryFailed):
            conn.columns(f"(SELECT {value} FROM {rows})")
            yield value


def _time_for(follower: Model, model: Model, columns: Columns) -> str | None:
    """A model's time column. If it has several to choose from, the only one that the follower's query names."""
    words = {fold(token.value) for token in tokenize(follower.query)}
    named = Columns(column for column in columns.items() if fold(column[0]) in words)
    return model.time_column(columns) or model.time_column(named)


class LateChange:
    """The changes upstream, as values of one model's cursor. `first` and `last` are SQL for their ends."""

    def __init__(self, conn: Connection, model: Model, columns: Columns, changes: Collection[ChangedTimes]) -> None:
        self.conn = conn
        self.model = model
        self.cursor, self.type = identifier(model.cursor_column or ""), columns[model.cursor_column or ""]
        self.first = f"least({', '.join(self._as_cursor(change.first, change) for change in changes)})"
        self.last = f"greatest({', '.join(self._as_cursor(change.last, change) for change in changes)})"

    def _as_cursor(self, text: str, change: ChangedTimes) -> str:
        """A time in another column counts for the day or hour that it lies in, if the cursor has only whole ones."""
        value = f"{literal(text)}::{change.type}"
        if change.same_column or self.type == "DATE":
            return f"TRY_CAST({value} AS {self.type})"
        if self.type == "VARCHAR":
            return f"left({value}::VARCHAR, (SELECT max(len({self.cursor})) FROM {self.model.relation}))"
        if not (is_time(self.type) and is_time(change.type)):
            return "'-inf'::DOUBLE" if is_number(self.type) else f"NULL::{self.type}"
        return self._truncated(f"{value}::{self.type}", ("day", "hour"))

    def _truncated(self, time: str, units: Iterable[str], *results: str, evidence: str = "true") -> str:
        """SQL for a time, cut to the first of these units of which the cursor has only whole ones, if there is one."""
        cursor = f"TRY_CAST({self.cursor} AS {self.type})"
        values = " UNION ALL ".join(f"SELECT {cursor} AS v FROM {rows}" for rows in (self.model.relation, *results))
        whole = (f"WHEN {evidence} AND bool_and(v = date_trunc('{unit}', v)) THEN '{unit}'" for unit in units)
        unit = self.conn.value(f"SELECT CASE {' '.join(whole)} END FROM ({values})")
        return f"date_trunc('{unit}', {time})::{self.type}" if unit else time

    def stepped_back(self, floor: str | None) -> str | None:
        """SQL for the last stored cursor value before the first change, if there is one, but none before `floor`."""
        value = f"(SELECT max({self.cursor}) FROM {self.model.relation} WHERE {self.cursor} < {self.first})"
        value = f"greatest({value}, TRY_CAST({literal(floor)} AS {self.type}))" if floor else value
        return value if self.conn.value(f"SELECT {value} IS NOT NULL") else None

    def is_missed(self, start: str, result: str) -> bool:
        """Whether a result from the cursor value `start` on lacks the first change. Its filter may leave room."""
        first = self._period(result)
        is_read = f"TRY_CAST({self.cursor} AS {self.type}) <= {first}"
        return self.conn.value(f"SELECT {first} <= {start}") and not self.conn.exists(result, is_read)

    def _period(self, *results: str) -> str:
        """SQL for the first change, or for the start of its month or week if the cursor has only such starts."""
        if not is_time(self.type):
            return self.first
        return self._truncated(self.first, ("month", "week"), *results, evidence="min(v) < max(v)")

    def days(self, up_to: str) -> Days | None:
        """The stored days that the changes may affect, given SQL for the last cursor value that counts."""
        if not (is_time(self.type) or self.type == "VARCHAR"):
            return None
        last = up_to if has_window(self.model) else f"least({self.last}, {up_to})"
        ends = self.conn.row(f"SELECT TRY_CAST({self._period()} AS DATE), TRY_CAST({last} AS DATE)")
        by = None if is_time(self.type) else self.model.cursor_column
        return Days(ends[0], ends[1], by) if all(ends) and ends[0] <= ends[1] else None


def has_window(model: Model) -> bool:
    """Whether the query has a window function, which can carry a change to any later day."""
    return any(token.word == "OVER" for token in tokenize(model.query))
