"""Fits labels and legends into a chart's cells. Users' text enters a chart only through `fitted`."""

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text

from ondatra_tui.presentation.charts.palette import CategoryKey, Ink, Palette
from ondatra_tui.text import Unit, format_value, one_line

ARROWS = {1: "▲", -1: "▼", 0: ""}  # for a value above the scale, below it, and on it

_JOINER = "\u200d"
_GAP = "   "


def fitted(text: str, width: int) -> str:
    """Put text on one line, and cut it to `width` cells."""
    # A joiner at the end would swallow the next cell of the chart.
    line = one_line(text).rstrip(_JOINER)
    if cell_len(line) <= width:
        return line
    return set_cell_size(line, width - 1).rstrip(" " + _JOINER) + "…" if width > 0 else ""


def category_name(category: CategoryKey, width: int) -> str:
    """Format a category's name, with visible text for NULL and blanks."""
    if category is None:
        return fitted("NULL", width)
    return fitted(category if category.strip() else f"'{category}'", width)


def exact(value: float, unit: Unit) -> str:
    """Format a value with the digits that the short format drops."""
    if unit is Unit.SECONDS:
        return format_value(value, unit) + (f" ({value:,.0f}s)" if abs(value) >= 120 else "")
    digits = f"{value:,.0f}" if 1e9 <= abs(value) < 1e18 else f"{value:,.10g}"
    return digits + ("%" if unit is Unit.PERCENT else "")


def percent(share: float) -> str:
    """Format a share as a whole percentage without the sign, never rounding to 0 or 100."""
    if 0 < share < 0.005:
        return "<1"
    return ">99" if 0.995 <= share < 1 - 1e-9 else f"{share * 100:.0f}"


def key(ink: Ink, label: str, palette: Palette) -> Text:
    """One entry of a legend."""
    return Text.assemble((ink.glyph, ink.style), (f" {label}", palette.muted))


def flowed(entries: Sequence[Text], width: int) -> list[Text]:
    """Wrap a legend's entries into lines of this width."""
    tight = Text("  ").join(entries)
    if entries and tight.cell_len <= width < tight.cell_len + len(entries) - 1:
        return [tight]
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + len(_GAP) + entry.cell_len <= width:
            lines[-1].append(_GAP).append_text(entry)
        else:
            lines.append(entry.copy())
    return lines


def indented(lines: Sequence[Text], indent: int, width: int) -> list[Text]:
    if any(line.cell_len + indent > width for line in lines):
        return list(lines)
    return [Text(" " * indent) + line for line in lines]


def block(lines: Sequence[Text], width: int, height: int) -> list[Text]:
    """Cut or pad lines to exactly this size."""
    result = [*lines[:height], *(Text() for _ in range(height - len(lines)))]
    for line in result:
        line.truncate(width, overflow="ellipsis" if width else "crop", pad=True)
        line.no_wrap = True
    return result


def notice(message: str, width: int, height: int, style: Style) -> list[Text]:
    """A centred message, in place of a chart."""
    shown = fitted(message, width)
    line = Text.assemble(" " * ((width - cell_len(shown)) // 2), (shown, style))
    return block([*(Text() for _ in range((height - 1) // 2)), line], width, height)
