"""The part of a load that all incremental kinds share: aligning the columns, and writing the delta."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import ClassVar, NamedTuple

from ondatra_tui.checks.clock import Clock
from ondatra_tui.compare.prefilter import without_shared
from ondatra_tui.compare.row_diff import matched, names, same, sort_key, union, unmatched
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import NULL_TYPE, TEXT, Columns, fold, is_time
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.store.transaction import Transaction, converted
from ondatra_tui.text import pluralize
from ondatra_tui.write.column_types import Role, is_retyped, type_after_load
from ondatra_tui.write.plan import Days
from ondatra_tui.write.staging import Staged
from ondatra_tui.write.watermark import ahead_of_clock

MANY_ROWS = 100_000


class Account(NamedTuple):
    """Counts the rows of a result that are neither loaded nor exactly equal to a stored one."""

    differing: int = 0  # rows whose key an append already has, with other values
    older: int = 0  # rows whose key a merge already has, with a later cursor value
    inexact: int = 0  # rows that a keyless append matched to stored rows that are not exactly equal
    skipped: int = 0  # rows at or below the cursor value that --forward-only took as loaded

    def notes(self, result: Staged, cursor: str | None, watermark: str | None = None) -> tuple[Note, ...]:
        """A note on each count, and on the rows that were taken out of the result because they repeated a key."""
        repeats, older = result.repeats, self.older + result.superseded
        inexactly = "though differing by float noise or in a column that was added or is lacking"
        texts = (
            (repeats, f"ignored {pluralize(repeats, 'identical row')} repeating a @unique_key in the result"),
            (self.differing, f"ignored {pluralize(self.differing, 'differing row')} whose key is stored already"),
            (older, f"ignored {pluralize(older, 'row')} older than the stored one, by {cursor}"),
            (self.inexact, f"took {pluralize(self.inexact, 'row')} as stored already, {inexactly}"),
            (
                self.skipped,
                f"takes all up to {cursor} = {watermark} as loaded, which skips {pluralize(self.skipped, 'row')}",
            ),
        )
        return tuple(Note(NoteKind.ROWS, text, rows) for rows, text in texts if rows)


class Delta(NamedTuple):
    """The rows to insert and those to delete first, as temporary tables with the target's columns."""

    added: str
    added_rows: int
    removed: str | None = None
    removed_rows: int = 0
    account: Account = Account()


class IncrementalLoad:
    """A load of a staged result into a stored table. Each kind's subclass, in kinds.py, finds the rows that change."""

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

    def delta(self, state: LoadState) -> Delta:
        """Stages the rows to add and to remove, and writes nothing."""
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
