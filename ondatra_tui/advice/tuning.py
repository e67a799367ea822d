"""Decides what `tune` suggests for a check: other limits, or for IN the values that its list lacks."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from statistics import median

from ondatra_tui.advice.replay import MAX_FALSE_ALARM_RATE, Readiness, Replay
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.advice.thresholds import Suggestion, learn_limits, limits_around, ordinary_spans
from ondatra_tui.checks.limits import severity
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.results import HistoryPoint
from ondatra_tui.sql.types import fold

_REDACTED = "***"


def suggest_tuning(replay: Replay) -> Suggestion:
    """Suggest limits that pass the false alarms, are not noisy, and can still fire."""
    if values := _new_values(replay):
        return Suggestion(None, f"its list lacks {', '.join(map(repr, values))}", values)
    if not (learned := learn_limits(replay)).limits:
        return learned
    limits = _widened(replay, learned.limits, (point for point in replay.ordinary if point.false_alarm))
    if (tried := _tried(replay, limits)).readiness is Readiness.NOISY:
        limits = _widened(replay, limits, _mildest_firings(tried))
    tried = _tried(replay, limits := _no_wider_than_needed(replay, limits))
    if tried.readiness is Readiness.NOISY:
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
    if not (needed := limits_around(Replay(replay.rule, failing))):
        return limits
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
    return bool(rise or (drop and (drop.limit >= 0 or replay.rule.expected or min(ordinary_spans(replay)[0]) < 0)))
