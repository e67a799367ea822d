"""Aggregates over a whole table, with quicker ways to the dearest of them: an exact count of distinct values."""

from collections.abc import Iterable

from ondatra_tui.checks.recipe import Part, extreme
from ondatra_tui.sql.types import Columns, is_integer
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.scan import Figures, aggregate
from ondatra_tui.warehouse.scope import Scope

LARGE = 200_000
"""Above this many rows a hash table is quicker alone than in the shared scan."""

_MAX_BITS = 2**29
_BITS_A_ROW = 64


def aggregate_whole(cursor: Cursor, scope: Scope, parts: Iterable[Part], columns: Columns, rows: int) -> Figures:
    """`rows` only chooses between ways to count, and is 0 where it is not known."""
    ways = {part: _way(part, columns, rows) for part in parts}
    figures = aggregate(cursor, scope, (each for shared in ways.values() for each in shared))[0]
    for part, shared in ways.items():
        if shared != [part]:
            found = _from_bits(part, rows, *(figures[each] for each in shared)) if shared else part
            figures[part] = (
                cursor.value(f"SELECT {found.sql} FROM {scope.rows()}") if isinstance(found, Part) else found
            )
    return figures


def _way(part: Part, columns: Columns, rows: int) -> list[Part]:
    """What a part asks of the shared scan. Integers are ticked off in a bit string, which needs no hash table. Their
    range is not known yet, so it wraps round."""
    if not (value := part.distinct_of):
        return [part]
    type_ = columns[part.column] if part.column else ""
    if rows and is_integer(type_) and type_ not in {"UBIGINT", "HUGEINT", "UHUGEINT"}:
        last = _last_bit(rows)
        return [extreme("min", value), extreme("max", value), _ticked(f"{value}::BIGINT & {last}", 0, last)]
    return [] if rows > LARGE else [part]


def _from_bits(part: Part, rows: int, low: int | None, high: int, ticked: int) -> int | Part:
    """The count, or else the part that gives it in a scan of its own."""
    if low is None:
        return 0
    if high - low <= _last_bit(rows):  # no two values can have shared a bit
        return ticked
    dense = high - low < min(_MAX_BITS, _BITS_A_ROW * rows)
    return _ticked(f"{part.distinct_of}::BIGINT", low, high) if dense else part


def _last_bit(rows: int) -> int:
    return min(1 << rows.bit_length(), _MAX_BITS) - 1


def _ticked(value: str, low: int, high: int) -> Part:
    return Part(f"bit_count(bitstring_agg({value}, ({low})::BIGINT, ({high})::BIGINT))")
