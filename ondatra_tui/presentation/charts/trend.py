"""Draws the trend chart: a check's values over time, against its limits or its expected range."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import compress, count, groupby, product

from rich.style import Style
from rich.text import Text

from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.messages import describe_range, place
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.presentation.charts.axes import ROOMY_HEIGHT, Frame, Scale, Timeline, fit_scale, readable_range
from ondatra_tui.presentation.charts.canvas import ARROWS, DATA, DOTS_ACROSS, DOTS_DOWN, LABEL, Canvas, fitted, legend
from ondatra_tui.presentation.charts.palette import BOLD, Ink, Palette
from ondatra_tui.presentation.charts.series import Marker, Series
from ondatra_tui.text import Unit, format_value

Size = tuple[int, int]  # the width and the height

_PINNED_LABELS = 3
_CELLS_PER_BULLET = 4
_CURSOR = Style(bold=True, reverse=True)


class Trend:
    """One drawing of a series, in `lines`: its line and markers, the limits or expected range, and the cursor.
    A marker that loses its cell, or has no value, moves to the time axis. The axis is also bold under every breach."""

    def __init__(
        self, series: Series, size: Size, palette: Palette, cursor: int | None = None, keep: Scale | None = None
    ) -> None:
        """The scale `keep` is reused while it fits, so that the axis holds still while a threshold moves."""
        (width, height), self.series, self.palette = size, series, palette
        roomy = height >= ROOMY_HEIGHT
        rows = height - (4 if roomy else 3)  # two for the time axis, and one or two for the readout and the legend
        low, high = readable_range(sorted(value for value in series.values if value is not None), series.bounds)
        steady = keep and (keep.cells, keep.unit) == (rows, series.unit) and keep.suits(low, high)
        self.scale = scale = keep if keep and steady else fit_scale(low, high, rows, series.unit)
        frame = Frame((point.at for point in series.points), scale.ticks(), width, rows, palette)
        self.timeline, self.canvas, self.axis = frame.timeline, frame.plot, frame.axis
        self.marked = {mark: self._thinned(flags) for mark, flags in series.flags.items()}
        self.missing = self._thinned(value is None for value in series.values)
        low, high = scale.span
        self.pinned = self._thinned(value is not None and not low <= value <= high for value in series.values)
        self.limit_rows = [scale.row(limit) for limit in series.limits if not scale.beyond(limit)]
        self._draw(cursor)
        readout, keys = frame.indented([_readout(series, cursor, width, palette)]), frame.indented(self._legend(width))
        # If they share one row, the legend takes it when there are markers to explain and no cursor to describe.
        head = keys if not roomy and cursor is None and any(self.marked.values()) else readout
        self.lines = [*head, *frame.lines(self.limit_rows), *(keys if roomy else [])]

    def _draw(self, cursor: int | None) -> None:
        palette = self.palette
        line = _line(self.series.observed, self.timeline, self.scale, palette.line, palette.reconstructed)
        self.canvas.cells = [row.copy() for row in line.cells]
        self._draw_marks()
        for row, column in product(self.limit_rows, range(self.canvas.width)):
            self.canvas.guide(column, row, "╌", palette.warning)
        if cursor is not None:
            self._draw_cursor(cursor)
        self._draw_labels()
        self._shade_ranges()

    def _legend(self, width: int) -> list[Text]:
        """At most one line, of only what the chart shows, the most important first."""
        series, palette = self.series, self.palette
        expected = "expected, in usual deviations" if series.in_deviations else "expected"
        keys = [
            *((Ink(mark.glyph, mark.style(palette)), mark.label, shown) for mark, shown in self.marked.items()),
            (palette.outer_band, expected, series.ranges),
            (Ink("".join(sorted(set(map(self._arrow, self.pinned)))), palette.text), "off the scale", self.pinned),
            (Ink("?", palette.muted), "no value", self.missing),
            (Ink("⠒⠒", palette.reconstructed), "reconstructed", any(flag for _, _, flag in series.observed)),
            (Ink("≈", palette.muted), "time skipped", self.timeline.pauses),
        ]
        return legend([(ink, label, "") for ink, label, shown in keys if shown], width, palette)[:1]

    def _thinned(self, flags: Iterable[object]) -> list[int]:
        """The indexes of the lowest, highest and latest flagged point in each column."""
        kept = []
        for _, column in groupby(compress(count(), flags), self.timeline.column):
            flagged = list(column)
            by_height = sorted(flagged, key=lambda index: self.series.values[index] or 0)
            kept += sorted({by_height[0], by_height[-1], flagged[-1]})
        return kept

    def _arrow(self, index: int) -> str:
        value = self.series.values[index]
        return "" if value is None else ARROWS[self.scale.beyond(value)]

    def _cell(self, index: int) -> tuple[int, int] | None:
        value = self.series.values[index]
        return None if value is None else (self.timeline.column(index), self.scale.row(value))

    def _style(self, mark: Marker | None, index: int) -> Style:
        """Edits, open windows and rollbacks get the breach colour only if they breach the threshold shown."""
        if mark is Marker.INCIDENT:
            return self.palette.incident
        return self.palette.breach if self.series.breaches[index] else self.palette.text if mark else self.palette.line

    def _draw_marks(self) -> None:
        column_of = self.timeline.column
        for index in self.marked[Marker.BREACH]:
            self.axis.put(column_of(index), 0, "━", self.palette.breach)
        for index in self.missing:
            self.axis.put(column_of(index), 0, "?", self.palette.muted)
        taken: dict[tuple[int, int], Marker | None] = {}
        dropped: dict[int, tuple[str, Style]] = {}
        for mark, indexes in [(None, self.pinned), *self.marked.items()]:
            for index in indexes:
                cell, look = self._cell(index), (mark.glyph if mark else self._arrow(index), self._style(mark, index))
                if mark is Marker.BREACH and cell and not self.series.points[index].is_observation:
                    continue
                if cell and taken.setdefault(cell, mark) is mark:
                    self.canvas.put(*cell, *look)
                elif mark is not Marker.BREACH or cell is None:
                    dropped.setdefault(column_of(index), look)
        for column, look in dropped.items():
            self.axis.put(column, 0, *look)

    def _draw_cursor(self, index: int) -> None:
        column, mark = self.timeline.column(index), next(iter(self.series.marks(index)), None)
        for row in range(self.canvas.height):
            self.canvas.guide(column, row, "│", self.palette.axis)
        if cell := self._cell(index):
            glyph = self._arrow(index) or (mark.glyph if mark else "•")
            self.canvas.put(*cell, glyph, self._style(mark, index) + _CURSOR, LABEL)
        else:
            self.axis.put(column, 0, "?", self.palette.text + _CURSOR)

    def _draw_labels(self) -> None:
        """Label the limits, and the furthest values off the scale."""
        for limit in self.series.limits:
            label = fitted(format_value(limit, self.scale.unit), self.canvas.width // 2)
            arrow, row = {1: "↑ ", -1: "↓ ", 0: ""}[self.scale.beyond(limit)], self.scale.row(limit)
            self.canvas.label(f" {arrow}{label} ", self.palette.warning, (row, row - 1, row + 1), near=0)
        values = {cell: value for i in self.pinned if (cell := self._cell(i)) and (value := self.series.values[i])}
        for column, row in sorted(values, key=lambda cell: -abs(values[cell]))[:_PINNED_LABELS]:
            label = f" {format_value(values[column, row], self.scale.unit)} "
            self.canvas.label(label, self.palette.text, [row], near=column, reach=2)

    def _shade_ranges(self) -> None:
        """Shade each column from the lowest to the highest edge of its points' ranges."""
        ranges, pauses = self.series.ranges, self.timeline.pause_columns()
        for column, points in enumerate(self.timeline.columns if ranges else ()):
            edges = [edge for index in points or [self.timeline.nearest(column)] for edge in ranges.get(index, ())]
            if edges and column not in pauses:
                bottom, top = self.scale.position(min(edges)) + 0.5, self.scale.position(max(edges)) + 0.5
                self.canvas.shade(column, bottom, top, self.palette.outer_band)


