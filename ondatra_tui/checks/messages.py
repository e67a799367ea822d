"""The wording of a check's message. Figures come first, because a narrow screen cuts off the end."""

import math
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from ondatra_tui.checks.check import Rule, Threshold, Value
from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.limits import FEW_ROWS, Breach, breach, expected_limits, judged, more_rows_could_meet, value_of
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.checks.syntax.grammar import format_duration
from ondatra_tui.checks.syntax.placeholders import format_decimal
from ondatra_tui.errors import InputError
from ondatra_tui.text import Unit, and_more, did_you_mean, format_value, one_line, pluralize

_LISTED = 10


def describe(rule: Rule, measurement: Measurement, verdict: Verdict, now: datetime) -> str | None:
    """The message of a measurement that does not fail."""
    shown = judged(rule, measurement)
    if verdict is Verdict.PASS:
        expected = describe_range(rule, measurement) if rule.expected else ""
        return " · ".join(filter(None, [expected, shown.note, place(measurement, window=False)])) or None
    value, where = format_value(value_of(rule, measurement, now), unit_of(rule)), place(measurement)
    if verdict is Verdict.SKIPPED and measurement.holiday and not shown.fixed_verdict:
        return f"{value}, {describe_range(rule, measurement)} · {where} is a holiday: {measurement.holiday}"
    if verdict is Verdict.SKIPPED and measurement.open_until and shown.fixed_verdict is not Verdict.SKIPPED:
        return f"{value} so far · {where} is open until {format_time(measurement.open_until)}"
    if not shown.fixed_verdict:
        try:
            breach(rule, measurement, now)
        except InputError as error:
            return str(error)
    return " · ".join(filter(None, [shown.note + _pattern_hint(rule, shown), where]))


def describe_failures(rule: Rule, failures: Sequence[Measurement], now: datetime) -> str:
    """The first failure in full, and then the others."""
    first, *others = failures
    value, shown = value_of(rule, first, now), judged(rule, first)
    parts = [shown.note if value is None else _against_limit(rule, first, value), place(first)]
    if shown is not first:
        parts[-1] += ", still open, together with the latest that passed"
    if others:
        listed = [f"{place(one)} ({format_value(value_of(rule, one, now), unit_of(rule))})" for one in others[:_LISTED]]
        parts.append(f"also {'; '.join(listed)}{and_more(len(others), _LISTED)}")
    if any(failure.live and not failure.open_until for failure in failures):
        parts.append("its committed rows are live")
    if first.overdue:
        parts.append("its deadline has passed")
    if _may_be_incomplete(rule, failures[-1], now):
        parts.append("more rows due? See COMPLETE AFTER")
    return " · ".join(filter(None, parts))


def place(measurement: Measurement, *, window: bool = True) -> str:
    """Names the column, group and window that a measurement is about, or is empty for the whole table."""
    parts = [f"column {measurement.column}"] if measurement.column else []
    parts += [segment_name(name, value) for name, value in measurement.group]
    if window and measurement.window:
        parts.append(f"window {format_time(measurement.window.date)}")
    return ", ".join(parts)


def segment_name(column: str, value: object) -> str:
    """Names the rows with one value of a column, as in "store = mall"."""
    if value is None or isinstance(value, bool):
        return f"{column} = {'NULL' if value is None else str(value).lower()}"
    return f"{column} = {one_line(str(value), 60).strip() or repr(value)}"


def describe_range(rule: Rule, measurement: Measurement) -> str:
    """Words a window's expected range, as in "expected 350 to 480"."""
    unit = unit_of(rule)
    low, high = (
        None if edge is None else format_value(rounded(edge) if unit is Unit.ROWS else edge, unit)
        for edge, rounded in zip(expected_limits(rule, measurement), (math.ceil, math.floor), strict=True)
    )
    if low and high:
        return f"expected {low} to {high}"
    return f"expected at least {low}" if low else f"expected up to {high}"


def _may_be_incomplete(rule: Rule, failure: Measurement, now: datetime) -> bool:
    """Whether a window that has only just ended, or not yet, breaks a limit that would wait if it were open."""
    span, window = failure.window, rule.metric.window
    recent = span and window and window.complete_after is None and now - span.end < span.end - span.date
    return bool(recent) and more_rows_could_meet(rule, failure, breach(rule, failure, now) or Breach.NO_VALUE)


def _pattern_hint(rule: Rule, measurement: Measurement) -> str:
    """`row_cnt > 0` reads as a comparison, and only the table can tell that it is a misspelled pattern."""
    if rule.metric.pattern not in {"compare", "between"}:
        return ""
    (name,) = rule.metric.columns
    if measurement.note != f"there is no column {name}":
        return ""
    if name.lower() in {"row_count", "row_count_change"}:
        return f"; the pattern {name} takes a plain number"
    return did_you_mean(name, ["row_count", "row_count_change"])


def _against_limit(rule: Rule, measurement: Measurement, value: Value) -> str:
    pattern, unit = PATTERNS[rule.metric.pattern], unit_of(rule)
    if rule.expected:
        return f"{format_value(value, unit)}, {describe_range(rule, measurement)}"
    measurement = judged(rule, measurement)
    limits = [_limit(threshold, unit) for threshold in rule.thresholds]
    allowed = f", {limits[0]} allowed" if rule.thresholds[0].limit else ""
    if rule.tolerates_a_few:
        allowed = f", which is over both {FEW_ROWS} rows and a tenth; ALLOW sets another limit"
    shown = format_value(value, unit)
    if shown in limits and unit is not Unit.SECONDS and not isinstance(value, str):  # rounding would hide the cause
        shown = f"{value:,}".removesuffix(".0") + ("%" if unit is Unit.PERCENT else "")
    if pattern.counts_rows and isinstance(measurement.value, int):
        offending = pluralize(measurement.value, "gap" if pattern.name == "sequential" else "offending row")
        needed = offending + (f" ({shown})" if rule.percent else f" of {measurement.denominator:,}") + allowed
    elif pattern.takes_allow:
        needed = f"off by {shown}{allowed}"
    elif len(limits) == 2:
        needed = f"{shown}, needs {limits[0]} to {limits[1]}"
    else:
        needed = f"{shown}, needs {rule.thresholds[0].op} {limits[0]}"
    return f"{needed} ({measurement.note})" if measurement.note else needed


def _limit(threshold: Threshold, unit: Unit) -> str:
    if isinstance(threshold.limit, str):
        return threshold.limit
    if unit is Unit.SECONDS:
        return format_duration(threshold.limit)
    return f"{Decimal(format_decimal(threshold.limit)):,f}" + ("%" if unit is Unit.PERCENT else "")
