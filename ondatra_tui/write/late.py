"""Carries changes to old rows downstream, where a filter on incr_last_value would hide them.

A load records in its own state the times that it changed, for each model downstream that filters on its cursor. That
model records in its state which of them it has seen, so a kill between the two loses nothing.
"""

import time
from collections.abc import Iterable, Mapping

from ondatra_tui.project.model import Model
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import tokenize
from ondatra_tui.sql.types import Columns, is_time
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
    for follower, unseen in followers:
        cursor = follower.cursor_column or ""
        if not (name := cursor if cursor in columns else model.time_column(columns)):
            continue
        values = [f"SELECT {identifier(name)} AS v FROM {delta.added}"]
        if delta.removed_rows and follower.keys != model.keys:  # with the same key, a new version replaces the old one
            values.append(f"SELECT {identifier(name)} FROM {delta.removed}")
        values += [f"SELECT TRY_CAST({literal(end)} AS {columns[name]})" for end in (unseen[:2] if unseen else ())]
        first, last = conn.row(f"SELECT min(v)::VARCHAR, max(v)::VARCHAR FROM ({' UNION ALL '.join(values)})")
        if first is not None:
            changed[follower.key] = ChangedTimes(first, last, columns[name], name == cursor, time.time_ns())
    return changed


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
        whole = (
            f"WHEN bool_and({self.cursor} = date_trunc('{unit}', {self.cursor})) THEN '{unit}'"
            for unit in ("day", "hour")
        )
        unit = self.conn.value(f"SELECT CASE {' '.join(whole)} ELSE 'microsecond' END FROM {self.model.relation}")
        return f"date_trunc('{unit}', {value}::{self.type})"

    def is_behind(self, value: str | None) -> bool:
        """Whether a cursor at this value has passed the first change."""
        return bool(value and self.conn.value(f"SELECT {self.first} <= TRY_CAST({literal(value)} AS {self.type})"))

    def stepped_back(self, floor: str | None) -> str | None:
        """SQL for the last stored cursor value before the first change, if there is one, but none before `floor`."""
        value = f"(SELECT max({self.cursor}) FROM {self.model.relation} WHERE {self.cursor} < {self.first})"
        value = f"greatest({value}, TRY_CAST({literal(floor)} AS {self.type}))" if floor else value
        return value if self.conn.value(f"SELECT {value} IS NOT NULL") else None

    def is_within(self, result: str) -> bool:
        """Whether a result goes back as far as the first change, as when its filter leaves room for late rows."""
        return self.conn.exists(result, f"TRY_CAST({self.cursor} AS {self.type}) <= {self.first}")

    def days(self, up_to: str) -> Days | None:
        """The stored days that the changes may affect."""
        if not (is_time(self.type) or self.type == "VARCHAR"):
            return None
        end = f"{literal(up_to)}::{self.type}"
        last = end if has_window(self.model) else f"least({self.last}, {end})"
        is_monthly = f"bool_and(day(TRY_CAST({self.cursor} AS DATE)) = 1) AND count(DISTINCT {self.cursor}) > 1"
        first = f"TRY_CAST({self.first} AS DATE)"
        ends = self.conn.row(
            f"SELECT if({is_monthly}, date_trunc('month', {first})::DATE, {first}), TRY_CAST({last} AS DATE) "
            f"FROM {self.model.relation}"
        )
        return Days(*ends) if all(ends) else None


def has_window(model: Model) -> bool:
    """Whether the query has a window function, which can carry a change to any later day."""
    return any(token.word == "OVER" for token in tokenize(model.query))
