"""Computes whole-table aggregates after a load from small stored states and the rows that the load changed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count, count_where
from ondatra_tui.checks.analyzers.statistic import EXACT
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.sql.references import CURSOR_VARIABLE, References, references
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection

State = tuple[Any, ...]
"""Numbers that sum up some rows for one aggregate."""

_WORD_BITS = 62
_UNIT = 1 << 2 * _WORD_BITS  # floats are added as whole multiples of its inverse


class NeedsScan(Exception):
    """Raised when a state cannot give what a scan of the table would."""


class Merger(NamedTuple):
    """How to keep one aggregate up to date. Each function may raise NeedsScan."""

    parts: tuple[Aggregate, ...]
    add: Callable[[State, State], State]
    remove: Callable[[State, State], State]
    state: Callable[..., State] = lambda *values: values  # from the values of `parts`
    value: Callable[..., Any] = lambda value: value  # from the numbers of a state


def merger_of(aggregate: Aggregate, load_keys: Sequence[str]) -> Merger | None:
    """None for an aggregate that needs all rows, such as a percentile."""
    if aggregate.cast:  # text, whose order only DuckDB knows
        return None
    if value := aggregate.float_sum_of:
        return Merger(_fixed_point_parts(value), _add, _subtract, _fixed_point, _float_sum)
    if value := aggregate.deviation_of:
        parts = (Aggregate(f"var_pop({value})"), *_fixed_point_parts(value))
        return Merger(parts, _add, _refuse, _moments, _deviation)
    if aggregate.rollup in {"min", "max"}:
        pick = min if aggregate.rollup == "min" else max
        return Merger((aggregate,), partial(_add_extreme, pick), _remove_extreme, _number)
    if aggregate.rollup == "sum" or _covers(aggregate.distinct_columns, set(map(fold, load_keys))):
        is_sum = aggregate.sql.startswith("sum(")
        return Merger((aggregate,), _add, _subtract_sum if is_sum else _subtract, _exact_number)
    return None


def _covers(columns: Sequence[str], keys: Set[str]) -> bool:
    """A load adds or replaces all rows of a key at once. So no value of columns that include the key is in both the
    rows that stay and those that come or go, and its distinct values can be counted apart."""
    return bool(keys) and keys <= set(map(fold, columns))


def _number(value: object) -> State:
    if not isinstance(value, int | float | Decimal | None):
        raise NeedsScan
    return (value,)


def _exact_number(value: object) -> State:
    if isinstance(value, float):
        raise NeedsScan
    return _number(value)


def _plus(left: int | Decimal | None, right: int | Decimal | None) -> int | Decimal | None:
    if left is None or right is None:
        return right if left is None else left
    return left + right if isinstance(left, int) and isinstance(right, int) else EXACT.add(left, right)


def _add(state: State, added: State) -> State:
    return tuple(map(_plus, state, added))


def _subtract(state: State, removed: State) -> State:
    negated = (number and (-number if isinstance(number, int) else number.copy_negate()) for number in removed)
    return _add(state, tuple(negated))


def _subtract_sum(state: State, removed: State) -> State:
    if state == removed:  # the sum of the rest is 0, or NULL if no value is left
        raise NeedsScan
    return _subtract(state, removed)


def _refuse(state: State, removed: State) -> State:
    """Taking an outlier out of a variance would leave mostly its rounding error."""
    raise NeedsScan


def _rank(value: Any) -> tuple[bool, Any]:
    """DuckDB sorts NaN above every number."""
    return (True, 0) if isinstance(value, float) and math.isnan(value) else (False, value)


def _add_extreme(pick: Callable[..., Any], state: State, added: State) -> State:
    return (pick((value for value in (*state, *added) if value is not None), key=_rank, default=None),)


def _remove_extreme(state: State, removed: State) -> State:
    if removed[0] is not None and _rank(removed[0]) == _rank(state[0]):
        raise NeedsScan
    return state


def _fixed_point_parts(value: str) -> tuple[Aggregate, ...]:
    """Adds floats as three integer words each. No digit is lost, so the sum does not depend on how rows arrived."""
    number, word = f"({value})::DOUBLE", f"{1 << _WORD_BITS}::DOUBLE"
    words = [number]
    for _ in range(2):
        words.append(f"(({words[-1]} - trunc({words[-1]})) * {word})")
    # The last of a double's 53 bits has to be worth at least one unit.
    fits = f"abs({number}) < {word} AND (abs({number}) >= {2**53 / _UNIT!r} OR {number} = 0)"
    sums = (Aggregate(f"sum(TRY_CAST(trunc({part}) AS BIGINT))") for part in words)
    return count(value), count_where(f"NOT ({fits})"), *sums


def _fixed_point(filled: int, misfits: int, *words: int | None) -> State:
    total = 0
    for word in words:
        total = (total << _WORD_BITS) + (word or 0)
    return filled, misfits, total


def _float_sum(filled: int, misfits: int, total: int) -> float | None:
    if misfits:
        raise NeedsScan
    return total / _UNIT if filled else None


def _moments(variance: float | None, *fixed_point: int) -> State:
    """Adds the sum of squares, in squared units. As an integer it merges without the usual loss of digits."""
    filled, misfits, total = _fixed_point(*fixed_point)
    if misfits or variance is None:
        return filled, misfits, total, 0
    return filled, misfits, total, round(Fraction(variance) * filled * _UNIT**2 + Fraction(total**2, filled))


def _deviation(filled: int, misfits: int, total: int, squares: int) -> float | None:
    if misfits:
        raise NeedsScan
    if filled < 2:
        return None
    return math.sqrt(max(0, filled * squares - total**2) / (filled * (filled - 1) * _UNIT**2))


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
