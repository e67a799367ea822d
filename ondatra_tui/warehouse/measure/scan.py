"""Computes many aggregates in one scan, for each window of a row scope."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ondatra_tui.checks.analyzers.base import BUCKET, Aggregate, count
from ondatra_tui.warehouse.db.connection import Connection
from ondatra_tui.warehouse.db.errors import QueryFailed
from ondatra_tui.warehouse.measure.scope import RowScope

AggregateValues = dict[Aggregate, Any]
ByBucket = dict[int, AggregateValues]

_SO_FAR = f"OVER (ORDER BY {BUCKET} DESC)"


def aggregate(conn: Connection, scope: RowScope, wanted: Iterable[Aggregate], derived: str | None = None) -> ByBucket:
    """The parts' values for each of the scope's buckets, empty ones included."""
    # With count(*) among them, an expression that is no aggregate is an error, and not the first row's value.
    parts = list(dict.fromkeys([count(), *wanted]))
    if not scope.grid:
        return _select(conn, parts, f"FROM {scope.rows(derived)}", bucket="0")
    if not scope.grid.cumulative:
        by_bucket = _select(conn, parts, f"FROM {scope.rows(derived)} GROUP BY {BUCKET}")
    elif derived:  # it depends on which rows there are, so no period can build on the one before
        by_bucket = {bucket: aggregate(conn, scope.one(bucket), parts, derived)[0] for bucket in scope.buckets}
    else:
        by_bucket = _carried_forward(list(_cumulative(conn, scope, parts)), scope.buckets[0])
    if by_bucket.keys() >= set(scope.buckets):
        return by_bucket
    empty = aggregate(conn, RowScope(scope.relation, scope.alias, "false"), parts, derived)[0]
    return {bucket: by_bucket.get(bucket, empty) for bucket in scope.buckets}


def _select(
    conn: Connection, parts: Sequence[Aggregate], rest: str, terms: Sequence[str] = (), bucket: str = BUCKET
) -> ByBucket:
    """`terms` stand in for the parts' own SQL."""
    cells = (term + part.cast for term, part in zip(terms or [part.sql for part in parts], parts, strict=True))
    rows = conn.rows(f"SELECT {bucket}, {', '.join(cells)} {rest}")
    if (rows and len(rows[0]) != len(parts) + 1) or (bucket != BUCKET and len(rows) != 1):
        raise QueryFailed("the expression gives several values or none, and a check needs one")
    return {number: dict(zip(parts, values, strict=True)) for number, *values in rows}


def _cumulative(conn: Connection, scope: RowScope, parts: list[Aggregate]) -> Iterator[ByBucket]:
    """Each part over all rows so far, by the cheapest way that is right for it."""
    rows = scope.rows()
    merged, running, repeated = [], [], []
    for part in parts:
        if part.rollup:
            merged.append(part)
        elif not part.windowable:
            repeated.append(part)
        elif value := part.distinct_of:  # a value counts from the period in which it first came
            firsts = f"(SELECT {value} AS value, max({BUCKET}) AS {BUCKET} FROM {rows} GROUP BY 1)"
            yield _select(conn, [part], f"FROM {firsts} GROUP BY {BUCKET}", [f"sum(count(value)) {_SO_FAR}"])
        elif value := part.deviation_of:
            yield {bucket: {part: spread} for bucket, spread in _spreads(conn, rows, value)}
        else:
            running.append(part)
    terms = [f"{part.rollup}({part.sql}) {_SO_FAR}" for part in merged]
    yield _select(conn, merged, f"FROM {rows} GROUP BY {BUCKET}", terms)
    if running:
        # Only each period's last row looks back. With a frame for every row, a median takes minutes.
        last = f"row_number() OVER (PARTITION BY {BUCKET}) = 1 AS _ondatra_last"
        reach = f"CASE WHEN _ondatra_last THEN {2**40} ELSE 0 END"
        frame = f"OVER (ORDER BY {BUCKET} DESC, _ondatra_last ASC ROWS BETWEEN {reach} PRECEDING AND CURRENT ROW)"
        marked = f"FROM (SELECT *, {last} FROM {rows}) AS {scope.alias} QUALIFY _ondatra_last"
        yield _select(conn, running, marked, [f"{part.sql} {frame}" for part in running])
    if repeated:  # nothing is known of a user's expression, so each period gets all of its rows
        periods = f"range({scope.buckets[0] + 1}) AS periods(_ondatra_period) ON {BUCKET} >= _ondatra_period"
        every = f"SELECT {scope.alias}.* REPLACE (_ondatra_period AS {BUCKET}) FROM {rows} JOIN {periods}"
        yield _select(conn, repeated, f"FROM ({every}) AS {scope.alias} GROUP BY {BUCKET}")


def _spreads(conn: Connection, rows: str, value: str) -> Iterator[tuple[int, float | None]]:
    """Sample standard deviations so far, from each period's count, mean and variance, by Chan's formula."""
    moments = f"count({value}), avg({value}), var_pop({value})"
    total, centre, squares = 0, 0.0, 0.0
    for bucket, size, mean, variance in conn.rows(f"SELECT {BUCKET}, {moments} FROM {rows} GROUP BY 1 ORDER BY 1 DESC"):
        if size:
            total += size
            shift = mean - centre
            squares += variance * size + shift * (total - size) * shift * size / total
            centre += shift * size / total
        yield bucket, math.sqrt(squares / (total - 1)) if total > 1 else None


def _carried_forward(scans: list[ByBucket], oldest: int) -> ByBucket:
    """A period that adds no rows leaves the figures as they were."""
    figures: ByBucket = {}
    latest: AggregateValues = {}
    for bucket in range(oldest, -1, -1):
        for values in scans:
            latest = latest | values.get(bucket, {})
        if latest:
            figures[bucket] = latest
    return figures
