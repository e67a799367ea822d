"""Textual widgets that wrap the chart functions. Each fills its space and follows the theme."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ondatra_tui.presentation.charts.labels import block, notice
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.series import Limit, Series
from ondatra_tui.presentation.charts.trend import Drawing, Trend, draw_trend
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.text import strip_of

Renderer = Callable[[int, int, Palette], list[Text]]
"""From width, height and palette to lines: any chart function with its data bound, as by `functools.partial`."""


class ChartBase(Widget):
    """The base of chart widgets. It redraws once for each change of data, size or theme, and only while visible."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "ChartBase { width: 1fr; height: 1fr; }"

    def __init__(self, empty: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._empty = empty
        self._drawn_for: object = None
        self._strips: list[Strip] = []

    def draw(self, width: int, height: int, palette: Palette) -> list[Text]:
        return notice(self._empty, width, height, palette.muted)

    def redraw(self) -> None:
        self._drawn_for = None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        palette, size = palette_of(self.app), self.size
        if self._drawn_for != (size, id(palette), self.visual_style):
            self._drawn_for = size, id(palette), self.visual_style
            lines = block(self.draw(size.width, size.height, palette), size.width, size.height)
            self._strips = [strip_of(self, line, size.width) for line in lines]
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else Strip.blank(self.size.width)


class Chart(ChartBase):
    """A widget for any chart that needs no keys: shares, bands or a comparison."""

    _renderer: Renderer | None = None

    def show(self, renderer: Renderer) -> None:
        self._renderer = renderer
        self.redraw()

    def clear(self, message: str) -> None:
        self._renderer, self._empty = None, message
        self.redraw()

    def draw(self, width: int, height: int, palette: Palette) -> list[Text]:
        return (self._renderer or super().draw)(width, height, palette)


class TrendChart(ChartBase, can_focus=True):
    """A widget that charts a check's history, with a cursor that steps through its points."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", "earlier", show=False),
        Binding("right,l", "step(1)", "later", show=False),
        Binding("shift+left,H", "jump(-1)", "previous mark", show=False),
        Binding("shift+right,L", "jump(1)", "next mark", show=False),
        Binding("home", "edge(-1)", "first point", show=False),
        Binding("end", "edge(1)", "latest point", show=False),
    ]

    trend = Trend(Series())
    _drawing = Drawing([])

    def show(self, series: Series, thresholds: Sequence[Limit] = (), breaches: Sequence[bool] = ()) -> None:
        """Chart a history. The cursor stays if the new one has a point at the same time."""
        cursor = self._same_point(series)
        if series.points[:1] != self.trend.series.points[:1]:
            self._drawing = Drawing([])  # another check, which gets a scale of its own
        self._update(Trend(series, thresholds, breaches, cursor))

    def tune(self, thresholds: Sequence[Limit], breaches: Sequence[bool]) -> None:
        """Try other thresholds on the same history. Fast enough for each key press."""
        self._update(replace(self.trend, thresholds=thresholds, breaches=breaches))

    def clear(self, message: str) -> None:
        if self.trend.series.points or message != self._empty:
            self._empty = message
            self.show(Series())

    @property
    def cursor(self) -> int | None:
        """The index of the point under the cursor. With None the chart reads out its latest point."""
        return self.trend.cursor

    @cursor.setter
    def cursor(self, index: int | None) -> None:
        last = len(self.trend.series.points) - 1
        self._update(replace(self.trend, cursor=None if index is None or last < 0 else min(max(index, 0), last)))

    def draw(self, width: int, height: int, palette: Palette) -> list[Text]:
        if self._empty and not self.trend.series.points:
            return super().draw(width, height, palette)
        self._drawing = draw_trend(self.trend, width, height, palette, keep=self._drawing.scale)
        return self._drawing.lines

    def action_step(self, direction: int) -> None:
        self.cursor = len(self.trend.series.points) - 1 if self.cursor is None else self.cursor + direction

    def action_jump(self, direction: int) -> None:
        series = self.trend.series
        start = len(series.points) if self.cursor is None else self.cursor
        ahead = range(start + direction, len(series.points) if direction > 0 else -1, direction)
        self.cursor = next((index for index in ahead if series.marks(index, self.trend.breaches)), start)

    def action_edge(self, direction: int) -> None:
        self.cursor = direction * len(self.trend.series.points)

    def on_click(self, event: events.Click) -> None:
        """Move the cursor to the column nearest the click, preferring a point with a marker."""
        offset, timeline = event.get_content_offset(self), self._drawing.timeline
        if offset is not None and timeline is not None and self.trend.series.points:
            nearest = timeline.nearest(offset.x - (self.size.width - timeline.width))
            column = timeline.columns[timeline.column(nearest)]
            self.cursor = max(column, key=lambda index: len(self.trend.series.marks(index, self.trend.breaches)))

    def _update(self, trend: Trend) -> None:
        self.trend = trend
        self.redraw()

    def _same_point(self, series: Series) -> int | None:
        if self.cursor is None:
            return None
        at = self.trend.series.points[self.cursor].at
        guesses = (self.cursor, bisect_left(series.points, at, key=lambda point: point.at))
        return next((i for i in guesses if i < len(series.points) and series.points[i].at == at), None)
