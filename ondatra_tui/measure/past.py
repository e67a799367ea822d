"""What a window takes from earlier ones: the groups that it lacks, and its expected ranges."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import chain, count

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, Timeline, timeline_for
from ondatra_tui.checks.measurement import Measurement, Verdict, errored
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.ledger import LedgerSeries, Members, WindowValues, parse_member, recent, recent_members
from ondatra_tui.measure.periods import UNTIMED, take_periods
from ondatra_tui.measure.scope import Windows
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.measure.windows import skipped_windows

_TOO_EARLY = f"a range needs {MIN_WINDOWS} earlier windows"


class Past:
    """The values of one metric's windows: the committed ones in its `series`, or else those that were scanned."""

    def __init__(self, table: MeasuredTable, metric: Metric) -> None:
        self.table = table
        self.metric = metric
        self.empty_is_zero = PATTERNS[metric.pattern].empty_is_zero
        self.series: LedgerSeries | None = None
        self.scanned: dict[int, WindowValues] = {}
        self._timeline = cache(self._timeline_of)

    def to_scan(self, windows: Windows) -> Windows:
        """These windows, and the unknown ones that they depend on."""
        unknown = set(needed := self._needed(windows)).difference(self._known(needed))
        return windows._replace(numbers=tuple(sorted({*windows.numbers, *unknown})))

    def add_to(self, windows: Windows, wanted: Mapping[int, Members]) -> None:
        """Completes the `wanted` ones of these windows, by number."""
        if not (wanted and (needed := self._needed(windows))):
            return
        known = self._known(needed)
        for number, members in wanted.items() if self.metric.by and self.empty_is_zero else ():
            absent = recent_members(known, windows.step, number) - members.keys()
            members |= dict.fromkeys(sorted(absent), Measurement(0))
        if self.metric.expected:
            # A window without values counts as 0, unless it could not be judged.
            blank = tuple(number for number in needed if self.empty_is_zero and not known[number].names)
            skips = skipped_windows(self.table, self.metric, windows._replace(numbers=blank)) if blank else {}
            _add_expected(self.metric, wanted, known, self._timeline(windows), skips)

    def _needed(self, windows: Windows) -> Collection[int]:
        if not self.metric.window or windows.pooled_with is not None:
            return ()
        if self.metric.expected:
            return self._timeline(windows).numbers
        lists_absent_groups = self.metric.by and self.empty_is_zero
        return {at for number in windows.numbers if lists_absent_groups for at in recent(windows.step, number)}

    def _known(self, numbers: Collection[int]) -> dict[int, WindowValues]:
        return self.scanned | (self.series.values(numbers) if self.series else {})

    def _timeline_of(self, windows: Windows) -> Timeline:
        units = self.series.oldest() if self.series else take_periods(self.table, windows.column).keys() - {UNTIMED}
        occupied = {unit + (windows.last - unit) % windows.step for unit in units}
        return timeline_for(windows.column.calendar, windows.numbers, occupied, self.table.clock)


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
