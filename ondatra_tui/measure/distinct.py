"""Counts distinct values exactly, which is the most expensive part of most scans."""

from ondatra_tui.checks.analyzers.base import Aggregate, count, extreme
from ondatra_tui.sql.types import Columns, is_integer
from ondatra_tui.store.connection import Connection

LARGE = 200_000  # above this many rows, a hash table is quicker alone than in the shared scan
HASHED = range(1_000_000, 50_000_000)
"""The sizes at which a key's hashes are sorted: fewer do not repay importing numpy, and more could fill the memory."""

_MAX_BITS = 2**29
_BITS_A_ROW = 64
_PROBED_ROWS = 10_000
_MAX_COLLISIONS = 10_000


def shared_aggregates(part: Aggregate, columns: Columns, size: int) -> list[Aggregate]:
    """Return the aggregates that a distinct count needs from the shared scan.
    Integers set bits in a bitmap, which needs no hash table. Their range is not yet known, so the index wraps."""
    value, type_ = part.distinct_of or "", columns[part.distinct_columns[0]] if len(part.distinct_columns) == 1 else ""
    if size and is_integer(type_) and type_ not in {"UBIGINT", "HUGEINT", "UHUGEINT"}:
        last = _last_bit(size)
        bits = _bitmap_count(f"{value}::BIGINT & {last}", 0, last)
        return [count(value), extreme("min", value), extreme("max", value), bits]
    return [count(value)] if size > LARGE else [part]


def count_distinct(conn: Connection, rows: str, value: str, size: int, shared_values: list[int]) -> int:
    """Compute the distinct count from the shared scan's values, or else with a separate scan.

    That scan counts the repeats, so that a view whose rows vary between scans shows none that it does not have.
    """
    filled, *bitmap = shared_values
    if bitmap:
        low, high, bits_set = bitmap
        if not bits_set or high - low <= _last_bit(size):  # no two values can have shared a bit
            return bits_set or 0
        if high - low < min(_MAX_BITS, _BITS_A_ROW * size):
            inside = f"CASE WHEN {value} BETWEEN {low} AND {high} THEN {value}::BIGINT END"
            return filled - _repeats(conn, rows, inside, _bitmap_count(inside, low, high).sql)
    if filled in HASHED and (collisions := _colliding_hashes(conn, rows, value)) is not None:
        if not collisions:
            return filled
        rows += f" WHERE hash({value}) IN (SELECT unnest('{collisions}'::UBIGINT[]))"
    return filled - _repeats(conn, rows, value, f"count(DISTINCT {value})")


def _repeats(conn: Connection, rows: str, value: str, distinct: str) -> int:
    return int(conn.value(f"SELECT count({value}) - coalesce({distinct}, 0) FROM {rows}"))


def _colliding_hashes(conn: Connection, rows: str, value: str) -> list[int] | None:
    """The hashes that several values share, or None if they are many. Only those values can be repeats."""
    hashes = f"SELECT hash(v) AS h FROM (SELECT {value} AS v FROM {rows}) WHERE v IS NOT NULL"
    if _repeats(conn, f"({hashes} LIMIT {_PROBED_ROWS})", "h", "count(DISTINCT h)") > _PROBED_ROWS / 100:
        return None
    import numpy as np

    with conn.translating() as raw:
        whole = np.asarray(raw.sql(hashes).fetchnumpy()["h"])
    # Half a hash sorts in under half the time, and leaves about one value in a hundred to sort whole.
    halves = whole.astype(np.uint32)
    halves.sort()
    shared = np.zeros(1 << 20, bool)
    shared[halves[1:][halves[1:] == halves[:-1]] % len(shared)] = True
    suspects = np.sort(whole[shared[whole.view(np.int64) & len(shared) - 1]])
    collisions = suspects[1:][suspects[1:] == suspects[:-1]]
    return collisions.tolist() if len(collisions) <= _MAX_COLLISIONS else None


def _last_bit(size: int) -> int:
    return min(1 << size.bit_length(), _MAX_BITS) - 1


def _bitmap_count(value: str, low: int, high: int) -> Aggregate:
    return Aggregate(f"bit_count(bitstring_agg({value}, ({low})::BIGINT, ({high})::BIGINT))")
