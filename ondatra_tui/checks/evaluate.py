"""Evaluates a rule against its measurements. Runs, replays and backtests all get their verdicts here."""

import math
import operator
from collections.abc import Callable, Sequence
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from typing import Any

from ondatra_tui.checks.check import Check, Rule, Threshold, Value
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.measurement import Measurement, Row, Verdict, round_float_noise
from ondatra_tui.checks.messages import describe_failure, pattern_hint
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.errors import InputError
from ondatra_tui.text import format_value

_OPS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne,
}  # fmt: skip


def value_of(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Value | None:
    """Return the value that the rule's thresholds apply to."""
    if measurement.newest_at is not None and now is not None:
        return max(0.0, round(now.timestamp() - measurement.newest_at, 6))
    value = measurement.value
    if not rule.percent or not value or isinstance(value, str):
        return value
    return (
        round_float_noise(100 * float(value) / float(measurement.denominator)) if measurement.denominator else math.inf
    )


def within(bounds: Sequence[Threshold], value: Value, temporal: bool = False) -> bool:
    """Return whether the value meets the thresholds. Raise if the value and a limit are of different kinds."""
    for op, limit, _ in bounds:  # noqa: SIM110 (a replay comes here for every point, and all() takes twice as long)
        if not _OPS[op](*_comparable(value, limit, temporal)):
            return False
    return True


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
        raise InputError(f"cannot read '{limit}' as a date; write it as 2026-01-31 or 2026-01-31 14:00:00") from None
    moment = _moment(str(value))
    if wanted.tzinfo is None or moment.tzinfo is None:
        return moment.replace(tzinfo=None), wanted.replace(tzinfo=None)
    return moment, wanted


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:  # DuckDB's dates go beyond Python's range
        return datetime.min if text.startswith("-") or "BC" in text else datetime.max


def evaluate_one(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Verdict:
    if measurement.fixed_verdict:
        return measurement.fixed_verdict
    value = value_of(rule, measurement, now)
    try:
        return (
            Verdict.PASS if value is not None and within(rule.thresholds, value, measurement.temporal) else Verdict.FAIL
        )
    except InputError:
        return Verdict.ERROR


def evaluate(check: Check, measurements: Sequence[Measurement], now: datetime) -> CheckResult:
    """Decides a check's verdict. It reports the earliest window that fails, or else the newest."""
    rule = check.rule
    assert rule
    result = partial(CheckResult, check, measurements=tuple(measurements))
    failing = (one for one in measurements if evaluate_one(rule, one, now) in {Verdict.FAIL, Verdict.ERROR})
    reported = next(failing, measurements[-1])
    where = f"window ending {format_time(reported.end)}: " if reported.end else ""
    value = value_of(rule, reported, now)
    if reported.fixed_verdict or value is None:
        message = where + reported.note + pattern_hint(rule, reported)
        return result(reported.fixed_verdict or Verdict.FAIL, None, message, _failing_rows(rule, reported))
    try:
        if within(rule.thresholds, value, reported.temporal):
            return result(Verdict.PASS, value, reported.note or None)
    except InputError as error:
        return result(Verdict.ERROR, value, str(error))
    return result(Verdict.FAIL, value, where + describe_failure(rule, reported, value), _failing_rows(rule, reported))


def _failing_rows(rule: Rule, measurement: Measurement) -> tuple[Row, ...]:
    """Return the sample rows that fail. min and max keep their most extreme rows, and some may pass today's limit."""
    if rule.metric.pattern not in {"min", "max"}:
        return measurement.sample
    name = rule.metric.columns[0].lower()

    def offends(row: Row) -> bool:
        value = next((value for column, value in row.items() if column.lower() == name), None)
        if not isinstance(value, int | float | Decimal | str):
            return True
        return evaluate_one(rule, Measurement(value, temporal=measurement.temporal)) is not Verdict.PASS

    return tuple(filter(offends, measurement.sample))
