"""Textual widgets that wrap the chart functions. Each fills its space and follows the theme."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from ondatra_tui.advice.replay import Replay
from ondatra_tui.presentation.charts.canvas import fitted
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.series import Series
from ondatra_tui.presentation.charts.trend import Trend
from ondatra_tui.results import HistoryPoint
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.lines import strip_of

_LEAST_WIDTH, _LEAST_HEIGHT = 24, 5

Renderer = Callable[[int, int, Palette], list[Text]]
"""From width, height and palette to lines: any chart function with its data bound, as by `functools.partial`."""


class Chart(Widget):
    """A chart, or a message in its place. While visible, it is drawn once for each change of data, size or theme."""

    DEFAULT_CSS = "Chart { width: 1fr; height: 1fr; }"

    _content: Renderer | str = ""
    _drawn_for: object = None
    _strips: Sequence[Strip] = ()

    def show(self, content: Renderer | str) -> None:
        self._content, self._drawn_for = content, None
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        palette, size = palette_of(self.app), self.size
        if self._drawn_for != (size, id(palette), self.visual_style):
            self._drawn_for = size, id(palette), self.visual_style
            self._strips = [strip_of(self, line, size.width) for line in self._lines(*size, palette)]
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return self._strips[y] if y < len(self._strips) else strip_of(self, Text(), self.size.width)

    def _lines(self, width: int, height: int, palette: Palette) -> list[Text]:
        if not isinstance(self._content, str) and width >= _LEAST_WIDTH and height >= _LEAST_HEIGHT:
            lines = self._content(width, height, palette)
            for line in lines:
                line.truncate(width, overflow="ellipsis")  # or a number that is cut would read as another
            return lines
        message = self._content if isinstance(self._content, str) else "Too small to chart"
        return [*[Text()] * ((height - 1) // 2), Text(fitted(message, width).center(width), palette.muted)]


class TrendChart(Chart, can_focus=True):
    """A widget that charts a check's history, with a cursor that steps through its points."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", "earlier", show=False),
        Binding("right,l", "step(1)", "later", show=False),
        Binding("shift+left,H", "jump(-1)", "previous mark", show=False),
        Binding("shift+right,L", "jump(1)", "next mark", show=False),
        Binding("home", "edge(-1)", "first point", show=False),
        Binding("end", "edge(1)", "latest point", show=False),
    ]

    series: Series | None = None
    cursor: int | None = None
    """The index of the point under the cursor. With None the chart reads out its latest point."""
    _drawing: Trend | None = None

    def plot(self, replay: Replay | None, empty: str = "No measurements yet") -> None:
        """Chart a history, or say `empty` if it has no points. The cursor stays at its time, if it can."""
        old, point = self.series, self.point
        if not (replay and replay.points):
            self.series = self.cursor = None
            if empty != self._content:
                self.show(empty)
        elif not old or old.replay != replay:
            if not old or old.points[0] != replay.points[0]:
                self._drawing = None  # another check, which gets a scale of its own
            self.series = Series(replay)
            same_time = [index for index, other in enumerate(replay.points) if other.at == point.at] if point else []
            self.move_to(self.cursor if self.cursor in same_time else next(iter(same_time), None))

    @property
    def point(self) -> HistoryPoint | None:
        return None if self.series is None or self.cursor is None else self.series.points[self.cursor]

    def move_to(self, index: int | None) -> None:
        if series := self.series:
            self.cursor = None if index is None else min(max(index, 0), len(series.points) - 1)
            self.show(partial(self._draw, series))

    def action_step(self, direction: int) -> None:
        self.move_to(sys.maxsize if self.cursor is None else self.cursor + direction)

    def action_edge(self, direction: int) -> None:
        self.move_to(direction * sys.maxsize)

    def action_jump(self, direction: int) -> None:
        if series := self.series:
            start = len(series.points) if self.cursor is None else self.cursor
            ahead = range(start + direction, len(series.points) if direction > 0 else -1, direction)
            self.move_to(next(filter(series.marks, ahead), start))

    def on_click(self, event: events.Click) -> None:
        """Move the cursor to the column nearest the click, preferring a point with a marker."""
        if (offset := event.get_content_offset(self)) is not None and self._drawing and (series := self.series):
            timeline = self._drawing.timeline
            nearest = timeline.nearest(offset.x - (self.size.width - timeline.width))
            self.move_to(max(timeline.columns[timeline.column(nearest)], key=lambda index: len(series.marks(index))))

    def _draw(self, series: Series, width: int, height: int, palette: Palette) -> list[Text]:
        keep = self._drawing.scale if self._drawing else None
        self._drawing = Trend(series, (width, height), palette, self.cursor, keep)
        return self._drawing.lines


class PassiveTrendChart(TrendChart, can_focus=False):
    """A trend that leaves the focus to a list or a field beside it."""
