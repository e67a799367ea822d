"""Draws a stacked chart of each category's share of a column over time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from rich.text import Text

from ondatra_tui.presentation.charts import axes
from ondatra_tui.presentation.charts.canvas import Canvas
from ondatra_tui.presentation.charts.labels import category_name, flowed, key, notice, percent
from ondatra_tui.presentation.charts.palette import CategoryKey, Ink, Palette
from ondatra_tui.presentation.charts.scale import without_flicker
from ondatra_tui.presentation.charts.timeline import Timeline

Shares = Mapping[CategoryKey, float]  # fractions of 1; the remainder is "other"

_LEAST_VISIBLE = 0.005


@dataclass(frozen=True)
class Layer:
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
        return notice(axes.TOO_SMALL, width, height, palette.muted)
    halves = 2 if palette.coloured else 1
    stack, legend = _fitting([shares for _, shares in history], width, height, halves, palette)
    rows = height - axes.area_axis_rows(height) - len(legend)
    ticks = _ticks(rows)
    gutter = axes.gutter_width(ticks)
    timeline = Timeline([time for time, _ in history], width - gutter)
    canvas = Canvas(timeline.width, rows)
    slots = rows * halves
    tracks = [without_flicker([share * slots for share in layer.shares]) for layer in stack]
    for column, index in enumerate(timeline.shown_points([layer.shares for layer in stack])):
        if index is not None:
            present = [layer.shares[index] >= _LEAST_VISIBLE for layer in stack]
            sizes = _allotted([track[index] for track in tracks], present, slots)
            inks = [layer.ink for layer, size in zip(stack, sizes, strict=True) for _ in range(size)]
            canvas.fill_column(column, inks[::-1])
    return axes.area_chart(canvas, ticks, timeline, legend, height, palette)


def _fitting(
    snapshots: Sequence[Shares], width: int, height: int, halves: int, palette: Palette
) -> tuple[list[Layer], list[Text]]:
    """As many layers as both the plot and the legend have room for, and that legend."""
    most = len(palette.categories) + 1
    while True:
        stack = layers(snapshots, most, palette)
        for name_width in (24, 14, 9):
            legend = flowed([_key(layer, name_width, palette) for layer in stack], width)
            rows = height - axes.area_axis_rows(height) - len(legend)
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
    return entry.append(f" {'→'.join(map(percent, ends))}%", palette.text)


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
