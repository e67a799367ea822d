"""Parses a check's text into a rule, and writes new thresholds back into the text."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from ondatra_tui.checks.check import Metric, Rule, Threshold, Window
from ondatra_tui.checks.clock import MONTH
from ondatra_tui.checks.patterns import PATTERNS, Family, Pattern
from ondatra_tui.checks.syntax.placeholders import PLACEHOLDERS, RuleBuilder, format_decimal
from ondatra_tui.checks.syntax.token_stream import QUALIFIERS, Mismatch, TokenStream
from ondatra_tui.errors import InputError
from ondatra_tui.text import SECONDS, Unit, did_you_mean, one_line


def usage(pattern: Pattern) -> list[str]:
    """Each form of a pattern, as the help shows it."""
    shown = re.sub(r"\{(\w+)\}", lambda slot: PLACEHOLDERS[slot[1]].shown, pattern.syntax)
    return [" ".join(spelling.split()) for spelling in shown.split("|")]


@cache
def _spellings() -> list[tuple[Pattern, list[str]]]:
    return [
        (pattern, re.findall(r"\{\w+\}|\w+|\S", spelling))
        for pattern in PATTERNS.values()
        for spelling in pattern.syntax.split("|")
    ]


@lru_cache(maxsize=256)
def parse_rule(text: str) -> Rule:
    """Parse a check. On failure, raise an error that suggests the nearest valid syntax."""
    stream = TokenStream(text)
    misses: list[tuple[int, Pattern, str]] = []  # where each form stopped matching, and what it expected there
    for pattern, steps in _spellings():
        stream.position = 0
        builder = RuleBuilder(stream)
        try:
            for step in steps:
                if step[0] == "{":
                    PLACEHOLDERS[step[1:-1]].read(builder)
                else:
                    stream.expect(step.upper())
        except Mismatch as miss:
            misses.append((stream.position, pattern, str(miss)))
            continue
        try:
            return _qualified(pattern, builder)
        except Mismatch as miss:
            raise InputError(f"expected {miss}, found {stream.found(stream.position)}") from None
    raise InputError(_nearest(stream, misses))


def _nearest(stream: TokenStream, misses: list[tuple[int, Pattern, str]]) -> str:
    """The error message for the forms that matched furthest."""
    furthest = max(position for position, _, _ in misses)
    closest = [(pattern, expected) for position, pattern, expected in misses if position == furthest]
    actual = stream.found(furthest)
    if len({pattern.name for pattern, _ in closest}) == 1:
        pattern, expected = closest[0]
        return f"expected {expected}, found {actual}; write it as {usage(pattern)[0]}"
    first = stream.tokens[0].text
    if furthest == 1 and stream.tokens[1].text == "(":
        names = [steps[0] for _, steps in _spellings() if steps[0][0].isalpha() and steps[0] != first.lower()]
        return f"there is no pattern {first}{did_you_mean(first, names) or '; for other SQL use CHECK or metric'}"
    if furthest == 1 and stream.tokens[1].text in {"+", "-", "*", "/", "%", "|", ":"}:
        return f"expected a pattern, found {actual}; to compute on the left, write CHECK ({one_line(stream.text, 80)})"
    words = {expected for _, expected in closest if expected.isupper()}
    return f"expected a pattern, found {actual}{did_you_mean(actual, [*words, 'PRIMARY KEY'])}"


def _qualifiers(pattern: Pattern, builder: RuleBuilder) -> dict[str, Any]:
    """Parse what follows a pattern, in any order, and return the value of each qualifier by its first word."""
    stream, given = builder.stream, dict[str, Any]()
    while word := stream.next.word:
        if word in given:
            raise InputError(f"{word} is given twice")
        if stream.skip("ALLOW"):
            given[word] = _allowance(pattern, builder)
        elif stream.skip("OVER"):
            stream.expect("LAST")
            seconds = stream.period()
            stream.expect("OF")
            given[word] = stream.column(), seconds
        elif stream.skip("VERSUS"):
            given[word] = stream.period()
            stream.expect("AGO")
        elif stream.skip("COMPLETE"):
            stream.expect("AFTER")
            given[word] = int(stream.duration())
        elif stream.skip("BY"):
            given[word] = _groups(pattern, stream)
        elif stream.skip("WHERE"):
            given[word] = stream.expression(*QUALIFIERS, ",")
        elif word in {"AND", "OR"}:
            raise InputError(f"unexpected {stream.found(stream.position)}: write one check a line, or use CHECK (…)")
        else:
            hint = did_you_mean(word, ["ALLOW", "OVER LAST", "VERSUS", "COMPLETE AFTER", "BY", "WHERE"])
            raise InputError(f"unexpected {stream.found(stream.position)}{hint}")
    return given


def _window(pattern: Pattern, over: tuple[str, int] | None, versus: int | None, complete: int | None) -> Window | None:
    if not over:
        if versus or complete is not None:
            raise InputError(f"{'VERSUS' if versus else 'COMPLETE AFTER'} needs OVER LAST")
        return None
    column, seconds = over
    if versus and pattern.family is not Family.CHANGE:
        raise InputError("VERSUS is for the change patterns, row_count_change and distribution")
    if versus and bool(versus % MONTH) != bool(seconds % MONTH):
        raise InputError("a window of months goes with VERSUS in months, and any other with s, m, h, d or w")
    return Window(column, seconds, versus or seconds, complete)


def _qualified(pattern: Pattern, builder: RuleBuilder) -> Rule:
    """Parse the qualifiers that follow a pattern, and build the rule."""
    here = builder.stream.end, builder.stream.end
    if pattern.absolute and not builder.expected:
        _refuse_signed_limits(pattern, builder.thresholds)
    given = _qualifiers(pattern, builder)
    if pattern.takes_allow and "ALLOW" not in given:
        builder.thresholds.append(Threshold("<=", Decimal(0), here))
    if pattern.fixed_minimum is not None:
        builder.thresholds.append(Threshold(">=", Decimal(pattern.fixed_minimum)))
    window = _window(pattern, given.get("OVER"), given.get("VERSUS"), given.get("COMPLETE"))
    where, by, percent = given.get("WHERE"), given.get("BY", ()), given.get("ALLOW", False)
    if pattern.family is Family.SCHEMA and (window or where):
        raise InputError(f"{pattern.name} looks at no rows, so it takes no window and no WHERE")
    if builder.expected and not window:
        raise InputError("EXPECTED learns from earlier windows, so it needs one: add OVER LAST 1d OF a time column")
    if builder.selects_columns and len(builder.columns) > 1:
        raise InputError("COLUMNS(…) stands for one column at a time, so it cannot be one of several")
    columns, arguments, expected = tuple(builder.columns), tuple(builder.arguments), builder.expected
    metric = Metric(pattern.name, columns, arguments, window, where, by, bool(expected), builder.selects_columns)
    expressions = (*builder.expressions, *filter(None, [where]))
    return Rule(metric, tuple(builder.thresholds), percent, bool(given), expressions, builder.golden, expected)


def _groups(pattern: Pattern, stream: TokenStream) -> tuple[str, ...]:
    if pattern.family in {Family.SCHEMA, Family.COMPARISON}:
        raise InputError(f"{pattern.name} has no value for a part of the table, so it takes no BY")
    enclosed, columns = stream.skip("("), stream.several(stream.column)
    if enclosed:
        stream.expect(")")
    return tuple(columns)


def _refuse_signed_limits(pattern: Pattern, bounds: Sequence[Threshold]) -> None:
    """Reject a signed limit: `row_count_change > -20%` reads as "drops by under 20%", but could never fail."""
    limits = [Decimal(bound.limit) for bound in bounds]
    always_true = len(bounds) == 1 and bounds[0].op == ">=" and limits == [0]
    if always_true or (limits[0] < 0 and sum(limits) != 0):
        size = f"{format_decimal(abs(limits[0]) or Decimal(20))}{'%' if pattern.unit is Unit.PERCENT else ''}"
        raise InputError(
            f"{pattern.name} counts up and down alike and is never negative, "
            f"so {bounds[0].op} {format_decimal(limits[0])} "
            f"cannot mean a direction; write < {size}"
        )


def _allowance(pattern: Pattern, builder: RuleBuilder) -> bool:
    """Parse what follows ALLOW, and return whether it is a percentage."""
    if not pattern.takes_allow:
        raise InputError(f"{pattern.name} takes no ALLOW: that is for row patterns, reconciliations and golden files")
    if Decimal(builder.threshold("<=", TokenStream.number)) < 0:
        raise InputError("ALLOW cannot be negative")
    return builder.stream.skip("%")


def parse_duration(text: str) -> int:
    stream = TokenStream(text)
    try:
        seconds = stream.period()
        stream.expect("")
    except Mismatch:
        raise InputError(f"{text} is no duration; write one such as 30s, 5m, 12h, 1d or 2w") from None
    return seconds


def format_duration(seconds: Decimal | int) -> str:
    """Format a duration in the largest unit, up to days, that divides it."""
    if seconds and not seconds % MONTH:
        return f"{seconds // MONTH}mo"
    unit = next((unit for unit in "dhm" if seconds and not seconds % SECONDS[unit]), "s")
    return f"{format_decimal(Decimal(seconds) / SECONDS[unit])}{unit}"


def with_limits(text: str, limits: Sequence[Decimal], to_percent: bool = False) -> str:
    """Rewrite the check's text with these thresholds. `to_percent` makes an ALLOW of rows a percentage."""
    rule = parse_rule(text)
    family = PATTERNS[rule.metric.pattern].family
    switched = to_percent and not rule.percent
    for bound, limit in reversed(list(zip(rule.thresholds, limits, strict=True))):
        if limit == bound.limit and not switched:
            continue
        start, end = bound.span
        spelled = format_duration(limit) if family is Family.FRESHNESS else format_decimal(limit)
        if start == end:
            spelled = f"({spelled})" if rule.expected or family is Family.CHANGE else f" ALLOW {spelled}"
        elif text[start - 1].isalpha():  # as in ALLOW.5, where a digit would join the word
            spelled = f" {spelled}"
        text = text[:start] + spelled + ("%" if switched else "") + text[end:]
    parse_rule(text)
    return text
