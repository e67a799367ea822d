"""Computes many aggregates in one scan, for each window and group of a row scope."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from ondatra_tui.checks.analyzers.base import GROUP, SLICE, WINDOW_INDEX, Aggregate, count
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed

AggregateValues = dict[Aggregate, Any]
ByWindow = dict[int, AggregateValues]
ByGroup = dict[Hashable, ByWindow]

_MAX_DISTINCTS = 25  # in one query, whose time and memory grow with the square of their number
_SO_FAR = f"OVER (PARTITION BY {GROUP} ORDER BY {WINDOW_INDEX} DESC)"


def aggregate(
    conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], window_expr: str | None = None
) -> ByWindow:
    """The aggregates' values in each window of a scope that has no groups, empty windows included."""
    aggregates = _with_count(wanted)
    if not scope.windows:
        values = _select(conn, aggregates, f"FROM {scope.rows(window_expr)}", keys="0, 0")
        if not values:
            raise _not_one_value()
        return values[0]
    by_window = aggregate_groups(conn, scope, aggregates, window_expr).get(0, {})
    if by_window.keys() >= set(scope.indexes):
        return by_window
    empty = of_no_rows(conn, scope, aggregates, window_expr)
    return {index: by_window.get(index, empty) for index in scope.indexes}


def of_no_rows(
    conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], window_expr: str | None = None
) -> AggregateValues:
    return aggregate(conn, RowScope(scope.relation, scope.alias, "false"), wanted, window_expr)[0]


def aggregate_groups(
    conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], window_expr: str | None = None, having: str = ""
) -> ByGroup:
    """The aggregates' values for each group, in the windows where it has rows. Without groups, the one group is 0.

    `having` may leave out groups that are of no interest.
    """
    aggregates = _with_count(wanted)
    if not scope.cumulative:
        keys = SLICE if scope.group else WINDOW_INDEX  # a constant key would slow the scan
        rest = f"FROM {scope.indexed(window_expr)} GROUP BY {keys} {having}"
        return _select(conn, aggregates, rest, keys=SLICE if scope.group else f"{WINDOW_INDEX}, 0")
    if not window_expr:
        return _carried_forward(list(_cumulative(conn, scope, aggregates)), scope.indexes[0])
    by_group: ByGroup = defaultdict(dict)
    for index in scope.indexes:  # the expression depends on which rows there are, so no period builds on another
        for group, values in aggregate_groups(conn, scope.one(index), aggregates, window_expr, having).items():
            by_group[group][index] = values[0]
    return by_group


def _with_count(wanted: Iterable[Aggregate]) -> list[Aggregate]:
    """With count(*) among them, an expression that is no aggregate is an error, and not the first row's value."""
    return list(dict.fromkeys([count(), *wanted]))


def _not_one_value() -> QueryFailed:
    return QueryFailed("the expression gives several values or none, and a check needs one")


def _select(
    conn: Connection, aggregates: Sequence[Aggregate], rest: str, terms: Sequence[str] = (), keys: str = SLICE
) -> ByGroup:
    """Selects the window index, the group and the aggregates. `terms` stand in for the aggregates' own SQL."""
    distincts = [wanted for wanted in aggregates if wanted.distinct_of]
    if len(distincts) > _MAX_DISTINCTS and not terms:
        others = [wanted for wanted in aggregates if not wanted.distinct_of]
        merged = _select(conn, [*others, *distincts[:_MAX_DISTINCTS]], rest, keys=keys)
        for start in range(_MAX_DISTINCTS, len(distincts), _MAX_DISTINCTS):
            more = _select(conn, batch := distincts[start : start + _MAX_DISTINCTS], rest, keys=keys)
            for group, by_window in merged.items():
                for index, known in by_window.items():
                    known |= more[group].get(index) or dict.fromkeys(batch, 0)
        return merged
    terms = terms or [wanted.sql for wanted in aggregates]
    cells = (term + wanted.cast for term, wanted in zip(terms, aggregates, strict=True))
    rows = conn.rows(f"SELECT {keys}, {', '.join(cells)} {rest}")
    by_group: ByGroup = defaultdict(dict)
    for index, group, *values in rows:
        if len(values) != len(aggregates) or index in (by_window := by_group[group]):
            raise _not_one_value()
        by_window[index] = dict(zip(aggregates, values, strict=False))
    return by_group


