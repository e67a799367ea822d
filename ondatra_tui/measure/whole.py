"""Computes aggregates over a whole table, with faster methods for the most expensive ones."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers.base import Aggregate, count, extreme
from ondatra_tui.measure.scan import AggregateValues, aggregate
from ondatra_tui.measure.scope import WHOLE, RowScope
from ondatra_tui.sql.types import Columns, is_integer
from ondatra_tui.store.connection import Connection

_MANY_ROWS = 1_000_000
HELD_IN_MEMORY = 10_000_000
"""Up to this many rows, a percentile may keep all of its values."""


class Method(NamedTuple):
    """A way to compute an aggregate: those that it needs from the shared scan, and a function of their values."""

    shared: Sequence[Aggregate]
    finish: Callable[..., Any]


def aggregate_whole(
    conn: Connection, scope: RowScope, aggregates: Iterable[Aggregate], columns: Columns, size: int
) -> AggregateValues:
    """`size` is the table's rows, or 0 where that is not known. It only chooses between ways to measure."""
    rows = scope.rows()
    methods: dict[Aggregate, Method] = {}
    for part in dict.fromkeys(aggregates):
        if part.distinct_of:
            methods[part] = _distinct(conn, rows, part, columns, size)
        elif part.deviation_of and size >= _MANY_ROWS:
            methods[part] = _deviation(conn, rows, part)
        elif part.percentile_of and size > HELD_IN_MEMORY:
            methods[part] = Method([], partial(percentile, conn, rows, *part.percentile_of, size))
        else:
            methods[part] = Method([part], lambda value: value)
    values = aggregate(conn, scope, [part for method in methods.values() for part in method.shared])[WHOLE]
    for part, method in methods.items():
        if part not in values:
            values[part] = method.finish(*map(values.__getitem__, method.shared))
    return values


def _deviation(conn: Connection, rows: str, part: Aggregate) -> Method:
    """Sums the squared distances from the first values' median, in a quarter of the time that stddev_samp takes."""
    value = f"({part.deviation_of})::DOUBLE"
    centre = conn.value(f"SELECT quantile_disc(v, 0.5) FROM (SELECT {value} AS v FROM {rows} LIMIT {_PROBED_ROWS})")
    distance = f"({value} - '{centre or 0!r}'::DOUBLE)"

    def finish(filled: int, total: float, squares: float) -> Any:
        if filled < 2:
            return None
        spread = squares - total * total / filled
        if squares / 10 <= spread < math.inf:
            return math.sqrt(spread / (filled - 1))
        return conn.value(f"SELECT {part.sql} FROM {rows}")  # the first values were far off, so digits have cancelled

    return Method([count(value), Aggregate(f"sum({distance})"), Aggregate(f"sum({distance} * {distance})")], finish)


LARGE = 200_000  # above this many rows, a hash table is quicker alone than in the shared scan
HASHED = range(1_000_000, 50_000_000)
"""The sizes at which a key's hashes are sorted: fewer do not repay importing numpy, and more could fill the memory."""

_MAX_BITS = 2**29
_BITS_A_ROW = 64
_PROBED_ROWS = 10_000
_MAX_COLLISIONS = 10_000
_BUCKETS = 2**20


def _distinct(conn: Connection, rows: str, part: Aggregate, columns: Columns, size: int) -> Method:
    """Counts distinct values: in a bitmap, by sorted hashes, or else with DuckDB's hash table."""
    value = part.distinct_of or ""
    type_ = columns[part.distinct_columns[0]] if len(part.distinct_columns) == 1 else ""
    if not (size and is_integer(type_)) or type_ in {"UBIGINT", "HUGEINT", "UHUGEINT"}:
        return Method([count(value)] if size > LARGE else [part], _start_counting(conn, rows, value, size))
    last = min(1 << size.bit_length(), _MAX_BITS) - 1  # their range is not yet known, so the index wraps
    bitmap = Aggregate(_bits_set(f"{value}::BIGINT & {last}", last))

    def finish(filled: int, low: int, high: int, bits_set: int | None) -> int:
        if not bits_set or high - low <= last:  # no two values can have shared a bit
            return bits_set or 0
        if high - low < min(_MAX_BITS, _BITS_A_ROW * size):
            index = f"CASE WHEN {value} BETWEEN {low} AND {high} THEN {value}::BIGINT - ({low}) END"
            return filled - _repeats(conn, rows, index, _bits_set(index, high - low))
        return _start_counting(conn, rows, value, size)(filled)

    return Method([count(value), extreme("min", value), extreme("max", value), bitmap], finish)


