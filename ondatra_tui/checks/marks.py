"""Decides what an acceptance covers.

A mark is the failing measurement that was accepted. The audit fails there again only if its value gets worse than the
mark by over a quarter of the mark.
"""

from collections.abc import Iterable
from datetime import datetime

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.limits import Breach, breach, judged, value_of
from ondatra_tui.checks.measurement import Measurement, Verdict

TOLERANCE = 0.25
ANY_FAILURE = Measurement(fixed_verdict=Verdict.ACCEPTED)
"""Stands for an acceptance whose value was not kept. The failures that it covers become the marks."""


def as_mark(rule: Rule, measurement: Measurement, now: datetime | None = None) -> Measurement:
    """The measurement with only what a mark needs, and with a value that no longer moves with the clock."""
    value, denominator = judged(rule, measurement)[:2]
    if measurement.newest_at is not None:
        value = value_of(rule, measurement, now)
    cleared = measurement._replace(note="", newest_at=None, sample=(), pooled=None, committed=None, causes=())
    return cleared._replace(value=value, denominator=denominator)


def within_mark(rule: Rule, measurement: Measurement, mark: Measurement, now: datetime | None = None) -> bool:
    """Whether both break the same limit, and the measurement is no worse than the mark allows."""
    if (broken := breach(rule, measurement, now)) is not _side(rule, mark):
        return False
    value, marked = value_of(rule, measurement, now), value_of(rule, mark)
    if value == marked or isinstance(value, str | None) or isinstance(marked, str | None):
        return value == marked
    level = float(marked)
    if measurement.window != mark.window and measurement.expected and mark.expected and mark.expected.expected:
        level *= measurement.expected.expected / mark.expected.expected  # it carries on as a ratio
    worse_by = float(value) - level if broken is Breach.HIGH else level - float(value)
    return worse_by <= TOLERANCE * abs(level)


def _side(rule: Rule, mark: Measurement) -> Breach | None:
    """The limit that a mark breaks. One that has carried on may have come within the wider range of its new window."""
    if mark.expected and mark.value is not None and not mark.fixed_verdict:
        return Breach.HIGH if float(mark.value) > mark.expected.expected else Breach.LOW
    return breach(rule, mark)


def covering_mark(
    rule: Rule, failure: Measurement, marks: Iterable[Measurement], now: datetime | None = None
) -> Measurement | None:
    """The mark to keep for this failure, if one of the marks on its group and column covers it."""
    for mark in marks:
        if mark == ANY_FAILURE:
            return as_mark(rule, failure, now)
        if mark.window == failure.window:
            still_open = mark.open_until and failure.open_until and _side(rule, mark) is breach(rule, failure, now)
            if still_open or within_mark(rule, failure, mark, now):
                return mark
        elif _carries_on(mark, failure) and within_mark(rule, failure, mark, now):
            return _carried(mark, failure)
    return None


def _carries_on(mark: Measurement, failure: Measurement) -> bool:
    """Whether a mark reaches a later window: one that overlaps it, or the next if a level or an absence goes on."""
    if not (mark.window and failure.window) or failure.window.end <= mark.window.end:
        return False
    goes_on = failure.expected or (failure.group and failure.value == mark.value == 0)
    return failure.window.start < mark.window.end or bool(goes_on and failure.window.start == mark.window.end)


def _carried(mark: Measurement, failure: Measurement) -> Measurement:
    """The mark on the failure's window. Under EXPECTED it keeps its ratio to the expected value."""
    mark = mark._replace(window=failure.window, open_until=None)
    if not (mark.expected and failure.expected and mark.expected.expected and mark.value):
        return mark
    scaled = float(mark.value) * failure.expected.expected / mark.expected.expected
    return mark._replace(value=scaled, expected=failure.expected)
