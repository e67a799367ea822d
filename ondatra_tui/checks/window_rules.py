"""Decides whether a window is still open, and which windows a run judges. Times and numbers are a Calendar's."""

from collections.abc import Iterable, Mapping, Set
from enum import Enum, auto
from typing import NamedTuple

from ondatra_tui.checks.clock import HOUR, MICROS
from ondatra_tui.checks.windows import Calendar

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
    CHANGED = auto()
    """It is older, and new data changed it."""
    EDITED = auto()
    """It is older, and an edit changed it. It is not judged, but a failure gets a note."""


class TimeChange(NamedTuple):
    """How a table differs from its last commit along one time column."""

    newest: int
    """The unit of the newest value, as `committed` is of the newest one that was committed."""
    committed: int | None = None
    changed: Set[int] = frozenset()
    """The units whose rows differ."""
    cut_before: int | None = None
    """The oldest time, if rows older than that have left the table."""
    by_edit: bool = False


def windows_to_check(calendar: Calendar, change: TimeChange, due: Iterable[int] = ()) -> dict[int, Reason]:
    """The windows that a run measures, by number, oldest first."""
    newest, committed, step = change.newest, change.committed, calendar.units
    holding = {newest - (newest - unit) // step * step for unit in change.changed if unit <= newest}
    reasons = dict.fromkeys(holding, Reason.EDITED if change.by_edit else Reason.CHANGED)
    if committed is not None:
        past_commit = [*range(newest, committed, -step)[:MAX_EMPTY_WINDOWS], *filter(committed.__lt__, holding)]
        reasons |= dict.fromkeys(past_commit, Reason.NEW)
    reasons[newest] = Reason.NEW
    reasons |= dict.fromkeys(filter(newest.__ge__, due), Reason.DUE)
    if change.cut_before is not None:
        for number in [number for number in reasons if number != newest and calendar.start(number) < change.cut_before]:
            if reasons.pop(number) is Reason.NEW and calendar.end(number) > change.cut_before:
                reasons[number] = Reason.PARTIAL
    return dict(sorted(reasons.items()))
