"""Decides whether a window is still open, and which windows a run judges. Times and numbers are a Calendar's."""

from collections.abc import Container, Iterable, Mapping, Set
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.clock import HOUR, MICROS
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.windows.calendar import Calendar

RECENT_WINDOWS = 7
MAX_EMPTY_WINDOWS = 5000
_BATCH_SHARE = 24


class Extent(NamedTuple):
    """The number of rows in a window, and the times of its first and its last."""

    rows: int
    first: int
    last: int


def closes_at(calendar: Calendar, number: int, extents: Mapping[int, Extent]) -> int | None:
    """The time until which a window's rows are due, judging by the latest windows that held rows.

    None if rows come in batches, so that a window is complete as it arrives.
    """
    recent = sorted(earlier for earlier in extents if earlier <= number)[-RECENT_WINDOWS:]
    length = calendar.end(number) - calendar.start(number)
    batches = sum(_BATCH_SHARE * (extents[earlier].last - extents[earlier].first) <= length for earlier in recent)
    if not recent or 2 * batches > len(recent):
        return None
    quiet = min(calendar.end(earlier) - extents[earlier].last for earlier in recent)
    return calendar.end(number) - max(0, quiet - HOUR * MICROS)


class Reason(Enum):
    """The reason why a run measures a window."""

    NEW = auto()
    """It is the newest, or lies past the last commit."""
    PARTIAL = auto()
    """It is new, but its first rows have already left the table."""
    DUE = auto()
    """It was open at the last commit, or its committed rows fail."""
    OVERDUE = auto()
    """It lies past the newest row, and its deadline has passed."""
    CHANGED = auto()
    """It is older, and new data changed it. If its committed value fails too, that is its mark."""
    RECORDED = auto()
    """It is older, and is not judged. The ledger needs its value, as after an edit or a first build."""


class TimeChange(NamedTuple):
    """How a table differs from its last commit along one time column, in units of the calendar."""

    newest: int | None
    committed: int | None = None
    """The unit of the newest value that was committed."""
    judged: Set[int] = frozenset()
    """The units that new data changed."""
    recorded: Set[int] = frozenset()
    """Those that an edit changed, or that were there before the check."""
    cut_before: int | None = None
    """The oldest time, if rows older than that have left the table."""
    completed: int | None = None
    """The last unit whose deadline has passed, if the check sets one."""


def windows_to_check(
    calendar: Calendar, change: TimeChange, due: Iterable[int] = (), in_ledger: Container[int] = ()
) -> dict[int, Reason]:
    """The windows that a run measures, by number, oldest first."""
    newest, committed, judged, step = change.newest, change.committed, change.judged, calendar.units
    last = max(judged | ({newest} if newest is not None else set()), default=committed or 0)

    def holding(unit: int) -> int:
        """Windows step back from the last. Where they overlap, one whose committed value is known serves better."""
        aligned = last - (last - unit) // step * step
        if step == 1 or committed is None or aligned > committed:
            return aligned
        return next((number for number in (aligned, *range(unit, unit + step)) if number in in_ledger), aligned)

    reasons = dict.fromkeys(map(holding, change.recorded - judged), Reason.RECORDED)
    reasons |= dict.fromkeys(map(holding, judged), Reason.CHANGED)
    if newest is not None:
        if committed is not None:
            past_commit = [*range(newest, committed, -step)[:MAX_EMPTY_WINDOWS], *filter(committed.__lt__, reasons)]
            reasons |= dict.fromkeys(past_commit, Reason.NEW)
        reasons[newest] = Reason.NEW
        if change.completed is not None:
            reasons |= dict.fromkeys(range(change.completed, last, -step)[:MAX_EMPTY_WINDOWS], Reason.OVERDUE)
    reasons |= dict.fromkeys(due, Reason.DUE)
    if change.cut_before is not None:
        for number in [number for number in reasons if number != newest and calendar.start(number) < change.cut_before]:
            if reasons.pop(number) is Reason.NEW and calendar.end(number) > change.cut_before:
                reasons[number] = Reason.PARTIAL
    return dict(sorted(reasons.items()))


def last_completed(calendar: Calendar, metric: Metric, now: datetime) -> int | None:
    """The last window whose deadline has passed. None if there is no deadline, or an empty window is skipped anyway."""
    wait = metric.window and metric.window.complete_after
    if wait is None or not PATTERNS[metric.pattern].judges_empty_windows:
        return None
    return calendar.unit_of(calendar.time(now) - wait * MICROS) - 1
