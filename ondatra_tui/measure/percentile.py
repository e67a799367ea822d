"""Computes an exact percentile of more values than fit in memory. DuckDB's own holds them all and cannot spill."""

import math

from ondatra_tui.store.connection import Connection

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
