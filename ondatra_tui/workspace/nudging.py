"""Formats a check's thresholds as a person types them, and steps them up or down."""

from decimal import Decimal

from ondatra_tui.advice.thresholds import value_range
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.grammar import spell_duration
from ondatra_tui.checks.judge import unit_of
from ondatra_tui.text import Unit


def spelled_limits(rule: Rule) -> list[str]:
    """Format each limit so that `tuned` can parse it back."""
    return [_spelled(Decimal(bound.limit), unit_of(rule)) for bound in rule.bounds]


def nudged(rule: Rule, index: int, by: Decimal) -> list[str]:
    """Return the limits with one of them moved, but kept within the metric's range."""
    floor, ceiling = value_range(rule)
    limit = Decimal(rule.bounds[index].limit) + by
    limit = limit if floor is None else max(limit, Decimal(floor))
    limit = limit if ceiling is None else min(limit, Decimal(ceiling))
    limits = spelled_limits(rule)
    limits[index] = _spelled(limit, unit_of(rule))
    return limits


def _spelled(limit: Decimal, unit: Unit) -> str:
    if unit is Unit.SECONDS:
        return spell_duration(limit)
    digits = f"{limit:f}"
    return (digits.rstrip("0").rstrip(".") if "." in digits else digits) + ("%" if unit is Unit.PERCENT else "")
