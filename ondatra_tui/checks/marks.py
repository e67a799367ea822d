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
    cleared = measurement._replace(note="", newest_at=None, sample=(), pooled=None, committed=None)
    return cleared._replace(value=value, denominator=denominator)


def within_mark(rule: Rule, measurement: Measurement, mark: Measurement, now: datetime | None = None) -> bool:
    """Whether both break the same limit, and the measurement is no worse than the mark allows."""
    if (broken := breach(rule, measurement, now)) is not breach(rule, mark):
        return False
    value, marked = value_of(rule, measurement, now), value_of(rule, mark)
    if value == marked or isinstance(value, str | None) or isinstance(marked, str | None):
        return value == marked
    worse_by = float(value) - float(marked) if broken is Breach.HIGH else float(marked) - float(value)
    return worse_by <= TOLERANCE * abs(float(marked))


def covering_mark(
    rule: Rule, failure: Measurement, marks: Iterable[Measurement], now: datetime | None = None
) -> Measurement | None:
    """The mark to keep for this failure, if an earlier acceptance covers it."""
    for mark in marks:
        if mark == ANY_FAILURE:
            return as_mark(rule, failure, now)
        if mark.window == failure.window:
            still_open = mark.open_until and failure.open_until and breach(rule, mark) is breach(rule, failure, now)
            if still_open or within_mark(rule, failure, mark, now):
                return mark
        elif _carries_on(mark, failure) and within_mark(rule, failure, mark, now):
            return mark._replace(window=failure.window, open_until=None)
    return None


def _carries_on(mark: Measurement, failure: Measurement) -> bool:
    """Whether the failure's window is later than the mark's and overlaps it, so that it holds the accepted rows."""
    if not (mark.window and failure.window):
        return False
    return failure.window.start < mark.window.end < failure.window.end
