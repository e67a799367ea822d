"""Charts a column's drift: its categories' shares or its quantiles, over time or before and after."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ondatra_tui.presentation.charts.axes import ROOMY_HEIGHT, Frame, Scale, fit_scale, readable_range, tick_line
from ondatra_tui.presentation.charts.canvas import ARROWS, Canvas, category_name, legend
from ondatra_tui.presentation.charts.palette import BOLD, CategoryKey, Ink, Palette
from ondatra_tui.text import Unit, format_value

Shares = Mapping[CategoryKey, float]  # fractions of 1; the remainder is "other"
Quantiles = Sequence[float]  # the 5th, 25th, 50th, 75th and 95th percentile, all finite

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
    times, snapshots = zip(*history, strict=True)
    halves = 2 if palette.coloured else 1
    stack, keys = _fitting(snapshots, width, height, halves, palette)
    rows = _plot_rows(height, keys)
    marks = (0, 25, 50, 75, 100) if rows >= 12 else (0, 50, 100) if rows >= 5 else (0, 100)
    frame = Frame(times, {min(rows * mark // 100, rows - 1): f"{mark}%" for mark in marks}, width, rows, palette)
    tracks = [_without_flicker([share * rows * halves for share in layer.shares]) for layer in stack]
    for column, index in frame.timeline.shown_points([layer.shares for layer in stack]):
        present = [layer.shares[index] >= _LEAST_VISIBLE for layer in stack]
        sizes = _allotted([track[index] for track in tracks], present, rows * halves)
        inks = [layer.ink for layer, size in zip(stack, sizes, strict=True) for _ in range(size)]
        frame.plot.fill_column(column, inks)
    return [*frame.lines(with_axis=height >= ROOMY_HEIGHT), *frame.indented(keys)]


def _fitting(
    snapshots: Sequence[Shares], width: int, height: int, halves: int, palette: Palette
) -> tuple[list[Layer], list[Text]]:
    """As many layers as both the plot and the legend have room for, and that legend."""
    for most in range(len(palette.categories) + 1, 0, -1):
        stack = layers(snapshots, most, palette)
        for name_width in (24, 14, 9):
            keys = legend((_key(layer, name_width) for layer in stack), width, palette)
            rows = _plot_rows(height, keys)
            # Each layer takes at least one slot, so too many would leave none to show proportion.
            room = max(rows * halves * 2 // 3, min(rows * halves, 3))
            if len(keys) <= max(2, height // 5) and rows >= 2 and len(stack) <= room:
                return stack, keys
    return stack, keys


def _key(layer: Layer, name_width: int) -> tuple[Ink, str, str]:
    name, ink, shares = layer
    return ink, category_name(name, name_width), f"{_percent(shares[0])}→{_percent(shares[-1])}%"


def _allotted(wanted: Sequence[float], present: Sequence[bool], slots: int) -> list[int]:
    """Allot whole slots: at least one to each layer that is present, and none to the others.
    Each is rounded alone and the large ones absorb the difference, so a steady share keeps a steady thickness."""
    sizes = [max(round(size), 1) if shown else 0 for size, shown in zip(wanted, present, strict=True)]
    while excess := sum(sizes) - slots:
        change = -1 if excess > 0 else 1
        able = (i for i, size in enumerate(sizes) if size and size + change)
        sizes[min(able, key=lambda i: (1 + abs(sizes[i] + change - wanted[i])) / (wanted[i] + 1e-9))] += change
    return sizes


def bands_chart(history: Sequence[tuple[datetime, Quantiles]], width: int, height: int, palette: Palette) -> list[Text]:
    """Draw the median within two bands. `history` is in time order."""
    times, profiles = zip(*history, strict=True)
    p5, _, p50, _, p95 = values = list(zip(*profiles, strict=True))
    median = palette.median, "median", f"{format_value(p50[0])}→{format_value(p50[-1])}"
    bands = (palette.inner_band, "25–75%", ""), (palette.outer_band, "5–95%", "")
    keys = legend([median, *bands], width, palette)[: 2 if height >= ROOMY_HEIGHT else 1]
    rows, halves = _plot_rows(height, keys), 2 if palette.outer_band.solid else 1
    scale = fit_scale(*readable_range(sorted(p5 + p95)), rows, Unit.NUMBER)
    frame = Frame(times, scale.ticks(), width, rows, palette)
    tracks = [_without_flicker([(scale.position(value) + 0.5) * halves for value in track]) for track in values]
    pinned: list[tuple[float, int, int]] = []
    for column, index in frame.timeline.shown_points(values):
        frame.plot.fill_column(column, _inks([track[index] for track in tracks], rows * halves, palette))
        for value in filter(scale.beyond, (p5[index], p95[index])):
            frame.plot.put(column, scale.row(value), ARROWS[scale.beyond(value)], palette.text)
            pinned.append((value, column, scale.row(value)))
    if pinned:
        value, column, row = max(pinned, key=lambda pin: abs(pin[0]))
        frame.plot.label(f" {format_value(value)} ", palette.text, [row], near=column, reach=4)
    return [*frame.lines(with_axis=height >= ROOMY_HEIGHT), *frame.indented(keys)]


def _inks(positions: Iterable[float], slots: int, palette: Palette) -> list[Ink | None]:
    """The ink of each slot across the bands, given the five quantiles' positions."""
    p5, p25, p50, p75, p95 = (min(max(int(position), 0), slots - 1) for position in positions)
    inks: list[Ink | None] = [None] * slots
    for ink, low, high in ((palette.outer_band, p5, p95), (palette.inner_band, p25, p75), (palette.median, p50, p50)):
        inks[low : high + 1] = [ink] * (high + 1 - low)
    return inks


def shares_comparison(before: Shares, after: Shares, width: int, height: int, palette: Palette) -> list[Text]:
    """A row for each category: its two bars on one scale, and the change in points. The largest change is bold."""
    stack = layers([before, after], height - 1, palette)
    names = [category_name(layer.name, width // 5) for layer in stack]
    name_width = max(map(cell_len, names)) + 1
    bar_width = min(max((width - name_width - _CHANGE_WIDTH) // 2 - _SHARE_WIDTH - 1, 1), _LONGEST_BAR)
    largest = max(share for layer in stack for share in layer.shares)
    moves = [round((layer.shares[1] - layer.shares[0]) * 100, 1) for layer in stack]

    side = _SHARE_WIDTH + 1 + bar_width
    header = f"{'':{name_width}}{'before':<{side}}{' after':<{side}}{'points':>{_CHANGE_WIDTH}}"
    lines = [Text.assemble((header, palette.muted))]
    for name, layer, points in zip(names, stack, moves, strict=True):
        line = Text.assemble((set_cell_size(name, name_width), palette.text))
        for share, style in zip(layer.shares, (palette.muted, palette.text), strict=True):
            line.append(f"{_percent(share)}% ".rjust(_SHARE_WIDTH + 1), style)
            line.append(_bar(share / largest * bar_width, layer.ink).ljust(bar_width), layer.ink.style)
        emphasis = palette.warning + BOLD if abs(points) == max(map(abs, moves)) >= 1 else palette.muted
        lines.append(line.append((f"{points:+g}" if points else "0").rjust(_CHANGE_WIDTH), emphasis))
        if height > 2 * len(stack):
            lines.append(Text())
    return lines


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
    return lines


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


def _plot_rows(height: int, keys: Sequence[Text]) -> int:
    """The rows that an area chart's legend and time axis leave. A short one has no axis line, as its edge serves."""
    return height - len(keys) - (2 if height >= ROOMY_HEIGHT else 1)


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
