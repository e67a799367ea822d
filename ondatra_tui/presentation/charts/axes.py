"""Draws the axes of a time chart: values on the left, dates along the bottom."""

from collections.abc import Collection, Mapping, Sequence

from rich.text import Text

from ondatra_tui.presentation.charts.canvas import GUIDE, Canvas
from ondatra_tui.presentation.charts.labels import block, indented
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.charts.timeline import Timeline

AXIS_ROWS = 2
LEAST_WIDTH, LEAST_HEIGHT = 24, 5
ROOMY_HEIGHT = 10
TOO_SMALL = "Too small to chart"


def is_too_small(width: int, height: int, gutter: int = 0) -> bool:
    return height < LEAST_HEIGHT or width < max(LEAST_WIDTH, gutter + 12)


def gutter_width(ticks: Mapping[int, str]) -> int:
    """Return the width left of the plot. Short labels are padded, so that the plot seldom shifts when they change."""
    return max([4, *map(len, ticks.values())]) + 2


def baseline(timeline: Timeline, palette: Palette) -> Canvas:
    """The line of the time axis, with its ticks and pauses."""
    axis = Canvas(timeline.width, 1)
    for column in range(timeline.width):
        axis.put(column, 0, "┬" if column in timeline.labels else "─", palette.axis, GUIDE)
    for column in timeline.pause_columns():
        axis.put(column, 0, "≈", palette.muted, GUIDE)
    return axis


def area_axis_rows(height: int) -> int:
    """Return the rows for an area chart's time axis. A short chart drops the axis line, as its own edge serves."""
    return AXIS_ROWS if height >= ROOMY_HEIGHT else 1


def framed(
    plot: Canvas,
    ticks: Mapping[int, str],
    timeline: Timeline,
    palette: Palette,
    axis: Canvas | None,
    threshold_rows: Collection[int] = (),
) -> list[Text]:
    """The plot with both axes. `ticks` counts rows from the bottom."""
    gutter = gutter_width(ticks)
    lines = []
    for row, line in enumerate(plot.lines()):
        label = ticks.get(plot.height - 1 - row, "")
        # Data can cover a threshold's line from end to end, so the axis shows where it is too.
        edge = (" ┝", palette.threshold) if row in threshold_rows else (" ┤" if label else " │", palette.axis)
        lines.append(Text.assemble((label.rjust(gutter - 2), palette.muted), edge, line))
    if axis:
        lines.append(Text.assemble(("└".rjust(gutter), palette.axis), *axis.lines()))
    return [*lines, Text.assemble((tick_line(timeline.labels, gutter, gutter + plot.width), palette.muted))]


def area_chart(
    plot: Canvas, ticks: Mapping[int, str], timeline: Timeline, legend: Sequence[Text], height: int, palette: Palette
) -> list[Text]:
    """An area chart's plot with its axes, above its legend."""
    gutter = gutter_width(ticks)
    body = framed(plot, ticks, timeline, palette, baseline(timeline, palette) if height >= ROOMY_HEIGHT else None)
    return block([*body, *indented(legend, gutter, gutter + plot.width)], gutter + plot.width, height)


def tick_line(labels: Mapping[int, str], indent: int, width: int) -> str:
    """Centre each label under its column, and leave out any that would overlap."""
    line = ""
    for column, label in labels.items():
        start = min(max(indent + column - len(label) // 2, 0), width - len(label))
        if start > len(line) or not line:
            line = line.ljust(start) + label
    return line
