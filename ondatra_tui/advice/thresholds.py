"""Suggests a value for each threshold of a check, in the metric's own unit and range."""

import math
from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import partial
from typing import NamedTuple

from ondatra_tui.advice.bounds import MIN_OBSERVATIONS, suggest_bounds
from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Expectation, Rule
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH
from ondatra_tui.checks.observation import value_span
from ondatra_tui.checks.patterns import PATTERNS, WhileOpen, unit_of
from ondatra_tui.text import SECONDS, Unit, pluralize

_WIDTH_STEP = Decimal("0.5")
_EMPTY_IS_RARE_ONE_IN = 12  # so that one empty day a week is normal


class Suggestion(NamedTuple):
    """Suggested limits for a check, or the reason why there are none."""

    limits: tuple[Decimal, ...] | None
    why_not: str | None = None


def why_not_tunable(rule: Rule) -> str | None:
    if PATTERNS[rule.metric.pattern].fixed_minimum is not None:
        return f"{rule.metric.pattern} has no threshold"
    if rule.tolerates_a_few:
        return "without ALLOW, a quarantine's limit follows the number of new rows; write an ALLOW to tune it"
    if any(isinstance(bound.limit, str) for bound in rule.thresholds):
        return "its limit is a date or a text, and only numbers can be tuned"
    return None


def limit_unit(rule: Rule) -> Unit:
    """The unit of a rule's thresholds. That of EXPECTED is a width, whatever the metric's unit."""
    return Unit.NUMBER if rule.expected else unit_of(rule)


def value_range(rule: Rule) -> tuple[float | None, float | None]:
    """Return the lowest and highest value that a threshold can take, where it has such limits."""
    if rule.expected:
        return float(_WIDTH_STEP), None
    pattern = PATTERNS[rule.metric.pattern]
    return pattern.floor, 100 if rule.percent and pattern.counts_rows else pattern.ceiling


def ordinary_spans(replay: Replay) -> tuple[list[float], list[float]]:
    """The lowest and the highest figure of each ordinary observation whose window has closed, oldest first."""
    spans = (value_span(replay.rule, point.measurements) for point in replay.ordinary)
    finite = [span for span in spans if span and all(map(math.isfinite, span))]
    return [low for low, _ in finite], [high for _, high in finite]


def suggest_limits(replay: Replay) -> Suggestion:
    """The learned limits, but none wider than the rule's own unless that spares a firing outside incidents."""
    rule, learned = replay.rule, learn_limits(replay)
    if not (limits := learned.limits):
        return learned
    alarms = [point for point in replay.fired if not point.incident]

    def firings(tried: tuple[Decimal, ...]) -> int:
        thresholds = tuple(own._replace(limit=limit) for own, limit in zip(rule.thresholds, tried, strict=True))
        return len(Replay(replace(rule, thresholds=thresholds), alarms).fired)

    for index, own in enumerate(rule.thresholds):
        stricter = (max if own.op[0] == ">" else min)(Decimal(own.limit), limits[index])
        if firings(kept := (*limits[:index], stricter, *limits[index + 1 :])) == firings(limits):
            limits = kept
    return Suggestion(limits)


def learn_limits(replay: Replay) -> Suggestion:
    """Limits that the ordinary observations pass, whatever limits the rule has now."""
    rule = replay.rule
    if why_not := why_not_tunable(rule):
        return Suggestion(None, why_not)
    if any(bound.op in {"=", "<>"} for bound in rule.thresholds):
        return Suggestion(None, "it asks for an exact value, which has no range to learn")
    lows, highs = ordinary_spans(replay)
    if len(highs) < MIN_OBSERVATIONS:
        have = f"{pluralize(len(highs), 'observation')} to learn from"
        return Suggestion(None, f"{have}, and a suggestion takes {MIN_OBSERVATIONS}; a backtest gives more")
    if rule.expected:
        return Suggestion((_suggest_width(rule.expected, lows, highs),))
    pattern = PATTERNS[rule.metric.pattern]
    if pattern.takes_allow and not any(highs):
        return Suggestion((Decimal(0),))
    unit, (floor, ceiling) = unit_of(rule), value_range(rule)
    bounds = partial(suggest_bounds, floor=floor, ceiling=ceiling, whole=unit is Unit.ROWS)
    low, high = bounds(lows)[0], bounds(highs)[1]
    if low <= 0 and pattern.while_open is WhileOpen.ADDS_UP:
        low = _volume_floor(lows) or low
    high = _round_duration(high) if unit is Unit.SECONDS else high
    # `< 0` could never pass.
    limits = (low if op[0] == ">" else high or Decimal(op == "<" and floor == 0) for op, _, _ in rule.thresholds)
    return Suggestion(tuple(limits))


def _suggest_width(sides: Expectation, lows: list[float], highs: list[float]) -> Decimal:
    """A width that allows the ordinary deviations toward the sides that are judged, and is at least the default."""
    below = 0 if sides is Expectation.HIGH else -suggest_bounds(lows)[0]
    above = 0 if sides is Expectation.LOW else suggest_bounds(highs)[1]
    return math.ceil(max(below, above, Decimal(DEFAULT_WIDTH)) / _WIDTH_STEP) * _WIDTH_STEP


def _volume_floor(volumes: list[float]) -> Decimal | None:
    """A round limit of up to half the lowest ordinary volume, or None if windows without any are normal."""
    lowest = sorted(volumes)[max(1, len(volumes) // _EMPTY_IS_RARE_ONE_IN)]
    if lowest <= 0:
        return None
    half = Context(prec=1, rounding=ROUND_FLOOR).create_decimal_from_float(lowest / 2)
    return Decimal(f"{max(half, Decimal(1)) if lowest >= 1 else half:f}")


def _round_duration(seconds: Decimal) -> Decimal:
    unit = next((SECONDS[unit] for unit in "dhm" if seconds >= 3 * SECONDS[unit]), 1)
    return Decimal(math.ceil(seconds / unit) * unit)


def step_size(replay: Replay) -> Decimal:
    """Return the round amount by which one key press moves a threshold: about a tenth of the usual range."""
    if replay.rule.expected:
        return _WIDTH_STEP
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
