"""A windowed metric's earlier values: what a window takes from them, and how the ledger keeps them from run to run."""

import json
import zlib
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import chain, count, groupby
from math import inf
from operator import attrgetter
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, Timeline, timeline_for
from ondatra_tui.checks.measurement import Measurement, Verdict, errored, failed, skipped
from ondatra_tui.checks.patterns import PATTERNS, Family
from ondatra_tui.checks.windows.marks import plain_value
from ondatra_tui.checks.windows.rules import Reason, TimeChange, last_completed, windows_to_check
from ondatra_tui.measure.periods import UNTIMED, Change, PeriodChanges, take_periods
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import skipped_windows
from ondatra_tui.store.state.ledger import Coverage

ABSENT_WINDOWS = 7
"""A group that has had no rows for this many windows is forgotten."""
_EARLIER_CUT = "the earlier window's first rows have left the table"
_TOO_EARLY = f"a range needs {MIN_WINDOWS} earlier windows"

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
        names = zlib.compress("\n".join(kept).encode(), 1) if kept else b""
        values = [plain_value(one.value) for one in kept.values()]
        return cls(names, values, [plain_value(one.denominator) for one in kept.values()])

    @property
    def members(self) -> list[str]:
        return zlib.decompress(self.names).decode().split("\n") if self.names else []

    def measurements(self) -> Members:
        return {
            name: failed("no values") if value is None else Measurement(value, denominator)
            for name, value, denominator in zip(self.members, self.values, self.denominators, strict=True)
        }


_NO_VALUES = WindowValues(b"", [], [])


