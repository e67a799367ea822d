"""A check's history as a chart series, with the layout work that does not depend on thresholds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum
from itertools import compress, groupby

from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.presentation.charts.scale import drawable
from ondatra_tui.presentation.charts.timeline import Timeline
from ondatra_tui.text import Unit

Edges = tuple[float, float]  # a range's lowest and highest value; a side that is not judged is infinite


@dataclass(frozen=True, slots=True)
class Point:
    """One measurement on a chart. Its time is shown in its own zone."""

    at: datetime
    value: float | None
    rolled_back: bool = False
    edit: bool = False
    incident: bool = False
    reconstructed: bool = False
    measurement: Measurement = field(default_factory=Measurement)


@dataclass(frozen=True)
class Band:
    """A range that differs from point to point: its edges and its wording, for a measurement that has one."""

    edges: Callable[[Measurement], Edges]
    label: Callable[[Measurement], str]


Limit = float | Band  # a number is drawn as a line across the chart


class Marker(Enum):
    """A marker on a point. If two share a cell, the one listed later here is drawn."""

    OPEN = "◌", "open window"
    EDIT = "○", "edit"
    BREACH = "●", "breach"
    INCIDENT = "◆", "incident"
    ROLLED_BACK = "✗", "rolled back"

    def __init__(self, glyph: str, label: str) -> None:
        self.glyph, self.label = glyph, label


@dataclass(frozen=True, slots=True)
class Stroke:
    """The observations in one column of dots. Their extremes are kept, so that no spike is lost."""

    x: int
    first: float
    last: float
    low: float
    high: float
    joined: bool
    reconstructed: bool


@dataclass(frozen=True, eq=False)
class Layout:
    """A series laid out at one width. Each list of indexes keeps only a column's lowest, highest and latest point."""

    timeline: Timeline
    strokes: list[Stroke]
    extremes: list[int]
    marked: dict[Marker, list[int]]
    missing: list[int]


class Series:
    """Points in time order. Reuse the object: it caches the layout work that a new threshold need not repeat."""

    def __init__(
        self,
        points: Iterable[Point] = (),
        unit: Unit = Unit.NUMBER,
        reading: Callable[[Measurement], str] | None = None,
    ) -> None:
        """`reading` words a measurement, if what is plotted is its deviation and not its own value."""
        self.points, self.unit, self.reading = tuple(points), unit, reading
        self.values = [drawable(point.value) for point in self.points]
        self.ordered = sorted(value for value in self.values if value is not None)
        self.flags = {
            Marker.OPEN: [point.measurement.open_until is not None for point in self.points],
            Marker.EDIT: [point.edit for point in self.points],
            Marker.INCIDENT: [point.incident for point in self.points],
            Marker.ROLLED_BACK: [point.rolled_back for point in self.points],
        }
        self._heights = [0.0 if value is None else value for value in self.values]
        self._layouts: dict[int, Layout] = {}

    def marks(self, index: int, breaches: Sequence[bool]) -> list[Marker]:
        """Return a point's markers, the most severe first."""
        flags = {**self.flags, Marker.BREACH: breaches}
        return [mark for mark in reversed(Marker) if flags[mark] and flags[mark][index]]

    def layout(self, width: int) -> Layout:
        if width not in self._layouts:
            # A few are kept, since a wider tick label narrows the plot and tuning goes back and forth.
            if len(self._layouts) >= 4:
                self._layouts.clear()
            self._layouts[width] = self._lay_out(Timeline([point.at for point in self.points], width))
        return self._layouts[width]

    def thinned(self, flags: Sequence[bool], timeline: Timeline) -> list[int]:
        """The indexes of the lowest, highest and latest flagged point in each column."""
        kept: list[int] = []
        height = self._heights.__getitem__
        for column in timeline.columns:
            if flagged := list(compress(column, flags[column.start : column.stop])):
                kept += sorted({min(flagged, key=height), max(flagged, key=height), flagged[-1]})
        return kept

    def _lay_out(self, timeline: Timeline) -> Layout:
        return Layout(
            timeline,
            self._strokes(timeline),
            extremes=self.thinned([value is not None for value in self.values], timeline),
            marked={mark: self.thinned(flags, timeline) for mark, flags in self.flags.items()},
            missing=self.thinned([value is None for value in self.values], timeline),
        )

    def _strokes(self, timeline: Timeline) -> list[Stroke]:
        evidence = [index for index, point in enumerate(self.points) if not point.edit]
        strokes: list[Stroke] = []
        previous = None
        for x, group in groupby(evidence, key=timeline.xs.__getitem__):
            indexes = list(group)
            values = [value for index in indexes if (value := self.values[index]) is not None]
            if values:
                joined = previous is not None and not any(previous <= i < indexes[0] for i in timeline.pauses)
                reconstructed = self.points[indexes[-1]].reconstructed
                strokes.append(Stroke(x, values[0], values[-1], min(values), max(values), joined, reconstructed))
            previous = indexes[-1] if values else None
        return strokes
