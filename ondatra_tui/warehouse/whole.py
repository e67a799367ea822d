"""Computes aggregates over a whole table, with faster methods for the most expensive ones."""

from collections.abc import Iterable

from ondatra_tui.checks.recipe import Part
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse import distinct
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.percentile import percentile
from ondatra_tui.warehouse.scan import Figures, aggregate
from ondatra_tui.warehouse.scope import Scope

HELD_IN_MEMORY = 10_000_000
"""Up to this many rows, a percentile may keep all of its values."""


def aggregate_whole(cursor: Cursor, scope: Scope, parts: Iterable[Part], columns: Columns, size: int) -> Figures:
    """`size` is the table's rows, or 0 where that is not known. It only chooses between ways to measure."""
    asked = {part: _asks(part, columns, size) for part in parts}
    figures = aggregate(cursor, scope, (wanted for shared in asked.values() for wanted in shared))[0]
    for part, shared in asked.items():
        if part in shared:
            continue
        if part.percentile_of:
            figures[part] = percentile(cursor, scope.rows(), *part.percentile_of, size)
        else:
            figures[part] = distinct.count(cursor, scope.rows(), part, size, [figures[wanted] for wanted in shared])
    return figures


def _asks(part: Part, columns: Columns, size: int) -> list[Part]:
    """What a part needs of the scan that all share."""
    if part.distinct_of:
        return distinct.asks(part, columns, size)
    return [] if part.percentile_of and size > HELD_IN_MEMORY else [part]
