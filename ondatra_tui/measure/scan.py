"""Computes many aggregates in one scan, for each window and group of a row scope."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from ondatra_tui.checks.analyzers.base import GROUP, SLICE, WINDOW, Aggregate, count
from ondatra_tui.measure.scope import WHOLE, RowScope, Slice
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed

AggregateValues = dict[Aggregate, Any]
BySlice = dict[Slice, AggregateValues]

_MAX_DISTINCTS = 25  # in one query, whose time and memory grow with the square of their number
_SO_FAR = f"OVER (PARTITION BY {GROUP} ORDER BY {WINDOW} ASC)"
NOT_ONE_VALUE = "the expression gives several values or none, and a check needs one"


def aggregate(
    conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], window_expr: str | None = None, having: str = ""
) -> BySlice:
    """The aggregates' values for each group, in the windows where it has rows. Without groups, in every window.

    `having` may leave out groups that are of no interest.
    """
    # With count(*) among them, an expression that is no aggregate is an error, and not the first row's value.
    aggregates = list(dict.fromkeys([count(), *wanted]))
    if not (scope.windows or scope.group):
        if not (found := _select(conn, aggregates, f"FROM {scope.rows(window_expr)}", keys="0, 0")):
            raise QueryFailed(NOT_ONE_VALUE)
    elif not scope.cumulative:
        keys = SLICE if scope.group else WINDOW  # a constant key would slow the scan
        rest = f"FROM {scope.sliced(window_expr)} GROUP BY {keys} {having}"
        found = _select(conn, aggregates, rest, keys=SLICE if scope.group else f"{WINDOW}, 0")
    elif window_expr:  # it depends on which rows there are, so no period builds on another
        periods = {
            number: aggregate(conn, scope.one(number), aggregates, window_expr, having) for number in scope.numbers
        }
        found = {(number, group): values for number, own in periods.items() for (_, group), values in own.items()}
    else:
        found = _carried_forward(list(_cumulative(conn, scope, aggregates)), scope.numbers)
    if not scope.group and (empty := [(number, 0) for number in scope.numbers if (number, 0) not in found]):
        no_rows = RowScope(scope.relation, scope.alias, "false")
        found |= dict.fromkeys(empty, aggregate(conn, no_rows, aggregates, window_expr)[WHOLE])
    return found


def _select(
    conn: Connection, aggregates: Sequence[Aggregate], rest: str, terms: Sequence[str] = (), keys: str = SLICE
) -> BySlice:
    """Selects the window, the group and the aggregates. `terms` stand in for the aggregates' own SQL."""
    if not terms and (later := dict.fromkeys([one for one in aggregates if one.distinct_of][_MAX_DISTINCTS:], 0)):
        first = _select(conn, [one for one in aggregates if one not in later], rest, keys=keys)
        more = _select(conn, list(later), rest, keys=keys)
        return {at: values | more.get(at, later) for at, values in first.items()}
    terms = terms or [wanted.sql for wanted in aggregates]
    cells = (term + wanted.cast for term, wanted in zip(terms, aggregates, strict=True))
    rows = conn.rows(f"SELECT {keys}, {', '.join(cells)} {rest}")
    found = {row[:2]: dict(zip(aggregates, row[2:], strict=False)) for row in rows}
    if rows and (len(found) != len(rows) or len(rows[0]) != 2 + len(aggregates)):
        raise QueryFailed(NOT_ONE_VALUE)
    return found


def _cumulative(conn: Connection, scope: RowScope, aggregates: list[Aggregate]) -> Iterator[BySlice]:
    """Each aggregate over all rows so far, by the cheapest way that is right for it."""
    rows = scope.rows()
    merged, running, repeated = [], [], []
    for wanted in aggregates:
        if wanted.rollup:
            merged.append(wanted)
        elif not wanted.windowable:
            repeated.append(wanted)
        elif value := wanted.distinct_of:  # a value counts from the period in which it first came
            firsts = f"(SELECT {value} AS value, {GROUP}, min({WINDOW}) AS {WINDOW} FROM {rows} GROUP BY 1, 2)"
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
        periods = f"unnest({list(scope.numbers)}) AS periods(_ondatra_period) ON {WINDOW} <= _ondatra_period"
        every = f"SELECT {scope.alias}.* REPLACE (_ondatra_period AS {WINDOW}) FROM {rows} JOIN {periods}"
        yield _select(conn, repeated, f"FROM ({every}) AS {scope.alias} GROUP BY {SLICE}")


def _spreads(conn: Connection, rows: str, wanted: Aggregate, value: str) -> BySlice:
    """Sample standard deviations so far, from each period's count, mean and variance, by Chan's formula."""
    moments = f"SELECT {SLICE}, count({value}), avg({value}), var_pop({value}) FROM {rows} GROUP BY 1, 2 ORDER BY 1 ASC"
    found: BySlice = {}
    so_far: dict[Hashable, tuple[int, float, float]] = {}
    for number, group, size, mean, variance in conn.rows(moments):
        total, centre, squares = so_far.get(group, (0, 0.0, 0.0))
        if size:
            total, shift = total + size, mean - centre
            squares += variance * size + shift * (total - size) * shift * size / total
            so_far[group] = total, centre + shift * size / total, squares
        found[number, group] = {wanted: math.sqrt(squares / (total - 1)) if total > 1 else None}
    return found


def _carried_forward(scans: list[BySlice], numbers: Sequence[int]) -> BySlice:
    """Merges the scans. A period that adds no rows to a group leaves its values as they were."""
    found: BySlice = {}
    for group in {group for scan in scans for _, group in scan}:
        latest: AggregateValues = {}
        for number in numbers:
            for scan in scans:
                latest = latest | scan.get((number, group), {})
            if latest:
                found[number, group] = latest
    return found
