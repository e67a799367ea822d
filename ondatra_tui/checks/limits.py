"""Compares a measurement with a rule's limits, and ranks measurements by how far beyond them they are."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from enum import Enum, auto
from typing import Any

from ondatra_tui.checks.check import Expectation, Rule, Value
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH, ExpectedRange
from ondatra_tui.checks.measurement import Measurement, Verdict, round_float_noise
from ondatra_tui.checks.patterns import PATTERNS, WhileOpen
from ondatra_tui.errors import InputError
from ondatra_tui.text import format_value

_OPS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne,
}  # fmt: skip

FEW_ROWS = 10
"""Without ALLOW, a quarantine fails only if more rows than this offend, and more than a tenth of the new ones."""


class Breach(Enum):
    """The way in which a measurement breaks a rule."""

    LOW = auto()
    HIGH = auto()
    EQUAL = auto()
    """It has the one value that the rule forbids."""
    NO_VALUE = auto()


def pools(rule: Rule) -> bool:
    """Whether an open window is judged together with an earlier one, since a few rows say little about this value."""
    return rule.percent or PATTERNS[rule.metric.pattern].while_open is WhileOpen.POOLED


def judged(rule: Rule, measurement: Measurement) -> Measurement:
    """The measurement whose value this rule judges: the pooled one, if it has one and the rule pools."""
    return measurement.pooled if measurement.pooled and pools(rule) else measurement


def value_of(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Value | None:
    """The figure that the rule's thresholds apply to."""
    if measurement.newest_at is not None and now is not None:
        return max(0.0, round(now.timestamp() - measurement.newest_at, 6))
    value, denominator = (judged(rule, measurement) if measurement.pooled else measurement)[:2]
    if not rule.percent or not value or isinstance(value, str):
        return value
    return round_float_noise(100 * float(value) / float(denominator)) if denominator else math.inf


def _ranges(rule: Rule, measurement: Measurement) -> list[ExpectedRange]:
    """The window's own expected range, and that of the window with which it is pooled."""
    partner = measurement.pooled.expected if measurement.pooled and pools(rule) else None
    return [expected for expected in (measurement.expected, partner) if expected]


def named_width(rule: Rule) -> float | None:
    """The width of an EXPECTED rule, or None if it leaves that to each range."""
    _, limit, (start, end) = rule.thresholds[0]
    return None if (width := float(limit)) == DEFAULT_WIDTH and start == end else width


def with_named_width(rule: Rule) -> Rule:
    """The rule as if its width stood in brackets, so that its scores are those to which such a width applies."""
    return replace(rule, thresholds=(rule.thresholds[0]._replace(span=(0, 1)),)) if rule.expected else rule


def expected_limits(rule: Rule, measurement: Measurement) -> tuple[float | None, float | None]:
    """The lowest and the highest value that pass, or None for a side that is not judged."""
    low = high = None
    for expected in _ranges(rule, measurement):
        lowest, highest = expected.limits(named_width(rule))
        low, high = lowest if low is None else min(low, lowest), highest if high is None else max(high, highest)
    return None if rule.expected is Expectation.HIGH else low, None if rule.expected is Expectation.LOW else high


def deviations(rule: Rule, measurement: Measurement) -> float | None:
    """How many usual deviations the value lies from the expected one, toward a side that is judged.

    This is the figure that the width of an EXPECTED rule applies to.
    """
    if (value := value_of(rule, measurement)) is None or not measurement.expected:
        return None
    score = ExpectedRange.default_score if named_width(rule) is None else ExpectedRange.score
    nearest = min((score(expected, float(value)) for expected in _ranges(rule, measurement)), key=abs)
    return {Expectation.LOW: -nearest, Expectation.HIGH: nearest}.get(rule.expected or Expectation.BOTH, abs(nearest))


def breach(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Breach | None:
    """None if the value is within the limits. Raises InputError if it is of another kind than they are."""
    if (value := value_of(rule, measurement, now)) is None:
        return Breach.NO_VALUE
    if rule.tolerates_a_few:
        return Breach.HIGH if float(value) > max(FEW_ROWS, float(measurement.denominator or 0) / 10) else None
    if rule.expected:
        low, high = expected_limits(rule, measurement)
        below, above = low is not None and float(value) < low, high is not None and float(value) > high
        return Breach.LOW if below else Breach.HIGH if above else None
    for op, limit, _ in rule.thresholds:
        left, right = _comparable(value, limit, measurement.temporal)
        if not _OPS[op](left, right):
            if op == "<>":
                return Breach.EQUAL
            return Breach.HIGH if op[0] == "<" or (op == "=" and left > right) else Breach.LOW
    return None


def more_rows_could_meet(rule: Rule, measurement: Measurement, broken: Breach) -> bool:
    """Whether rows that are still to come could bring the value within the limit that it breaks."""
    behaviour = PATTERNS[rule.metric.pattern].while_open
    if broken is Breach.NO_VALUE:
        return behaviour is not WhileOpen.JUDGED and measurement.lacks_rows
    match behaviour:
        case WhileOpen.ADDS_UP | WhileOpen.RISES:
            return broken is not Breach.HIGH
        case WhileOpen.FALLS:
            return broken is not Breach.LOW
        case WhileOpen.DROP_WAITS:
            return measurement.lacks_rows
    return behaviour is WhileOpen.WAITS


def _comparable(value: Value, limit: Decimal | str, temporal: bool) -> tuple[Any, Any]:
    if isinstance(value, float) and isinstance(limit, Decimal):
        return value, float(limit)
    if isinstance(value, str) != isinstance(limit, str):
        needed = "a date or text in single quotes" if isinstance(value, str) else "a number"
        raise InputError(f"cannot compare {format_value(value)} with {limit}; the limit has to be {needed}")
    if not temporal:
        return value, limit
    try:
        if str(value)[2:3] == ":":
            return time.fromisoformat(str(value)), time.fromisoformat(str(limit)).replace(tzinfo=None)
        wanted = datetime.fromisoformat(str(limit))
    except ValueError:
        advice = "write it as 2026-01-31 or 2026-01-31 14:00:00"
        raise InputError(f"cannot read '{limit}' as a date; {advice}") from None
    moment = _moment(str(value))
    if wanted.tzinfo is None or moment.tzinfo is None:
        return moment.replace(tzinfo=None), wanted.replace(tzinfo=None)
    return moment, wanted


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:  # DuckDB's calendar runs on where Python's ends
        return datetime.min if text.startswith("-") or "BC" in text else datetime.max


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
