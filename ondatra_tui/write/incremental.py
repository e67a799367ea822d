"""The part of a load that all incremental kinds share: aligning the columns, and writing the delta."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import ClassVar, NamedTuple

from ondatra_tui.checks.clock import Clock
from ondatra_tui.compare.prefilter import without_shared
from ondatra_tui.compare.row_diff import names, same, sort_key
from ondatra_tui.project.model import Kind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import NULL_TYPE, Columns, cast, fold
from ondatra_tui.store.state.model_state import LoadState
from ondatra_tui.store.transaction import Transaction
from ondatra_tui.write.account import Account
from ondatra_tui.write.plan import Days
from ondatra_tui.write.schema_evolution import Role, is_retyped, type_after_load
from ondatra_tui.write.staging import Staged
from ondatra_tui.write.watermark import ahead_of_clock

MANY_ROWS = 100_000


class Delta(NamedTuple):
    """The rows to insert and those to delete first, as temporary tables with the target's columns."""

    added: str
    account: Account
    removed: str | None = None
    removed_rows: int = 0

    @property
    def added_rows(self) -> int:
        return self.account.loaded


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
        self.updates_rows = self.model.kind is Kind.MERGE  # whether a row can replace the stored one with its key
        self.ignored_days: Days | None = None  # those of the rows that an append ignored, although they differ
        self.before = stored.columns
        self.columns = Columns([*stored.columns.items(), *self._new_types(*to_fit)])
        self.brought = {name: type_ for name, type_ in self.columns.items() if name in result.columns}
        self.retyped = [
            name
            for name in self.brought
            if name in self.before
            and is_retyped(self.conn, name, stored.side(name), result.side(name), self.columns[name])
        ]
        # Both sides as they will be once the table is altered, which waits until there is something to write.
        self.stored = self.conformed(stored)
        self.offered = self.conformed(result)
        self.result = self.offered  # unless it is narrowed
        self.rows = result.rows
        self._gaps: tuple[str, list[str]] | None = None  # the result before `fill_from`, and the columns filled
        self.keys = self.model.keys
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
        roles = {fold(key): Role.KEY for key in self.model.keys} | {fold(self.model.cursor_column or ""): Role.CURSOR}
        for name, new in result.columns.items():
            if name in stored.columns:
                role = roles.get(fold(name), Role.VALUE)
                common = type_after_load(self.conn, name, stored.side(name), result.side(name), role)
                yield stored.columns.resolve(name), common
            else:
                yield name, new

    def conformed(self, source: Staged, *also: str) -> str:
        """The rows with the table's columns as they will be, and `also` as they are."""

        def value(name: str, type_: str) -> str:
            if name not in source.columns:
                return f"NULL::{type_}"
            return (
                identifier(name)
                if source.columns[name] == type_
                else cast(identifier(name), source.columns[name], type_)
            )

        cells = (f"{value(name, type_)} AS {identifier(name)}" for name, type_ in self.columns.items())
        return f"(SELECT {', '.join([*cells, *also])} FROM {source.relation})"

    def fill_from(self, known: str, absent: Iterable[str]) -> None:
        """Gives the result's NULLs in the `absent` columns the values of the `known` row with the same key."""
        columns = [identifier(self.columns.resolve(name)) for name in absent if name in self.columns]
        if cells := ", ".join(f"coalesce(a.{name}, b.{name}) AS {name}" for name in columns):
            self._gaps = self._gaps or (self.offered, columns)
            self.offered, self.result = (
                f"(SELECT a.* REPLACE ({cells}) FROM {rows} AS a LEFT JOIN {known} AS b ON {same(self.keys)})"
                for rows in (self.offered, self.result)
            )
            self.result, _ = self.conn.stage(f"FROM {self.result}")

    def one_for_each_key(self, rows: str) -> str:
        return f"(SELECT DISTINCT ON ({names(self.keys)}) * FROM {rows})"

    @property
    def new_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name not in self.before)

    @property
    def merged_cells(self) -> str:
        """A select list of the row `a`, with the values of `b` in the columns that the result lacks."""
        return ", ".join(f"{'a' if name in self.brought else 'b'}.{identifier(name)}" for name in self.columns)

    def delta(self, state: LoadState) -> Delta:
        """Stages the rows to add and to remove, and writes nothing."""
        raise NotImplementedError

    def as_delivered(self, delta: Delta) -> str:
        """The added rows with NULL in each column that the result lacks, where a merge keeps the stored value."""
        lacking = {name: type_ for name, type_ in self.columns.items() if name not in self.brought}
        cells = ", ".join(f"NULL::{type_} AS {identifier(name)}" for name, type_ in lacking.items())
        added = f"(SELECT * REPLACE ({cells}) FROM {delta.added})" if lacking else delta.added
        if self._gaps:  # a row that is released from quarantine may have no match
            offered, columns = self._gaps
            cells = ", ".join(f"if(_ondatra_offered, b.{name}, a.{name}) AS {name}" for name in columns)
            pairs = f"{added} AS a LEFT JOIN (SELECT *, true AS _ondatra_offered FROM {offered}) AS b"
            added = f"(SELECT a.* REPLACE ({cells}) FROM {pairs} ON {same(self.keys)})"
        return added if added == delta.added else self.conn.stage(f"FROM {added}")[0]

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

    def _with_keys_of(self, relation: str, other: str) -> tuple[str, int]:
        """Stages the rows of `relation` whose key `other` has too."""
        return self.conn.stage(f"SELECT a.* FROM {relation} AS a SEMI JOIN {other} AS b ON {same(self.keys)}")

    @property
    def differs(self) -> str:
        """SQL for whether the result's row `a` differs from the stored row `b`."""
        return f"{sort_key(self.brought, 'a.')} <> {sort_key(self.brought, 'b.')}"

    def is_older(self, row: str, other: str) -> str:
        """SQL for whether the row with one alias is an earlier version of the row with another."""
        if not (self.updates_rows and (cursor := self.model.cursor_column)):
            return "false"
        first, second = (f"TRY_CAST({alias}.{identifier(cursor)} AS {self.columns[cursor]})" for alias in (row, other))
        return f"coalesce({first} < {second} AND NOT {ahead_of_clock(second, self.columns[cursor], self.clock)}, false)"

    def days_of(self, rows: str) -> Days | None:
        """The first and the last day of some rows, if the model has a time column."""
        if not (time := self.model.time_column(self.conn.columns(rows))):
            return None
        day = f"TRY_CAST({identifier(time)} AS DATE)"
        first, last = self.conn.row(f"SELECT min({day}), max({day}) FROM {rows} WHERE isfinite({day})")
        return Days(first, last) if isinstance(first, date) and isinstance(last, date) else None

    def _count_pairs(self, matched: str, condition: str) -> int:
        """Counts the result's rows `a` for which a stored row `b` with the same key meets the condition."""
        pairs = f"{self.result} AS a SEMI JOIN {matched} AS b ON {same(self.keys)} AND {condition}"
        count: int = self.conn.value(f"SELECT count(*) FROM {pairs}")
        return count
