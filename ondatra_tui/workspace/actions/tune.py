"""Changes a check's thresholds: reads them as typed, steps them, and makes the edit."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

from ondatra_tui.advice.thresholds import limit_unit, value_range, why_not_tunable
from ondatra_tui.checks.check import Check, Rule
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.syntax.grammar import format_duration, parse_rule, with_limits
from ondatra_tui.checks.syntax.placeholders import format_decimal
from ondatra_tui.errors import InputError, RefusedError, UnavailableError
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.project.native.rewrite import rewrite_check
from ondatra_tui.redaction import redact
from ondatra_tui.text import SECONDS, Unit, one_line, pluralize
from ondatra_tui.workspace.workspace import Workspace

_LIMIT = re.compile(r"([-+]?(?:\d[\d_]*\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) *([%smhdw]?)", re.IGNORECASE)


def format_limits(rule: Rule) -> list[str]:
    """Format each limit so that `tuned` can parse it back."""
    return [_format_limit(Decimal(bound.limit), limit_unit(rule)) for bound in rule.thresholds]


def nudged(rule: Rule, index: int, by: Decimal) -> list[str]:
    """Return the limits with one of them moved, but kept within the metric's range."""
    floor, ceiling = value_range(rule)
    limit = Decimal(rule.thresholds[index].limit) + by
    limit = limit if floor is None else max(limit, Decimal(floor))
    limit = limit if ceiling is None else min(limit, Decimal(ceiling))
    limits = format_limits(rule)
    limits[index] = _format_limit(limit, limit_unit(rule))
    return limits


def _format_limit(limit: Decimal, unit: Unit) -> str:
    if unit is Unit.SECONDS:
        return format_duration(limit)
    return format_decimal(limit) + ("%" if unit is Unit.PERCENT else "")


def tuned(check: Check, limits: Sequence[Decimal | str]) -> Check:
    """Return the check with new limits, one for each threshold. Text is parsed as typed: 0.5, 20% or 36h."""
    rule = check.rule
    if rule is None:
        raise RefusedError(check.problem or "")
    if why_not := why_not_tunable(rule):
        raise RefusedError(f"{one_line(redact(check.text))} cannot be tuned: {why_not}")
    if len(limits) != len(rule.thresholds):
        count = pluralize(len(rule.thresholds), "threshold")
        raise UnavailableError(f"{one_line(redact(check.text))} has {count}; give a value for each")
    to_percent = PATTERNS[rule.metric.pattern].takes_allow and str(limits[0]).strip().endswith("%")
    unit = Unit.PERCENT if to_percent else limit_unit(rule)
    numbers = [_read_limit(limit, unit, rule) if isinstance(limit, str) else limit for limit in limits]
    try:
        text = with_limits(check.text, numbers, to_percent or None)
    except InputError as error:
        raise UnavailableError(str(error)) from None
    return replace(check, text=text, rule=parse_rule(text))


def _read_limit(text: str, unit: Unit, rule: Rule) -> Decimal:
    if match := _LIMIT.fullmatch(text.strip()):
        number, suffix = Decimal(match[1].replace("_", "")), match[2].lower()
        if not suffix or (suffix == "%" and unit is Unit.PERCENT):
            return number
        if suffix == "%" and value_range(rule)[1] == 1:
            return number / 100
        if suffix != "%" and unit is Unit.SECONDS:
            return number * SECONDS[suffix]
    example = {Unit.SECONDS: "36h", Unit.PERCENT: "2.5%"}.get(unit, "2.5")
    raise UnavailableError(f"{one_line(text, 40)} is no threshold for this check; write one such as {example}")


def edit_to(workspace: Workspace, model: Model, check: Check, wanted: Check) -> Edit:
    if isinstance(check, ImportedCheck):
        raise RefusedError(f"{check.name} is declared in {check.path}, which we leave alone; {check.how_to_change}")
    return rewrite_check(workspace.root, model.path, check, wanted.level, wanted.text, templated=bool(model.dbt))
