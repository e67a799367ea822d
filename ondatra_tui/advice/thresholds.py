"""Suggests a value for each threshold of a check, in the metric's own unit and range."""

import math
from decimal import Decimal
from typing import NamedTuple

from ondatra_tui.advice.bounds import MIN_OBSERVATIONS, suggest_bounds
from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.text import SECONDS, Unit, pluralize


class Suggestion(NamedTuple):
    """Suggested limits for a check, or the reason why there are none."""

    limits: tuple[Decimal, ...] | None
    why_not: str | None = None


def why_not_tunable(rule: Rule) -> str | None:
    if PATTERNS[rule.metric.pattern].fixed_minimum is not None:
        return f"{rule.metric.pattern} has no threshold"
    if any(isinstance(bound.limit, str) for bound in rule.thresholds):
        return "its limit is a date or a text, and only numbers can be tuned"
    return None


def value_range(rule: Rule) -> tuple[float | None, float | None]:
    """Return the lowest and highest value that the metric can take, where it has such limits."""
    pattern = PATTERNS[rule.metric.pattern]
    return pattern.floor, 100 if rule.percent and pattern.counts_rows else pattern.ceiling


def suggest_limits(replay: Replay) -> Suggestion:
    rule = replay.rule
    if why_not := why_not_tunable(rule):
        return Suggestion(None, why_not)
    if any(bound.op in {"=", "<>"} for bound in rule.thresholds):
        return Suggestion(None, "it asks for an exact value, which has no range to learn")
    values = [
        float(value)
        for point, value in zip(replay.points, replay.values, strict=True)
        if point.is_observation and not point.incident and not point.rolled_back
        if value is not None and not isinstance(value, str) and math.isfinite(value)
    ]
    if len(values) < MIN_OBSERVATIONS:
        have = f"{pluralize(len(values), 'observation')} to learn from"
        return Suggestion(None, f"{have}, and a suggestion takes {MIN_OBSERVATIONS}; a backtest gives more")
    if PATTERNS[rule.metric.pattern].takes_allow and not any(values):
        return Suggestion((Decimal(0),))
    unit, (floor, ceiling) = unit_of(rule), value_range(rule)
    low, high = suggest_bounds(values, floor=floor, ceiling=ceiling, whole=unit is Unit.ROWS)
    high = _round_duration(high) if unit is Unit.SECONDS else high
    # `< 0` could never pass.
    limits = (low if op[0] == ">" else high or Decimal(op == "<" and floor == 0) for op, _, _ in rule.thresholds)
    return Suggestion(tuple(limits))


def _round_duration(seconds: Decimal) -> Decimal:
    unit = next((SECONDS[unit] for unit in "dhm" if seconds >= 3 * SECONDS[unit]), 1)
    return Decimal(math.ceil(seconds / unit) * unit)


def step_size(replay: Replay) -> Decimal:
    """Return the round amount by which one key press moves a threshold: about a tenth of the usual range."""
    values = sorted(float(v) for v in replay.values if v is not None and not isinstance(v, str) and math.isfinite(v))
    limits = [abs(float(bound.limit)) for bound in replay.rule.thresholds if not isinstance(bound.limit, str)]
    spread = values[-1 - len(values) // 20] - values[len(values) // 20] if values else 0
    rough = spread / 10 or max([*limits, *map(abs, values[-1:]), 0]) / 20 or 0.1
    unit = unit_of(replay.rule)
    if unit is Unit.SECONDS:
        return Decimal(next((size for size in (86_400, 3_600, 600, 60) if rough >= size / 2), 1))
    power = Decimal(10) ** math.floor(math.log10(rough))
    step = max((power * digit for digit in (2, 5) if power * digit <= rough), default=power)
    return max(step, Decimal(1)) if unit is Unit.ROWS else step
