"""Draws the plot area of a trend chart: the line, its markers, the limits or expected range, and the cursor."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from rich.style import Style

from ondatra_tui.presentation.charts.axes import baseline
from ondatra_tui.presentation.charts.canvas import DATA, DOTS_ACROSS, DOTS_DOWN, LABEL, Canvas
from ondatra_tui.presentation.charts.labels import ARROWS, fitted
from ondatra_tui.presentation.charts.palette import Ink, Palette
from ondatra_tui.presentation.charts.scale import Scale
from ondatra_tui.presentation.charts.series import Edges, Layout, Marker, Series
from ondatra_tui.presentation.charts.timeline import Timeline
from ondatra_tui.text import format_value

_PINNED_LABELS = 3
_CELLS_PER_BULLET = 4
_EIGHTHS = " ▁▂▃▄▅▆▇█"


def mark_style(mark: Marker, palette: Palette) -> Style:
    styles = {Marker.OPEN: palette.edit, Marker.EDIT: palette.edit, Marker.INCIDENT: palette.incident}
    return styles.get(mark, palette.breach)


class Plot:
    """One drawing of the plot area. Its cost depends on the number of cells, not of points.
    A marker that loses its cell, or has no value, moves to the time axis. The axis is also bold under every breach."""

    def __init__(self, series: Series, layout: Layout, scale: Scale, palette: Palette) -> None:
        self.series, self.layout, self.scale, self.palette = series, layout, scale, palette
        self.timeline = layout.timeline
        self.canvas = line_canvas(layout, scale, palette.line, palette.reconstructed).copy()
        self.axis = baseline(self.timeline, palette)
        self.marked = dict(layout.marked)
        self.threshold_rows: list[int] = []
        self.pinned = [index for index in layout.extremes if self.arrow(index)]

    def arrow(self, index: int) -> str:
        value = self.series.values[index]
        return "" if value is None else ARROWS[self.scale.beyond(value)]

    def draw(self, thresholds: Sequence[float], breaches: Sequence[bool], cursor: int | None) -> None:
        self.marked[Marker.BREACH] = self.series.thinned(breaches, self.timeline)
        self._marks(breaches)
        for threshold in thresholds:
            if not self.scale.beyond(threshold):
                row = self._row(threshold)
                self.threshold_rows.append(row)
                self.canvas.guide(((column, row) for column in range(self.canvas.width)), "╌", self.palette.threshold)
        if cursor is not None:
            self._cursor(cursor, breaches)
        for threshold in thresholds:
            self._threshold_label(threshold)
        self._pinned_labels()

    def _row(self, value: float) -> int:
        return self.scale.cells - 1 - self.scale.cell(value)

    def _cell(self, index: int) -> tuple[int, int] | None:
        value = self.series.values[index]
        return None if value is None else (self.timeline.column(index), self._row(value))

    def _marks(self, breaches: Sequence[bool]) -> None:
        palette, column_of = self.palette, self.timeline.column
        for index in self.marked[Marker.BREACH]:
            self.axis.put(column_of(index), 0, "━", palette.breach)
        for index in self.layout.missing:
            self.axis.put(column_of(index), 0, "?", palette.muted)
        taken: dict[tuple[int, int], Marker | None] = {}
        for index in self.pinned:
            if cell := self._cell(index):
                taken[cell] = None
                self.canvas.put(*cell, self.arrow(index), palette.breach if _on(breaches, index) else palette.line)
        dropped: dict[int, tuple[str, Style]] = {}
        for mark in reversed(Marker):
            for index in self.marked[mark]:
                style = self._style(mark, _on(breaches, index))
                cell = self._cell(index)
                if mark is Marker.BREACH and cell and self.series.points[index].edit:
                    continue
                if cell and taken.setdefault(cell, mark) is mark:
                    self.canvas.put(*cell, mark.glyph, style)
                elif mark is not Marker.BREACH or cell is None:
                    dropped.setdefault(column_of(index), (mark.glyph, style))
        for column, (glyph, style) in dropped.items():
            self.axis.put(column, 0, glyph, style)

    def _style(self, mark: Marker, breach: bool) -> Style:
        """Edits, open windows and rollbacks get the breach colour only if they breach the threshold shown."""
        if mark is Marker.INCIDENT:
            return self.palette.incident
        return self.palette.breach if breach else self.palette.edit

    def _cursor(self, index: int, breaches: Sequence[bool]) -> None:
        column = self.timeline.column(index)
        self.canvas.guide(((column, row) for row in range(self.canvas.height)), "│", self.palette.axis)
        marks = self.series.marks(index, breaches)
        glyph = self.arrow(index) or (marks[0].glyph if marks else "•")
        style = self._style(marks[0], _on(breaches, index)) if marks else self.palette.line
        if cell := self._cell(index):
            self.canvas.put(*cell, glyph, style + self.palette.cursor, LABEL)
        else:
            self.axis.put(column, 0, "?", self.palette.text + self.palette.cursor)

    def _threshold_label(self, threshold: float) -> None:
        label = fitted(format_value(threshold, self.scale.unit), self.canvas.width // 2)
        arrow = {1: "↑ ", -1: "↓ ", 0: ""}[self.scale.beyond(threshold)]
        row = self._row(threshold)
        self.canvas.label(f" {arrow}{label} ", self.palette.threshold, (row, row - 1, row + 1), near=0)

    def _pinned_labels(self) -> None:
        values = {cell: value for i in self.pinned if (cell := self._cell(i)) and (value := self.series.values[i])}
        for column, row in sorted(values, key=lambda cell: -abs(values[cell]))[:_PINNED_LABELS]:
            label = f" {format_value(values[column, row], self.scale.unit)} "
            self.canvas.label(label, self.palette.text, [row], near=column, reach=2)


def _on(flags: Sequence[bool], index: int) -> bool:
    return bool(flags) and flags[index]


@lru_cache(maxsize=8)
def line_canvas(layout: Layout, scale: Scale, measured: Style, reconstructed: Style) -> Canvas:
    """Draw the line. The canvas is cached, so copy it before drawing more."""
    canvas = Canvas(layout.timeline.width, scale.cells)
    strokes = layout.strokes
    styles = {False: measured, True: reconstructed}
    for stroke in strokes:
        canvas.stroke(stroke.x, _y(stroke.high, scale), _y(stroke.low, scale), styles[stroke.reconstructed])
    for before, after in pairwise(strokes):
        if after.joined:
            start, end = (before.x, _y(before.last, scale)), (after.x, _y(after.first, scale))
            _join(canvas, start, end, styles[before.reconstructed])
    # A braille dot alone is too faint to see, and a short history should show where its points are.
    sparse = len(layout.timeline.times) * _CELLS_PER_BULLET <= canvas.width
    for stroke, following in zip(strokes, [*strokes[1:], None], strict=False):
        if sparse or not (stroke.joined or (following and following.joined)):
            row = scale.cells - 1 - scale.cell(stroke.last)
            canvas.put(stroke.x // DOTS_ACROSS, row, "•", styles[stroke.reconstructed], DATA)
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


def shade_band(canvas: Canvas, edges: Sequence[Edges | None], timeline: Timeline, scale: Scale, ink: Ink) -> None:
    """Shade each column from the lowest to the highest edge of its points. `edges` has an entry for each point."""
    pauses = set(timeline.pause_columns())
    for column, points in enumerate(timeline.columns):
        ranges = [edge for index in points or [timeline.nearest(column)] if (edge := edges[index])]
        if ranges and column not in pauses:
            low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
            _shade_column(canvas, column, scale.position(low) + 0.5, scale.position(high) + 0.5, ink)


def _shade_column(canvas: Canvas, column: int, bottom: float, top: float, ink: Ink) -> None:
    """Shade between two heights in cells. A solid ink ends in part of a cell, so that each step of tuning shows."""
    cells = range(max(math.floor(bottom), 0), min(math.floor(top) + 1, canvas.height))
    for cell in cells:
        row, start, end = canvas.height - 1 - cell, max(bottom - cell, 0), min(top - cell, 1)
        mostly, eighths = end - start >= 0.5 or len(cells) == 1, round(8 * (start or end))
        if not ink.solid:
            canvas.guide([(column, row)] if mostly else [], ink.glyph, ink.style)
        elif canvas.is_blank(column, row) and (start > 0) != (end < 1) and 0 < eighths < 8:
            # Blocks grow only from below, so the lower edge is a block in reverse.
            style = ink.style + Style(reverse=True) if start else ink.style
            canvas.guide([(column, row)], _EIGHTHS[eighths], style)
        elif mostly:
            canvas.tint(column, row, Style(bgcolor=ink.style.color))
