"""Evaluates a rule against its measurements. Runs, replays and backtests all get their verdicts here."""

import math
import operator
from collections.abc import Callable, Sequence
from datetime import datetime, time
from decimal import Decimal
from typing import Any, NamedTuple

from ondatra_tui.checks.check import Bound, Rule, Value
from ondatra_tui.checks.clock import spelled
from ondatra_tui.checks.grammar import spell_duration
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.reading import Reading, Row, Verdict, steady
from ondatra_tui.checks.slots import plain
from ondatra_tui.errors import Invalid
from ondatra_tui.text import Unit, counted, did_you_mean, quantity

_OPS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "<>": operator.ne,
}  # fmt: skip


class Judgement(NamedTuple):
    """The verdict of one evaluation, with its value, message and sample rows."""

    verdict: Verdict
    value: Value | None = None
    message: str | None = None
    sample: tuple[Row, ...] = ()


def unit_of(rule: Rule) -> Unit:
    return Unit.PERCENT if rule.percent else PATTERNS[rule.measure.pattern].unit


def value_of(rule: Rule, reading: Reading, now: datetime | None = None) -> Value | None:
    """Return the value that the rule's thresholds apply to."""
    if reading.since is not None and now is not None:
        return max(0.0, round(now.timestamp() - reading.since, 6))
    value = reading.value
    if not rule.percent or not value or isinstance(value, str):
        return value
    return steady(100 * float(value) / float(reading.base)) if reading.base else math.inf


def within(bounds: Sequence[Bound], value: Value, temporal: bool = False) -> bool:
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
        raise Invalid(f"cannot compare {quantity(value)} with {limit}; the limit has to be {needed}")
    if not temporal:
        return value, limit
    try:
        if str(value)[2:3] == ":":
            return time.fromisoformat(str(value)), time.fromisoformat(str(limit)).replace(tzinfo=None)
        wanted = datetime.fromisoformat(str(limit))
    except ValueError:
        raise Invalid(f"cannot read '{limit}' as a date; write it as 2026-01-31 or 2026-01-31 14:00:00") from None
    moment = _moment(str(value))
    if wanted.tzinfo is None or moment.tzinfo is None:
        return moment.replace(tzinfo=None), wanted.replace(tzinfo=None)
    return moment, wanted


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:  # DuckDB's dates go beyond Python's range
        return datetime.min if text.startswith("-") or "BC" in text else datetime.max


def verdict_of(rule: Rule, reading: Reading, now: datetime | None = None) -> Verdict:
    if reading.verdict:
        return reading.verdict
    value = value_of(rule, reading, now)
    try:
        return Verdict.PASS if value is not None and within(rule.bounds, value, reading.temporal) else Verdict.FAIL
    except Invalid:
        return Verdict.ERROR


def judge(rule: Rule, readings: Sequence[Reading], now: datetime) -> Judgement:
    """Evaluate each window, oldest first, and report the earliest that fails, or else the newest."""
    failing = (window for window in readings if verdict_of(rule, window, now) in {Verdict.FAIL, Verdict.ERROR})
    reading = next(failing, readings[-1])
    where = f"window ending {spelled(reading.end)}: " if reading.end else ""
    value = value_of(rule, reading, now)
    if reading.verdict or value is None:
        message = where + reading.note + _pattern_hint(rule, reading)
        return Judgement(reading.verdict or Verdict.FAIL, None, message, _offenders(rule, reading))
    try:
        if within(rule.bounds, value, reading.temporal):
            return Judgement(Verdict.PASS, value, reading.note or None)
    except Invalid as error:
        return Judgement(Verdict.ERROR, value, str(error))
    return Judgement(Verdict.FAIL, value, where + _against(rule, reading, value), _offenders(rule, reading))


def _pattern_hint(rule: Rule, reading: Reading) -> str:
    """Suggest a pattern name. `row_cnt > 0` parses as a comparison, so the typo only shows against the table."""
    if rule.measure.pattern not in {"compare", "between"}:
        return ""
    (name,) = rule.measure.columns
    if reading.note != f"there is no column {name}":
        return ""
    if name.lower() in {"row_count", "row_count_change"}:
        return f"; the pattern {name} takes a plain number"
    return did_you_mean(name, ["row_count", "row_count_change"])


def _against(rule: Rule, reading: Reading, value: Value) -> str:
    pattern = PATTERNS[rule.measure.pattern]
    unit = unit_of(rule)
    limits = [_limit(bound, unit) for bound in rule.bounds]
    shown = quantity(value, unit)
    if shown in limits and unit is not Unit.SECONDS:  # rounding must not hide why it failed
        shown = (
            value if isinstance(value, str) else f"{value:,}".removesuffix(".0") + ("%" if unit is Unit.PERCENT else "")
        )
    if pattern.counts_rows and isinstance(reading.value, int):
        tally = counted(reading.value, "gap" if pattern.name == "sequential" else "offending row")
        tally += f" ({shown})" if rule.percent else f" of {reading.base:,}"
        return f"{tally}, {limits[0]} allowed" if rule.bounds[0].limit else tally
    if pattern.takes_allow:
        needed = f"off by {shown}" + (f", {limits[0]} allowed" if rule.bounds[0].limit else "")
    elif len(limits) == 2:
        needed = f"{shown}, needs {limits[0]} to {limits[1]}"
    else:
        needed = f"{shown}, needs {rule.bounds[0].op} {limits[0]}"
    return f"{needed} ({reading.note})" if reading.note else needed


def _limit(bound: Bound, unit: Unit) -> str:
    if isinstance(bound.limit, str):
        return bound.limit
    if unit is Unit.SECONDS:
        return spell_duration(bound.limit)
    return f"{Decimal(plain(bound.limit)):,f}" + ("%" if unit is Unit.PERCENT else "")


def _offenders(rule: Rule, reading: Reading) -> tuple[Row, ...]:
    """Return the sample rows that fail. min and max keep their most extreme rows, and some may pass today's limit."""
    if rule.measure.pattern not in {"min", "max"}:
        return reading.sample
    name = rule.measure.columns[0].lower()

    def offends(row: Row) -> bool:
        value = next((value for column, value in row.items() if column.lower() == name), None)
        if not isinstance(value, int | float | Decimal | str):
            return True
        return verdict_of(rule, Reading(value, temporal=reading.temporal)) is not Verdict.PASS

    return tuple(filter(offends, reading.sample))
