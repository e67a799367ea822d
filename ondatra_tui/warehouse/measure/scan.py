"""Computes many aggregates in one scan, for each window of a row scope."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ondatra_tui.checks.analyzers.base import WINDOW_INDEX, Aggregate, count
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import QueryFailed
from ondatra_tui.warehouse.measure.scope import RowScope

AggregateValues = dict[Aggregate, Any]
ByWindow = dict[int, AggregateValues]

_SO_FAR = f"OVER (ORDER BY {WINDOW_INDEX} DESC)"


def aggregate(
    conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], window_expr: str | None = None
) -> ByWindow:
    """The aggregates' values for each of the scope's indexes, empty ones included."""
    # With count(*) among them, an expression that is no aggregate is an error, and not the first row's value.
    aggregates = list(dict.fromkeys([count(), *wanted]))
    if not scope.windows:
        return _select(conn, aggregates, f"FROM {scope.rows(window_expr)}", index="0")
    if not scope.windows.cumulative:
        by_window = _select(conn, aggregates, f"FROM {scope.rows(window_expr)} GROUP BY {WINDOW_INDEX}")
    elif window_expr:  # it depends on which rows there are, so no period can build on the one before
        by_window = {index: aggregate(conn, scope.one(index), aggregates, window_expr)[0] for index in scope.indexes}
    else:
        by_window = _carried_forward(list(_cumulative(conn, scope, aggregates)), scope.indexes[0])
    if by_window.keys() >= set(scope.indexes):
        return by_window
    empty = aggregate(conn, RowScope(scope.relation, scope.alias, "false"), aggregates, window_expr)[0]
    return {index: by_window.get(index, empty) for index in scope.indexes}


def _select(
    conn: Connection, aggregates: Sequence[Aggregate], rest: str, terms: Sequence[str] = (), index: str = WINDOW_INDEX
) -> ByWindow:
    """`terms` stand in for the aggregates' own SQL."""
    cells = (
        term + part.cast for term, part in zip(terms or [part.sql for part in aggregates], aggregates, strict=True)
    )
    rows = conn.rows(f"SELECT {index}, {', '.join(cells)} {rest}")
    if (rows and len(rows[0]) != len(aggregates) + 1) or (index != WINDOW_INDEX and len(rows) != 1):
        raise QueryFailed("the expression gives several values or none, and a check needs one")
    return {number: dict(zip(aggregates, values, strict=True)) for number, *values in rows}


def _cumulative(conn: Connection, scope: RowScope, aggregates: list[Aggregate]) -> Iterator[ByWindow]:
    """Each part over all rows so far, by the cheapest way that is right for it."""
    rows = scope.rows()
    merged, running, repeated = [], [], []
    for part in aggregates:
        if part.rollup:
            merged.append(part)
        elif not part.windowable:
            repeated.append(part)
        elif value := part.distinct_of:  # a value counts from the period in which it first came
            firsts = f"(SELECT {value} AS value, max({WINDOW_INDEX}) AS {WINDOW_INDEX} FROM {rows} GROUP BY 1)"
            yield _select(conn, [part], f"FROM {firsts} GROUP BY {WINDOW_INDEX}", [f"sum(count(value)) {_SO_FAR}"])
        elif value := part.deviation_of:
            yield {index: {part: spread} for index, spread in _spreads(conn, rows, value)}
        else:
            running.append(part)
    terms = [f"{part.rollup}({part.sql}) {_SO_FAR}" for part in merged]
    yield _select(conn, merged, f"FROM {rows} GROUP BY {WINDOW_INDEX}", terms)
    if running:
        # Only each period's last row looks back. With a frame for every row, a median takes minutes.
        last = f"row_number() OVER (PARTITION BY {WINDOW_INDEX}) = 1 AS _ondatra_last"
        reach = f"CASE WHEN _ondatra_last THEN {2**40} ELSE 0 END"
        frame = f"OVER (ORDER BY {WINDOW_INDEX} DESC, _ondatra_last ASC ROWS BETWEEN {reach} PRECEDING AND CURRENT ROW)"
        marked = f"FROM (SELECT *, {last} FROM {rows}) AS {scope.alias} QUALIFY _ondatra_last"
        yield _select(conn, running, marked, [f"{part.sql} {frame}" for part in running])
    if repeated:  # nothing is known of a user's expression, so each period gets all of its rows
        periods = f"range({scope.indexes[0] + 1}) AS periods(_ondatra_period) ON {WINDOW_INDEX} >= _ondatra_period"
        every = f"SELECT {scope.alias}.* REPLACE (_ondatra_period AS {WINDOW_INDEX}) FROM {rows} JOIN {periods}"
        yield _select(conn, repeated, f"FROM ({every}) AS {scope.alias} GROUP BY {WINDOW_INDEX}")


def _spreads(conn: Connection, rows: str, value: str) -> Iterator[tuple[int, float | None]]:
    """Sample standard deviations so far, from each period's count, mean and variance, by Chan's formula."""
    moments = f"count({value}), avg({value}), var_pop({value})"
    total, centre, squares = 0, 0.0, 0.0
    for index, size, mean, variance in conn.rows(
        f"SELECT {WINDOW_INDEX}, {moments} FROM {rows} GROUP BY 1 ORDER BY 1 DESC"
    ):
        if size:
            total += size
            shift = mean - centre
            squares += variance * size + shift * (total - size) * shift * size / total
            centre += shift * size / total
        yield index, math.sqrt(squares / (total - 1)) if total > 1 else None


def _carried_forward(scans: list[ByWindow], oldest: int) -> ByWindow:
    """A period that adds no rows leaves the values as they were."""
    by_window: ByWindow = {}
    latest: AggregateValues = {}
    for index in range(oldest, -1, -1):
        for values in scans:
            latest = latest | values.get(index, {})
        if latest:
            by_window[index] = latest
    return by_window
