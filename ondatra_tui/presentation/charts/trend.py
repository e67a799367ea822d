"""Draws the trend chart: a check's values over time, against its threshold or expected range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rich.text import Text

from ondatra_tui.checks.clock import format_time
from ondatra_tui.checks.messages import place
from ondatra_tui.presentation.charts import axes
from ondatra_tui.presentation.charts.labels import block, exact, fitted, flowed, indented, key, notice
from ondatra_tui.presentation.charts.palette import BOLD, Ink, Palette
from ondatra_tui.presentation.charts.plot import Plot, mark_style, shade_band
from ondatra_tui.presentation.charts.scale import Scale, drawable, fit_scale, readable_range
from ondatra_tui.presentation.charts.series import Band, Limit, Marker, Series
from ondatra_tui.presentation.charts.timeline import Timeline


@dataclass(frozen=True)
class Trend:
    """The data of a trend chart. `breaches` has one flag for each point, or none. `cursor` is the index of a point."""

    series: Series
    thresholds: Sequence[Limit] = ()
    breaches: Sequence[bool] = ()
    cursor: int | None = None

    @property
    def band(self) -> Band | None:
        return next((limit for limit in self.thresholds if isinstance(limit, Band)), None)


@dataclass(frozen=True)
class Drawing:
    """A trend's lines, and the geometry that a click or the next drawing needs."""

    lines: list[Text]
    scale: Scale | None = None
    timeline: Timeline | None = None


def draw_trend(trend: Trend, width: int, height: int, palette: Palette, keep: Scale | None = None) -> Drawing:
    """Draw the chart, reusing the scale `keep` while it fits, so that the axis holds still while a threshold moves."""
    series = trend.series
    if not series.points:
        return Drawing(notice("No measurements yet", width, height, palette.muted))
    lines = (limit for limit in trend.thresholds if not isinstance(limit, Band))
    thresholds, band = [line for line in lines if drawable(line) is not None], trend.band
    measurements = (point.measurement for point in series.points)
    edges = [band.edges(one) if one.expected else None for one in measurements] if band else []
    limits = thresholds + [edge for pair in edges for edge in pair or () if math.isfinite(edge)]
    roomy = height >= axes.ROOMY_HEIGHT
    rows = max(height, axes.LEAST_HEIGHT) - axes.AXIS_ROWS - (2 if roomy else 1)
    low, high = readable_range(series.ordered, [drawable(limit) or 0 for limit in limits])
    steady = keep and (keep.cells, keep.unit) == (rows, series.unit) and keep.suits(low, high)
    scale = keep if keep and steady else fit_scale(low, high, rows, series.unit)
    ticks = scale.ticks()
    gutter = axes.gutter_width(ticks)
    if axes.is_too_small(width, height, gutter):
        return Drawing(notice(axes.TOO_SMALL, width, height, palette.muted))

    plot = Plot(series, series.layout(width - gutter), scale, palette)
    plot.draw(thresholds, trend.breaches, trend.cursor)
    if any(edges):
        shade_band(plot.canvas, edges, plot.timeline, scale, palette.outer_band)
    body = axes.framed(plot.canvas, ticks, plot.timeline, palette, plot.axis, plot.threshold_rows)
    readout = indented([_readout(trend, width, palette)], gutter, width)
    legend = indented(flowed(_legend(plot, palette, banded=any(edges)), width)[:1], gutter, width)
    # If they share one row, the legend takes it when there are markers to explain and no cursor to describe.
    head = legend if not roomy and trend.cursor is None and any(plot.marked.values()) else readout
    return Drawing(block([*head, *body, *(legend if roomy else [])], width, height), scale, plot.timeline)


def _readout(trend: Trend, width: int, palette: Palette) -> Text:
    """Describe the point under the cursor, or the latest, in as many words as fit."""
    series = trend.series
    index = len(series.points) - 1 if trend.cursor is None else trend.cursor
    point, marks = series.points[index], series.marks(index, trend.breaches)
    value = "no value" if point.value is None else exact(point.value, series.unit)
    value = series.reading(point.measurement) if series.reading else value
    style = palette.breach if Marker.BREACH in marks else palette.text
    head = Text.assemble((value, style + BOLD), (f"  {format_time(point.at)}", palette.text))
    worded = [Text.assemble((f"{mark.glyph} {mark.label}", mark_style(mark, palette))) for mark in marks]
    glyphs = Text().join(Text.assemble((mark.glyph, mark_style(mark, palette))) for mark in marks)
    position = "latest" if trend.cursor is None else f"{index + 1:,} of {len(series.points):,}"
    expected = trend.band.label(point.measurement) if trend.band and point.measurement.expected else ""
    facts = (fitted(place(point.measurement, window=False), width), expected)
    about = [Text.assemble((fact, palette.text)) for fact in facts if fact]
    remarks = ["reconstructed", position] if point.reconstructed else [position]
    notes = [Text.assemble((remark, palette.muted)) for remark in remarks]
    full, short = about + worded, [glyphs] if marks else []
    rests = (full + notes, full + notes[:-1], full, about + short, about[:1] + short, short)
    choices = [Text("  ").join([head, *rest]) for rest in rests]
    return next((choice for choice in choices if choice.cell_len <= width), choices[-1])


def _legend(plot: Plot, palette: Palette, *, banded: bool) -> list[Text]:
    """Build a legend of only what the chart shows, the most important first."""
    keys = [(Ink(mark.glyph, mark_style(mark, palette)), mark.label) for mark in reversed(Marker) if plot.marked[mark]]
    if banded:
        keys.append((palette.outer_band, "expected, in usual deviations" if plot.series.reading else "expected"))
    if plot.pinned:
        arrows = "".join(sorted({plot.arrow(index) for index in plot.pinned}))
        keys.append((Ink(arrows, palette.text), "off the scale"))
    if plot.layout.missing:
        keys.append((Ink("?", palette.muted), "no value"))
    if any(stroke.reconstructed for stroke in plot.layout.strokes):
        keys.append((Ink("⠒⠒", palette.reconstructed), "reconstructed"))
    if plot.timeline.pauses:
        keys.append((Ink("≈", palette.muted), "time skipped"))
    return [key(ink, label, palette) for ink, label in keys]
