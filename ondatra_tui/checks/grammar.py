"""Parses a check's text into a rule, and writes new thresholds back into the text."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, lru_cache

from ondatra_tui.checks.check import Bound, Measure, Rule, Window
from ondatra_tui.checks.patterns import PATTERNS, Family, Pattern
from ondatra_tui.checks.scanner import Mismatch, Scanner
from ondatra_tui.checks.slots import SLOTS, Draft, plain
from ondatra_tui.errors import Invalid
from ondatra_tui.sql.tokens import Lexeme, tokenize
from ondatra_tui.text import SECONDS, Unit, did_you_mean, one_line

_ORDER = "qualifiers follow the pattern in this order: ALLOW, OVER LAST, VERSUS, WHERE"


def usage(pattern: Pattern) -> list[str]:
    shown = re.sub(r"\{(\w+)\}", lambda slot: SLOTS[slot[1]].shown, pattern.syntax)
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
    scanner = Scanner(text, list(tokenize(text)))
    misses: list[tuple[Pattern, Mismatch]] = []
    for pattern, steps in _spellings():
        scanner.position = 0
        draft = Draft(scanner)
        try:
            for step in steps:
                if step[0] == "{":
                    SLOTS[step[1:-1]].read(draft)
                else:
                    scanner.expect(step.upper())
        except Mismatch as miss:
            misses.append((pattern, miss))
            continue
        try:
            return _qualified(pattern, draft)
        except Mismatch as miss:
            raise Invalid(f"expected {miss.expected}, found {scanner.found(miss.position)}") from None
    raise Invalid(_nearest(scanner, misses))


def _nearest(scanner: Scanner, misses: list[tuple[Pattern, Mismatch]]) -> str:
    furthest = max(miss.position for _, miss in misses)
    closest = [(pattern, miss) for pattern, miss in misses if miss.position == furthest]
    actual = scanner.found(furthest)
    if len({pattern.name for pattern, _ in closest}) == 1:
        pattern, miss = closest[0]
        return f"expected {miss.expected}, found {actual}; write it as {usage(pattern)[0]}"
    first = scanner.tokens[0].text
    if furthest == 1 and scanner.tokens[1].kind is not Lexeme.WORD:
        names = [steps[0] for _, steps in _spellings() if steps[0][0].isalpha() and steps[0] != first.lower()]
        if scanner.tokens[1].text == "(":
            return f"there is no pattern {first}{did_you_mean(first, names) or '; for other SQL use CHECK or metric'}"
    if furthest == 1 and scanner.tokens[1].text in {"+", "-", "*", "/", "%", "|", ":"}:
        return f"expected a pattern, found {actual}; to compute on the left, write CHECK ({one_line(scanner.text, 80)})"
    words = {miss.expected for _, miss in closest if miss.expected.isupper()}
    return f"expected a pattern, found {actual}{did_you_mean(actual, [*words, 'PRIMARY KEY'])}"


def _qualified(pattern: Pattern, draft: Draft) -> Rule:
    scanner = draft.scanner
    pattern_end = scanner.position
    if pattern.absolute:
        _refuse_signed_limits(pattern, draft.bounds)
    percent = _allowance(pattern, draft)
    if pattern.least is not None:
        draft.bounds.append(Bound(">=", Decimal(pattern.least)))
    window = _window(pattern, scanner)
    where = scanner.expression("OVER", "VERSUS", "ALLOW", ",") if scanner.skip("WHERE") else None
    if scanner.next.text:
        raise Invalid(_leftover(scanner))
    if pattern.family is Family.SCHEMA and (window or where):
        raise Invalid(f"{pattern.name} looks at no rows, so it takes no window and no WHERE")
    measure = Measure(pattern.name, tuple(draft.columns), tuple(draft.arguments), window, where)
    expressions = (*draft.expressions, *filter(None, [where]))
    return Rule(measure, tuple(draft.bounds), percent, scanner.position > pattern_end, expressions, draft.golden)


def _refuse_signed_limits(pattern: Pattern, bounds: Sequence[Bound]) -> None:
    """Reject a signed limit: `row_count_change > -20%` reads as "drops by under 20%", but could never fail."""
    limits = [Decimal(bound.limit) for bound in bounds]
    always_true = len(bounds) == 1 and bounds[0].op == ">=" and limits == [0]
    if always_true or (limits[0] < 0 and sum(limits) != 0):
        size = f"{plain(abs(limits[0]) or Decimal(20))}{'%' if pattern.unit is Unit.PERCENT else ''}"
        raise Invalid(
            f"{pattern.name} counts up and down alike and is never negative, so {bounds[0].op} {plain(limits[0])} "
            f"cannot mean a direction; write < {size}"
        )


def _allowance(pattern: Pattern, draft: Draft) -> bool:
    """Parse ALLOW, and return whether it is a percentage."""
    if not draft.scanner.skip("ALLOW"):
        if pattern.takes_allow:
            draft.implied("0")
        return False
    if not pattern.takes_allow:
        raise Invalid(f"{pattern.name} takes no ALLOW: that is for row patterns, reconciliations and golden files")
    if Decimal(draft.bound("<=", Scanner.number)) < 0:
        raise Invalid("ALLOW cannot be negative")
    return draft.scanner.skip("%")


def _window(pattern: Pattern, scanner: Scanner) -> Window | None:
    if not scanner.skip("OVER"):
        return None
    scanner.expect("LAST")
    seconds = versus = scanner.period()
    scanner.expect("OF")
    column = scanner.name()
    if scanner.skip("VERSUS"):
        if pattern.family is not Family.CHANGE:
            raise Invalid("VERSUS is for the change patterns, row_count_change and distribution")
        versus = scanner.period()
        scanner.expect("AGO")
    return Window(column, seconds, versus)


def _leftover(scanner: Scanner) -> str:
    word = scanner.next.word
    unexpected = f"unexpected {scanner.found(scanner.position)}"
    if word in {"ALLOW", "OVER", "VERSUS", "WHERE"}:
        return f"{unexpected}: {_ORDER}, and VERSUS needs OVER LAST"
    if word in {"AND", "OR"}:
        return f"{unexpected}: write one check a line, or use CHECK (…)"
    return unexpected + did_you_mean(word, ["ALLOW", "OVER LAST", "VERSUS", "WHERE"])


def parse_duration(text: str) -> int:
    scanner = Scanner(text, list(tokenize(text)))
    try:
        seconds = scanner.period()
        scanner.expect("")
    except Mismatch:
        raise Invalid(f"{text} is no duration; write one such as 30s, 5m, 12h, 1d or 2w") from None
    return seconds


def spell_duration(seconds: Decimal | int) -> str:
    """Format a duration in the largest unit, up to days, that divides it."""
    unit = next((unit for unit in "dhm" if seconds and not seconds % SECONDS[unit]), "s")
    return f"{plain(Decimal(seconds) / SECONDS[unit])}{unit}"


def with_limits(text: str, limits: Sequence[Decimal], percent: bool | None = None) -> str:
    """Rewrite the check's text with these thresholds. `percent` switches an ALLOW between rows and percent."""
    rule = parse_rule(text)
    family = PATTERNS[rule.measure.pattern].family
    switched = percent is not None and percent != rule.percent
    for bound, limit in reversed(list(zip(rule.bounds, limits, strict=True))):
        if limit == bound.limit and not switched:
            continue
        start, end = bound.span
        spelled = spell_duration(limit) if family is Family.FRESHNESS else plain(limit)
        if start == end:
            spelled = f"({spelled})" if family is Family.CHANGE else f" ALLOW {spelled}"
        if switched and percent:
            spelled += "%"
        elif switched:
            end = text.index("%", end) + 1
        text = text[:start] + spelled + text[end:]
    parse_rule(text)
    return text
