"""One class for each incremental kind, on a base that aligns the columns and writes the delta.

A kind's traits are its row in the table `Kind`, in project/model.py.
"""

from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass
from datetime import date
from typing import ClassVar

from ondatra_tui.checks.clock import Clock
from ondatra_tui.compare.prefilter import without_shared
from ondatra_tui.compare.row_diff import difference, matched, names, same, sort_key, union, unmatched
from ondatra_tui.errors import InputError
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import NULL_TYPE, TEXT, Columns, fold, is_float, is_number, is_time
from ondatra_tui.store.session import Transaction, converted
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import IncompatibleSchema, Role, is_retyped, type_after_load
from ondatra_tui.write.plan import Days
from ondatra_tui.write.staging import Delta, Staged, ahead_of_clock, sample_line

MANY_ROWS = 100_000
_LARGE_GROUP = 10
_ADD_A_KEY = "-- @unique_key: to say what makes a row the same"


@dataclass
class Account:
    """Counts the rows of a result that are neither loaded nor exactly equal to a stored one."""

    repeats: int = 0  # copies of another row of the result
    differing: int = 0  # rows whose key an append already has, with other values
    older: int = 0  # rows whose key a merge has with a later cursor value, in the table or in the result
    inexact: int = 0  # rows that a keyless append matched to stored rows that are not exactly equal
    skipped: int = 0  # rows at or below the cursor value that --forward-only took as loaded

    def notes(self, cursor: str | None, watermark: str | None) -> list[Note]:
        repeats, differing, older, inexact, skipped = astuple(self)
        inexactly = "though differing by float noise or in a column that was added or is lacking"
        texts = (
            (repeats, f"ignored {pluralize(repeats, 'identical row')} repeating a @unique_key in the result"),
            (differing, f"ignored {pluralize(differing, 'differing row')} whose key is stored already"),
            (older, f"ignored {pluralize(older, 'row')} older than the stored one, by {cursor}"),
            (inexact, f"took {pluralize(inexact, 'row')} as stored already, {inexactly}"),
            (skipped, f"takes all up to {cursor} = {watermark} as loaded, which skips {pluralize(skipped, 'row')}"),
        )
        return [Note(NoteKind.ROWS, text, rows) for rows, text in texts if rows]


