"""Charts one column before and after: paired bars for categories, paired box plots for numbers."""

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from ondatra_tui.presentation.charts.axes import LEAST_WIDTH, TOO_SMALL, tick_line
from ondatra_tui.presentation.charts.bands import Quantiles
from ondatra_tui.presentation.charts.canvas import Canvas
from ondatra_tui.presentation.charts.labels import block, category_name, notice, percent
from ondatra_tui.presentation.charts.palette import BOLD, Ink, Palette
from ondatra_tui.presentation.charts.scale import Scale, fit_scale
from ondatra_tui.presentation.charts.shares import Layer, Shares, layers
from ondatra_tui.text import Unit, format_value

_EIGHTHS = " ▏▎▍▌▋▊▉"
_SHARE_WIDTH, _CHANGE_WIDTH, _SIDE_WIDTH = 5, 8, 7
_LONGEST_BAR = 70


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
            line.append(f"{percent(share)}% ".rjust(_SHARE_WIDTH + 1), style)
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
