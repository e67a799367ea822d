"""Charts a numeric column's quantiles over time, as bands around the median."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from rich.text import Text

from ondatra_tui.presentation.charts import axes
from ondatra_tui.presentation.charts.canvas import Canvas
from ondatra_tui.presentation.charts.labels import ARROWS, flowed, key, notice
from ondatra_tui.presentation.charts.palette import Ink, Palette
from ondatra_tui.presentation.charts.scale import Scale, drawable, fit_scale, readable_range, without_flicker
from ondatra_tui.presentation.charts.timeline import Timeline
from ondatra_tui.text import Unit, format_value


class Quantiles(NamedTuple):
    """The five quantiles that a band chart draws."""

    p5: float
    p25: float
    p50: float
    p75: float
    p95: float

    @property
    def finite(self) -> bool:
        return all(drawable(value) == value for value in self)


def bands_chart(history: Sequence[tuple[datetime, Quantiles]], width: int, height: int, palette: Palette) -> list[Text]:
    """Draw the bands. `history` is in time order, and a profile with a NaN or an infinity is left out."""
    history = [(time, quantiles) for time, quantiles in history if quantiles.finite]
    if not history:
        return notice("No profiles yet", width, height, palette.muted)
    profiles = [quantiles for _, quantiles in history]
    legend = flowed(_legend(profiles, palette), width)[: 1 if height < axes.ROOMY_HEIGHT else 2]
    rows = max(height, axes.LEAST_HEIGHT) - axes.area_axis_rows(height) - len(legend)
    whiskers = sorted(value for profile in profiles for value in (profile.p5, profile.p95))
    scale = fit_scale(*readable_range(whiskers), rows, Unit.NUMBER)
    ticks = scale.ticks()
    gutter = axes.gutter_width(ticks)
    if axes.is_too_small(width, height, gutter):
        return notice(axes.TOO_SMALL, width, height, palette.muted)

    timeline = Timeline([time for time, _ in history], width - gutter)
    canvas = _plot(profiles, timeline, scale, palette)
    return axes.area_chart(canvas, ticks, timeline, legend, height, palette)


def _plot(profiles: Sequence[Quantiles], timeline: Timeline, scale: Scale, palette: Palette) -> Canvas:
    canvas = Canvas(timeline.width, scale.cells)
    halves = 2 if palette.outer_band.solid else 1
    values = list(zip(*profiles, strict=True))
    tracks = [without_flicker([(scale.position(value) + 0.5) * halves for value in track]) for track in values]
    pinned: dict[tuple[int, int], float] = {}
    for column, index in enumerate(timeline.shown_points(values)):
        if index is None:
            continue
        canvas.fill_column(column, _inks([track[index] for track in tracks], scale.cells * halves, palette))
        for value in (profiles[index].p5, profiles[index].p95):
            if side := scale.beyond(value):
                row = 0 if side > 0 else scale.cells - 1
                canvas.put(column, row, ARROWS[side], palette.text)
                pinned[column, row] = value
    if pinned:
        column, row = max(pinned, key=lambda cell: abs(pinned[cell]))
        canvas.label(f" {format_value(pinned[column, row], scale.unit)} ", palette.text, [row], near=column, reach=4)
    return canvas


def _inks(heights: Sequence[float], slots: int, palette: Palette) -> list[Ink | None]:
    p5, p25, p50, p75, p95 = (min(max(int(height), 0), slots - 1) for height in heights)
    inks: list[Ink | None] = [None] * slots
    for ink, low, high in ((palette.outer_band, p5, p95), (palette.inner_band, p25, p75), (palette.median, p50, p50)):
        for slot in range(low, high + 1):
            inks[slot] = ink
    return inks[::-1]


def _legend(profiles: Sequence[Quantiles], palette: Palette) -> list[Text]:
    medians = [profiles[0].p50, profiles[-1].p50][: len(profiles)]
    median = key(palette.median, "median ", palette)
    median.append("→".join(format_value(value) for value in medians), palette.text)
    return [median, key(palette.inner_band, "25–75%", palette), key(palette.outer_band, "5–95%", palette)]
