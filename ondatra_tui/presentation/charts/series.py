"""A check's history as the numbers that charts draw, and the smallest such chart: a sparkline."""

import math
from collections.abc import Sequence
from enum import Enum
from functools import cached_property
from itertools import groupby, pairwise
from operator import attrgetter
from statistics import median_low

from rich.text import Text

from ondatra_tui.advice.replay import Recent, Replay
from ondatra_tui.checks.check import Expectation
from ondatra_tui.checks.limits import deviations, expected_limits
from ondatra_tui.checks.patterns import PATTERNS, unit_of
from ondatra_tui.presentation.charts.axes import drawable
from ondatra_tui.presentation.charts.canvas import BARS
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.results import HistoryPoint
from ondatra_tui.text import Unit

# A sparkline's full height stands for at least this many usual steps, and this part of the usual value.
_NOISE_STEPS, _LEAST_CHANGE = 24, 0.1
_THRESHOLD_REACH = 5


class Marker(Enum):
    """A marker on a point, with the palette's field for its style in a legend."""

    OPEN = "◌", "open window", "text"
    EDIT = "○", "edit", "text"
    BREACH = "●", "breach", "breach"
    INCIDENT = "◆", "incident", "incident"
    ROLLED_BACK = "✗", "rolled back", "breach"

    def __init__(self, glyph: str, label: str, tone: str) -> None:
        self.glyph, self.label, self.style = glyph, label, attrgetter(tone)


class Series:
    """A replay's values, limits and markers, in the unit in which they are drawn."""

    def __init__(self, replay: Replay) -> None:
        rule = replay.rule
        self.replay, self.points, self.breaches = replay, replay.points, replay.breaches
        # Groups and columns of different sizes share an axis only in usual deviations, or as percentages.
        several = bool(rule.metric.by or rule.metric.selects_columns)
        self.in_deviations = several and bool(rule.expected) and unit_of(rule) is not Unit.PERCENT
        self.unit = Unit.NUMBER if self.in_deviations else unit_of(rule)
        values = [deviations(rule, one.measurement) for one in replay.judged] if self.in_deviations else replay.values
        self.values = list(map(drawable, values))
        fixed = not (rule.expected or rule.tolerates_a_few) and PATTERNS[rule.metric.pattern].fixed_minimum is None
        self.limits = [limit for bound in rule.thresholds if fixed and (limit := drawable(bound.limit)) is not None]

    @cached_property
    def ranges(self) -> dict[int, tuple[float, float]]:
        """The expected range at the index of each point that has one. A side that is not judged is infinite."""
        rule, ranges = self.replay.rule, {}
        for index, point in enumerate(self.replay.judged):
            if rule.expected and point.measurement.expected:
                if self.in_deviations:
                    low, high = 0.0 if rule.expected is Expectation.BOTH else None, drawable(rule.thresholds[0].limit)
                else:
                    low, high = expected_limits(rule, point.measurement)
                ranges[index] = -math.inf if low is None else low, math.inf if high is None else high
        return ranges

    @cached_property
    def observed(self) -> tuple[tuple[int, float | None, bool], ...]:
        """The index and value of each observation, and whether it is reconstructed."""
        points = enumerate(self.points)
        return tuple((at, self.values[at], point.reconstructed) for at, point in points if point.is_observation)

    @cached_property
    def bounds(self) -> list[float]:
        """The limits, and the edges of the ranges."""
        edges = (drawable(edge) for pair in self.ranges.values() for edge in pair)
        return self.limits + [edge for edge in edges if edge is not None]

    @cached_property
    def flags(self) -> dict[Marker, Sequence[bool]]:
        """For each marker, the most severe first, whether each point has it."""
        return {
            Marker.ROLLED_BACK: [point.rolled_back for point in self.points],
            Marker.INCIDENT: [point.incident for point in self.points],
            Marker.BREACH: self.breaches,
            Marker.EDIT: [not point.is_observation for point in self.points],
            Marker.OPEN: [point.measurement.open_until is not None for point in self.replay.judged],
        }

    def marks(self, index: int) -> list[Marker]:
        return [mark for mark, flags in self.flags.items() if flags[index]]


def spark_of(past: Replay | Recent, width: int, palette: Palette) -> Text:
    """Draw the last `width` points, newest on the right. Noise stays nearly flat; without colour a breach is `!`."""
    points = past.points[max(len(past.points) - width, 0) :]
    series = Series(Replay(past.rule, [point for point in points if isinstance(point, HistoryPoint)]))
    judged = zip(series.breaches, series.values, strict=True)
    recent = [next(judged) if isinstance(point, HistoryPoint) else (False, drawable(point)) for point in points]
    low, span = _extent([value for _, value in recent if value is not None], series.limits)
    line = Text(" " * (width - len(recent)), no_wrap=True)
    # A run of like bars is appended at once, since `status` draws thousands of sparklines.
    for (breach, missing), run in groupby(recent, lambda pair: (pair[0], pair[1] is None)):
        bars = "".join("·" if value is None else _bar((value - low) / span) for _, value in run)
        if breach:
            line.append(bars if palette.coloured else "!" * len(bars), palette.breach)
        else:
            line.append(bars, palette.muted if missing else palette.line)
    return line


def _bar(height: float) -> str:
    return BARS[0 if height <= 0 else -1 if height >= 1 else int(height * len(BARS))]


def _extent(values: Sequence[float], thresholds: Sequence[float]) -> tuple[float, float]:
    """The value at the foot of a bar, and the range that a full bar stands for."""
    if not values:
        return 0, 1
    low, high = min(values), max(values)
    # Differences of differences: a steady climb has none, so it is not mistaken for noise.
    steps = [after - before for before, after in pairwise(values)]
    noise = median_low([abs(after - before) for before, after in pairwise(steps)] or [0]) / 2
    span = max(high - low, noise * _NOISE_STEPS, abs(median_low(values)) * _LEAST_CHANGE) or 1
    near = [limit for limit in thresholds if low - span * _THRESHOLD_REACH <= limit <= high + span * _THRESHOLD_REACH]
    bottom, top = min([low, *near]), max([high, *near])
    span = max(span, top - bottom)
    # Spare room goes mostly above, and a steady value lands inside a bar's range rather than on the edge of two.
    foot = bottom - (span - (top - bottom)) * 0.3125
    return max(foot, 0) if bottom >= 0 else foot, span
