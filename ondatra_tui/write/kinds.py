"""One class for each incremental kind. A kind's traits are its row in the table `Kind`, in project/model.py."""

from ondatra_tui.compare.row_diff import difference, matched, names, same, union
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns, is_float, is_number
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import IncompatibleSchema
from ondatra_tui.write.incremental import Account, Delta, IncrementalLoad
from ondatra_tui.write.staging import sample_line

_LARGE_GROUP = 10
_ADD_A_KEY = "-- @unique_key: to say what makes a row the same"


class Append(IncrementalLoad):
    """Adds the rows whose key is new. One that has no key is a `KeylessAppend`."""

    def delta(self, state: LoadState) -> Delta:
        known, any_known = self.conn.stage(self.within(self.stored, self.result))
        ignored = self.within(self.result, known, self.differs)
        if differing := any_known and self.conn.count(ignored):
            self.ignored_days = self.days_of(union(ignored, self.within(known, ignored)))
        return Delta(*self.conn.stage(self.outside(self.result, known)), account=Account(differing=differing))


class Merge(IncrementalLoad):
    """Replaces rows by key, but for unchanged and older ones."""

    def delta(self, state: LoadState) -> Delta:
        known, any_known = self.conn.stage(self.within(self.stored, self.result))
        is_older = self.is_older("a", "b")
        older = (
            self.conn.count(self.within(self.result, known, is_older)) if any_known and self.model.cursor_column else 0
        )
        pairs = f"{self.result} AS a LEFT JOIN {known} AS b ON {same(self.keys)}"
        added, rows = self.conn.stage(f"SELECT a.* FROM {pairs} WHERE {self.differs} AND NOT {is_older}")
        return Delta(added, rows, *self.conn.stage(self.within(known, added)), Account(older=older))


class Partition(IncrementalLoad):
    """Replaces the groups in which the result differs from the table."""

    def delta(self, state: LoadState) -> Delta:
        known, _ = self.conn.stage(self.within(self.stored, self.result))
        differing = difference(self.conn, self.result, known, self.brought, tolerance=None).table
        added, removed = (self.conn.stage(self.within(rows, differing)) for rows in (self.result, known))
        return Delta(*added, *removed)

    def shrunk_groups(self, delta: Delta) -> list[tuple[str, int, int]]:
        """The groups of ten or more rows of which this load would take over half, with their rows before and after."""
        label = " || ', ' || ".join(f"{literal(f'{key} = ')} || {identifier(key)}::VARCHAR" for key in self.keys)
        keys, rows = names(self.keys), "_ondatra_rows"
        old, new = (
            f"(SELECT {keys}, count(*) AS {rows} FROM {side} GROUP BY ALL)" for side in (delta.removed, delta.added)
        )
        return self.conn.rows(
            f"SELECT {label}, a.{rows}, b.{rows} FROM {old} AS a JOIN {new} AS b USING ({keys}) "
            f"WHERE a.{rows} >= {_LARGE_GROUP} AND b.{rows} * 2 < a.{rows} ORDER BY ALL ASC"
        )


class KeylessAppend(IncrementalLoad):
    """An append that recognises a row by its values, at each value of its incremental column if it has one."""

    def delta(self, state: LoadState) -> Delta:
        self.state = state
        if not (name := self.model.cursor_column):
            return self._unknown(self.result, self.conn.count(self.result), self.stored)
        cursor, wanted, skipped = identifier(name), "true", 0
        if state.watermark is not None:
            wanted = f"{cursor} > {literal(state.watermark)}::{self.columns[name]}"
            early, count = self.conn.stage(f"FROM {self.result} WHERE NOT {wanted}")
            skipped = count and self._not_stored(early, matched(self.stored, early, same([name])))
        highest = f"(SELECT max({cursor}) FROM {self.stored})"
        new, account = f"(FROM {self.result} WHERE coalesce({cursor} > {highest}, true) AND {wanted})", Account()
        doubtful, count = self.conn.stage(f"FROM {self.result} WHERE {cursor} <= {highest} AND {wanted}")
        if count:
            late = self._unknown(doubtful, count, matched(self.stored, doubtful, same([name])))
            new, account = union(late.added, new), late.account
        return Delta(*self.conn.stage(new), account=account._replace(skipped=skipped))

    @property
    def _shared(self) -> dict[str, str]:
        return {name: type_ for name, type_ in self.brought.items() if name in self.before}

    def _not_stored(self, result: str, stored: str) -> int:
        """Counts the rows of `result` that are not exactly equal to a stored row."""
        return difference(self.conn, result, stored, self.columns, tolerance=None).left

    def _unknown(self, result: str, rows: int, stored: str) -> Delta:
        """Stages the rows that `stored` lacks, and counts those that it has without their being exactly equal."""
        added, unknown = self.conn.stage(self._unrecognised(result, stored))
        all_compared = len(self._shared) == len(self.columns) and not self.state.added_columns
        if unknown == rows or (all_compared and not any(map(is_float, self.columns.values()))):
            return Delta(added, unknown)
        self._refuse_renamed(result, stored, unknown)
        return Delta(added, unknown, account=Account(inexact=max(0, self._not_stored(result, stored) - unknown)))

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

    def _unrecognised(self, result: str, stored: str) -> str:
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
        return diff.whole_rows(result, 1, uncompared)

    def _raise_if_ambiguous(self, unknown: str, lacking: str, columns: dict[str, str]) -> None:
        cursor = self.model.cursor_column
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


LOADS = {Kind.APPEND: Append, Kind.MERGE: Merge, Kind.PARTITION: Partition}
