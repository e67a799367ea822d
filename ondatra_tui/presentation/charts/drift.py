"""Charts a column's drift: its categories' shares or its quantiles, over time or before and after."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ondatra_tui.presentation.charts import axes
from ondatra_tui.presentation.charts.axes import (
    LEAST_WIDTH,
    TOO_SMALL,
    Scale,
    drawable,
    fit_scale,
    readable_range,
    tick_line,
)
from ondatra_tui.presentation.charts.canvas import ARROWS, Canvas, block, category_name, flowed, indented, key, notice
from ondatra_tui.presentation.charts.palette import BOLD, CategoryKey, Ink, Palette
from ondatra_tui.presentation.charts.timeline import Timeline
from ondatra_tui.text import Unit, format_value

Shares = Mapping[CategoryKey, float]  # fractions of 1; the remainder is "other"

_LEAST_VISIBLE = 0.005
_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHARE_WIDTH, _CHANGE_WIDTH, _SIDE_WIDTH = 5, 8, 7
_LONGEST_BAR = 70


class Layer(NamedTuple):
    """One category, or all the remaining ones together, with its share at each time."""

    name: CategoryKey
    ink: Ink
    shares: list[float]


def layers(snapshots: Sequence[Shares], most: int, palette: Palette) -> list[Layer]:
    """Choose at most `most` layers, largest first and "other" last, keeping those that were largest or moved most."""
    seen: dict[CategoryKey, list[float]] = defaultdict(list)
    for snapshot in snapshots:
        for category, share in snapshot.items():
            seen[category].append(share)

    def interest(category: CategoryKey) -> float:
        shares = seen[category]
        least = min(shares) if len(shares) == len(snapshots) else 0
        return max(shares) + 3 * (max(shares) - least)

    ranked = sorted(seen, key=interest, reverse=True)[: min(most, len(palette.categories))]
    if len(ranked) == most and max(_rest(snapshots, ranked)) >= _LEAST_VISIBLE:
        ranked.pop()
    ranked.sort(key=lambda category: (-snapshots[0].get(category, 0), ascii(category)))
    result = [
        Layer(category, ink, [snapshot.get(category, 0) for snapshot in snapshots])
        for category, ink in zip(ranked, palette.inks(ranked), strict=True)
    ]
    rest = _rest(snapshots, ranked)
    return [*result, Layer("other", palette.other, rest)] if max(rest) >= _LEAST_VISIBLE else result


def _rest(snapshots: Sequence[Shares], shown: Sequence[CategoryKey]) -> list[float]:
    return [max(round(1 - sum(snapshot.get(category, 0) for category in shown), 9), 0) for snapshot in snapshots]


def shares_chart(history: Sequence[tuple[datetime, Shares]], width: int, height: int, palette: Palette) -> list[Text]:
    """Draw the stacked chart. `history` is in time order."""
    if not history:
        return notice("No profiles yet", width, height, palette.muted)
    if axes.is_too_small(width, height):
        return notice(TOO_SMALL, width, height, palette.muted)
    halves = 2 if palette.coloured else 1
    stack, legend = _fitting([shares for _, shares in history], width, height, halves, palette)
    rows = height - _axis_rows(height) - len(legend)
    ticks = _ticks(rows)
    gutter = axes.gutter_width(ticks)
    timeline = Timeline([time for time, _ in history], width - gutter)
    canvas = Canvas(timeline.width, rows)
    slots = rows * halves
    tracks = [_without_flicker([share * slots for share in layer.shares]) for layer in stack]
    for column, index in enumerate(timeline.shown_points([layer.shares for layer in stack])):
        if index is not None:
            present = [layer.shares[index] >= _LEAST_VISIBLE for layer in stack]
            sizes = _allotted([track[index] for track in tracks], present, slots)
            inks = [layer.ink for layer, size in zip(stack, sizes, strict=True) for _ in range(size)]
            canvas.fill_column(column, inks[::-1])
    return _area_chart(canvas, ticks, timeline, legend, height, palette)


def _fitting(
    snapshots: Sequence[Shares], width: int, height: int, halves: int, palette: Palette
) -> tuple[list[Layer], list[Text]]:
    """As many layers as both the plot and the legend have room for, and that legend."""
    most = len(palette.categories) + 1
    while True:
        stack = layers(snapshots, most, palette)
        for name_width in (24, 14, 9):
            legend = flowed([_key(layer, name_width, palette) for layer in stack], width)
            rows = height - _axis_rows(height) - len(legend)
            if len(stack) == 1 or (
                len(legend) <= max(2, height // 5) and rows >= 2 and len(stack) <= _most_layers(rows * halves)
            ):
                return stack, legend
        most = len(stack) - 1


def _most_layers(slots: int) -> int:
    """Limit the number of layers. Each takes at least one slot, so too many would leave none to show proportion."""
    return max(slots * 2 // 3, min(slots, 3))


def _key(layer: Layer, name_width: int, palette: Palette) -> Text:
    ends = [layer.shares[0], layer.shares[-1]][: len(layer.shares)]
    entry = key(layer.ink, category_name(layer.name, name_width), palette)
    return entry.append(f" {'→'.join(map(_percent, ends))}%", palette.text)


def _ticks(rows: int) -> dict[int, str]:
    marks = (0, 25, 50, 75, 100) if rows >= 12 else (0, 50, 100) if rows >= 5 else (0, 100)
    return {min(rows * mark // 100, rows - 1): f"{mark}%" for mark in marks}


def _allotted(wanted: Sequence[float], present: Sequence[bool], slots: int) -> list[int]:
    """Allot whole slots: at least one to each layer that is present, and none to the others.
    Each is rounded alone and the large ones absorb the difference, so a steady share keeps a steady thickness."""
    sizes = [max(round(size), 1) if shown else 0 for size, shown in zip(wanted, present, strict=True)]
    while excess := sum(sizes) - slots:
        change = -1 if excess > 0 else 1
        able = (i for i, size in enumerate(sizes) if size and size + change)
        sizes[min(able, key=lambda i: (1 + abs(sizes[i] + change - wanted[i])) / (wanted[i] + 1e-9))] += change
    return sizes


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
    rows = max(height, axes.LEAST_HEIGHT) - _axis_rows(height) - len(legend)
    whiskers = sorted(value for profile in profiles for value in (profile.p5, profile.p95))
    scale = fit_scale(*readable_range(whiskers), rows, Unit.NUMBER)
    ticks = scale.ticks()
    gutter = axes.gutter_width(ticks)
    if axes.is_too_small(width, height, gutter):
        return notice(TOO_SMALL, width, height, palette.muted)

    timeline = Timeline([time for time, _ in history], width - gutter)
    canvas = _plot(profiles, timeline, scale, palette)
    return _area_chart(canvas, ticks, timeline, legend, height, palette)


def _plot(profiles: Sequence[Quantiles], timeline: Timeline, scale: Scale, palette: Palette) -> Canvas:
    canvas = Canvas(timeline.width, scale.cells)
    halves = 2 if palette.outer_band.solid else 1
    values = list(zip(*profiles, strict=True))
    tracks = [_without_flicker([(scale.position(value) + 0.5) * halves for value in track]) for track in values]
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


def shares_comparison(before: Shares, after: Shares, width: int, height: int, palette: Palette) -> list[Text]:
    """A row for each category: its two bars on one scale, and the change in points. The largest change is bold."""
    if not before and not after:
        return notice("Nothing to compare", width, height, palette.muted)
    if width < LEAST_WIDTH + 8 or height < 3:
        return notice(TOO_SMALL, width, height, palette.muted)
    stack = layers([before, after], height - 1, palette)
    names = [category_name(layer.name, width // 5) for layer in stack]
    name_width = max(map(cell_len, names)) + 1
    bar_width = min((width - name_width - _CHANGE_WIDTH) // 2 - _SHARE_WIDTH - 1, _LONGEST_BAR)
    largest = max(share for layer in stack for share in layer.shares)
    most_moved = max(abs(_points(layer)) for layer in stack)

    side = _SHARE_WIDTH + 1 + bar_width
    header = f"{'':{name_width}}{'before':<{side}}{' after':<{side}}{'points':>{_CHANGE_WIDTH}}"
    lines = [Text.assemble((header, palette.muted))]
    for name, layer in zip(names, stack, strict=True):
        line = Text.assemble((set_cell_size(name, name_width), palette.text))
        for share, style in zip(layer.shares, (palette.muted, palette.text), strict=True):
            line.append(f"{_percent(share)}% ".rjust(_SHARE_WIDTH + 1), style)
            line.append(_bar(share / largest * bar_width, layer.ink).ljust(bar_width), layer.ink.style)
        points = _points(layer)
        emphasis = palette.threshold + BOLD if abs(points) == most_moved >= 1 else palette.muted
        lines.append(line.append((f"{points:+g}" if points else "0").rjust(_CHANGE_WIDTH), emphasis))
        if height > 2 * len(stack):
            lines.append(Text())
    return block(lines, width, height)


def _points(layer: Layer) -> float:
    before, after = layer.shares
    return round((after - before) * 100, 1)


def _bar(cells: float, ink: Ink) -> str:
    """Draw a bar that is never empty for a share above zero."""
    if not cells:
        return ""
    if not ink.solid:
        return ink.glyph * max(round(cells), 1)
    whole, part = divmod(max(round(cells * 8), 1), 8)
    return ("█" * whole + _EIGHTHS[part]).rstrip()


def quantiles_comparison(before: Quantiles, after: Quantiles, width: int, height: int, palette: Palette) -> list[Text]:
    """Two boxes on one axis, whiskers at p5 and p95, and below them the figures if there is room."""
    if not (before.finite and after.finite):
        return notice("Nothing to compare: the values are not finite", width, height, palette.muted)
    if width < LEAST_WIDTH or height < 4:
        return notice(TOO_SMALL, width, height, palette.muted)
    cells = width - _SIDE_WIDTH
    scale = fit_scale(min(*before, *after), max(*before, *after), cells, Unit.NUMBER, spacings=range(8, min(cells, 25)))
    ticks = scale.ticks()
    rule = "".join("┬" if cell in ticks else "─" for cell in range(cells))
    lines = [
        Text.assemble(("before".ljust(_SIDE_WIDTH), palette.muted), _box(before, scale, palette)),
        *([Text()] if height >= 9 else []),
        Text.assemble(("after".ljust(_SIDE_WIDTH), palette.text), _box(after, scale, palette)),
        Text.assemble(" " * _SIDE_WIDTH, (rule, palette.axis)),
        Text.assemble((tick_line(ticks, _SIDE_WIDTH, width), palette.muted)),
    ]
    if height >= 7:
        lines += [*([Text()] if height >= 8 else []), *_figures(before, after, width, palette)]
    return block(lines, width, height)


def _box(quantiles: Quantiles, scale: Scale, palette: Palette) -> Text:
    p5, p25, p50, p75, p95 = map(scale.cell, quantiles)
    row = Canvas(scale.cells, 1)
    for column in range(p5, p95 + 1):
        row.put(column, 0, {p5: "├", p95: "┤"}.get(column, "─"), palette.line)
    for column in range(p25, p75 + 1):
        ink = palette.median if column == p50 else palette.inner_band
        row.put(column, 0, ink.glyph, ink.style)
    return row.lines()[0]


def _figures(before: Quantiles, after: Quantiles, width: int, palette: Palette) -> list[Text]:
    """A table of all five quantiles, or of as many as fit whole."""
    rows = [
        ("", ["p5", "p25", "median", "p75", "p95"], palette.muted),
        ("before", [format_value(value) for value in before], palette.muted),
        ("after", [format_value(value) for value in after], palette.text),
    ]
    size = max(len(cell) for _, cells, _ in rows for cell in cells) + 1
    room = (width - _SIDE_WIDTH) // size
    shown = slice(0, 5) if room >= 5 else slice(0, 5, 2) if room >= 3 else slice(2, 3)
    size += 2 * (room >= 7)
    return [
        Text.assemble((name.ljust(_SIDE_WIDTH) + "".join(cell.rjust(size) for cell in cells[shown]), style))
        for name, cells, style in rows
    ]


def _axis_rows(height: int) -> int:
    """The rows for an area chart's time axis. A short chart drops the axis line, as its own edge serves."""
    return axes.AXIS_ROWS if height >= axes.ROOMY_HEIGHT else 1


def _area_chart(
    plot: Canvas, ticks: Mapping[int, str], timeline: Timeline, legend: Sequence[Text], height: int, palette: Palette
) -> list[Text]:
    """An area chart's plot with its axes, above its legend."""
    gutter, axis = axes.gutter_width(ticks), axes.baseline(timeline, palette) if height >= axes.ROOMY_HEIGHT else None
    body = axes.framed(plot, ticks, timeline, palette, axis)
    return block([*body, *indented(legend, gutter, gutter + plot.width)], gutter + plot.width, height)


def _without_flicker(heights: Iterable[float]) -> list[float]:
    """Round heights to slots, holding each until it clearly moves, so that noise does not flicker between slots."""
    held: list[float] = []
    for height in heights:
        held.append(held[-1] if held and abs(height - held[-1]) < 0.3 else height)
    return held


def _percent(share: float) -> str:
    """Format a share as a whole percentage without the sign, never rounding to 0 or 100."""
    if 0 < share < 0.005:
        return "<1"
    return ">99" if 0.995 <= share < 1 - 1e-9 else f"{share * 100:.0f}"
