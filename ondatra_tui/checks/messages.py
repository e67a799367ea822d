"""The wording of a failed check's message."""

from decimal import Decimal

from ondatra_tui.checks.check import Rule, Threshold, Value
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.checks.syntax.grammar import format_duration
from ondatra_tui.checks.syntax.placeholders import format_decimal
from ondatra_tui.text import Unit, did_you_mean, format_value, pluralize


def pattern_hint(rule: Rule, measurement: Measurement) -> str:
    """Suggest a pattern name. `row_cnt > 0` parses as a comparison, so the typo only shows against the table."""
    if rule.metric.pattern not in {"compare", "between"}:
        return ""
    (name,) = rule.metric.columns
    if measurement.note != f"there is no column {name}":
        return ""
    if name.lower() in {"row_count", "row_count_change"}:
        return f"; the pattern {name} takes a plain number"
    return did_you_mean(name, ["row_count", "row_count_change"])


def describe_failure(rule: Rule, measurement: Measurement, value: Value) -> str:
    pattern = PATTERNS[rule.metric.pattern]
    unit = unit_of(rule)
    limits = [_limit(bound, unit) for bound in rule.thresholds]
    shown = format_value(value, unit)
    if shown in limits and unit is not Unit.SECONDS:  # rounding must not hide why it failed
        shown = (
            value if isinstance(value, str) else f"{value:,}".removesuffix(".0") + ("%" if unit is Unit.PERCENT else "")
        )
    if pattern.counts_rows and isinstance(measurement.value, int):
        tally = pluralize(measurement.value, "gap" if pattern.name == "sequential" else "offending row")
        tally += f" ({shown})" if rule.percent else f" of {measurement.denominator:,}"
        return f"{tally}, {limits[0]} allowed" if rule.thresholds[0].limit else tally
    if pattern.takes_allow:
        needed = f"off by {shown}" + (f", {limits[0]} allowed" if rule.thresholds[0].limit else "")
    elif len(limits) == 2:
        needed = f"{shown}, needs {limits[0]} to {limits[1]}"
    else:
        needed = f"{shown}, needs {rule.thresholds[0].op} {limits[0]}"
    return f"{needed} ({measurement.note})" if measurement.note else needed


def _limit(bound: Threshold, unit: Unit) -> str:
    if isinstance(bound.limit, str):
        return bound.limit
    if unit is Unit.SECONDS:
        return format_duration(bound.limit)
    return f"{Decimal(format_decimal(bound.limit)):,f}" + ("%" if unit is Unit.PERCENT else "")
