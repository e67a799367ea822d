"""Computes aggregates over a whole table, with faster methods for the most expensive ones."""

from collections.abc import Iterable

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.measure.distinct import DistinctCounter
from ondatra_tui.measure.percentile import percentile
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import RowScope
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection

HELD_IN_MEMORY = 10_000_000
"""Up to this many rows, a percentile may keep all of its values."""


def aggregate_whole(
    conn: Connection, scope: RowScope, aggregates: Iterable[Aggregate], columns: Columns, size: int
) -> AggregateValues:
    """`size` is the table's rows, or 0 where that is not known. It only chooses between ways to measure."""
    wanted, rows = list(dict.fromkeys(aggregates)), scope.rows()
    counters = {part: DistinctCounter(conn, rows, part, columns, size) for part in wanted if part.distinct_of}
    percentiles = {part: part.percentile_of for part in wanted if part.percentile_of and size > HELD_IN_MEMORY}
    shared = [part for part in wanted if part not in counters and part not in percentiles]
    values = aggregate(conn, scope, [*shared, *(part for counter in counters.values() for part in counter.shared)])[0]
    for part, counter in counters.items():
        if part not in values:
            values[part] = counter.count(*map(values.__getitem__, counter.shared))
    return values | {part: percentile(conn, rows, *of, size) for part, of in percentiles.items()}
