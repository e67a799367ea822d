"""Computes whole-table aggregates after a load from small stored states and the rows that the load changed."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from itertools import starmap, zip_longest
from typing import Any

from ondatra_tui.checks.analyzers.base import Aggregate, count, count_where
from ondatra_tui.checks.analyzers.dataset import EXACT
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import WHOLE, RowScope
from ondatra_tui.measure.whole import aggregate_whole
from ondatra_tui.sql.references import CURSOR_VARIABLE, Dependencies, references
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection

State = tuple[Any, ...]
"""Numbers that sum up some rows for one aggregate."""

_WORD_BITS = 62
_UNIT = 1 << 2 * _WORD_BITS  # floats are added as whole multiples of its inverse


class NeedsScan(Exception):
    """Raised when a state cannot give what a scan of the table would."""


class Total:
    """Keeps a count or an exact sum up to date. The other kinds of state are variants. Each may raise NeedsScan."""

    def __init__(self, *parts: Aggregate) -> None:
        self.parts = parts

    def state(self, *values: Any) -> State:
        """Takes the values of `parts`."""
        if not isinstance(values[0], int | Decimal | None):
            raise NeedsScan
        return values

    def after_load(self, state: State, added: State, removed: State = ()) -> State:
        if state == removed and self.parts[0].sql.startswith("sum("):  # the rest sum to 0, or to NULL if none is left
            raise NeedsScan
        with localcontext(EXACT):
            return tuple(starmap(_net, zip_longest(state, added, removed)))

    def value(self, state: State) -> Any:
        return state[0]


def _net(stored: Any, added: Any, removed: Any) -> Any:
    known = [number for number in (stored, added) if number is not None]
    return sum(known) - (removed or 0) if known else None


class Extreme(Total):
    """The min or max of numbers."""

    def state(self, *values: Any) -> State:
        return values if isinstance(values[0], float) else super().state(*values)

    def after_load(self, state: State, added: State, removed: State = ()) -> State:
        if any(value is not None and _rank(value) == _rank(state[0]) for value in removed):
            raise NeedsScan
        pick = min if self.parts[0].rollup == "min" else max
        return (pick((value for value in (*state, *added) if value is not None), key=_rank, default=None),)


def _rank(value: Any) -> tuple[bool, Any]:
    """DuckDB sorts NaN above every number."""
    return (True, 0) if isinstance(value, float) and math.isnan(value) else (False, value)


class FloatSum(Total):
    """Adds floats as three integer words each. No digit is lost, so the sum does not depend on how rows arrived."""

    def __init__(self, value: str, *more: Aggregate) -> None:
        number, word = f"({value})::DOUBLE", f"{1 << _WORD_BITS}::DOUBLE"
        words = [number]
        for _ in range(2):
            words.append(f"(({words[-1]} - trunc({words[-1]})) * {word})")
        # The last of a double's 53 bits has to be worth at least one unit.
        fits = f"abs({number}) < {word} AND (abs({number}) >= {2**53 / _UNIT!r} OR {number} = 0)"
        sums = (Aggregate(f"sum(TRY_CAST(trunc({part}) AS BIGINT))") for part in words)
        super().__init__(count(value), count_where(f"NOT ({fits})"), *sums, *more)

    def state(self, *values: Any) -> State:
        filled, misfits, high, middle, low, *_ = (value or 0 for value in values)
        return filled, misfits, high * _UNIT + (middle << _WORD_BITS) + low

    def value(self, state: State) -> Any:
        filled, misfits, total = state
        if misfits:
            raise NeedsScan
        return total / _UNIT if filled else None


class Deviation(FloatSum):
    """Adds the sum of squares, in squared units. As an integer it merges without the usual loss of digits."""

    def state(self, *values: Any) -> State:
        (filled, misfits, total), variance = super().state(*values), values[-1]
        if misfits or variance is None:
            return filled, misfits, total, 0
        return filled, misfits, total, round(Fraction(variance) * filled * _UNIT**2 + Fraction(total**2, filled))

    def after_load(self, state: State, added: State, removed: State = ()) -> State:
        if removed:  # taking an outlier out of a variance would leave mostly its rounding error
            raise NeedsScan
        return super().after_load(state, added)

    def value(self, state: State) -> Any:
        filled, misfits, total, squares = state
        if misfits:
            raise NeedsScan
        spread = max(0, filled * squares - total**2)
        return math.sqrt(spread / (filled * (filled - 1) * _UNIT**2)) if filled > 1 else None


def _merger(aggregate: Aggregate, load_keys: Set[str]) -> Total | None:
    """None for an aggregate that needs all rows, such as a percentile, or the extreme of a text."""
    if value := aggregate.float_sum_of:
        return FloatSum(value)
    if value := aggregate.deviation_of:
        return Deviation(value, Aggregate(f"var_pop({value})"))
    if aggregate.rollup in {"min", "max"} and not aggregate.cast:
        return Extreme(aggregate)
    # A load adds or replaces all rows of a key at once. So no value of columns that include the key is in both the
    # rows that stay and those that come or go, and its distinct values can be counted apart.
    has_key = load_keys and load_keys <= set(map(fold, aggregate.distinct_columns))
    return Total(aggregate) if aggregate.rollup == "sum" or has_key else None


MIN_ROWS = 100_000
"""A smaller table is scanned in less time than its states take to keep."""


class StateKeeper:
    """Aggregates all rows of one table, and collects in `states` what the next load can build on."""

    def __init__(
        self, relation: str, keys: Sequence[str], macros: Set[str], stored: Mapping[str, State], changes: Sequence[str]
    ) -> None:
        """Loads add and replace rows by `keys`. The states that were `stored` before the last one may be none.

        `changes` are relations of the rows that it added, and of those that it removed if there were any.
        """
        self.relation = relation
        self.keys = set(map(fold, keys))
        self.macros = macros
        self.stored = stored
        self.changes = changes
        self.states: dict[str, State] = {}
        self._copy = cache(self._copied)

    def aggregate(
        self, conn: Connection, scope: RowScope, aggregates: Iterable[Aggregate], columns: Columns, size: int
    ) -> AggregateValues:
        """Gives what `aggregate_whole` would."""
        wanted = list(dict.fromkeys(aggregates))
        mergers = {one: merger for one in wanted if (merger := _merger(one, self.keys))}
        states = self._after_load(
            conn, scope, {one: mergers[one] for one in mergers if _key(scope, one) in self.stored}
        )
        values = _each(states, lambda one: mergers[one].value(states[one]))
        fresh = {one: merger for one, merger in mergers.items() if one not in states and self._is_stable(scope, one)}
        plain = [one for one in wanted if one not in values and one not in fresh]
        if plain or fresh:
            scanned = aggregate_whole(conn, scope, [*plain, *_parts(fresh)], columns, size)
            states |= _states(fresh, scanned)
            values = scanned | _each(states, lambda one: mergers[one].value(states[one]))
        if rest := [one for one in wanted if one not in values]:
            values = aggregate_whole(conn, scope, rest, columns, size) | values
        self.states |= {_key(scope, one): state for one, state in states.items()}
        return values

    def _after_load(
        self, conn: Connection, scope: RowScope, known: Mapping[Aggregate, Total]
    ) -> dict[Aggregate, State]:
        """The states that follow from the stored ones."""
        before, _, after = scope.relation.rpartition(self.relation)  # it may wrap the table, to select structs' fields
        scopes = (scope._replace(relation=before + self._copy(conn, rows) + after) for rows in self.changes if known)
        changes = [_states(known, aggregate(conn, rows, _parts(known))[WHOLE]) for rows in scopes]

        def after_load(one: Aggregate) -> State:
            return known[one].after_load(self.stored[_key(scope, one)], *(states[one] for states in changes))

        return _each(set(known).intersection(*changes), after_load)

    def _copied(self, conn: Connection, rows: str) -> str:
        """A copy of some rows that has the collations of the table's columns."""
        copy, _ = conn.stage(f"FROM {self.relation} LIMIT 0")
        conn.rows(f"INSERT INTO {copy} BY NAME FROM {rows}")
        return copy

    def _is_stable(self, scope: RowScope, wanted: Aggregate) -> bool:
        """Whether a row counts the same in every run: not so with the clock, a variable, a macro or another table."""
        query = f"SELECT {wanted.sql} WHERE ({scope.where or 'true'})"
        try:
            reads = references(query)
        except InputError:
            return False
        only_calls = reads == Dependencies(functions=reads.functions)
        return only_calls and not {*reads.functions} & self.macros and CURSOR_VARIABLE not in query.lower()


def _key(scope: RowScope, wanted: Aggregate) -> str:
    return digest(wanted.sql, scope.where)


def _parts(mergers: Mapping[Aggregate, Total]) -> list[Aggregate]:
    return [part for merger in mergers.values() for part in merger.parts]


def _states(mergers: Mapping[Aggregate, Total], values: AggregateValues) -> dict[Aggregate, State]:
    return _each(mergers, lambda one: mergers[one].state(*(values[part] for part in mergers[one].parts)))


def _each(aggregates: Iterable[Aggregate], compute: Callable[[Aggregate], Any]) -> dict[Aggregate, Any]:
    """Leaves out those that need a scan."""
    results = {}
    for one in aggregates:
        with suppress(NeedsScan):
            results[one] = compute(one)
    return results