def _readout(series: Series, cursor: int | None, width: int, palette: Palette) -> Text:
    """Describe the point under the cursor, or the latest, in as many words as fit."""
    index, rule = len(series.points) - 1 if cursor is None else cursor, series.replay.rule
    point, marks = series.replay.judged[index], series.marks(index)
    if series.in_deviations:
        value = format_value(series.replay.values[index], unit_of(rule))
    else:
        value = _exact(series.values[index], series.unit)
    style = palette.breach if Marker.BREACH in marks else palette.text
    head = Text.assemble((value, style + BOLD), (f"  {format_time(point.at)}", palette.text))
    worded = [Text(f"{mark.glyph} {mark.label}", mark.style(palette)) for mark in marks]
    glyphs = Text().join(Text(mark.glyph, mark.style(palette)) for mark in marks)
    position = "latest" if cursor is None else f"{index + 1:,} of {len(series.points):,}"
    expected = describe_range(rule, point.measurement) if index in series.ranges else ""
    facts = (fitted(place(point.measurement, window=False), width), expected)
    about = [Text(fact, palette.text) for fact in facts if fact]
    remarks = ["reconstructed", position] if point.reconstructed else [position]
    notes = [Text(remark, palette.muted) for remark in remarks]
    full, short = about + worded, [glyphs] if marks else []
    rests = (full + notes, full + notes[:-1], full, about + short, about[:1] + short, short)
    choices = [Text("  ").join([head, *rest]) for rest in rests]
    return next((choice for choice in choices if choice.cell_len <= width), choices[-1])


