"""Ranks the groups and columns of a window: which one is worst, and which few stand for all in a history."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.expected.scales import score
from ondatra_tui.checks.limits import deviations, value_of
from ondatra_tui.checks.measurement import Measurement, Verdict


def severity(rule: Rule, measurement: Measurement, now: datetime | None = None) -> float:
    """Orders one rule's measurements: the further beyond a limit, or the nearer to one, the higher."""
    value = value_of(rule, measurement, now)
    if value is None or measurement.fixed_verdict:
        return math.inf if measurement.fixed_verdict is Verdict.FAIL else -math.inf
    if rule.expected:
        return deviations(rule, measurement) or 0.0
    if isinstance(value, str):
        return 0.0
    beyond = ((op, float(value) - float(limit)) for op, limit, _ in rule.thresholds if not isinstance(limit, str))
    return max(({"=": abs(by), "<>": -abs(by)}.get(op, by if op[0] == "<" else -by) for op, by in beyond), default=0.0)


def extremes(measurements: Iterable[Measurement]) -> list[Measurement]:
    """Of each window's groups and columns, those that any threshold would fail first. The order stays."""
    kept: list[Measurement] = []
    for _, members in groupby(measurements, attrgetter("window")):
        kept += _outermost(list(members))
    return kept


def _outermost(members: Sequence[Measurement]) -> list[Measurement]:
    if len(members) <= 2:
        return list(members)
    valued = [one for one in members if not one.fixed_verdict and not one.committed]
    chosen = [one for one in members if one.fixed_verdict in {Verdict.FAIL, Verdict.ERROR}][:1]
    if valued:
        levels = list(map(_level, valued))
        chosen += [valued[levels.index(min(levels))], valued[levels.index(max(levels))]]
        if isinstance(valued[0].value, int) and valued[0].denominator and not valued[0].expected:
            chosen.append(max(valued, key=_share))
    return list({id(one): one for one in chosen}.values()) or [members[0]]


def _level(measurement: Measurement) -> Any:
    if measurement.newest_at is not None:
        return -measurement.newest_at
    pooled = measurement.pooled and measurement.pooled.value
    value = measurement.value if pooled is None else pooled
    return score(measurement.expected, float(value or 0)) if measurement.expected else value


def _share(measurement: Measurement) -> float:
    value, denominator = (measurement.pooled or measurement)[:2]
    return float(value or 0) / float(denominator or 1)
