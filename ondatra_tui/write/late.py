"""Carries changes to old rows downstream, where a filter on incr_last_value would hide them.

A load records in its own state the times that it changed, for each model downstream that filters on its cursor. That
model records in its state which of them it has seen, so a kill between the two loses nothing.
"""

import time
from collections.abc import Iterable, Mapping

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns, fold, is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import ChangedTimes
from ondatra_tui.write.incremental import Delta
from ondatra_tui.write.plan import Days, Follower


def changed_times(
    conn: Connection, model: Model, delta: Delta | None, followers: Iterable[Follower]
) -> dict[str, ChangedTimes]:
    """For each follower, the times that this write changes together with those that it has not seen yet."""
    changed = {follower.model.key: follower.unseen for follower in followers if follower.unseen}
    if not (followers and delta and (delta.added_rows or delta.removed_rows)):
        return changed
    columns = conn.columns(delta.added)
    for follower, unseen, is_restated in followers:
        cursor = follower.cursor_column or ""
        if is_restated or not (name := cursor if cursor in columns else _time_for(follower, model, columns)):
            continue
        values = [f"SELECT {identifier(name)} AS v FROM {delta.added}"]
        if delta.removed_rows and follower.keys != model.keys:  # with the same key, a new version replaces the old one
            values.append(f"SELECT {identifier(name)} FROM {delta.removed}")
        values += [f"SELECT TRY_CAST({literal(end)} AS {columns[name]})" for end in (unseen[:2] if unseen else ())]
        first, last = conn.row(f"SELECT min(v)::VARCHAR, max(v)::VARCHAR FROM ({' UNION ALL '.join(values)})")
        if first is not None:
            changed[follower.key] = ChangedTimes(first, last, columns[name], name == cursor, time.time_ns())
    return changed


def _time_for(follower: Model, model: Model, columns: Columns) -> str | None:
    """A model's time column. If it has several to choose from, the only one that the follower's query names."""
    words = {fold(token.value) for token in tokenize(follower.query)}
    named = Columns(column for column in columns.items() if fold(column[0]) in words)
    return model.time_column(columns) or model.time_column(named)


class LateChange:
    """The changes upstream, as values of one model's cursor."""

    def __init__(self, conn: Connection, model: Model, columns: Columns, changes: Mapping[str, ChangedTimes]) -> None:
        self.conn = conn
        self.model = model
        self.cursor, self.type = identifier(model.cursor_column or ""), columns[model.cursor_column or ""]
        self.first = f"least({', '.join(self._as_cursor(change.first, change) for change in changes.values())})"
        self.last = f"greatest({', '.join(self._as_cursor(change.last, change) for change in changes.values())})"

    def _as_cursor(self, text: str, change: ChangedTimes) -> str:
        """A time in another column counts for the day or hour that it lies in, if the cursor has only whole ones."""
        value = f"{literal(text)}::{change.type}"
        if change.same_column or self.type == "DATE":
            return f"TRY_CAST({value} AS {self.type})"
        if self.type == "VARCHAR":
            return f"left({value}::VARCHAR, (SELECT max(len({self.cursor})) FROM {self.model.relation}))"
        if not (is_time(self.type) and is_time(change.type)):
            return f"NULL::{self.type}"
        return self._truncated(f"{value}::{self.type}", ("day", "hour"))

    def _truncated(self, time: str, units: Iterable[str], *results: str, evidence: str = "true") -> str:
        """SQL for a time, cut to the first of these units of which the cursor has only whole ones, if there is one."""
        cursor = f"TRY_CAST({self.cursor} AS {self.type})"
        values = " UNION ALL ".join(f"SELECT {cursor} AS v FROM {rows}" for rows in (self.model.relation, *results))
        whole = (f"WHEN {evidence} AND bool_and(v = date_trunc('{unit}', v)) THEN '{unit}'" for unit in units)
        unit = self.conn.value(f"SELECT CASE {' '.join(whole)} END FROM ({values})")
        return f"date_trunc('{unit}', {time})::{self.type}" if unit else time

    def is_behind(self, value: str | None) -> bool:
        """Whether a cursor has passed the first change, given SQL for its value."""
        return bool(value and self.conn.value(f"SELECT {self.first} <= {value}"))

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
