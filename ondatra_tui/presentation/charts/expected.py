"""Shades the expected range behind a trend's line."""

import math
from collections.abc import Sequence

from rich.style import Style

from ondatra_tui.presentation.charts.canvas import Canvas
from ondatra_tui.presentation.charts.palette import Ink
from ondatra_tui.presentation.charts.scale import Scale
from ondatra_tui.presentation.charts.series import Edges
from ondatra_tui.presentation.charts.timeline import Timeline

_EIGHTHS = " ▁▂▃▄▅▆▇█"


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
