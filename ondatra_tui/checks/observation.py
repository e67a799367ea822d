"""Reduces the measurements of one observation, from all of its loads, groups and columns, to what a replay needs."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any

from ondatra_tui.checks.check import Expectation, Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.limits import Breach, deviations, judged, more_rows_could_meet, severity, value_of
from ondatra_tui.checks.measurement import Measurement, Verdict

_PRECEDENCE = {Verdict.SKIPPED: 0, Verdict.ERROR: 1, Verdict.PASS: 2, Verdict.FAIL: 3}


def extremes(measurements: Sequence[Measurement]) -> list[Measurement]:
    """The few measurements that any threshold would fail first, in their order.

    One that may be excused, as by its window being open, never stands for one that may not.
    """
    if len(measurements) == 1:
        return list(measurements)
    alike = defaultdict[object, list[int]](list)
    for at, one in enumerate(measurements):
        excuses = bool(one.open_until), one.lacks_rows, one.holiday
        alike[one.fixed_verdict, one.value is None, isinstance(one.value, str), excuses].append(at)
    kept: set[int] = set()
    for positions in alike.values():
        for figure in _FIGURES:
            known = {at: value for at in reversed(positions) if (value := figure(measurements[at])) is not None}
            kept.update(end(known, key=known.__getitem__) for end in (min, max) if known)
        if kept.isdisjoint(positions):
            kept.add(positions[-1])
    return [measurements[at] for at in sorted(kept)]


def extremes_by_window(measurements: Iterable[Measurement]) -> list[Measurement]:
    """The extremes of each window's groups and columns. The measurements are in order of their windows."""
    return [one for _, members in groupby(measurements, attrgetter("window")) for one in extremes(list(members))]


def _level(measurement: Measurement) -> Any:
    value = measurement.value
    if measurement.expected and not isinstance(value, str | None):
        return measurement.expected.score(float(value))
    return -measurement.newest_at if value is None and measurement.newest_at is not None else value


def _default_score(measurement: Measurement) -> float | None:
    value, expected = measurement.value, measurement.expected
    return expected.default_score(float(value)) if expected and not isinstance(value, str | None) else None


def _share(measurement: Measurement) -> float | None:
    value, denominator = measurement[:2]
    return float(value) / float(denominator) if denominator and not isinstance(value, str | None) else None


_FIGURES: tuple[Callable[[Measurement], Any], ...] = (
    _level,
    _default_score,
    _share,
    lambda one: one.pooled and _level(one.pooled._replace(expected=one.expected)),
    lambda one: one.pooled and _share(one.pooled),
)


def furthest_out(rule: Rule, measurements: Sequence[Measurement]) -> tuple[Measurement, Verdict]:
    """The measurement that stands for an observation, and its verdict: the worst failure, if there is one."""
    if len(measurements) == 1:
        return measurements[0], evaluate_one(rule, measurements[0])

    def rank(pair: tuple[Measurement, Verdict]) -> tuple[int, bool, float]:
        one, verdict = pair
        return _PRECEDENCE[verdict], verdict is Verdict.FAIL or not one.open_until, severity(rule, one)

    return max(((one, evaluate_one(rule, one)) for one in reversed(measurements)), key=rank)


def value_span(rule: Rule, measurements: Iterable[Measurement]) -> tuple[float, float] | None:
    """The lowest and the highest figure that the rule's limits meet: values, or under EXPECTED signed deviations.

    None if a figure is no number, or if the window has not closed.
    """
    lows, highs, closed = [], [], False
    upward = replace(rule, expected=Expectation.HIGH) if rule.expected else None
    for one in measurements:
        figure = deviations(upward, one) if upward else value_of(rule, one)
        if isinstance(figure, str | None) or judged(rule, one).fixed_verdict:
            if one.open_until and evaluate_one(rule, one) is Verdict.SKIPPED:
                continue
            return None
        closed = closed or not one.open_until
        if not (one.open_until and more_rows_could_meet(rule, one, Breach.LOW)):
            lows.append(float(figure))
        if not (one.open_until and more_rows_could_meet(rule, one, Breach.HIGH)):
            highs.append(float(figure))
    return (min(lows), max(highs)) if closed else None


def passing_range(rule: Rule) -> tuple[float, float]:
    """The lowest and the highest float that is sure to pass. A reader of the history need not judge those between."""
    low, high = -math.inf, math.inf
    for op, limit, _ in rule.thresholds:
        if rule.percent or rule.expected or op == "<>" or isinstance(limit, str):
            return math.inf, -math.inf
        included = "=" in op and float(limit) == limit
        if op[0] != "<":
            low = float(limit) if included else math.nextafter(limit, math.inf)
        if op[0] != ">":
            high = float(limit) if included else math.nextafter(limit, -math.inf)
    return low, high
