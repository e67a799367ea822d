"""Computes whole-table aggregates after a load from their stored states, and scans only for the others."""

from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.merging import Merger, NeedsScan, State, merger_of
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.sql.references import CURSOR_VARIABLE, References, references
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection

MIN_ROWS = 100_000
"""A smaller table is scanned in less time than its states take to keep."""


class Load(NamedTuple):
    """The states of a table before a load, and relations of the rows that the load added and removed."""

    states: Mapping[str, State]
    added: str
    removed: str | None


class StateKeeper:
    """Aggregates all rows of one table, and collects in `states` what the next load can build on."""

    def __init__(
        self, conn: Connection, relation: str, keys: Sequence[str], macros: Set[str], load: Load | None
    ) -> None:
        """`keys` are the columns by which loads add and replace rows. Without a `load`, everything is scanned."""
        self.conn = conn
        self.relation = relation
        self.keys = keys
        self.macros = macros
        self.load = load
        self.states: dict[str, State] = {}

    def aggregate(
        self, scope: RowScope, aggregates: Iterable[Aggregate], columns: Columns, size: int
    ) -> AggregateValues:
        """Gives what `aggregate_whole` would."""
        wanted = list(dict.fromkeys(aggregates))
        mergers = {one: merger for one in wanted if (merger := merger_of(one, self.keys))}
        states = self._merged(scope, mergers)
        values = _values(mergers, states)
        fresh = {one: merger for one, merger in mergers.items() if one not in states and self._is_stable(scope, one)}
        plain = [one for one in wanted if one not in values and one not in fresh]
        if plain or fresh:
            scanned = aggregate_whole(self.conn, scope, [*plain, *_parts(fresh)], columns, size)
            states |= _states(fresh, scanned)
            values = scanned | _values(mergers, states)
        if rest := [one for one in wanted if one not in values]:
            values = aggregate_whole(self.conn, scope, rest, columns, size) | values
        self.states |= {_key(scope, one): state for one, state in states.items()}
        return values

    def _merged(self, scope: RowScope, mergers: Mapping[Aggregate, Merger]) -> dict[Aggregate, State]:
        """The states that follow from the stored ones."""
        load = self.load
        known = {one: merger for one, merger in mergers.items() if load and _key(scope, one) in load.states}
        if not (load and known):
            return {}
        added, *removed = (
            _states(known, aggregate(self.conn, self._on(scope, rows), _parts(known))[0]) for rows in self._changed_rows
        )
        states = {}
        for one in set(added).intersection(*removed):
            with suppress(NeedsScan):
                state = load.states[_key(scope, one)]
                state = known[one].remove(state, removed[0][one]) if removed else state
                states[one] = known[one].add(state, added[one])
        return states

    @cached_property
    def _changed_rows(self) -> list[str]:
        """The added rows, and the removed ones if any. They are copied to get the collations of the table's columns."""
        assert self.load
        copies = []
        for rows in filter(None, (self.load.added, self.load.removed)):
            copies.append(self.conn.stage(f"FROM {self.relation} LIMIT 0")[0])
            self.conn.rows(f"INSERT INTO {copies[-1]} BY NAME FROM {rows}")
        return copies

    def _on(self, scope: RowScope, rows: str) -> RowScope:
        """The scope on other rows. Its relation may wrap the table, to select the fields of structs."""
        before, _, after = scope.relation.rpartition(self.relation)
        return scope._replace(relation=before + rows + after)

    def _is_stable(self, scope: RowScope, wanted: Aggregate) -> bool:
        """Whether a row counts the same in every run: not so with the clock, a variable, a macro or another table."""
        query = f"SELECT {wanted.sql} WHERE ({scope.where or 'true'})"
        try:
            reads = references(query)
        except InputError:
            return False
        only_calls = reads == References(functions=reads.functions)
        return only_calls and not reads.functions & self.macros and CURSOR_VARIABLE not in query.lower()


def _key(scope: RowScope, wanted: Aggregate) -> str:
    return digest(wanted.sql, scope.where)


def _parts(mergers: Mapping[Aggregate, Merger]) -> list[Aggregate]:
    return [part for merger in mergers.values() for part in merger.parts]


def _states(mergers: Mapping[Aggregate, Merger], values: AggregateValues) -> dict[Aggregate, State]:
    states = {}
    for wanted, merger in mergers.items():
        with suppress(NeedsScan):
            states[wanted] = merger.state(*(values[part] for part in merger.parts))
    return states


def _values(mergers: Mapping[Aggregate, Merger], states: Mapping[Aggregate, State]) -> AggregateValues:
    values = {}
    for wanted, state in states.items():
        with suppress(NeedsScan):
            values[wanted] = mergers[wanted].value(*state)
    return values