class IncrementalLoad:
    """A load of a staged result into a stored table. Each kind's subclass finds the rows that change."""

    narrows: ClassVar[bool] = True  # whether only rows that differ from stored ones matter

    def __init__(
        self, transaction: Transaction, stored: Staged, result: Staged, clock: Clock, to_fit: tuple[Staged, Staged]
    ) -> None:
        """`to_fit` are both sides with their quarantined rows, whose values the columns' types have to hold too."""
        self.transaction = transaction
        self.conn = transaction.conn
        self.model = transaction.model
        self.clock = clock
        self.delivery = result
        self.keys = self.model.keys
        self.updates_rows = self.model.kind is Kind.MERGE  # whether a row can replace the stored one with its key
        self.ignored_days: Days | None = None  # those of the rows that an append ignored, although they differ
        self.before = stored.columns
        self.columns = Columns([*stored.columns.items(), *self._new_types(*to_fit)])
        self.brought = {name: type_ for name, type_ in self.columns.items() if name in result.columns}
        self.new_columns = tuple(name for name in self.columns if name not in self.before)
        self.retyped = [
            name
            for name, type_ in self.brought.items()
            if name in self.before and is_retyped(self.conn, name, stored.side(name), result.side(name), type_)
        ]
        # Both sides as they will be once the table is altered, which waits until there is something to write.
        self.stored = self.conformed(stored)
        self.offered = self.conformed(result)
        self.result = self.offered  # unless it is narrowed
        self._gaps: list[str] = []  # the columns that `fill_gaps` has filled
        same_columns = len(self.brought) == len(self.columns) == len(self.before)
        if self.narrows and result.rows > max(MANY_ROWS, stored.rows // 2) and same_columns:
            self._narrow()

    def _narrow(self) -> None:
        """Sets aside rows that are stored already, which is most of them if the source keeps its old rows.

        Only keys or cursor values at which the two sides differ can lead to a write.
        """
        if not (rest := without_shared(self.conn, self.result, self.stored, self.brought)):
            return
        if identity := self.keys or list(filter(None, [self.model.cursor_column])):
            differing = " UNION ALL ".join(f"SELECT {names(identity)} FROM {side}" for side in rest)
            numbered = f"(SELECT *, row_number() OVER () AS _ondatra_place FROM {self.result})"
            self.result, _ = self.conn.stage(
                f"SELECT a.* EXCLUDE (_ondatra_place) FROM {numbered} AS a "
                f"SEMI JOIN ({differing}) AS b ON {same(identity)} ORDER BY a._ondatra_place ASC"
            )
        else:
            self.result, self.stored = rest

    def _new_types(self, stored: Staged, result: Staged) -> Iterator[tuple[str, str]]:
        keys, cursor = set(map(fold, self.keys)), fold(self.model.cursor_column or "")
        for name, type_ in result.columns.items():
            if name in stored.columns:
                role: Role = "cursor" if fold(name) == cursor else "key" if fold(name) in keys else "value"
                common = type_after_load(self.conn, name, stored.side(name), result.side(name), role)
                yield stored.columns.resolve(name), common
            else:
                yield name, type_

    def conformed(self, source: Staged, *also: str) -> str:
        """The rows with the table's columns as they will be, and `also` as they are."""
        return f"(SELECT {', '.join([converted(source.columns, self.columns), *also])} FROM {source.relation})"

    def within(self, rows: str, others: str, condition: str = "true") -> str:
        """The rows a for which `others` has a row b with their key that meets the condition."""
        return matched(rows, others, f"{same(self.keys)} AND ({condition})")

    def outside(self, rows: str, others: str, condition: str = "true") -> str:
        """The rows a for which it has none."""
        return unmatched(rows, others, f"{same(self.keys)} AND ({condition})")

    @property
    def differs(self) -> str:
        """SQL for whether the rows a and b differ."""
        return f"{sort_key(self.columns, 'a.')} <> {sort_key(self.columns, 'b.')}"

    def is_older(self, row: str, other: str) -> str:
        """SQL for whether the row with one alias is an earlier version of the row with another."""
        if not (self.updates_rows and (cursor := self.model.cursor_column)):
            return "false"
        first, second = (f"TRY_CAST({alias}.{identifier(cursor)} AS {self.columns[cursor]})" for alias in (row, other))
        return f"coalesce({first} < {second} AND NOT {ahead_of_clock(second, self.columns[cursor], self.clock)}, false)"

    def days_of(self, rows: str) -> Days | None:
        """The first and the last day of some rows, by the model's time column or else by one that will do."""
        columns, cursor = self.conn.columns(rows), self.model.cursor_column or ""
        usual, times = self.model.time_column(columns), (name for name, type_ in columns.items() if is_time(type_))
        if not (time := usual or next(times, cursor if columns.get(cursor) == TEXT else None)):
            return None
        day = f"TRY_CAST({identifier(time)} AS DATE)"
        first, last = self.conn.row(f"SELECT min({day}), max({day}) FROM {rows} WHERE isfinite({day})")
        by = None if usual else time
        return Days(first, last, by) if isinstance(first, date) and isinstance(last, date) else None

    def vanished(self, start: str | None) -> str:
        """The stored rows whose key the result lacks, although it has their cursor value and that is past `start`."""
        cursor = identifier(self.model.cursor_column or "")
        is_read = f"{cursor} IN (SELECT {cursor} FROM {self.offered}) AND {f'{cursor} > {start}' if start else 'true'}"
        return self.outside(f"(FROM {self.stored} WHERE {is_read})", self.offered)

    def fill_gaps(self, absent: Iterable[str], quarantined: Staged | None) -> None:
        """Gives each key its last values in the columns that the result lacks, or that some of its files do."""
        absent = set(map(fold, absent))
        self._gaps = [name for name in self.columns if name not in self.brought or fold(name) in absent]
        if not self._gaps:
            return
        known, _ = self.conn.stage(self.within(self.stored, self.offered))
        if quarantined:
            aside = self.within(self.conformed(quarantined), self.offered, f"NOT {self.is_older('b', 'a')}")
            aside = aside if self.updates_rows else self.outside(aside, known)
            known = union(f"(SELECT DISTINCT ON ({names(self.keys)}) * FROM {aside})", self.outside(known, aside))
        cells = ", ".join(f"coalesce(a.{name}, b.{name}) AS {name}" for name in map(identifier, self._gaps))
        self.offered, result = (
            f"(SELECT a.* REPLACE ({cells}) FROM {rows} AS a LEFT JOIN {known} AS b ON {same(self.keys)})"
            for rows in (self.offered, self.result)
        )
        self.result, _ = self.conn.stage(result)

    def as_delivered(self, delta: Delta) -> str:
        """The added rows without the values that `fill_gaps` gave them. One from quarantine may not be offered."""
        if not self._gaps:
            return delta.added
        offered = f"(SELECT *, true AS _ondatra_offered FROM {self.conformed(self.delivery)})"
        cells = (f"if(_ondatra_offered, b.{name}, a.{name}) AS {name}" for name in map(identifier, self._gaps))
        pairs = f"{delta.added} AS a LEFT JOIN {offered} AS b ON {same(self.keys)}"
        return self.conn.stage(f"SELECT a.* REPLACE ({', '.join(cells)}) FROM {pairs}")[0]

    def delta(self, state: LoadState, account: Account) -> Delta:
        """Stages the rows to add and to remove, and counts those that are left out. It writes nothing."""
        raise NotImplementedError

    def write(self, delta: Delta) -> None:
        table = self.model.relation
        # DuckDB 1.5 describes as INTEGER a bare NULL column that 2.0 stored, but cannot put a value in it.
        untyped = self.conn.rows(
            f"SELECT name, type FROM pragma_table_info({literal(table)}) WHERE contains(type, {literal(NULL_TYPE)})"
        )
        self.transaction.reshape(Columns([*self.before.items(), *untyped]), self.columns)
        if delta.removed and delta.removed_rows:
            self.delete(delta.removed)
        self.conn.rows(f"INSERT INTO {table} BY NAME FROM {delta.added}")

    def delete(self, removed: str) -> None:
        gone = f"(SELECT DISTINCT {names(self.keys)} FROM {removed})"
        self.conn.rows(f"DELETE FROM {self.model.relation} AS a USING {gone} AS b WHERE {same(self.keys)}")


class Append(IncrementalLoad):
    """Adds the rows whose key is new. One that has no key is a `KeylessAppend`."""

    def delta(self, state: LoadState, account: Account) -> Delta:
        known, any_known = self.conn.stage(self.within(self.stored, self.result))
        ignored = self.within(self.result, known, self.differs)
        account.differing = any_known and self.conn.count(ignored)
        if account.differing:
            stamps = self.delivery.stamps(self.conn, self.model)  # a restatement leaves these as they are
            data = {name: type_ for name, type_ in self.columns.items() if name not in stamps} or self.columns
            ignored = self.within(self.result, known, f"{sort_key(data, 'a.')} <> {sort_key(data, 'b.')}")
            self.ignored_days = self.days_of(union(ignored, self.within(known, ignored)))
        return Delta(*self.conn.stage(self.outside(self.result, known)))


class Merge(IncrementalLoad):
    """Replaces rows by key, but for unchanged and older ones."""

    def delta(self, state: LoadState, account: Account) -> Delta:
        known, any_known = self.conn.stage(self.within(self.stored, self.result))
        is_older = self.is_older("a", "b")
        if any_known and self.model.cursor_column:
            account.older += self.conn.count(self.within(self.result, known, is_older))
        pairs = f"{self.result} AS a LEFT JOIN {known} AS b ON {same(self.keys)}"
        added, rows = self.conn.stage(f"SELECT a.* FROM {pairs} WHERE {self.differs} AND NOT {is_older}")
        return Delta(added, rows, *self.conn.stage(self.within(known, added)))


class Partition(IncrementalLoad):
    """Replaces the groups in which the result differs from the table."""

    def delta(self, state: LoadState, account: Account) -> Delta:
        known, _ = self.conn.stage(self.within(self.stored, self.result))
        differing = difference(self.conn, self.result, known, self.brought, tolerance=None).table
        added, removed = (self.conn.stage(self.within(rows, differing)) for rows in (self.result, known))
        return Delta(*added, *removed)

    def shrunk_groups(self, delta: Delta) -> list[tuple[str, int, int]]:
        """The groups of ten or more rows of which this load would take over half, with their rows before and after."""
        label = " || ', ' || ".join(f"{literal(f'{key} = ')} || {identifier(key)}::VARCHAR" for key in self.keys)
        keys, rows, left = names(self.keys), "_ondatra_rows", "coalesce(b._ondatra_rows, 0)"
        old, new = (
            f"(SELECT {keys}, count(*) AS {rows} FROM {side} GROUP BY ALL)" for side in (delta.removed, delta.added)
        )
        return self.conn.rows(
            f"SELECT {label}, a.{rows}, {left} FROM {old} AS a LEFT JOIN {new} AS b USING ({keys}) "
            f"WHERE a.{rows} >= {_LARGE_GROUP} AND {left} * 2 < a.{rows} ORDER BY ALL ASC"
        )


class KeylessAppend(IncrementalLoad):
    """An append that recognises a row by its values, at each value of its incremental column if it has one."""

    def delta(self, state: LoadState, account: Account) -> Delta:
        self.state, self.account = state, account
        self.shared = {name: type_ for name, type_ in self.brought.items() if name in self.before}
        if not (name := self.model.cursor_column):
            return self._unknown(self.result, self.conn.count(self.result), self.stored)
        cursor, wanted = identifier(name), "true"
        if state.watermark is not None:
            wanted = f"{cursor} > {literal(state.watermark)}::{self.columns[name]}"
            early, count = self.conn.stage(f"FROM {self.result} WHERE NOT {wanted}")
            account.skipped = count and self._not_stored(early, matched(self.stored, early, same([name])))
        highest = f"(SELECT max({cursor}) FROM {self.stored})"
        new = f"(FROM {self.result} WHERE coalesce({cursor} > {highest}, true) AND {wanted})"
        doubtful, count = self.conn.stage(f"FROM {self.result} WHERE {cursor} <= {highest} AND {wanted}")
        if count:
            new = union(self._unknown(doubtful, count, matched(self.stored, doubtful, same([name]))).added, new)
        return Delta(*self.conn.stage(new))

    def _not_stored(self, result: str, stored: str) -> int:
        """Counts the rows of `result` that are not exactly equal to a stored row."""
        return difference(self.conn, result, stored, self.columns, tolerance=None).left

    def _unknown(self, result: str, rows: int, stored: str) -> Delta:
        """Stages the rows that `stored` lacks, and counts those that it has without their being exactly equal."""
        added, unknown = self.conn.stage(self._unrecognised(result, stored))
        all_compared = len(self.shared) == len(self.columns) and not self.state.added_columns
        if unknown < rows and (not all_compared or any(map(is_float, self.columns.values()))):
            self._refuse_renamed(result, stored, unknown)
            self.account.inexact = max(0, self._not_stored(result, stored) - unknown)
        return Delta(added, unknown)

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
        doubtful = difference(self.conn, under_old_names, stored, self.shared | types).left - unknown
        if doubtful > 0:
            raise InputError(
                f"the result has {', '.join(renamed.values())} in place of {', '.join(renamed)}, "
                f"and nothing else tells {pluralize(doubtful, 'row')} of it from the stored ones\n"
                f"Give a renamed column its stored name in the query, or add {_ADD_A_KEY}"
            )

    def _unrecognised(self, result: str, stored: str) -> str:
        """A query for the rows of `result` that `stored` does not hold."""
        compared = self.shared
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
            lacking, _ = self.conn.stage(diff.whole_rows(stored, -1))
            older = " AND ".join(f"{identifier(name)} IS NULL" for name in newer) or "true"
            stored = f"(FROM {lacking} WHERE {older})"
            diff = difference(self.conn, result, stored, compared)
            self._raise_if_ambiguous(diff.only_left, f"(FROM {lacking} WHERE NOT ({older}))", compared)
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
