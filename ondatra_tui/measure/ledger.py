"""One windowed metric against its series in the ledger: which windows changed, what they were, and what to keep."""

import json
import zlib
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import groupby
from math import inf
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import OLDEST_WINDOWS
from ondatra_tui.checks.measurement import Measurement, Verdict, failed, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.marks import plain_number, plain_value
from ondatra_tui.checks.windows.rules import Reason, TimeChange, last_completed, windows_to_check
from ondatra_tui.measure.periods import UNTIMED, Change, PeriodChanges
from ondatra_tui.store.state.ledger import Coverage

ABSENT_WINDOWS = 7
"""A group that has had no rows for this many windows is forgotten."""
_EARLIER_CUT = "the earlier window's first rows have left the table"

Members = dict[str, Measurement]
"""One window's measurements, by the name of each selected column and group."""


def member_name(column: str | None, group: Hashable) -> str:
    return json.dumps([column, group], separators=(",", ":"))


def _member_of(metric: Metric, measurement: Measurement) -> str:
    values = [value for _, value in measurement.group]
    return member_name(measurement.column, tuple(values) if len(metric.by) > 1 else values[0] if values else 0)


def parse_member(name: str) -> tuple[str | None, list[object]]:
    """The column, and the values of the group."""
    column, group = json.loads(name)
    return column, group if isinstance(group, list) else [group]


class WindowValues(NamedTuple):
    """One window's entry in the ledger: the members that had a verdict to give, and the numbers of each."""

    names: bytes
    """One member a line, compressed, or else the names of thousands of groups would be most of the ledger."""
    values: list[int | float | str | None]
    denominators: list[int | float | None]

    @classmethod
    def of(cls, members: Members) -> "WindowValues":
        kept = {name: one for name, one in members.items() if one.fixed_verdict in {None, Verdict.FAIL}}
        values = [plain_value(one.value) for one in kept.values()]
        return cls(_compressed("\n".join(kept)), values, [plain_number(one.denominator) for one in kept.values()])

    @property
    def members(self) -> list[str]:
        return zlib.decompress(self.names).decode().split("\n") if self.names else []

    def measurements(self) -> Members:
        return {
            name: failed("no values") if value is None else Measurement(value, denominator)
            for name, value, denominator in zip(self.members, self.values, self.denominators, strict=True)
        }


_NO_VALUES = WindowValues(b"", [], [])


@lru_cache(1)  # a window mostly has the members of the one before
def _compressed(text: str) -> bytes:
    return zlib.compress(text.encode(), 1) if text else b""


def recent(step: int, number: int) -> range:
    """A window, and those before it whose groups it is expected to have."""
    return range(number - ABSENT_WINDOWS * step, number + 1, step)


def recent_members(past: Mapping[int, WindowValues], step: int, number: int) -> set[str]:
    """The members that a window is expected to have: those that it had when committed, or that lately had rows."""
    return set().union(*(past.get(at, _NO_VALUES).members for at in recent(step, number)))


