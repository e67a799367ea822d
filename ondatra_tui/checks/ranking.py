"""Ranks a rule's measurements, to tell which group, column or load is worst."""

import math
from datetime import datetime

from ondatra_tui.checks.check import Rule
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
