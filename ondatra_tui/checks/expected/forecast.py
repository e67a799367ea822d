"""Forecasts of each window of a series from the windows before it: a level, and an effect for each season slot.

Every estimate is a median over a bounded stretch of earlier windows. So an outlier moves nothing, and the last
`FORECAST_PERIODS` periods of a series give the same forecast as the whole of it.
"""

import operator
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Sequence

from ondatra_tui.checks.expected.timeline import Season

SLOT_PERIODS = 8
LEVEL_PERIODS = 3
# A level looks back on values less their effects, an effect on its slot, and a slot's entry on one more period.
FORECAST_PERIODS = LEVEL_PERIODS + SLOT_PERIODS + 1
LEVEL_VALUES = 7
_MAX_SHIFT = 0.1  # a mean further than this share from the median is taken to hold an outlier

# The expected value, the level without the slot's effect, and the slot's own scatter once it has enough past.
# A plain tuple, because a backtest makes one for every group and window.
Forecast = tuple[float, float, float | None]


class SlidingWindow:
    """The values of the last `span` positions, in sorted order.

    Where those are fewer than `keep`, older values stay to make up the number, for at most `max_span` positions.
    """

    __slots__ = ("_arrivals", "_keep", "_max_span", "_sorted", "_span")

    def __init__(self, span: int, keep: int = 0, max_span: int = 0) -> None:
        self._span, self._keep, self._max_span = span, keep, max_span
        self._arrivals: deque[tuple[int, float]] = deque()
        self._sorted: list[float] = []

    def add(self, position: int, value: float) -> None:
        """Add a value. Positions must not go back."""
        self._arrivals.append((position, value))
        insort(self._sorted, value)

    def before(self, position: int) -> list[float]:
        """Return the values that `position` looks back on. The list is valid until the next call."""
        arrivals, values = self._arrivals, self._sorted
        while arrivals and (age := position - arrivals[0][0]) > self._span:
            if len(values) <= self._keep and age <= self._max_span:
                break
            del values[bisect_left(values, arrivals.popleft()[1])]
        return values


def forecasts(
    values: Sequence[float | None], season: Season, *, relative: bool, smallest_level: float = 0.0
) -> list[Forecast | None]:
    """Forecast each window, or give None in the first period and where no recent window has a value.

    A slot's effect is a factor if `relative`, and otherwise a difference. A factor of 0 marks a slot that is always
    empty, which says nothing about the level. Periods whose values are below `smallest_level` teach no effects.
    """
    period = season.period
    remove, apply, neutral = (operator.truediv, operator.mul, 1.0) if relative else (operator.sub, operator.add, 0.0)
    slot_effects = {slot: SlidingWindow(SLOT_PERIODS * period) for slot in set(season.slots)}
    levels = SlidingWindow(period, LEVEL_VALUES, LEVEL_PERIODS * period)
    typicals = _period_medians(values, period, skip_zeros=relative)
    results: list[Forecast | None] = []

    for position, (value, slot, typical) in enumerate(zip(values, season.slots, typicals, strict=True)):
        own_effects = slot_effects[slot]
        effects = own_effects.before(position)
        count = len(effects)
        if count == 2 or count == 4:
            # Half of so few may be outliers, so of the two middle effects the milder one counts.
            effect = min(max(effects[count // 2 - 1], neutral), effects[count // 2])
        else:
            effect = _middle(effects) if count else neutral

        recent = levels.before(position)
        if recent and position >= period:
            level = _middle(recent)
            scatter = (effects[-3] - effects[2]) * (level if relative else 1.0) if count > 6 else None
            results.append((apply(level, effect), level, scatter))
        else:
            results.append(None)

        if value is None:
            continue
        if typical is not None:
            observed = remove(value, typical) if abs(typical) >= smallest_level else neutral
            own_effects.add(position, observed)
            if not count:
                effect = observed
        if effect or not relative:
            levels.add(position, remove(value, effect))
    return results


def _middle(values: list[float]) -> float:
    """Return the mean of the middle three or four sorted values, or the median if an outlier is among them."""
    count = len(values)
    half = count // 2
    median = values[half]
    if count < 5:
        return median
    if count % 2:
        shift = (values[half - 1] - median + values[half + 1] - median) / 3
    else:
        shift = (values[half - 2] - median + values[half - 1] - median + values[half + 1] - median) / 4
    return median + shift if abs(shift) < _MAX_SHIFT * abs(median) else median


def _period_medians(values: Sequence[float | None], period: int, *, skip_zeros: bool) -> list[float | None]:
    """Return the median of the period that ends with each window. The whole first period shares one."""
    window = SlidingWindow(period)
    medians: list[float | None] = []
    for position, value in enumerate(values):
        if value is not None and (value or not skip_zeros):
            window.add(position, value)
        recent = window.before(position + 1)
        medians.append(_middle(recent) if recent else None)
    if len(medians) >= period:
        medians[:period] = [medians[period - 1]] * period
    return medians
