"""Suggests round thresholds that allow a metric's normal variation and are not widened by its incidents.
Each side is the edge of the ordinary values plus a margin. Both use ranks, so an incident's size has no effect.
The low side is the high side of the negated values. docs/suggestions.md explains and measures the method."""

import math
import sys
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

MIN_OBSERVATIONS = 10

_WEEK = 7
_TRIM_ONE_IN = 12  # rarer than one day a week, so that a quiet Saturday stays ordinary
_HABIT_ONE_IN = 20
_NOISE_MARGIN = 1.5
_LEAST_SLACK, _MOST_SLACK = 0.05, 0.15  # shares of the edge
_SLACK_SPANS = 20


def suggest_bounds(
    values: Sequence[float], *, floor: float | None = None, ceiling: float | None = None, whole: bool = False
) -> tuple[Decimal, Decimal]:
    """Suggest (low, high) for at least MIN_OBSERVATIONS finite values, oldest first, which may include incidents.
    Normal values lie strictly inside, unless they equal `floor` or `ceiling`, the metric's own range.
    `whole` means that the metric is a count, and gives integers."""
    rests = _quantile(values, 0.5) in (0, floor, ceiling)
    low_edge, low_margin = _edge_and_margin([-value for value in values], rests)
    high_edge, high_margin = _edge_and_margin(values, rests)

    if whole and floor == -low_edge == high_edge == 0:
        return Decimal(0), Decimal(0)  # zero failing rows is normal, so allow none
    # An all-zero side has no scale, so use the other side's margin or the metric's range.
    fallback = low_margin or high_margin or (ceiling / 100 if ceiling and ceiling > 0 else 1)
    low = -_round_up(low_edge, low_margin or fallback, whole)
    high = _round_up(high_edge, high_margin or fallback, whole)
    return _clamp(low, floor, ceiling), _clamp(high, floor, ceiling)


def _edge_and_margin(values: Sequence[float], rests: bool) -> tuple[float, float]:
    """Return the highest ordinary value and the margin to leave above it."""
    ranked = sorted(values)
    trimmed = max(1, len(ranked) // _TRIM_ONE_IN)
    bottom, middle, edge = ranked[trimmed], ranked[len(ranked) // 2], ranked[-1 - trimmed]

    # The distance from the middle gives a skewed metric's long side more room. It is capped, because the gap
    # between weekdays and weekends is no sign of a long tail.
    noise = _NOISE_MARGIN * _noise(values)
    margin = max(_slack(bottom, edge), noise + min(edge - middle, noise), _room_for_drift(values))

    if _keeps_rising(values):
        edge = _peak(values[-max(3, trimmed) :], bottom, edge)
        margin = max(margin, edge - middle)
    elif _keeps_rising(values[::-1]):
        edge = _peak(values[: max(3, trimmed)][::-1], bottom, edge)
    elif rests and (burst := _usual_burst(ranked, middle)) is not None:
        edge = max(edge, burst)
        margin = max(margin, 2 * (edge - middle))
    return edge, margin


def _slack(bottom: float, edge: float) -> float:
    """Return a margin for events that the history lacks, such as holidays. Steadier metrics get less."""
    least_move = 1 if edge % 1 == 0 and abs(edge) > 1 else 0  # a count cannot move by less, but a share of 1 can
    wanted = max(_SLACK_SPANS * (edge - bottom), _LEAST_SLACK * abs(edge), least_move)
    return min(wanted, _MOST_SLACK * abs(edge))


def _noise(values: Sequence[float]) -> float:
    """Estimate a large but ordinary change, from the previous value or from a week before, whichever is steadier."""
    lags = (1, _WEEK) if len(values) >= 3 * _WEEK else (1,)
    return min(_quantile([abs(b - a) for a, b in zip(values, values[lag:], strict=False)], 0.75) for lag in lags)


def _room_for_drift(values: Sequence[float]) -> float:
    """Return a margin for a rise to continue, or for the oldest values of a fall, which trimming removed."""
    third = len(values) // 3
    drift = _quantile(values[-third:], 0.5) - _quantile(values[:third], 0.5)
    return max(drift, -drift / 4)


def _keeps_rising(values: Sequence[float]) -> bool:
    """Return whether the values behave like a running total. A few falls are allowed, since an incident adds one."""
    rises = sum(a < b for a, b in pairwise(values))
    falls = sum(a > b for a, b in pairwise(values))
    return rises >= 3 and rises > 7 * falls


def _peak(last: Sequence[float], bottom: float, edge: float) -> float:
    """Follow a running total past the edge to its end. A jump is an incident until the next value confirms it."""
    peak = max(edge, _quantile(last[-3:], 0.5))
    for value in last:
        if 0 < value - peak <= (peak - bottom) / 2:
            peak = value
    return peak


def _usual_burst(ranked: Sequence[float], rest: float) -> float | None:
    """Return how high a metric goes when it leaves its resting value, if that is too frequent to be an incident."""
    bursts = [value for value in ranked if value > rest]
    return _quantile(bursts, 0.6) if len(bursts) > max(2, len(ranked) / _HABIT_ONE_IN) else None


def _quantile(values: Sequence[float], share: float) -> float:
    """Pick a quantile without interpolating, so that an incident cannot pull on the result."""
    return sorted(values)[round(share * (len(values) - 1))]


def round_step(most: Decimal, whole: bool) -> Decimal:
    """The largest step of 1, 2 or 5 times a power of ten that is at most this. A `whole` one is at least 1."""
    most = max(most, Decimal(1)) if whole else most
    return max(step for digit in (1, 2, 5) if (step := Decimal(digit).scaleb(most.adjusted())) <= most)


def _round_up(edge: float, margin: float, whole: bool) -> Decimal:
    """Edge plus margin, in round steps. Rounding adds under a third of the margin."""
    room = _decimal(min(margin, sys.float_info.max))
    step = round_step(room / 3, whole)
    return math.ceil((_decimal(edge) + room) / step) * step


def _clamp(bound: Decimal, floor: float | None, ceiling: float | None) -> Decimal:
    if floor is not None:
        bound = max(bound, _decimal(floor))
    if ceiling is not None:
        bound = min(bound, _decimal(ceiling))
    # As a person would type it: 120, not 1.2E+2 or 120.0, and never -0.
    return Decimal(f"{bound.normalize():f}") if bound else Decimal(0)


def _decimal(number: float) -> Decimal:
    return Decimal(str(number))
