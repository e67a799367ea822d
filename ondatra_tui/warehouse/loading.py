"""Loading a result into a table that keeps its rows: append, merge and partition."""

from collections.abc import Iterator
from typing import NamedTuple

from ondatra_tui.errors import Invalid
from ondatra_tui.project.model import Kind
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import Columns
from ondatra_tui.text import counted
from ondatra_tui.warehouse.difference import difference, names, same
from ondatra_tui.warehouse.overlap import without_shared
from ondatra_tui.warehouse.session import Transaction
from ondatra_tui.warehouse.staging import Staged, shown
from ondatra_tui.warehouse.widening import Role, common_type

MANY_ROWS = 100_000


class WouldDamage(Invalid):
    """No type holds both the stored values of a column and the new ones."""


class Delta(NamedTuple):
    """Temporary tables with the table's own columns: the rows to insert, and those to delete first."""

    added: str
    added_rows: int
    removed: str | None = None
    removed_rows: int = 0
    notes: tuple[Note, ...] = ()


class Load:
    """Works out what a result changes, and then writes that."""

    def __init__(self, transaction: Transaction, stored: Staged, result: Staged) -> None:
        self.transaction = transaction
        self.cursor = transaction.cursor
        self.model = transaction.model
        self.before = stored.columns
        self.columns = Columns([*stored.columns.items(), *self._new_types(stored, result)])
        self.brought = {name: type_ for name, type_ in self.columns.items() if name in result.columns}
        # Both sides as they will be once the table is altered, which waits until there is something to write.
        self.stored = self._conformed(stored)
        self.result = self._conformed(result)
        self.keys = self.model.keys
        if result.rows > max(MANY_ROWS, stored.rows // 2) and not self.new_columns:
            self._narrow()

    def _narrow(self) -> None:
        """A source that keeps its old rows brings mostly what is stored. Only keys or cursor values at which the two
        differ can lead to a write."""
        if not (rest := without_shared(self.cursor, self.result, self.stored, self.brought)):
            return
        if identity := self.keys or list(filter(None, [self.model.cursor])):
            differing = " UNION ALL ".join(f"SELECT {names(identity)} FROM {side}" for side in rest)
            numbered = f"(SELECT *, row_number() OVER () AS _ondatra_place FROM {self.result})"
            self.result, _ = self.cursor.stage(
                f"SELECT a.* EXCLUDE (_ondatra_place) FROM {numbered} AS a "
                f"SEMI JOIN ({differing}) AS b ON {same(identity)} ORDER BY a._ondatra_place"
            )
        else:
            self.result, self.stored = rest

    def _new_types(self, stored: Staged, result: Staged) -> Iterator[tuple[str, str]]:
        roles = {key.lower(): Role.KEY for key in self.model.keys} | {(self.model.cursor or "").lower(): Role.CURSOR}
        for name, new in result.columns.items():
            if name not in stored.columns:
                yield name, new
                continue
            role = roles.get(name.lower(), Role.VALUE)
            if not (common := common_type(self.cursor, name, stored.side(name), result.side(name), role)):
                duty = "" if role is Role.VALUE else f" and still works as a {role.name.lower()}"
                raise WouldDamage(
                    f"{name} is stored as {stored.columns[name]} and arrives as {new}, "
                    f"and no type holds the values of both{duty}"
                )
            yield stored.columns.spelling(name), common

    def _conformed(self, source: Staged) -> str:
        cells = (
            f"{identifier(name) if name in source.columns else 'NULL'}::{type_} AS {identifier(name)}"
            if source.columns.get(name) != type_
            else f"{identifier(name)} AS {identifier(name)}"
            for name, type_ in self.columns.items()
        )
        return f"(SELECT {', '.join(cells)} FROM {source.relation})"

    @property
    def new_columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name not in self.before)

    def delta(self, loaded_up_to: str | None, late_columns: tuple[tuple[str, ...], ...]) -> Delta:
        if self.model.kind is Kind.MERGE:
            return self._merge()
        if self.model.kind is Kind.PARTITION:
            return self._partition()
        return self._append_by_key() if self.keys else self._append_by_value(loaded_up_to, late_columns)

    def write(self, delta: Delta) -> None:
        table = self.model.relation
        self.transaction.reshape(self.before, self.columns)
        if delta.removed_rows:
            gone = f"(SELECT DISTINCT {names(self.keys)} FROM {delta.removed})"
            self.cursor.rows(f"DELETE FROM {table} AS a USING {gone} AS b WHERE {same(self.keys)}")
        self.cursor.rows(f"INSERT INTO {table} BY NAME FROM {delta.added}")

    def _stored_with_keys_of(self, relation: str) -> str:
        return f"SELECT a.* FROM {self.stored} AS a SEMI JOIN {relation} AS b ON {same(self.keys)}"

    def _merge(self) -> Delta:
        """Rows that would not change are left out. A column that the result lacks keeps its stored values."""
        matched, _ = self.cursor.stage(self._stored_with_keys_of(self.result))
        cells = ", ".join(f"{'a' if name in self.brought else 'b'}.{identifier(name)}" for name in self.columns)
        added = self.cursor.stage(
            f"SELECT {cells} FROM {self.result} AS a LEFT JOIN {matched} AS b ON {same(self.keys)} "
            f"WHERE {_sort_key(self.brought, 'a.')} <> {_sort_key(self.brought, 'b.')}"
        )
        removed = f"SELECT a.* FROM {matched} AS a SEMI JOIN {added[0]} AS b ON {same(self.keys)}"
        return Delta(*added, *self.cursor.stage(removed))

    def _partition(self) -> Delta:
        """Only the groups that differ are replaced."""
        matched, _ = self.cursor.stage(self._stored_with_keys_of(self.result))
        differing = difference(self.cursor, self.result, matched, self.brought, exact=True).table
        added, removed = (
            self.cursor.stage(f"SELECT a.* FROM {side} AS a SEMI JOIN {differing} AS b ON {same(self.keys)}")
            for side in (self.result, matched)
        )
        return Delta(*added, *removed)

    def _append_by_key(self) -> Delta:
        matched, known = self.cursor.stage(self._stored_with_keys_of(self.result))
        added = self.cursor.stage(f"SELECT a.* FROM {self.result} AS a ANTI JOIN {matched} AS b ON {same(self.keys)}")
        ignored = difference(self.cursor, matched, self.result, self._known_columns()).left if known else 0
        note = Note(NoteKind.ROWS, f"ignored {counted(ignored, 'differing row')} whose key is stored already", ignored)
        return Delta(*added, notes=(note,) if ignored else ())

    def _known_columns(self) -> dict[str, str]:
        return {name: type_ for name, type_ in self.brought.items() if name in self.before}

    def _append_by_value(self, loaded_up_to: str | None, late_columns: tuple[tuple[str, ...], ...]) -> Delta:
        if not self.model.cursor:
            return Delta(*self.cursor.stage(self._unknown(self.result, self.stored, late_columns)))
        name = self.columns.spelling(self.model.cursor)
        position, highest = identifier(name), f"(SELECT max({identifier(name)}) FROM {self.stored})"
        wanted = f"{position} > {literal(loaded_up_to)}::{self.columns[name]}" if loaded_up_to is not None else "true"
        query = f"FROM {self.result} WHERE coalesce({position} > {highest}, true) AND {wanted}"
        doubtful, count = self.cursor.stage(f"FROM {self.result} WHERE {position} <= {highest} AND {wanted}")
        if count:
            stored = f"(SELECT a.* FROM {self.stored} AS a SEMI JOIN {doubtful} AS b USING ({position}))"
            query = f"({self._unknown(doubtful, stored, late_columns)}) UNION ALL ({query})"
        return Delta(*self.cursor.stage(query))

    def rows_up_to(self, value: str) -> int:
        """How many of the result's rows up to this cursor value the table lacks."""
        name = self.columns.spelling(self.model.cursor or "")
        early = f"(FROM {self.result} WHERE {identifier(name)} <= {literal(value)}::{self.columns[name]})"
        return difference(self.cursor, early, self.stored, self._known_columns()).left

    def _unknown(self, result: str, stored: str, late_columns: tuple[tuple[str, ...], ...]) -> str:
        """A query for the rows of `result` that `stored` does not hold."""
        compared = self._known_columns()
        if not compared:
            raise WouldDamage("the result has none of the stored columns")
        found = difference(self.cursor, result, stored, compared)
        newer: list[str] = []
        for late in reversed(late_columns):  # a row stored before a column came is recognised without it
            newer += [name for name in late if name in self.before]
            compared = {name: type_ for name, type_ in compared.items() if name not in late}
            if not (found.left and found.right and compared):
                break
            result, _ = self.cursor.stage(found.whole_rows(result, 1, self.new_columns))
            unmatched, _ = self.cursor.stage(found.whole_rows(stored, -1))
            older = " AND ".join(f"{identifier(name)} IS NULL" for name in newer) or "true"
            stored = f"(FROM {unmatched} WHERE {older})"
            found = difference(self.cursor, result, stored, compared)
            self._refuse_doubt(found.only_left, f"(FROM {unmatched} WHERE NOT ({older}))", compared)
        if found.left and found.right:
            self._refuse_doubt(found.only_left, found.only_right, compared)
        uncompared = [name for name in self.brought if name not in found.columns]
        return found.whole_rows(result, 1, uncompared) if found.left else f"FROM {result} WHERE false"

    def _refuse_doubt(self, unknown: str, lacking: str, columns: dict[str, str]) -> None:
        cursor = self.model.cursor
        together = same([cursor]) if cursor and cursor in Columns(columns.items()) else "true"
        if example := shown(
            self.cursor, columns, f"{unknown} AS a SEMI JOIN {lacking} AS b ON {together} ORDER BY ALL"
        ):
            where = f"at one value of {cursor}, " if cursor else ""
            raise Invalid(
                f"{where}the result both lacks a stored row and has an unknown one: {example}\n"
                "That may be a correction, a late row or a now() column. "
                "Add -- @unique_key: to say what makes a row the same"
            )


def _sort_key(columns: dict[str, str], prefix: str) -> str:
    """Equal only for rows that are the same in every way, whatever their collation."""
    return f"create_sort_key(row({names(columns, prefix)}), 'ASC NULLS LAST')"
