"""Draws the braille line through a series. Thresholds do not affect it, so it is drawn once for each scale."""

import math
from functools import lru_cache
from itertools import pairwise

from rich.style import Style

from ondatra_tui.presentation.charts.canvas import DATA, DOTS_ACROSS, DOTS_DOWN, Canvas
from ondatra_tui.presentation.charts.scale import Scale
from ondatra_tui.presentation.charts.series import Layout

_CELLS_PER_BULLET = 4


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
