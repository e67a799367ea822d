"""Says what a threshold would catch: the smallest drop and rise, from a typical observation, on which it fires."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

from ondatra_tui.advice.replay import Replay
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.limits import expected_limits
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.checks.messages import segment_name
from ondatra_tui.checks.patterns import PATTERNS, Family, unit_of, value_range, why_not_tunable
from ondatra_tui.text import Unit, format_value


class Side(NamedTuple):
    """The value beyond which a rule fires on one side, and how far that is from a typical observation."""

    limit: float
    percent: float | None
    """None if there is no typical value, or if that is 0."""


class Sensitivity(NamedTuple):
    """What a rule catches. A side that can never fire is None."""

    drop: Side | None
    rise: Side | None
    text: str
    """Such as "catches a drop of 22%, or a rise of 31%". It is empty for a rule without a numeric threshold."""


def sensitivity(replay: Replay, subject: str = "") -> Sensitivity:
    """What the replay's rule catches, given its ordinary observations. `subject` says what moves: "a day's rows"."""
    rule, pattern = replay.rule, PATTERNS[replay.rule.metric.pattern]
    where = f" in {subject}" if subject else ""
    forbids_a_value = any(op == "<>" for op, _, _ in rule.thresholds)
    if why_not_tunable(rule) or forbids_a_value or (rule.expected and not replay.ordinary):
        return Sensitivity(None, None, "")
    if rule.expected:
        drop, rise, tightest = _tightest_sides(replay)
        where += f" (for {tightest}, the tightest)" if tightest else ""
    elif pattern.family is Family.CHANGE and pattern.unit is Unit.PERCENT:
        drop, rise = _change_sides(rule)
    else:
        drop, rise = _fixed_sides(replay)
        if rule.metric.by and any(side and side.percent for side in (drop, rise)):
            where += " in the group nearest the limit"
    return Sensitivity(drop, rise, _describe(rule, drop, rise, where))


def _live_limits(rule: Rule) -> tuple[float | None, float | None]:
    """The lower and the upper limit, each only if the metric can take a value that breaks it."""
    floor, ceiling = value_range(rule)
    low = high = None
    for op, bound, _ in rule.thresholds:
        limit = float(bound)
        if op[0] != "<" and (floor is None or limit > floor or (limit == floor and op == ">")):
            low = limit
        if op[0] != ">" and (ceiling is None or limit < ceiling or (limit == ceiling and op == "<")):
            high = limit
    return low, high


def _fixed_sides(replay: Replay) -> tuple[Side | None, Side | None]:
    low, high = _live_limits(replay.rule)
    lows, highs = replay.ordinary_spans
    drop = None if low is None else Side(low, _percent(low, median(lows), -1) if lows else None)
    return drop, None if high is None else Side(high, _percent(high, median(highs), 1) if highs else None)


def _change_sides(rule: Rule) -> tuple[Side | None, Side | None]:
    """The value is already a percentage of the earlier row count, in either direction."""
    if (limit := _live_limits(rule)[1]) is None:
        return None, None
    catches_all_gone = limit < 100 or (limit == 100 and any(op == "<" for op, _, _ in rule.thresholds))
    return Side(limit, limit) if catches_all_gone else None, Side(limit, limit)


def _tightest_sides(replay: Replay) -> tuple[Side | None, Side | None, str]:
    """Groups and columns each have ranges of their own, so take the sides of the tightest, and name it."""
    by_name = defaultdict[str, list[Measurement]](list)
    for one in (one for point in replay.ordinary for one in point.measurements):
        by_name[", ".join([*filter(None, [one.column]), *(segment_name(*part) for part in one.group)])].append(one)

    def smallest_change(sides: tuple[Side | None, Side | None, str]) -> tuple[bool, float]:
        percents = (side.percent for side in sides[:2] if side and side.percent is not None)
        return not any(sides[:2]), next(percents, math.inf)

    return min(((*_expected_sides(replay.rule, own), name) for name, own in by_name.items()), key=smallest_change)


def _expected_sides(rule: Rule, measurements: Iterable[Measurement]) -> tuple[Side | None, Side | None]:
    """Each window has a range of its own, so take the typical one."""
    pattern = PATTERNS[rule.metric.pattern]
    ranges = [
        (one.expected.expected, expected_limits(rule, one._replace(pooled=None) if one.pooled else one))
        for one in measurements
        if one.expected
    ]
    drop = _typical_side([(expected, low) for expected, (low, _) in ranges if low is not None], pattern.floor or 0, -1)
    rise = _typical_side([(expected, high) for expected, (_, high) in ranges if high is not None], pattern.ceiling, 1)
    return drop, rise


def _typical_side(edges: Sequence[tuple[float, float]], end: float | None, direction: int) -> Side | None:
    """Takes each window's expected value and its limit on one side. A limit at the metric's `end` never fires."""
    if not edges or (limit := median(edge for _, edge in edges)) == end:
        return None
    percents = (_percent(edge, expected, direction) for expected, edge in edges if expected)
    known = [percent for percent in percents if percent is not None]
    return Side(limit, _rounded(median(known)) if known else None)


def _percent(limit: float, typical: float, direction: int) -> float | None:
    """The room between the typical value and a limit, as a percentage of that value. It is 0 if there is none."""
    if (room := direction * (limit - typical)) <= 0:
        return 0
    return _rounded(percent) if typical and math.isfinite(percent := 100 * room / abs(typical)) else None


def _rounded(percent: float) -> float:
    return round(percent) if percent >= 10 else float(f"{percent:.2g}")


def _describe(rule: Rule, drop: Side | None, rise: Side | None, where: str) -> str:
    pattern = PATTERNS[rule.metric.pattern]
    is_share = unit_of(rule) is Unit.PERCENT and (pattern.family is not Family.CHANGE or bool(rule.expected))

    def caught(side: Side, move: str) -> str:
        # A percentage of a percentage would puzzle, and so would one in the thousands or a drop of over 100%.
        if side.percent is None or side.percent > (0 if is_share else 100 if side is drop else 999):
            limit = round(side.limit, 1) if is_share and rule.expected else side.limit
            return f"a {move} past {format_value(limit, unit_of(rule))}"
        return f"a {move} of {side.percent:,g}%" if side.percent else f"any {move}"

    if pattern.counts_rows and rise and not rise.limit:
        return f"catches any offending row{where}"
    parts = [caught(side, move) for side, move in ((drop, "drop"), (rise, "rise")) if side]
    if not parts:
        return "can never fire"
    text = f"catches {', or '.join(parts)}{where}"
    if not rise:
        return f"{text}, and can never fire on a rise"
    only_rises_matter = pattern.takes_allow or unit_of(rule) is Unit.SECONDS
    return text if drop or only_rises_matter else f"{text}, and can never fire on a drop"
