"""Marks: failing values that a check tolerates, up to a quarter worse, because they were accepted or came first."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

from ondatra_tui.checks.check import Check, Level, Rule, Value
from ondatra_tui.checks.limits import Breach, breach, expected_limits, judged, value_of
from ondatra_tui.checks.measurement import Group, Measurement, Span, Verdict
from ondatra_tui.checks.patterns import PATTERNS

TOLERANCE = 0.25


class Mark(NamedTuple):
    """A tolerated value of one window, group and column."""

    value: int | float | str | None
    denominator: int | float | None = None
    window: Span | None = None
    group: Group = ()
    column: str | None = None
    expected: float | None = None
    """Under EXPECTED, the value that was expected. The mark keeps its ratio to that in later windows."""
    accepted: bool = True
    """False for a value that was committed before the check could judge it. Such a mark stays in its own window."""
    ended: bool = False
    """It or a later window has passed, so it carries on no further."""

    @property
    def slice(self) -> tuple[Span | None, Group, str | None]:
        return self.window, self.group, self.column


def plain_value(value: Value | None) -> Any:
    """The value as JSON keeps it."""
    return float(value) if isinstance(value, Decimal) else value


def accepted_mark(rule: Rule, failure: Measurement, now: datetime | None = None) -> Mark:
    """The mark that accepting a failure leaves. Its value no longer moves with the clock."""
    shown = judged(rule, failure)
    value = shown.value if failure.newest_at is None else value_of(rule, failure, now)
    expected = failure.expected and failure.expected.expected
    return Mark(plain_value(value), plain_value(shown.denominator), *failure.slice, expected)


def committed_mark(committed: Measurement, failing: bool) -> Mark:
    """The mark of a changed window. If that passed, it covers nothing, and keeps earlier marks from reaching it."""
    value, denominator = plain_value(committed.value), plain_value(committed.denominator)
    return Mark(value, denominator, *committed.slice, accepted=False, ended=not failing)


class Tolerance:
    """Applies one check's marks to its measurements, which it is given oldest window first."""

    def __init__(self, check: Check, marks: Iterable[Mark], now: datetime) -> None:
        """Of two marks on one slice, the later counts."""
        assert check.rule
        self.rule = check.rule
        self.now = now
        self.exact = check.level is Level.CONSTRAINT  # it only spares a value that has not changed
        usable = {mark.slice: mark for mark in marks if check.level is Level.AUDIT or not mark.accepted}
        self._series = defaultdict[object, list[Mark]](list)
        for mark in sorted(usable.values(), key=_start):
            self._series[mark.slice[1:]].append(mark)
        self.used: dict[object, Mark] = {}
        """By slice, the marks that covered a failure, were carried on or have ended."""

    def covering(self, failure: Measurement) -> Mark | None:
        """The mark that covers a failure: that of its own window, or an accepted one that reaches it."""
        own, earlier = self._nearest(failure.slice[1:], failure.window)
        if own:
            return self._keep(own) if self._within(failure, own) else None
        if earlier and _reaches(earlier, failure) and self._within(failure, earlier):
            return self._keep(_carried(earlier, failure))
        return None

    def pass_over(self, measurement: Measurement, verdict: Verdict) -> None:
        """Carries marks over a window that says nothing, such as an empty weekend, and ends them at one that passes."""
        whole = measurement.slice[1:] == ((), None)  # a window that is skipped as a whole lists no groups
        for series in list(self._series) if whole else [measurement.slice[1:]]:
            _, mark = self._nearest(series, measurement.window)
            if not (mark and mark.window and measurement.window and _reaches(mark, measurement)):
                continue
            if verdict is not Verdict.PASS or self._fits_new_level(measurement, mark):
                self._keep(_carried(mark, measurement))
            elif not measurement.open_until:
                self._keep(mark._replace(ended=True))

    def _nearest(self, series: object, window: Span | None) -> tuple[Mark | None, Mark | None]:
        """The mark on this window, and the last one before it."""
        marks = self._series.get(series, [])
        at = bisect_left(marks, _start(Mark(None, window=window)), key=_start)
        own = marks[at] if at < len(marks) and marks[at].window == window else None
        return own, marks[at - 1] if at else None

    def _keep(self, mark: Mark) -> Mark:
        marks = self._series[mark.slice[1:]]
        at = bisect_left(marks, _start(mark), key=_start)
        marks[at : at + (at < len(marks) and marks[at].window == mark.window)] = [mark]
        self.used[mark.slice] = mark
        return mark

    def _within(self, failure: Measurement, mark: Mark) -> bool:
        """Whether both break the same limit, and the failure is no worse than the mark allows."""
        rule = self.rule
        marked = failure._replace(value=mark.value, denominator=mark.denominator, pooled=None, newest_at=None)
        side = breach(rule, marked)
        if mark.expected is not None and isinstance(mark.value, int | float):  # a new window's range may hold it
            side = Breach.HIGH if mark.value > mark.expected else Breach.LOW
        if side is not breach(rule, failure, self.now):
            return False
        value, level = value_of(rule, failure, self.now), value_of(rule, marked)
        if self.exact or isinstance(value, str | None) or isinstance(level, str | None):
            return value == level
        if failure.open_until and failure.window == mark.window and PATTERNS[rule.metric.pattern].grows_with_rows:
            return True
        level = float(level) * _ratio(mark, failure)
        worse_by = float(value) - level if side is Breach.HIGH else level - float(value)
        return float(value) == level or worse_by <= TOLERANCE * abs(level)

    def _fits_new_level(self, measurement: Measurement, mark: Mark) -> bool:
        """Whether a value within its expected range is nearer to the mark's level, or the range holds both."""
        value = value_of(self.rule, measurement)
        if not (measurement.expected and value is not None and mark.value is not None):
            return False
        level, (low, high) = float(mark.value) * _ratio(mark, measurement), expected_limits(self.rule, measurement)
        in_range = (low is None or low <= level) and (high is None or level <= high)
        return in_range or abs(float(value) - level) < abs(float(value) - measurement.expected.expected)


def _start(mark: Mark) -> tuple[datetime, ...]:
    return mark.window[:1] if mark.window else ()


def _ratio(mark: Mark, measurement: Measurement) -> float:
    """The factor that takes a mark's value to another window. Under EXPECTED it keeps its ratio to the expected one."""
    if not (measurement.expected and mark.expected):
        return 1
    if measurement.window == mark.window and measurement.expected.expected:
        return 1
    return measurement.expected.expected / mark.expected


def _reaches(mark: Mark, later: Measurement) -> bool:
    """Whether a mark reaches a later window: one that overlaps it, or the next if it is of a level or an absence."""
    if mark.ended or not (mark.accepted and mark.window and later.window):
        return False
    goes_on = mark.expected is not None or (mark.group and mark.value == 0 and not later.value)
    return later.window.start < mark.window.end or bool(goes_on and later.window.start == mark.window.end)


def _carried(mark: Mark, later: Measurement) -> Mark:
    """The mark on a later window. It keeps its own expected value where that window has none, or expects 0."""
    if mark.expected and mark.value and later.expected and later.expected.expected:
        mark = mark._replace(value=float(mark.value) * _ratio(mark, later), expected=later.expected.expected)
    return mark._replace(window=later.window)
