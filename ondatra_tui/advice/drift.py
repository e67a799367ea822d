"""Measures how far each column has drifted between two profiles."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.checks.clock import MICROS, wall_micros
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.project.model import Model
from ondatra_tui.results import ColumnProfile, ModelResult, Profile
from ondatra_tui.text import format_value, one_line


class Drift(NamedTuple):
    """One column's drift. `distance` runs from 0 to 1, and estimates what a `distribution` check would measure."""

    before: ColumnProfile
    after: ColumnProfile
    distance: float
    note: str


def shares(column: ColumnProfile) -> dict[str | None, float]:
    """The share of each category, and of NULL."""
    return {**dict(column.categories), **({None: column.nulls} if column.nulls else {})}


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
            distance = gap
            note = f"median {format_value(before.quantiles[middle])} → {format_value(after.quantiles[middle])}"
    return Drift(before, after, distance, note if distance >= 0.005 else "steady")


def _below(quantiles: Sequence[float], value: float) -> float:
    """Estimate the share of values at or below `value`."""
    index = bisect_right(quantiles, value)
    if index in {0, len(quantiles)}:
        return index / len(quantiles)
    low, high = quantiles[index - 1 : index + 1]
    return (index - 1 + (value - low) / (high - low)) / (len(quantiles) - 1)


def up_to_date(periods: Sequence[Profile], result: ModelResult | None) -> bool:
    """Return whether the period profiles are current. They show a change far sooner than whole-table profiles,
    but only a windowed check keeps adding them: those from a backtest fall behind as data arrives."""
    if len(periods) < 2 or result is None or result.version is None:
        return len(periods) > 1
    start, length = wall_micros(periods[-1].at), periods[-1].period * MICROS
    return any(0 <= newest - start < 2 * length for newest in result.version.newest.values())


def drifted(model: Model | None, before: Profile, after: Profile) -> list[Drift]:
    """Rank the columns that both profiles have, the largest drift first. Keys come last, as new rows have new keys."""
    metrics = [check.rule.metric for check in model.checks if check.rule] if model else []
    unique = [metric.columns for metric in metrics if PATTERNS[metric.pattern].implies_unique]
    keys = {names[0].lower() for names in [*unique, model.keys if model else ()] if len(names) == 1}
    earlier = {column.name.lower(): column for column in before.columns}
    drifts = [_drift(old, column) for column in after.columns if (old := earlier.get(column.name.lower()))]
    drifts.sort(key=lambda drift: (-drift.distance, not (drift.after.categories or drift.after.quantiles)))
    return [drift for drift in drifts if drift.after.name.lower() not in keys] + [
        drift._replace(distance=0.0, note="a key") for drift in drifts if drift.after.name.lower() in keys
    ]
