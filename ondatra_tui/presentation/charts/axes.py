"""The axes of a chart: a scale whose round ticks fall exactly on cells, a timeline, and the frame that draws both."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import accumulate, count, pairwise
from statistics import median_low

from rich.text import Text

from ondatra_tui.checks.check import Value
from ondatra_tui.presentation.charts.canvas import DOTS_ACROSS, GUIDE, Canvas
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.text import SECONDS, Unit, format_value

ROOMY_HEIGHT = 10
_LEAST_COLUMNS = 12
# In multiples of the normal variation: how far off a value, or a threshold, may be and still stretch the axis.
_VALUE_REACH, _THRESHOLD_REACH = 4, 15
_LARGEST = 1e300
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)
_LABEL_SPACING = 13
_WIDEST_STEP = 3
_PAUSE_STEPS, _PAUSE_DOTS = 6, 8
_BURST_POINTS, _BURST_SHARE = 40, 0.45

Ticks = Mapping[int, str]  # the label of each cell that has one


@dataclass(frozen=True)
class Scale:
    """A value axis on which cell `i` is centred on `(first + i) * step / cells_per_tick`."""

    first: int
    step: float
    cells_per_tick: int
    cells: int
    unit: Unit

    @property
    def span(self) -> tuple[float, float]:
        """The lowest and the highest value on the scale."""
        cell = self.step / self.cells_per_tick
        return (self.first - 0.5) * cell, (self.first + self.cells - 0.5) * cell

    def position(self, value: float) -> float:
        """Return the distance from the low end in cells, or -1 or `cells` for a value off the scale."""
        return min(max(value / self.step * self.cells_per_tick - self.first, -1), self.cells)

    def cell(self, value: float) -> int:
        return min(max(round(self.position(value)), 0), self.cells - 1)

    def row(self, value: float) -> int:
        """The value's cell, counted from the top."""
        return self.cells - 1 - self.cell(value)

    def beyond(self, value: float) -> int:
        """1 for a value above the scale, -1 for one below it, else 0."""
        low, high = self.span
        return (value > high) - (value < low)

    def ticks(self) -> dict[int, str]:
        cells = range(-self.first % self.cells_per_tick, self.cells, self.cells_per_tick)
        return {cell: format_value((self.first + cell) // self.cells_per_tick * self.step, self.unit) for cell in cells}

    def suits(self, low: float, high: float) -> bool:
        """Whether the range is on the scale, and fills enough of it."""
        on_scale = not self.beyond(low) and not self.beyond(high)
        return on_scale and self.position(high) - self.position(low) >= 0.3 * (self.cells - 1)


def drawable(value: Value | None) -> float | None:
    """Return the value, or None if it cannot be placed on an axis."""
    if value is None or isinstance(value, str) or not math.isfinite(value):
        return None
    return float(value) if -_LARGEST < value < _LARGEST else math.copysign(_LARGEST, value)


def readable_range(ordered: Sequence[float], thresholds: Sequence[float] = ()) -> tuple[float, float]:
    """Choose the range to show of sorted values, leaving out outliers that would flatten the rest."""
    if not ordered:
        return min(thresholds, default=0), max(thresholds, default=1)
    usual = _trimmed(ordered)
    if usual[0] == usual[1] and len(distinct := sorted(set(ordered))) > 2:
        usual += _trimmed(distinct)  # mostly one value, such as zero failing rows: the exceptions set the scale
    shown = [*usual, *_within(sorted(thresholds), usual, _THRESHOLD_REACH)]
    # A few points say little about what is normal, so it takes more to be an outlier among them.
    shown += _within(ordered, shown, max(_VALUE_REACH, 80 / len(ordered)))
    return min(shown), max(shown)


def _trimmed(ordered: Sequence[float]) -> list[float]:
    trim = max(1, len(ordered) // 20) if len(ordered) >= 3 else 0
    return [ordered[trim], ordered[-1 - trim]]


def _within(ordered: Sequence[float], core: Sequence[float], reach: float) -> Sequence[float]:
    low, high = min(core), max(core)
    margin = (high - low) * reach or math.inf
    return ordered[bisect_left(ordered, low - margin) : bisect_right(ordered, high + margin)]


def fit_scale(low: float, high: float, cells: int, unit: Unit, spacings: Sequence[int] = ()) -> Scale:
    """The tightest scale over the range with at least two ticks, one of `spacings` cells apart."""
    if high - low <= abs(high) * 1e-12:
        margin = abs(high) / 10
        low, high = (low - margin, high + margin) if margin else (0, 1)
    spacings = spacings or ((1, 2, 3) if cells <= 4 else (2, 3, 4) if cells <= 14 else (3, 4, 5, 6))
    finest = _resolution(max(abs(low), abs(high)), unit)
    scales = [_tightest(low, high, cells, unit, spacing, finest) for spacing in spacings]
    return min(scales, key=lambda scale: (len(scale.ticks()) < 2, scale.step / scale.cells_per_tick))


def _tightest(low: float, high: float, cells: int, unit: Unit, spacing: int, finest: float) -> Scale:
    for step in _round_steps(max((high - low) * spacing / cells, finest), unit):
        bottom, top = math.floor(low / step * spacing + 0.25), math.ceil(high / step * spacing - 0.25)
        spare = cells - 1 - (top - bottom)
        if spare >= 0:
            break
    first = bottom - spare // 2
    if unit is Unit.PERCENT and high <= 100:
        first = min(first, max(math.ceil(100 / step * spacing) - cells + 1, bottom - spare))
    if low >= 0 and bottom <= spare:
        first = 0
    return Scale(first, step, spacing, cells, unit)


def _round_steps(least: float, unit: Unit) -> Iterator[float]:
    base = 1
    if unit is Unit.SECONDS and least > 0.5:
        yield from (step for step in _CLOCK_STEPS if step >= least)
        base = SECONDS["d"]
        least = max(least, base)
    for power in count(math.floor(math.log10(least / base))):
        yield from (step for digit in (1, 2, 5) if (step := digit * 10.0**power * base) >= least * (1 - 1e-9))


def _resolution(size: float, unit: Unit) -> float:
    """Return the smallest step that the value format can show at this size, so that no two ticks read the same."""
    if unit is Unit.SECONDS:
        whole = next((SECONDS[name] for name in "dhm" if size >= 2 * SECONDS[name]), 1)
        return max(whole / 10, size / 1e4)
    if 1000 <= size < 1e15:
        return 1
    digits = 4 if size >= 1 else 3
    return max(10.0 ** (math.floor(math.log10(size)) + 1 - digits), 1 if unit is Unit.ROWS else 1 / _LARGEST)


class Timeline:
    """The positions of ascending times across `width` cells: one to three usual steps apart, with long pauses cut.
    Runs come in bursts, so true time would put thirty saves in one cell and give a holiday half the chart."""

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


_timeline = lru_cache(maxsize=8)(Timeline)


class Frame:
    """An empty plot over time, with its axes. `ticks` labels its rows, counted from the bottom."""

    def __init__(self, times: Iterable[datetime], ticks: Ticks, width: int, rows: int, palette: Palette) -> None:
        self._ticks, self._width, self._palette = ticks, width, palette
        # Short labels are padded, so that the plot seldom shifts when they change.
        self._gutter = max([4, *map(len, ticks.values())]) + 2
        self.timeline = timeline = _timeline(tuple(times), max(width - self._gutter, _LEAST_COLUMNS))
        self.plot, self.axis = Canvas(timeline.width, rows), Canvas(timeline.width, 1)
        for column in range(timeline.width):
            self.axis.put(column, 0, "┬" if column in timeline.labels else "─", palette.axis, GUIDE)
        for column in timeline.pause_columns():
            self.axis.put(column, 0, "≈", palette.muted, GUIDE)

    def lines(self, limit_rows: Collection[int] = (), *, with_axis: bool = True) -> list[Text]:
        """The plot, the line of the time axis, and its labels."""
        gutter, palette, lines = self._gutter, self._palette, []
        for row, line in enumerate(self.plot.lines()):
            label = self._ticks.get(self.plot.height - 1 - row, "")
            # Data can cover a limit's line from end to end, so the axis shows where it is too.
            edge = (" ┝", palette.warning) if row in limit_rows else (" ┤" if label else " │", palette.axis)
            lines.append(Text.assemble((label.rjust(gutter - 2), palette.muted), edge, line))
        if with_axis:
            lines.append(Text.assemble(("└".rjust(gutter), palette.axis), *self.axis.lines()))
        return [*lines, Text.assemble((tick_line(self.timeline.labels, gutter, self._width), palette.muted))]

    def indented(self, lines: Sequence[Text]) -> list[Text]:
        """Align lines with the plot, if all have the room."""
        fit = all(line.cell_len + self._gutter <= self._width for line in lines)
        return [Text.assemble(" " * self._gutter if fit else "", line) for line in lines]


def tick_line(labels: Ticks, indent: int, width: int) -> str:
    """Centre each label under its column, and leave out any that would overlap."""
    line = ""
    for column, label in labels.items():
        start = min(max(indent + column - len(label) // 2, 0), width - len(label))
        if start > len(line) or not line:
            line = line.ljust(start) + label
    return line
