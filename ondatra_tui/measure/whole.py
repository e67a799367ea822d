"""Computes aggregates over a whole table, with faster methods for the most expensive ones."""

from collections.abc import Iterable

from ondatra_tui.checks.analyzers.base import Aggregate
from ondatra_tui.measure import distinct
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
    asked = {part: _shared_aggregates(part, columns, size) for part in aggregates}
    values = aggregate(conn, scope, (wanted for shared in asked.values() for wanted in shared))[0]
    for part, shared in asked.items():
        if part in shared:
            continue
        if part.percentile_of:
            values[part] = percentile(conn, scope.rows(), *part.percentile_of, size)
        elif value := part.distinct_of:
            values[part] = distinct.count_distinct(conn, scope.rows(), value, size, [values[one] for one in shared])
    return values


def _shared_aggregates(part: Aggregate, columns: Columns, size: int) -> list[Aggregate]:
    """What a part needs of the scan that all share."""
    if part.distinct_of:
        return distinct.shared_aggregates(part, columns, size)
    return [] if part.percentile_of and size > HELD_IN_MEMORY else [part]
