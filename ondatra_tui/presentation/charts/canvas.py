"""What charts are drawn with: a grid of cells with braille lines and block areas, and text that is fitted to it.
Users' text enters a chart only through `fitted`."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from operator import itemgetter

from rich.cells import cell_len, set_cell_size
from rich.style import Style
from rich.text import Text

from ondatra_tui.presentation.charts.palette import CategoryKey, Ink, Palette
from ondatra_tui.text import one_line

DOTS_ACROSS, DOTS_DOWN = 2, 4
BARS = "▁▂▃▄▅▆▇█"
ARROWS = {1: "▲", -1: "▼", 0: ""}  # for a value above the scale, below it, and on it
GUIDE, DATA, MARK, LABEL = 0, 1, 100, 100_000  # the cost of covering each kind of cell with a label
_BRAILLE = 0x2800
_DOT_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))
_JOINER = "\u200d"

Cell = tuple[str, Style | None, int]  # the glyph, its style, and its cost


class Canvas:
    """A grid of styled cells with row 0 at the top. Drawing outside it is an error, so callers clamp first."""

    def __init__(self, width: int, height: int, blank: Style | None = None) -> None:
        """With its blanks in the style of most of what is drawn, a line has fewer spans and is quicker to paint."""
        self.width, self.height = width, height
        self.cells: list[list[Cell]] = [[(" ", blank, GUIDE)] * width for _ in range(height)]

    def put(self, column: int, row: int, glyph: str, style: Style, cost: int = MARK) -> None:
        self.cells[row][column] = glyph, style, cost

    def guide(self, column: int, row: int, glyph: str, style: Style) -> None:
        """Draw behind the data: only if the cell holds none."""
        if self.cells[row][column][2] == GUIDE:
            self.cells[row][column] = glyph, style, GUIDE

    def stroke(self, x: int, top: int, bottom: int, style: Style) -> None:
        """Draw a vertical run of braille dots, including both ends. Strokes must come before any other drawing."""
        column, bits = x // DOTS_ACROSS, _DOT_BITS[x % DOTS_ACROSS]
        for row in range(top // DOTS_DOWN, bottom // DOTS_DOWN + 1):
            first, glyph = row * DOTS_DOWN, self.cells[row][column][0]
            dots = sum(bits[top - first if top > first else 0 : bottom - first + 1])
            self.cells[row][column] = chr((_BRAILLE if glyph == " " else ord(glyph)) | dots), style, DATA

    def shade(self, column: int, bottom: float, top: float, ink: Ink) -> None:
        """Shade between two heights in cells. A solid ink ends in part of a cell, so that each step of tuning shows."""
        levels = range(max(math.floor(bottom), 0), min(math.floor(top) + 1, self.height))
        for level in levels:
            row, start, end = self.height - 1 - level, max(bottom - level, 0), min(top - level, 1)
            glyph, style, cost = self.cells[row][column]
            mostly, eighths = end - start >= 0.5 or len(levels) == 1, round(8 * (start or end))
            if ink.solid and glyph == " " and (start > 0) != (end < 1) and 0 < eighths < 8:
                # Blocks grow only from below, so the lower edge is a block in reverse.
                self.guide(column, row, BARS[eighths - 1], ink.style + Style(reverse=True) if start else ink.style)
            elif mostly and ink.solid:
                self.put(column, row, glyph, Style(bgcolor=ink.style.color) + style, cost)
            elif mostly:
                self.guide(column, row, ink.glyph, ink.style)

    def fill_column(self, column: int, inks: Sequence[Ink | None]) -> None:
        """Fill a column from the bottom with one ink for each row, or with two if they are solid colours."""
        halves = len(inks) // self.height
        for row in range(self.height):
            upper, lower = inks[-1 - row * halves], inks[-(row + 1) * halves]
            if ink := upper if halves == 1 else _halved(upper, lower):
                self.put(column, row, ink.glyph, ink.style, DATA)

    def label(self, text: str, style: Style, rows: Iterable[int], near: int, reach: int | None = None) -> None:
        """Write a label where it hides least: on the earliest of `rows`, centred as near the column as possible.
        Labels come after all other drawing. One that would cover another, or lie beyond `reach`, is left out."""
        size = cell_len(text)
        ideal = near - size // 2
        starts = [s for s in range(self.width - size + 1) if reach is None or abs(s - ideal) <= reach + size // 2]
        places = []
        for rank, row in enumerate(row for row in rows if 0 <= row < self.height):
            costs = [0, *accumulate(cost for _, _, cost in self.cells[row])]
            places += [(costs[start + size] - costs[start], rank, abs(start - ideal), start, row) for start in starts]
        if not size or not places:
            return
        cost, _, _, start, row = min(places)
        if cost < (LABEL if reach is None else MARK):
            # The first cell holds the whole text, so wide and combining characters need no care.
            for offset in range(size):
                self.put(start + offset, row, "" if offset else text, style, LABEL)

    def lines(self) -> list[Text]:
        return list(map(_line, self.cells))


@lru_cache(maxsize=512)
def _halved(upper: Ink | None, lower: Ink | None) -> Ink | None:
    if upper is None:
        return lower and Ink("▄", lower.style)
    if lower is None:
        return Ink("▀", upper.style)
    # The background is set even under a full block, since many fonts leave a seam between rows.
    return Ink("█" if upper == lower else "▀", upper.style + Style(bgcolor=lower.style.color))


def _line(cells: Sequence[Cell]) -> Text:
    runs = groupby(cells, key=itemgetter(1))
    return Text.assemble(*(("".join(map(itemgetter(0), run)), style or "") for style, run in runs))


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


def legend(keys: Iterable[tuple[Ink, str, str]], width: int, palette: Palette) -> list[Text]:
    """Wrap keys, each an ink with its label and its figures, into lines of this width."""
    entries = [
        Text.assemble((ink.glyph, ink.style), (f" {label}", palette.muted), (figures and f" {figures}", palette.text))
        for ink, label, figures in keys
    ]
    gap = "   " if sum(entry.cell_len + 3 for entry in entries) - 3 <= width else "  "
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + len(gap) + entry.cell_len <= width:
            lines[-1].append(gap).append_text(entry)
        else:
            lines.append(entry)
    return lines
