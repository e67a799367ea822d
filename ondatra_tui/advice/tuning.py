"""Decides what `tune` suggests for a check: other limits, or for IN the values that its list lacks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import ROUND_FLOOR, Context, Decimal
from functools import partial
from statistics import median
from typing import NamedTuple

from ondatra_tui.advice.bounds import MIN_OBSERVATIONS, round_step, suggest_bounds
from ondatra_tui.advice.replay import MAX_FALSE_ALARM_RATE, Readiness, Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.checks.check import Expectation, Rule
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH, WIDTH_STEP
from ondatra_tui.checks.limits import severity
from ondatra_tui.checks.patterns import PATTERNS, WhileOpen, unit_of, value_range, why_not_tunable
from ondatra_tui.results import HistoryPoint
from ondatra_tui.sql.types import fold
from ondatra_tui.text import SECONDS, Unit, pluralize

_EMPTY_IS_RARE_ONE_IN = 12  # so that one empty day a week is normal
_REDACTED = "***"


class Suggestion(NamedTuple):
    """Suggested limits for a check, or the reason why there are none."""

    limits: tuple[Decimal, ...] | None
    why_not: str | None = None
    new_values: tuple[str | int | bool, ...] = ()
    """For IN, what to add to its list in place of a limit."""


def suggest_tuning(replay: Replay) -> Suggestion:
    """Suggest limits that pass the false alarms, are not noisy, and can still fire."""
    if values := _new_values(replay):
        return Suggestion(None, f"its list lacks {', '.join(map(repr, values))}", values)
    if not (learned := learn_limits(replay)).limits:
        return learned
    limits = _widened(replay, learned.limits, (point for point in replay.ordinary if point.false_alarm))
    if (tried := _tried(replay, limits)).record.readiness is Readiness.NOISY:
        limits = _widened(replay, limits, _mildest_firings(tried))
    tried = _tried(replay, limits := _no_wider_than_needed(replay, limits))
    if tried.record.readiness is Readiness.NOISY:
        return Suggestion(None, "any threshold would be noisy; judge the days on which it fired with `incident`")
    if not _can_fire(tried):
        return Suggestion(None, "a threshold that its ordinary days pass could never fire")
    return Suggestion(limits)


def _new_values(replay: Replay) -> tuple[str | int | bool, ...]:
    """The values that an IN check has found outside its list, but for those of real incidents."""
    metric = replay.rule.metric
    if not PATTERNS[metric.pattern].lists_values:
        return ()
    measurements = (one for point in replay.points if not point.incident for one in point.measurements)
    causes = (cause for one in measurements for cause in one.causes if cause.column and cause.value is not None)
    own = {cause.value for cause in causes if fold(cause.column or "") == fold(metric.columns[0])}
    return tuple(sorted((value for value in own if str(value).isprintable() and _REDACTED not in str(value)), key=str))


def learn_limits(replay: Replay) -> Suggestion:
    """Limits that the ordinary observations pass, whatever limits the rule has now."""
    rule = replay.rule
    if why_not := why_not_tunable(rule):
        return Suggestion(None, why_not)
    if any(bound.op in {"=", "<>"} for bound in rule.thresholds):
        return Suggestion(None, "it asks for an exact value, which has no range to learn")
    lows, highs = replay.ordinary_spans
    if len(highs) < MIN_OBSERVATIONS:
        have = f"{pluralize(len(highs), 'observation')} to learn from"
        return Suggestion(None, f"{have}, and a suggestion takes {MIN_OBSERVATIONS}; a backtest gives more")
    return Suggestion(_limits_for(rule, lows, highs))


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
    return math.ceil(max(below, above, Decimal(DEFAULT_WIDTH)) / Decimal(WIDTH_STEP)) * Decimal(WIDTH_STEP)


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


def _tried(replay: Replay, limits: Sequence[Decimal]) -> Replay:
    thresholds = tuple(own._replace(limit=limit) for own, limit in zip(replay.rule.thresholds, limits, strict=True))
    return replace(replay, rule=replace(replay.rule, thresholds=thresholds))


def _mildest_firings(replay: Replay) -> list[HistoryPoint]:
    """The ordinary observations that have to pass as well for the rule to be ready."""
    spare = replay.record.fired - replay.record.incidents - int(MAX_FALSE_ALARM_RATE * replay.record.observations)
    ordinary = Replay(replay.rule, replay.ordinary).fired
    return sorted(ordinary, key=lambda point: severity(replay.rule, point.measurement))[:spare]


def _widened(replay: Replay, limits: tuple[Decimal, ...], points: Iterable[HistoryPoint]) -> tuple[Decimal, ...]:
    """The limits, moved out as far as it takes for these points to pass."""
    failing = _tried(Replay(replay.rule, list(points)), limits).fired
    lows, highs = Replay(replay.rule, failing).ordinary_spans
    if not lows:
        return limits
    needed = _limits_for(replay.rule, [min(lows)] * MIN_OBSERVATIONS, [max(highs)] * MIN_OBSERVATIONS)
    sides = (min if own.op[0] == ">" else max for own in replay.rule.thresholds)
    return tuple(wider(*pair) for wider, *pair in zip(sides, limits, needed, strict=True))


def _no_wider_than_needed(replay: Replay, limits: tuple[Decimal, ...]) -> tuple[Decimal, ...]:
    """Keep each of the rule's own limits that is stricter, unless the wider one spares a firing outside incidents."""

    def firings(tried: tuple[Decimal, ...]) -> int:
        return sum(not point.incident for point in _tried(replay, tried).fired)

    for index, own in enumerate(replay.rule.thresholds):
        stricter = (max if own.op[0] == ">" else min)(Decimal(own.limit), limits[index])
        kept = (*limits[:index], stricter, *limits[index + 1 :])
        if kept != limits and firings(kept) <= firings(limits):
            limits = kept
    return limits


def _can_fire(replay: Replay) -> bool:
    """Whether the rule fires on some value that its metric could have."""
    drop, rise, _ = sensitivity(replay)
    if rise and PATTERNS[replay.rule.metric.pattern].counts_rows and not replay.rule.percent:
        return rise.limit < median(float(point.measurement.denominator or math.inf) for point in replay.ordinary)
    return bool(rise or (drop and (drop.limit >= 0 or replay.rule.expected or min(replay.ordinary_spans[0]) < 0)))


def step_size(replay: Replay) -> Decimal:
    """Return the round amount by which one key press moves a threshold: about a tenth of the usual range."""
    if replay.rule.expected:
        return Decimal(WIDTH_STEP)
    values = sorted(float(v) for v in replay.values if v is not None and not isinstance(v, str) and math.isfinite(v))
    limits = [abs(float(bound.limit)) for bound in replay.rule.thresholds if not isinstance(bound.limit, str)]
    spread = values[-1 - len(values) // 20] - values[len(values) // 20] if values else 0
    rough = spread / 10 or max([*limits, *map(abs, values[-1:]), 0]) / 20 or 0.1
    unit = unit_of(replay.rule)
    if unit is Unit.SECONDS:
        return Decimal(next((size for size in (86_400, 3_600, 600, 60) if rough >= size / 2), 1))
    return round_step(Decimal(str(rough)), whole=unit is Unit.ROWS)
