"""Lays out the time axis, with neighbouring points one to three usual steps apart and long pauses cut and marked.
Runs come in bursts, so true time would put thirty saves in one cell and give a holiday half the chart."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from statistics import median_low

from ondatra_tui.presentation.charts.canvas import DOTS_ACROSS
from ondatra_tui.text import SECONDS

_LABEL_SPACING = 13
_WIDEST_STEP = 3
_PAUSE_STEPS, _PAUSE_DOTS = 6, 8
_BURST_POINTS, _BURST_SHARE = 40, 0.45


class Timeline:
    """The positions of ascending times across `width` cells."""

    def __init__(self, times: Sequence[datetime], width: int) -> None:
        self.times, self.width = times, width
        gaps = [later - earlier for earlier, later in pairwise(time.timestamp() for time in times)]
        self.pauses = _pauses(gaps, most=width // 25 + 1)  # the indexes of the points before a long pause
        self.xs = _spread(gaps, self.pauses, (width - 1) * DOTS_ACROSS) if gaps else [width // 2 * DOTS_ACROSS]
        """Each point's distance from the left, in braille dots."""
        edges = [bisect_left(self.xs, column * DOTS_ACROSS) for column in range(width + 1)]
        self.columns = [range(start, stop) for start, stop in pairwise(edges)]  # the points in each column
        self.labels = self._labels()

    def column(self, index: int) -> int:
        return self.xs[index] // DOTS_ACROSS

    def nearest(self, column: int) -> int:
        after = min(bisect_left(self.xs, column * DOTS_ACROSS), len(self.xs) - 1)
        return min(after, max(after - 1, 0), key=lambda index: abs(self.column(index) - column))

    def pause_columns(self) -> list[int]:
        return [(self.column(index) + self.column(index + 1)) // 2 for index in self.pauses]

    def shown_points(self, tracks: Sequence[Sequence[float]]) -> Iterator[tuple[int, int]]:
        """Yield each column of an area chart that is in no pause, and its point. A track has a value per point.
        Of several points, the one least like its neighbours is picked, since an average would hide one bad day."""
        cut = {column for i in self.pauses for column in range(self.column(i) + 2, self.column(i + 1) - 1)}
        for column, own in enumerate(self.columns):
            if column not in cut:
                yield column, _oddest(own, tracks) if len(own) > 1 else self.nearest(column)

    def _labels(self) -> dict[int, str]:
        """Label the first point, then those that begin a year, a month, a day and so on, while there is room."""
        limit = self.width - _LABEL_SPACING // 2  # a label beyond this is pushed back from the edge
        chosen = {self.column(0): 0}
        for _, index in sorted(self._boundary(points) for points in self.columns if points and points[0]):
            column = self.column(index)
            if all(abs(min(column, limit) - min(other, limit)) >= _LABEL_SPACING for other in chosen):
                chosen[column] = index
        summary = (self.times[-1] - self.times[0]).days < 2 and self.times[0].time() != datetime.min.time()
        labels, previous = {}, None
        for column, index in sorted(chosen.items()):
            time = self.times[index]
            midday = previous is not None and previous.year == time.year and self.times[index - 1].date() == time.date()
            labels[column], previous = _label(time, previous, summary or midday), time
        return labels

    def _boundary(self, points: range) -> tuple[int, int]:
        """Return the level of the coarsest calendar period that begins among the points, and its first point."""
        old, new = _periods(self.times[points[0] - 1]), _periods(self.times[points[-1]])
        level = next((level for level in range(len(old)) if old[level] != new[level]), len(old) - 1)
        offset = bisect_left(points, True, key=lambda i: _periods(self.times[i])[: level + 1] == new[: level + 1])
        index = points[min(offset, len(points) - 1)]
        return -1 if index - 1 in self.pauses else level, index


def _oddest(points: range, tracks: Sequence[Sequence[float]]) -> int:
    around = slice(max(points.start - 2, 0), points.stop + 2)
    middles = [(track, median_low(track[around])) for track in tracks]
    return max(points, key=lambda index: sum(abs(track[index] - middle) for track, middle in middles))


def _usual(gaps: Sequence[float], rank: float) -> float:
    ordered = sorted(gap for gap in gaps if gap > 0)
    return ordered[int((len(ordered) - 1) * rank)] if ordered else 1


def _pauses(gaps: Sequence[float], most: int) -> frozenset[int]:
    """Find the few gaps that are far longer than all others. A night is never a pause, however many saves follow it."""
    longest = heapq.nlargest(most + 1, range(len(gaps)), key=gaps.__getitem__)
    ordinary = max(_usual(gaps, 0.8), gaps[longest[-1]] if longest else 0)
    return frozenset(i for i in longest if gaps[i] > max(ordinary * _PAUSE_STEPS, 2 * SECONDS["d"]))


def _spread(gaps: Sequence[float], pauses: frozenset[int], dots: int) -> list[int]:
    usual = _usual(gaps, 0.5)
    weights = [min(max(gap / usual, 1), _WIDEST_STEP) for gap in gaps]
    # The latest burst of saves is what the user is looking at: each gets a column, however long the history.
    burst = [i for i in range(max(len(gaps) - _BURST_POINTS, 0), len(gaps)) if gaps[i] < usual / 4]
    wanted = dict.fromkeys(burst, min(DOTS_ACROSS, dots * _BURST_SHARE / max(len(burst), 1)))
    if burst and burst[0]:
        wanted[burst[0] - 1] = DOTS_ACROSS
    wanted |= dict.fromkeys(pauses, min(_PAUSE_DOTS, dots / 4))
    even = dots / sum(weights)
    fixed = {i: size for i, size in wanted.items() if size > weights[i] * even}
    unit = (dots - sum(fixed.values())) / (sum(weights) - sum(weights[i] for i in fixed))
    steps = (fixed.get(i, weight * unit) for i, weight in enumerate(weights))
    return [0, *(int(x + 1e-6) for x in accumulate(steps))]


def _periods(time: datetime) -> tuple[int, ...]:
    month, week = time.month - 1, min((time.day - 1) // 7, 3)
    date = (time.year, month // 6, month // 3, month, week // 2, week, time.day)
    clock = (time.hour // 12, time.hour // 6, time.hour // 3, time.hour, time.minute // 30, time.minute // 10)
    return (*date, *clock, time.minute, time.second // 10, time.second)


def _label(time: datetime, previous: datetime | None, clock: bool) -> str:
    """Format the parts of a time that differ from the previous label."""
    day = f"{time:%b} {time.day}"
    if previous is None or previous.date() != time.date():
        if clock:
            return f"{day} {time:%H:%M}"
        return day if previous and previous.year == time.year else f"{day} {time.year}"
    return f"{time:%H:%M:%S}" if (time - previous).total_seconds() < 120 else f"{time:%H:%M}"