def _cumulative(conn: Connection, scope: RowScope, aggregates: list[Aggregate]) -> Iterator[ByGroup]:
    """Each aggregate over all rows so far, by the cheapest way that is right for it."""
    rows = scope.rows()
    merged, running, repeated = [], [], []
    for wanted in aggregates:
        if wanted.rollup:
            merged.append(wanted)
        elif not wanted.windowable:
            repeated.append(wanted)
        elif value := wanted.distinct_of:  # a value counts from the period in which it first came
            firsts = (
                f"(SELECT {value} AS value, {GROUP}, max({WINDOW_INDEX}) AS {WINDOW_INDEX} FROM {rows} GROUP BY 1, 2)"
            )
            yield _select(conn, [wanted], f"FROM {firsts} GROUP BY {SLICE}", [f"sum(count(value)) {_SO_FAR}"])
        elif value := wanted.deviation_of:
            yield _spreads(conn, rows, wanted, value)
        else:
            running.append(wanted)
    terms = [f"{wanted.rollup}({wanted.sql}) {_SO_FAR}" for wanted in merged]
    yield _select(conn, merged, f"FROM {rows} GROUP BY {SLICE}", terms)
    if running:
        # Only each period's last row looks back. With a frame for every row, a median takes minutes.
        last = f"row_number() OVER (PARTITION BY {SLICE}) = 1 AS _ondatra_last"
        reach = f"CASE WHEN _ondatra_last THEN {2**40} ELSE 0 END"
        frame = f"{_SO_FAR[:-1]}, _ondatra_last ASC ROWS BETWEEN {reach} PRECEDING AND CURRENT ROW)"
        marked = f"FROM (SELECT *, {last} FROM {rows}) AS {scope.alias} QUALIFY _ondatra_last"
        yield _select(conn, running, marked, [f"{wanted.sql} {frame}" for wanted in running])
    if repeated:  # nothing is known of a user's expression, so each period gets all of its rows
        periods = f"range({scope.indexes[0] + 1}) AS periods(_ondatra_period) ON {WINDOW_INDEX} >= _ondatra_period"
        every = f"SELECT {scope.alias}.* REPLACE (_ondatra_period AS {WINDOW_INDEX}) FROM {rows} JOIN {periods}"
        yield _select(conn, repeated, f"FROM ({every}) AS {scope.alias} GROUP BY {SLICE}")


def _spreads(conn: Connection, rows: str, wanted: Aggregate, value: str) -> ByGroup:
    """Sample standard deviations so far, from each period's count, mean and variance, by Chan's formula."""
    moments = (
        f"SELECT {SLICE}, count({value}), avg({value}), var_pop({value}) FROM {rows} GROUP BY 1, 2 ORDER BY 1 DESC"
    )
    by_group: ByGroup = defaultdict(dict)
    so_far: dict[Hashable, tuple[int, float, float]] = {}
    for index, group, size, mean, variance in conn.rows(moments):
        total, centre, squares = so_far.get(group, (0, 0.0, 0.0))
        if size:
            total, shift = total + size, mean - centre
            squares += variance * size + shift * (total - size) * shift * size / total
            so_far[group] = total, centre + shift * size / total, squares
        by_group[group][index] = {wanted: math.sqrt(squares / (total - 1)) if total > 1 else None}
    return by_group


def _carried_forward(scans: list[ByGroup], oldest: int) -> ByGroup:
    """Merges the scans. A period that adds no rows to a group leaves its values as they were."""
    by_group: ByGroup = defaultdict(dict)
    for group in {group for scan in scans for group in scan}:
        latest: AggregateValues = {}
        for index in range(oldest, -1, -1):
            for scan in scans:
                latest = latest | scan[group].get(index, {})
            if latest:
                by_group[group][index] = latest
    return by_group
