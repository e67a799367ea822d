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
    new_values: tuple[str | int | bool, ...] = ()
    """For IN, what to add to its list in place of a limit."""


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


def with_named_width(rule: Rule) -> Rule:
    """The rule as if its width stood in brackets, so that its scores are those to which such a width applies."""
    return replace(rule, thresholds=(rule.thresholds[0]._replace(span=(0, 1)),)) if rule.expected else rule


def ordinary_spans(replay: Replay) -> tuple[list[float], list[float]]:
    """The lowest and the highest figure of each ordinary observation whose window has closed, oldest first."""
    rule = with_named_width(replay.rule)
    spans = (value_span(rule, point.measurements) for point in replay.ordinary)
    finite = [span for span in spans if span and all(map(math.isfinite, span))]
    return [low for low, _ in finite], [high for _, high in finite]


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
    return Suggestion(_limits_for(rule, lows, highs))


def limits_around(replay: Replay) -> tuple[Decimal, ...] | None:
    """Limits that every one of a few ordinary observations passes, or None if none has a number."""
    lows, highs = ordinary_spans(replay)
    return _limits_for(replay.rule, [min(lows)] * MIN_OBSERVATIONS, [max(highs)] * MIN_OBSERVATIONS) if lows else None


def _limits_for(rule: Rule, lows: list[float], highs: list[float]) -> tuple[Decimal, ...]:
    if rule.expected:
        return (_suggest_width(rule.expected, lows, highs),)
    pattern = PATTERNS[rule.metric.pattern]
    if pattern.takes_allow and not any(highs):
        return (Decimal(0),)
    unit, (floor, ceiling) = unit_of(rule), value_range(rule)
    bounds = partial(suggest_bounds, floor=floor, ceiling=ceiling, whole=unit is Unit.ROWS)
    low, high = bounds(lows)[0], bounds(highs)[1]
    if low <= 0 and pattern.while_open is WhileOpen.ADDS_UP:
        low = _volume_floor(lows) or low
    high = _round_duration(high) if unit is Unit.SECONDS else high
    # `< 0` could never pass.
    return tuple(low if op[0] == ">" else high or Decimal(op == "<" and floor == 0) for op, _, _ in rule.thresholds)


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
