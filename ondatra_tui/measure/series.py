"""A metric's values as the ledger keeps them, and what a window takes from earlier ones: absent groups and a range."""

import json
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.expected.timeline import MIN_WINDOWS, Timeline
from ondatra_tui.checks.measurement import Measurement, Verdict, errored, failed
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.windows.marks import plain_number, plain_value

ABSENT_WINDOWS = 7
"""A group that has had no rows for this many windows is forgotten."""
_TOO_EARLY = f"a range needs {MIN_WINDOWS} earlier windows"

Members = dict[str, Measurement]
"""One window's measurements, by the name of each selected column and group."""


def member_name(column: str | None, group: Hashable) -> str:
    return json.dumps([column, group], separators=(",", ":"))


def member_of(metric: Metric, measurement: Measurement) -> str:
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


NO_VALUES = WindowValues(b"", [], [])


@lru_cache(1)  # a window mostly has the members of the one before
def _compressed(text: str) -> bytes:
    return zlib.compress(text.encode(), 1) if text else b""


def recent(step: int, number: int) -> range:
    """A window, and those before it whose groups it is expected to have."""
    return range(number - ABSENT_WINDOWS * step, number + 1, step)


def recent_members(past: Mapping[int, WindowValues], step: int, number: int) -> set[str]:
    """The members that a window is expected to have: those that it had when committed, or that lately had rows."""
    return set().union(*(past.get(at, NO_VALUES).members for at in recent(step, number)))


def add_expected(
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
    windows = [past.get(number, NO_VALUES) for number in timeline.numbers]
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
    for of_column in _by_column(metric, names):
        rows = list(map(row_of.__getitem__, of_column))
        present = ((members.get(name) for members in wanted.values()) for name in of_column)
        judged = np.array([[(one and one.denominator) or 0 for one in ones] for ones in present], float)
        sizes = (np.nan_to_num(counts[rows]), judged) if judged.any() else (None, None)
        ranges = expected_ranges(values[rows], kind, timeline, positions, *sizes)
        for nth, members in enumerate(wanted.values()):
            for name, expected in zip(of_column, ranges.at(nth), strict=True):
                if (one := members.get(name)) and expected:
                    members[name] = one._replace(expected=expected)
                elif one and one.fixed_verdict in {None, Verdict.FAIL}:
                    members[name] = one._replace(fixed_verdict=Verdict.SKIPPED, note=_TOO_EARLY)


def _by_column(metric: Metric, names: Sequence[str]) -> Iterable[Sequence[str]]:
    """The members of each selected column, whose groups share one width."""
    by_column: dict[str | None, list[str]] = {}
    for name in names:
        by_column.setdefault(parse_member(name)[0] if metric.selects_columns else None, []).append(name)
    return by_column.values()