def _start_counting(conn: Connection, rows: str, value: str, size: int) -> Callable[[int], int]:
    """Gives a function from the number of values to that of the distinct ones. A key's hashes are sorted meanwhile.

    Its own scan counts only the repeats, so that a view whose rows vary between scans shows none that it does not have.
    """
    hashes, sorting = f"SELECT hash(v) AS h FROM (SELECT {value} AS v FROM {rows}) WHERE v IS NOT NULL", None
    if size in HASHED and _repeats(conn, f"({hashes} LIMIT {_PROBED_ROWS})", "h") <= _PROBED_ROWS / 100:
        sorter = ThreadPoolExecutor(1)
        with conn.translating() as raw:
            sorting = sorter.submit(_collisions, raw.sql(hashes).fetchnumpy()["h"])
        sorter.shutdown(wait=False)

    def finish(filled: int) -> int:
        if not sorting or len(collisions := sorting.result()) > _MAX_COLLISIONS:
            return filled - _repeats(conn, rows, value)
        suspects = f"{rows} WHERE hash({value}) IN (SELECT unnest('{collisions}'::UBIGINT[]))"
        return filled - _repeats(conn, suspects, value) if collisions else filled

    return finish


def _repeats(conn: Connection, rows: str, value: str, distinct: str = "") -> int:
    distinct = distinct or f"count(DISTINCT {value})"
    return int(conn.value(f"SELECT count({value}) - coalesce({distinct}, 0) FROM {rows}"))


def _bits_set(index: str, last: int) -> str:
    return f"bit_count(bitstring_agg(({index})::UINTEGER, 0::UINTEGER, {last}::UINTEGER))"


def _collisions(hashes: Any) -> list[int]:
    """The hashes that come again, or just too many of them. Only the values that have one can be repeats."""
    import numpy as np

    # Half a hash sorts in under half the time, and leaves about one value in a hundred to sort whole.
    halves = hashes.astype(np.uint32)
    halves.sort()
    shared = np.zeros(_BUCKETS, bool)
    shared[halves[1:][halves[1:] == halves[:-1]] % _BUCKETS] = True
    chunks = np.array_split(hashes, len(hashes) // 30_000 + 1)  # each stays in the processor's cache
    suspects = np.sort(np.concatenate([one[shared.take(one.view(np.int64) & _BUCKETS - 1)] for one in chunks]))
    return list(map(int, suspects[1:][suspects[1:] == suspects[:-1]][: _MAX_COLLISIONS + 1]))


_SAMPLE_ROWS = 100_000
_MARGIN = 0.01  # six standard errors of a rank in such a sample


def percentile(conn: Connection, rows: str, value: str, fraction: float, size: int) -> float | None:
    """Compute quantile_cont of the finite values. A sample brackets the result, and only that range is sorted."""
    values = f"(SELECT * FROM (SELECT {value} AS v FROM {rows}) WHERE isfinite(v))"
    around = [max(0.0, fraction - _MARGIN), min(1.0, fraction + _MARGIN)]
    sample = f"{values} USING SAMPLE {min(100.0, 100 * _SAMPLE_ROWS / size):f} PERCENT (bernoulli)"
    low, high = conn.value(f"SELECT quantile_disc(v, {around}::DOUBLE[]) FROM {sample}") or (-math.inf, math.inf)
    bracket = -math.inf if around[0] == 0 else low, math.inf if around[1] == 1 else high
    result = _between(conn, values, fraction, *bracket)
    return result if result is None or math.isfinite(result) else _between(conn, values, fraction, -math.inf, math.inf)


def _between(conn: Connection, values: str, fraction: float, low: float, high: float) -> float | None:
    """Compute the percentile with values outside the bracket taken as infinite, as is a result outside it."""
    lumped = f"CASE WHEN v < '{low!r}'::DOUBLE THEN '-inf' WHEN v > '{high!r}'::DOUBLE THEN 'inf' ELSE v END"
    ranked = f"""SELECT v, sum(n) OVER (ORDER BY v ASC) AS so_far, '{fraction!r}'::DOUBLE * (sum(n) OVER () - 1) AS rank
        FROM (SELECT {lumped} AS v, count(*) AS n FROM {values} GROUP BY 1)"""
    sides = ", ".join(f"min(v) FILTER (so_far > {side}(rank))" for side in ("floor", "ceil"))
    below, above, rank = conn.row(f"SELECT {sides}, any_value(rank) FROM ({ranked})")
    result: float | None = below if below == above else below * (1 - rank % 1) + above * (rank % 1)
    return result