def _exact(value: float | None, unit: Unit) -> str:
    """Format a value with the digits that the short format drops."""
    if value is None:
        return "no value"
    if unit is Unit.SECONDS:
        return format_value(value, unit) + (f" ({value:,.0f}s)" if abs(value) >= 120 else "")
    digits = f"{value:,.0f}" if 1e9 <= abs(value) < 1e18 else f"{value:,.10g}"
    return digits + ("%" if unit is Unit.PERCENT else "")


@lru_cache(maxsize=8)
def _line(
    observed: Sequence[tuple[int, float | None, bool]], timeline: Timeline, scale: Scale, measured: Style, faint: Style
) -> Canvas:
    """Draw the line through a series' observations. The canvas is cached, so copy it before drawing more.
    Each column of dots spans the extremes of its points, so that no spike is lost."""
    canvas = Canvas(timeline.width, scale.cells, measured)
    bullets: dict[int, tuple[int, Style]] = {}
    previous, end, end_style = None, (0, 0), measured
    # A braille dot alone is too faint to see, and a short history should show where its points are.
    sparse = len(timeline.times) * _CELLS_PER_BULLET <= canvas.width
    for x, group in groupby(observed, lambda point: timeline.xs[point[0]]):
        indexes, readings, reconstructed = zip(*group, strict=True)
        if values := [value for value in readings if value is not None]:
            style = faint if reconstructed[-1] else measured
            canvas.stroke(x, _y(max(values), scale), _y(min(values), scale), style)
            joined = previous is not None and not any(previous <= pause < indexes[0] for pause in timeline.pauses)
            if joined:
                _join(canvas, end, (x, _y(values[0], scale)), end_style)
            if joined and not sparse:
                bullets.pop(end[0], None)
            else:
                bullets[x] = scale.row(values[-1]), style
            end, end_style = (x, _y(values[-1], scale)), style
        previous = indexes[-1] if values else None
    for x, (row, style) in bullets.items():
        canvas.put(x // DOTS_ACROSS, row, "•", style, DATA)
    return canvas


def _y(value: float, scale: Scale) -> int:
    """Return a value's distance from the top, in dots."""
    dot = int((scale.cells - 0.5 - scale.position(value)) * DOTS_DOWN)
    return min(max(dot, 0), scale.cells * DOTS_DOWN - 1)


def _join(canvas: Canvas, start: tuple[int, int], end: tuple[int, int], style: Style) -> None:
    """Draw a segment. Each column of dots takes the part that lies within half a dot of it."""
    (x, y), run, rise = start, end[0] - start[0], end[1] - start[1]
    for step in range(run + 1):
        near, middle, far = (y + rise * at / run for at in (step and step - 0.5, step, min(step + 0.5, run)))
        top, bottom = math.ceil(min(near, far)), math.floor(max(near, far))
        canvas.stroke(x + step, min(top, round(middle)), max(bottom, round(middle)), style)
