"""The arithmetic of the two change patterns, which compare a table or window with an earlier one."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ondatra_tui.checks.measurement import Measurement, round_float_noise, skipped
from ondatra_tui.text import format_value, one_line

Category = str | float | None
Histogram = Mapping[Category, int]
"""A histogram: row counts by value. Finite numbers are floats, and many distinct ones are merged into steps."""

Summary = int | Histogram
"""The row count or the histogram that a change pattern compares."""
Baseline = Summary | Mapping[str, Summary]
"""A table's summary, or with BY that of each group, by its values as JSON."""

MANY_VALUES = 50
STEPS = 500  # merging numbers into this many steps moves a cumulative distribution by 0.002 at most

_FROM_NOTHING = skipped("no earlier rows to compare with")


class Shift(NamedTuple):
    """The categories that each went from so many rows to so many. The first in order names them all."""

    name: str | None
    before: int
    after: int
    categories: int


def combined(first: Histogram, second: Histogram) -> Histogram:
    total = Counter(first)
    total.update(second)
    numbers = sorted(value for value in total if isinstance(value, float))
    if len(numbers) <= 4 * STEPS:
        return total
    merged: dict[Category, int] = {value: rows for value, rows in total.items() if not isinstance(value, float)}
    width = sum(total[value] for value in numbers) / (2 * STEPS)
    steps: dict[int, list[float]] = {}
    seen = 0
    for value in numbers:
        seen += total[value]
        steps.setdefault(math.ceil(seen / width), []).append(value)
    for values in steps.values():
        merged[max(values, key=total.__getitem__)] = sum(total[value] for value in values)
    return merged


def row_count_change(before: int, after: int) -> Measurement:
    if not before:
        return _FROM_NOTHING
    change = round_float_noise(100 * abs(after - before) / before)
    return Measurement(change, note=f"{before:,} → {after:,} rows", lacks_rows=after < before)


def distribution_change(before: Histogram, after: Histogram) -> Measurement:
    if before and after and (float in map(type, before)) != (float in map(type, after)):  # the column changed type
        before, after = _as_text(before), _as_text(after)
    return _change(before, after, sum(before.values()), sum(after.values()))


def category_change(shifts: Sequence[Shift]) -> Measurement:
    """What `distribution_change` gives for a column that is not numeric, without a count for every category."""
    was, now = sum(one.before * one.categories for one in shifts), sum(one.after * one.categories for one in shifts)
    return _change({one.name: one.before for one in shifts}, {one.name: one.after for one in shifts}, was, now)


def _change(before: Histogram, after: Histogram, was: int, now: int) -> Measurement:
    """Takes the total rows before and after. It computes in integers, so that a change at the limit passes."""
    if not was:
        return _FROM_NOTHING
    if not now:
        return Measurement(max(before.values()) / was, note="no rows are left")
    moves = {value: after.get(value, 0) * was - before.get(value, 0) * now for value in before.keys() | after.keys()}
    numbers = sorted(value for value in moves if isinstance(value, float))
    if len(numbers) <= MANY_VALUES:
        gap, note = _largest_move(moves, was * now)
    else:
        others: dict[Category, int] = {value: move for value, move in moves.items() if not isinstance(value, float)}
        gap, note = max(_cumulative_gap(before, after, numbers), _largest_move(others, was * now))
    return Measurement(gap, note=note if gap else "")


def _as_text(shape: Histogram) -> Histogram:
    return {str(value).removesuffix(".0") if isinstance(value, float) else value: n for value, n in shape.items()}


def _largest_move(moves: Mapping[Category, int], whole: int) -> tuple[float, str]:
    move = max(max(moves.values(), default=0), min(moves.values(), default=0), key=abs)
    value = min((value for value, shift in moves.items() if shift == move), key=str, default=None)
    name = "NULL" if value is None else one_line(str(value).removesuffix(".0"), 60)
    return abs(move) / whole, f"{name} {100 * move / whole:+.3g} points"


def _cumulative_gap(before: Histogram, after: Histogram, numbers: list[float]) -> tuple[float, str]:
    was, now = (sum(shape.get(value, 0) for value in numbers) for shape in (before, after))
    if not was or not now:
        return 0.0, ""
    gap = widest = 0
    at = numbers[0]
    for value in numbers:
        gap += before.get(value, 0) * now - after.get(value, 0) * was
        if abs(gap) > abs(widest):
            widest, at = gap, value
    return abs(widest) / (was * now), f"values moved {'up' if widest > 0 else 'down'}, most near {format_value(at)}"
