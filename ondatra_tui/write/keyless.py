"""Finds the new rows of an append that has no key, and so recognises a row by its values."""

from ondatra_tui.compare.row_diff import difference, same
from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns, is_float, is_number
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.account import Account
from ondatra_tui.write.incremental import Delta
from ondatra_tui.write.kinds import Append
from ondatra_tui.write.schema_evolution import IncompatibleSchema
from ondatra_tui.write.staging import sample_line

_ADD_A_KEY = "-- @unique_key: to say what makes a row the same"


class KeylessAppend(Append):
    """An append that compares whole rows, at each value of its incremental column if it has one."""

    def delta(self, state: LoadState) -> Delta:
        self.state, self.cursor = state, self.model.cursor_column
        result, stored, rows = self.result, self.stored, self.rows
        if not self.cursor:
            added, loaded = self.conn.stage(self._unknown(result, stored))
            inexact = self._inexact(result, stored, rows, loaded)
            return Delta(added, Account(loaded, rows - loaded - inexact, inexact=inexact))
        cursor = identifier(self.cursor)
        highest = f"(SELECT max({cursor}) FROM {stored})"
        wanted, skipped, inexact = "true", 0, 0
        if self.state.watermark is not None:
            wanted = f"{cursor} > {literal(self.state.watermark)}::{self.columns[self.cursor]}"
            early, count = self.conn.stage(f"FROM {result} WHERE NOT {wanted}")
            skipped = self._not_stored(early, self._at_cursor_values_of(early, stored)) if count else 0
        query = f"FROM {result} WHERE coalesce({cursor} > {highest}, true) AND {wanted}"
        doubtful, count = self.conn.stage(f"FROM {result} WHERE {cursor} <= {highest} AND {wanted}")
        if count:
            stored = self._at_cursor_values_of(doubtful, stored)
            late, unknown = self.conn.stage(self._unknown(doubtful, stored))
            inexact = self._inexact(doubtful, stored, count, unknown)
            query = f"(FROM {late}) UNION ALL ({query})"
        added, loaded = self.conn.stage(query)
        return Delta(added, Account(loaded, rows - loaded - inexact - skipped, inexact=inexact, skipped=skipped))

    @property
    def _shared(self) -> dict[str, str]:
        return {name: type_ for name, type_ in self.brought.items() if name in self.before}

    def _at_cursor_values_of(self, result: str, stored: str) -> str:
        return f"(SELECT a.* FROM {stored} AS a SEMI JOIN {result} AS b ON {same([self.cursor or ''])})"

    def _not_stored(self, result: str, stored: str) -> int:
        """Counts the rows of `result` that are not exactly equal to a stored row."""
        return difference(self.conn, result, stored, self.columns, tolerance=None).left

    def _inexact(self, result: str, stored: str, rows: int, unknown: int) -> int:
        """Counts the rows that were recognised without being exactly equal to a stored row."""
        all_compared = len(self._shared) == len(self.columns) and not self.state.added_columns
        if unknown == rows or (all_compared and not any(map(is_float, self.columns.values()))):
            return 0
        self._refuse_renamed(result, stored, unknown)
        return max(0, self._not_stored(result, stored) - unknown)

    def _refuse_renamed(self, result: str, stored: str, unknown: int) -> None:
        """Raises InputError if rows pass for stored ones only because the column in which they differ was renamed."""
        gone = [name for name in self.before if name not in self.brought and name not in self.state.lacking]
        if not gone or len(gone) != len(self.new_columns):
            return
        renamed = dict(zip(gone, self.new_columns, strict=True))
        types = {
            old: "DOUBLE" if is_number(self.columns[old]) and is_number(self.columns[new]) else "VARCHAR"
            for old, new in renamed.items()
        }
        cells = ", ".join(f"{identifier(new)} AS {identifier(old)}" for old, new in renamed.items())
        under_old_names = f"(SELECT * REPLACE ({cells}) FROM {result})"
        doubtful = difference(self.conn, under_old_names, stored, self._shared | types).left - unknown
        if doubtful > 0:
            raise InputError(
                f"the result has {', '.join(renamed.values())} in place of {', '.join(renamed)}, "
                f"and nothing else tells {pluralize(doubtful, 'row')} of it from the stored ones\n"
                f"Give a renamed column its stored name in the query, or add {_ADD_A_KEY}"
            )

    def _unknown(self, result: str, stored: str) -> str:
        """A query for the rows of `result` that `stored` does not hold."""
        compared = self._shared
        if not compared:
            raise IncompatibleSchema("the result has none of the stored columns")
        diff = difference(self.conn, result, stored, compared)
        newer: list[str] = []
        for late in reversed(self.state.added_columns):  # a row stored before a column came is recognised without it
            newer += [name for name in late if name in self.before]
            compared = {name: type_ for name, type_ in compared.items() if name not in late}
            if not (diff.left and diff.right and compared):
                break
            result, _ = self.conn.stage(diff.whole_rows(result, 1, self.new_columns))
            unmatched, _ = self.conn.stage(diff.whole_rows(stored, -1))
            older = " AND ".join(f"{identifier(name)} IS NULL" for name in newer) or "true"
            stored = f"(FROM {unmatched} WHERE {older})"
            diff = difference(self.conn, result, stored, compared)
            self._raise_if_ambiguous(diff.only_left, f"(FROM {unmatched} WHERE NOT ({older}))", compared)
        if diff.left and diff.right:
            self._raise_if_ambiguous(diff.only_left, diff.only_right, compared)
        uncompared = [name for name in self.brought if name not in diff.columns]
        return diff.whole_rows(result, 1, uncompared) if diff.left else f"FROM {result} WHERE false"

    def _raise_if_ambiguous(self, unknown: str, lacking: str, columns: dict[str, str]) -> None:
        cursor = self.cursor
        together = same([cursor]) if cursor and cursor in Columns(columns.items()) else "true"
        pairs = f"{unknown} AS a SEMI JOIN {lacking} AS b ON {together} ORDER BY ALL ASC"
        if example := sample_line(self.conn, columns, pairs):
            where = f"at one value of {cursor}, " if cursor else ""
            days = self.days_of(f"(SELECT a.* FROM {pairs})")
            hint = f", or take a correction with `{days.command(self.model)}`" if days else ""
            raise InputError(
                f"{where}the result both lacks a stored row and has an unknown one: {example}\n"
                f"That may be a correction, a late row or a now() column. Add {_ADD_A_KEY}{hint}"
            )
