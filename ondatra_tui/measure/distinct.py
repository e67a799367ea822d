"""Counts distinct values exactly, which is the most expensive part of most scans."""

from ondatra_tui.checks.analyzers.base import Aggregate, extreme
from ondatra_tui.sql.types import Columns, is_integer
from ondatra_tui.store.connection import Connection

LARGE = 200_000  # above this many rows, a hash table is quicker alone than in the shared scan

_MAX_BITS = 2**29
_BITS_A_ROW = 64


def shared_aggregates(part: Aggregate, columns: Columns, size: int) -> list[Aggregate]:
    """Return the aggregates that a distinct count needs from the shared scan.
    Integers set bits in a bitmap, which needs no hash table. Their range is not yet known, so the index wraps."""
    value, type_ = part.distinct_of or "", columns[part.distinct_columns[0]] if len(part.distinct_columns) == 1 else ""
    if size and is_integer(type_) and type_ not in {"UBIGINT", "HUGEINT", "UHUGEINT"}:
        last = _last_bit(size)
        return [extreme("min", value), extreme("max", value), _bitmap_count(f"{value}::BIGINT & {last}", 0, last)]
    return [] if size > LARGE else [part]


def count(conn: Connection, rows: str, part: Aggregate, size: int, shared_values: list[int]) -> int:
    """Compute the distinct count from the shared scan's values, or else with a separate scan."""
    if shared_values:
        low, high, bits_set = shared_values
        if not bits_set or high - low <= _last_bit(size):  # no two values can have shared a bit
            return bits_set or 0
        if high - low < min(_MAX_BITS, _BITS_A_ROW * size):
            part = _bitmap_count(f"{part.distinct_of}::BIGINT", low, high)
    return int(conn.value(f"SELECT {part.sql} FROM {rows}"))


def _last_bit(size: int) -> int:
    return min(1 << size.bit_length(), _MAX_BITS) - 1


def _bitmap_count(value: str, low: int, high: int) -> Aggregate:
    return Aggregate(f"bit_count(bitstring_agg({value}, ({low})::BIGINT, ({high})::BIGINT))")