class LedgerSeries:
    """Compares a table with its last commit for one metric. `name` is that of its series in the ledger."""

    def __init__(self, name: str, metric: Metric, periods: PeriodChanges, inputs_changed: bool = False) -> None:
        """`inputs_changed` says that another table or a file that the metric reads may have changed."""
        assert metric.window
        self.name = name
        self.metric = metric
        self.pattern = PATTERNS[metric.pattern]
        self.periods = periods
        self.previous = periods.previous
        self.column = periods.table.window_column(metric)
        self.calendar = self.column.calendar
        self.coverage = periods.ledger.coverage.get(name)
        self.newest = periods.table.newest_unit(self.column)
        self.committed = self._committed_newest()
        judged_from = self._judged_from()
        self.changed = periods.changed - {UNTIMED} if self.coverage or judged_from == -inf else periods.occupied
        """The units whose rows differ, or all if that cannot be told."""
        self._versus = metric.window.versus if self.pattern.compare else 0
        compared = {unit + ahead for ahead in self._units_apart() for unit in self.changed}
        self._rewritten = self._holding(self.changed | compared)
        has_old_values = self.coverage and self.pattern.family is not Family.COMPARISON
        doubtful = periods.occupied - self.changed if inputs_changed and has_old_values else set()
        self._touched = self._rewritten | self._holding(doubtful)
        """Every window whose value may have changed."""
        judged = {unit for unit in self.changed if unit >= judged_from}
        judged |= set() if self.changed and self.previous.change is Change.EDIT else doubtful
        self.reasons = self._reasons(judged, self.changed | doubtful, compared)
        """The windows to measure, by number, oldest first."""
        self._outdated = {*self.numbers(Reason.DUE, Reason.RECORDED)}
        self._outdated |= set() if self.previous.change is Change.DATA else self._rewritten
        self._entries: dict[int, WindowValues | None] = {}

    def numbers(self, *reasons: Reason) -> list[int]:
        return [number for number, reason in self.reasons.items() if reason in reasons]

    def values(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        """The committed values that teach. Those of a window that new data changes do, and not its present ones."""
        return self._stored([number for number in numbers if number not in self._outdated])

    def oldest(self) -> list[int]:
        return self.periods.oldest(OLDEST_WINDOWS * self.calendar.units)

    def as_planned(self, ones: Iterable[Measurement], scanned: Mapping[int, WindowValues]) -> Iterator[Measurement]:
        """Treats each measurement as its window calls for. An old one with the same rows and values is left out."""
        doubtful = self._stored({*self.numbers(Reason.CHANGED)} - self._rewritten)
        same = {number for number, values in doubtful.items() if values == scanned.get(number)}
        for one in ones:
            if not one.window:
                yield one
            elif (number := self.calendar.number(one.window)) not in same:
                yield self._as_planned(one, number)

    def _as_planned(self, measurement: Measurement, number: int) -> Measurement:
        calendar, cut_before, reason = self.calendar, self.periods.cut_before, self.reasons[number]
        if reason in {Reason.DUE, Reason.OVERDUE}:
            return measurement._replace(live=reason is Reason.DUE, overdue=reason is Reason.OVERDUE)
        if cut_before is None or not self.pattern.needs_all_rows:
            return measurement
        if reason is Reason.PARTIAL:
            return skipped("the window's first rows have left the table")._replace(window=measurement.window)
        earlier = number - self._versus // calendar.unit
        lost_rows = not self.changed.isdisjoint(range(earlier - calendar.units + 1, earlier + 1))
        if self.pattern.compare and lost_rows and calendar.start(earlier) < cut_before:
            return measurement._replace(value=None, fixed_verdict=Verdict.SKIPPED, note=_EARLIER_CUT)
        return measurement

    def is_emptied(self, one: Measurement) -> bool:
        """Whether a measurement is of a committed window or group that has no rows any more."""
        has_no_rows = (one.lacks_rows and one.value == 100) if self.pattern.compare else not one.value
        is_old = one.window and self.committed is not None and self.calendar.number(one.window) <= self.committed
        return bool(is_old and has_no_rows and self.pattern.judges_empty_windows)

    def before_change(self, measurements: Collection[Measurement]) -> Iterator[Measurement]:
        """Of these measurements, those of old windows that new data changed, each with its committed value."""
        numbers = {self.calendar.number(one.window) for one in measurements if one.window}
        return self.with_values(measurements, self.values([at for at in numbers if self.reasons[at] is Reason.CHANGED]))

    def with_values(self, ones: Iterable[Measurement], entries: Mapping[int, WindowValues]) -> Iterator[Measurement]:
        """The measurements of the windows in `entries`, each with its value there. They come in order of windows."""
        for span, members in groupby(ones if entries else (), attrgetter("window")):
            if not span or (number := self.calendar.number(span)) not in entries:
                continue
            committed, step = entries[number].measurements(), self.calendar.units
            zeros, by = self.pattern.empty_is_zero, self.metric.by
            expected = recent_members(self.values(recent(step, number)), step, number) if zeros and by else ()
            for one in members:
                name = _member_of(self.metric, one)
                was_zero = name in expected if by else zeros
                if before := committed.get(name, Measurement(0) if was_zero else None):
                    yield one._replace(value=before.value, denominator=before.denominator, fixed_verdict=None)

    def unjudged(self, most: int) -> dict[int, WindowValues]:
        """The committed values of the latest old windows that may have changed, and that the run does not judge."""
        newest, cut = self.newest or 0, self.periods.cut_before or -inf
        old = (at for at in self._touched if at < newest and self.reasons.get(at, Reason.RECORDED) is Reason.RECORDED)
        return self._stored([at for at in sorted(old)[-most:] if self.calendar.start(at) >= cut])

    def update(self, scanned: Mapping[int, WindowValues]) -> tuple[Coverage, dict[int, WindowValues | None]]:
        """The coverage and the entries to store. A changed window that was not `scanned` is forgotten."""
        newest, coverage = self.newest, self.coverage
        present = {at: values for at, values in scanned.items() if newest is not None and at <= newest}
        unknown = (self._touched | self.reasons.keys()) - present.keys()
        entries = {at: values if values.names else None for at, values in present.items()}
        entries |= dict.fromkeys(unknown if coverage else ())
        if newest is None:
            return Coverage(), entries
        first = coverage.first if coverage and coverage.first is not None else min(self.reasons)
        return Coverage(max([first, *(number + 1 for number in unknown if number <= newest)]), newest), entries

    def _committed_newest(self) -> int | None:
        if self.coverage:
            return self.coverage.newest
        if (time := self.previous.newest.get(self.column.name.lower())) is None:
            return None
        return self.calendar.unit_of(self.calendar.time(self.periods.table.clock.moment(time)))

    def _judged_from(self) -> float:
        """New data has every changed window judged. Otherwise only those are that have stopped a write."""
        previous = self.previous
        if previous.change is Change.DATA and (self.coverage or previous.added or not previous.rows):
            return -inf
        if previous.rejected_since and previous.change is not Change.NONE:
            return self.calendar.unit_of(self.calendar.time(previous.rejected_since))
        return inf

    def _units_apart(self) -> set[int]:
        """How many units later come those that a change pattern compares with one."""
        return {self._versus // self.calendar.unit, -(-self._versus // self.calendar.unit)} - {0}

    def _holding(self, units: Iterable[int]) -> set[int]:
        """The windows that hold any of these units, on any alignment."""
        return {unit + ahead for unit in units for ahead in range(self.calendar.units)}

    def _reasons(self, judged: set[int], recorded: set[int], compared: Iterable[int]) -> dict[int, Reason]:
        calendar, newest, periods = self.calendar, self.newest, self.periods
        due = list(map(calendar.number, self.previous.due.get(self.metric.key, ())))
        if self.previous.change is Change.EDIT:  # which may have left the newest rows out
            due = [number for number in due if newest is not None and number <= newest]
        recorded |= set() if self.coverage else periods.occupied
        recorded |= {unit for unit in compared if calendar.units == 1 and newest is not None and unit < newest}
        completed = last_completed(calendar, self.metric, periods.table.clock.now)
        change = TimeChange(newest, self.committed, judged, recorded, periods.cut_before, completed)
        in_ledger = periods.ledger.read(self.name, WindowValues, self._touched) if calendar.units > 1 else ()
        return windows_to_check(calendar, change, due, in_ledger)

    def _stored(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        """The committed values of those of these windows that the ledger knows."""
        if unread := set(numbers) - self._entries.keys():
            first, newest, _ = self.coverage or Coverage()
            # Within its coverage, a window without an entry was empty. Of overlapping ones, only some are entered.
            known = () if first is None or newest is None or self.calendar.units > 1 else range(first, newest + 1)
            stored = self.periods.ledger.read(self.name, WindowValues, unread)
            self._entries |= {at: stored.get(at, _NO_VALUES if at in known else None) for at in unread}
        return {number: entry for number in numbers if (entry := self._entries[number])}
