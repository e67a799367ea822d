"""Decides what an acceptance covers.

A mark is the failing measurement that was accepted. The audit fails there again only if its value gets worse than the
mark by over a quarter of the mark.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime

from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.limits import Breach, breach, expected_limits, judged, value_of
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
    level = float(marked) * _ratio(mark, measurement)
    worse_by = float(value) - level if broken is Breach.HIGH else level - float(value)
    return worse_by <= TOLERANCE * abs(level)


def _ratio(mark: Measurement, measurement: Measurement) -> float:
    """The factor that takes a mark's value to another window. Under EXPECTED it keeps its ratio to the expected one."""
    if not (measurement.expected and mark.expected and mark.expected.expected):
        return 1
    if measurement.window == mark.window and measurement.expected.expected:
        return 1
    return measurement.expected.expected / mark.expected.expected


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
        elif _reaches(mark, failure) and within_mark(rule, failure, mark, now):
            return _carried(mark, failure)
    return None


def marks_past(
    rule: Rule, measurement: Measurement, verdict: Verdict, marks: Iterable[Measurement]
) -> Iterator[Measurement]:
    """The marks that change at a window which does not fail.

    They carry on over one that cannot tell whether the accepted change has lasted, such as an empty weekend, and end at
    one that shows it to be over.
    """
    for mark in marks:
        if not (mark.window and measurement.window and _reaches(mark, measurement)):
            continue
        if verdict is not Verdict.PASS or _fits_new_level(rule, measurement, mark):
            yield _carried(mark, measurement)
        elif measurement.window.start < mark.window.end and not measurement.open_until:
            yield mark._replace(ended=True)


def _fits_new_level(rule: Rule, measurement: Measurement, mark: Measurement) -> bool:
    """Whether a value within its expected range is nearer to the mark's level, or the range holds both."""
    value = value_of(rule, measurement)
    if not (measurement.expected and value is not None and mark.value is not None):
        return False
    level, (low, high) = float(mark.value) * _ratio(mark, measurement), expected_limits(rule, measurement)
    in_range = (low is None or low <= level) and (high is None or level <= high)
    return in_range or abs(float(value) - level) < abs(float(value) - measurement.expected.expected)


def _reaches(mark: Measurement, later: Measurement) -> bool:
    """Whether a mark reaches a later window: one that overlaps it, or the next if it is of a level or an absence."""
    if mark.ended or not (mark.window and later.window) or later.window.end <= mark.window.end:
        return False
    goes_on = mark.expected or (mark.group and mark.value == 0 and not later.value)
    return later.window.start < mark.window.end or bool(goes_on and later.window.start == mark.window.end)


def _carried(mark: Measurement, later: Measurement) -> Measurement:
    """The mark on a later window. It keeps its own expected value where that window has none, or expects 0."""
    if mark.expected and mark.expected.expected and mark.value and later.expected and later.expected.expected:
        mark = mark._replace(value=float(mark.value) * _ratio(mark, later), expected=later.expected)
    return mark._replace(window=later.window, open_until=None)