class Past:
    """The values of one metric's windows, as far as they have been scanned."""

    def __init__(self, table: MeasuredTable, metric: Metric) -> None:
        self.table = table
        self.metric = metric
        self.pattern = PATTERNS[metric.pattern]
        self.scanned: dict[int, WindowValues] = {}
        self._due: dict[int, set[str]] = {}
        """The windows that were open or failing, with the groups that were, which count even if they have no rows."""
        self._lists_absent_groups = bool(metric.by and self.pattern.empty_is_zero)
        self._timeline = cache(self._timeline_of)

    def to_scan(self, windows: Windows) -> Windows:
        """These windows, and the unknown ones that they depend on."""
        unknown = set(needed := self._needed(windows)).difference(self._known(needed))
        return windows._replace(numbers=tuple(sorted({*windows.numbers, *unknown})))

    def add_to(self, windows: Windows, wanted: Mapping[int, Members]) -> None:
        """Adds the absent groups and the expected ranges to the `wanted` ones of these windows, by number."""
        if not (wanted and (needed := self._needed(windows))):
            return
        known = self._known(needed)
        for number, members in wanted.items() if self._lists_absent_groups else ():
            absent = _recent_members(known, windows.step, number).union(self._due.get(number, ())) - members.keys()
            members |= dict.fromkeys(sorted(absent), Measurement(0))
        if self.metric.expected:
            # A window without values counts as 0, unless it could not be judged.
            blank = tuple(number for number in needed if self.pattern.empty_is_zero and not known[number].names)
            skips = skipped_windows(self.table, self.metric, windows._replace(numbers=blank)) if blank else {}
            _add_expected(self.metric, wanted, known, self._timeline(windows), skips)

    def _needed(self, windows: Windows) -> Collection[int]:
        if not self.metric.window or windows.pooled_with is not None:
            return ()
        if self.metric.expected:
            return self._timeline(windows).numbers
        return {at for number in windows.numbers if self._lists_absent_groups for at in _recent(windows.step, number)}

    def _known(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        return self.scanned

    def _occupied(self) -> set[int]:
        """The units that hold rows."""
        return take_periods(self.table, self.table.window_column(self.metric)).keys() - {UNTIMED}

    def _timeline_of(self, windows: Windows) -> Timeline:
        occupied = {unit + (windows.last - unit) % windows.step for unit in self._occupied()}
        return timeline_for(windows.column.calendar, windows.numbers, occupied, self.table.clock)


class LedgerSeries(Past):
    """The past with its committed values, which tell what a write changed. `name` is that of its ledger series."""

    def __init__(self, name: str, metric: Metric, periods: PeriodChanges, inputs_changed: bool) -> None:
        """`inputs_changed` says that another table or a file that the metric reads may have changed."""
        assert metric.window
        super().__init__(periods.table, metric)
        self.name = name
        self.periods = periods
        self.previous = periods.previous
        self.column = self.table.window_column(metric)
        self.calendar = self.column.calendar
        self.coverage = periods.ledger.coverage.get(name)
        self.newest = self.table.newest_unit(self.column)
        self.committed = self._committed_newest()
        self._versus = metric.window.versus if self.pattern.compare else 0
        self._entries: dict[int, WindowValues | None] = {}
        for one in self.previous.due.get(metric.key, ()):
            if one.window:
                members = self._due.setdefault(self.calendar.number(one.window), set())
                members.update([_member_of(metric, one)] if one.group else [])

        judged_from = self._judged_from()
        self.changed = periods.changed - {UNTIMED} if self.coverage or judged_from == -inf else periods.occupied
        """The units whose rows differ, or all if that cannot be told."""
        compared = {unit + ahead for ahead in self._units_apart() for unit in self.changed}
        has_old_values = self.coverage and self.pattern.family is not Family.COMPARISON
        doubtful = periods.occupied - self.changed if inputs_changed and has_old_values else set()
        self._rewritten = self._holding(self.changed | compared)
        self._touched = self._rewritten | self._holding(doubtful)
        """Every window whose value may have changed: with its rows, or with another table."""

        judged = {unit for unit in self.changed if unit >= judged_from}
        judged |= set() if self.changed and self.previous.change is Change.EDIT else doubtful
        self.reasons = self._reasons(judged, self.changed | doubtful, compared)
        """The windows to measure, by number, oldest first."""
        self._outdated = {*self.numbers(Reason.DUE, Reason.RECORDED)}
        self._outdated |= set() if self.previous.change is Change.DATA else self._rewritten

    def numbers(self, *reasons: Reason) -> list[int]:
        return [number for number, reason in self.reasons.items() if reason in reasons]

    def as_planned(self, measurements: Iterable[Measurement]) -> Iterator[Measurement]:
        """Treats each as its window calls for. An old window whose rows are the same counts if its values are not."""
        doubtful = {*self.numbers(Reason.CHANGED)} - self._rewritten
        same = doubtful - {at for at, values in self._stored(doubtful).items() if values != self.scanned[at]}
        for one in measurements:
            if not one.window:
                yield skipped(_TOO_EARLY) if self.metric.expected and not one.fixed_verdict else one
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
        """Of these measurements, those of old windows that new data changed, each with its committed value.

        So too the newest, if it is part of a real incident, which may have moved its range since it was committed.
        """
        numbers = {self.calendar.number(one.window): one.window for one in measurements if one.window}
        old, clock = self.numbers(Reason.CHANGED), self.table.clock
        if self.metric.expected:
            old += [at for at in self.numbers(Reason.NEW) if at in numbers and clock.had_incident(*numbers[at][:2])]
        return self.with_values(measurements, self._values(numbers.keys() & old))

    def with_values(self, ones: Iterable[Measurement], entries: Mapping[int, WindowValues]) -> Iterator[Measurement]:
        """The measurements of the windows in `entries`, each with its value there. They come in order of windows."""
        for span, members in groupby(ones if entries else (), attrgetter("window")):
            if not span or (number := self.calendar.number(span)) not in entries:
                continue
            committed, step = entries[number].measurements(), self.calendar.units
            grouped = self._lists_absent_groups
            expected = _recent_members(self._values(_recent(step, number)), step, number) if grouped else ()
            for one in members:
                name = _member_of(self.metric, one)
                was_zero = name in expected if self.metric.by else self.pattern.empty_is_zero
                if before := committed.get(name, Measurement(0) if was_zero else None):
                    yield one._replace(value=before.value, denominator=before.denominator, fixed_verdict=None)

    def unjudged(self, most: int) -> dict[int, WindowValues]:
        """The committed values of the latest old windows that may have changed, and that the run does not judge."""
        newest, cut = self.newest or 0, self.periods.cut_before or -inf
        old = (at for at in self._touched if at < newest and self.reasons.get(at, Reason.RECORDED) is Reason.RECORDED)
        return self._stored([at for at in sorted(old)[-most:] if self.calendar.start(at) >= cut])

    def update(self) -> tuple[Coverage, dict[int, WindowValues | None]]:
        """The coverage and the entries to store. A changed window that was not scanned is forgotten."""
        newest, coverage = self.newest, self.coverage
        present = {at: values for at, values in self.scanned.items() if newest is not None and at <= newest}
        unknown = (self._touched | self.reasons.keys()) - present.keys()
        entries = {at: values if values.names or self.calendar.units > 1 else None for at, values in present.items()}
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
        return self.calendar.unit_of(self.calendar.time(self.table.clock.moment(time)))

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
        due = list(self._due)
        if self.previous.change is Change.EDIT:  # which may have left the newest rows out
            due = [number for number in due if newest is not None and number <= newest]
        recorded |= set() if self.coverage else periods.occupied
        recorded |= {unit for unit in compared if calendar.units == 1 and newest is not None and unit < newest}
        completed = last_completed(calendar, self.metric, self.table.clock.now)
        change = TimeChange(newest, self.committed, judged, recorded, periods.cut_before, completed)
        in_ledger = periods.ledger.read(self.name, WindowValues, self._touched) if calendar.units > 1 else ()
        return windows_to_check(calendar, change, due, in_ledger)

    def _known(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        return self.scanned | self._values(numbers)

    def _occupied(self) -> set[int]:
        return self.periods.ever_occupied

    def _values(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        """The committed values that teach. Those of a window that new data changes do, and not its present ones."""
        return self._stored([number for number in numbers if number not in self._outdated])

    def _stored(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        """The committed values of those of these windows that the ledger knows."""
        if unread := set(numbers) - self._entries.keys():
            first, newest, _ = self.coverage or Coverage()
            # Within its coverage, a window without an entry was empty. Of overlapping ones, only some are entered.
            known = () if first is None or newest is None or self.calendar.units > 1 else range(first, newest + 1)
            stored = self.periods.ledger.read(self.name, WindowValues, unread)
            self._entries |= {at: stored.get(at, _NO_VALUES if at in known else None) for at in unread}
        return {number: entry for number in numbers if (entry := self._entries[number])}


def _recent(step: int, number: int) -> range:
    """A window, and those before it whose groups it is expected to have."""
    return range(number - ABSENT_WINDOWS * step, number + 1, step)


def _recent_members(past: Mapping[int, WindowValues], step: int, number: int) -> set[str]:
    """The members that a window is expected to have: those that it had when committed, or that lately had rows."""
    return set().union(*(past.get(at, _NO_VALUES).members for at in _recent(step, number)))


def _add_expected(
    metric: Metric,
    wanted: Mapping[int, Members],
    past: Mapping[int, WindowValues],
    timeline: Timeline,
    skipped: Iterable[int],
) -> None:
    """Gives each measurement of the `wanted` windows the range that the values in `past` lead one to expect."""
    import numpy as np

    from ondatra_tui.checks.expected.ranges import SeriesKind, expected_ranges

    if any(isinstance(one.value, str) for members in wanted.values() for one in members.values()):
        for members in wanted.values():
            members |= dict.fromkeys(members, errored("EXPECTED needs a number, and this value is a date or a text"))
        return
    windows = [past[number] for number in timeline.numbers]
    row_of: defaultdict[str, int] = defaultdict(count().__next__)
    unlike = {window.names: window for window in windows}  # most have the members of some other one
    places = {key: np.fromiter(map(row_of.__getitem__, one.members), np.intp) for key, one in unlike.items()}
    names = sorted({*row_of, *chain(*wanted.values())}, key=row_of.__getitem__)
    values = np.full((len(names), len(windows)), 0.0 if PATTERNS[metric.pattern].empty_is_zero else np.nan)
    counts = np.zeros_like(values)
    for at, window in enumerate(windows):
        if not any(isinstance(value, str) for value in window.values[:1]):
            values[places[window.names], at] = np.array(window.values, float)
            counts[places[window.names], at] = np.array(window.denominators, float) if any(window.denominators) else 0
    values[:, [timeline.numbers.index(number) for number in skipped if number in timeline.numbers]] = np.nan
    positions, kind = list(map(timeline.numbers.index, wanted)), SeriesKind.of(PATTERNS[metric.pattern])
    by_column = defaultdict[str | None, list[str]](list)  # the groups of a selected column share one width
    for name in names:
        by_column[parse_member(name)[0] if metric.selects_columns else None].append(name)
    for of_column in by_column.values():
        rows = list(map(row_of.__getitem__, of_column))
        present = ((members.get(name) for members in wanted.values()) for name in of_column)
        judged = np.array([[(one and one.denominator) or 0 for one in ones] for ones in present], float)
        sizes = (np.nan_to_num(counts[rows]), judged) if judged.any() else (None, None)
        ranges = expected_ranges(values[rows], kind, timeline, positions, *sizes)
        for members, of_window in zip(wanted.values(), ranges, strict=True):
            for name, expected in zip(of_column, of_window, strict=True):
                if (one := members.get(name)) and expected:
                    members[name] = one._replace(expected=expected)
                elif one and one.fixed_verdict in {None, Verdict.FAIL}:
                    members[name] = one._replace(fixed_verdict=Verdict.SKIPPED, note=_TOO_EARLY)
