"""Measures how far each column has drifted between two profiles."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.results import ColumnProfile, Profile
from ondatra_tui.text import one_line, quantity


class Drift(NamedTuple):
    """One column's drift. `distance` runs from 0 to 1, and estimates what a `distribution` check would measure."""

    before: ColumnProfile
    after: ColumnProfile
    distance: float
    note: str


def shares(column: ColumnProfile) -> dict[str | None, float]:
    return {**dict(column.categories), **({None: column.nulls} if column.nulls else {})}


def ranked_drift(before: Profile, after: Profile) -> list[Drift]:
    """Rank the columns that both profiles have, the largest drift first."""
    earlier = {column.name.lower(): column for column in before.columns}
    drifts = [
        _drift(earlier[column.name.lower()], column) for column in after.columns if column.name.lower() in earlier
    ]
    return sorted(drifts, key=lambda drift: (-drift.distance, not (drift.after.categories or drift.after.quantiles)))


def _drift(before: ColumnProfile, after: ColumnProfile) -> Drift:
    was, now = shares(before), shares(after)
    moves = {name: now.get(name, 0) - was.get(name, 0) for name in [*now, *was]}
    name = max(moves, key=lambda name: (round(abs(moves[name]), 3), moves[name]), default=None)
    move = moves.get(name, 0)
    distance, note = abs(move), f"{'NULL' if name is None else one_line(name, 30)} {100 * move:+.0f} points"
    if before.quantiles and after.quantiles:
        values = {*before.quantiles, *after.quantiles}
        gap = max(abs(_below(before.quantiles, value) - _below(after.quantiles, value)) for value in values)
        if gap > distance:
            middle = len(after.quantiles) // 2
            distance, note = gap, f"median {quantity(before.quantiles[middle])} → {quantity(after.quantiles[middle])}"
    return Drift(before, after, distance, note if distance >= 0.005 else "steady")


def _below(quantiles: Sequence[float], value: float) -> float:
    """Estimate the share of values at or below `value`."""
    index = bisect_right(quantiles, value)
    if index in {0, len(quantiles)}:
        return index / len(quantiles)
    low, high = quantiles[index - 1 : index + 1]
    return (index - 1 + (value - low) / (high - low)) / (len(quantiles) - 1)
