"""The axes of a chart: the range of values, round ticks that fall exactly on cells, and the frame of a plot."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import count

from rich.text import Text

from ondatra_tui.checks.check import Value
from ondatra_tui.presentation.charts.canvas import GUIDE, Canvas
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.timeline import Timeline
from ondatra_tui.text import SECONDS, Unit, format_value

ROOMY_HEIGHT = 10
_LEAST_COLUMNS = 12
# In multiples of the normal variation: how far off a value, or a threshold, may be and still stretch the axis.
_VALUE_REACH, _THRESHOLD_REACH = 4, 15
_LARGEST = 1e300
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200)

Ticks = Mapping[int, str]  # the label of each cell that has one
_timeline = lru_cache(maxsize=8)(Timeline)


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
