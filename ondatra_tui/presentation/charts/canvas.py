"""A grid of styled cells, with braille dots for lines and half blocks for areas."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, groupby

from rich.cells import cell_len
from rich.style import Style
from rich.text import Span, Text

from ondatra_tui.presentation.charts.palette import Ink

DOTS_ACROSS, DOTS_DOWN = 2, 4
_BRAILLE = 0x2800
_DOT_BITS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))

# The cost of covering each kind of cell with a label.
GUIDE, DATA, MARK, LABEL = 0, 1, 100, 100_000


class Canvas:
    """A grid of styled cells with row 0 at the top. Drawing outside it is an error, so callers clamp first."""

    def __init__(self, width: int, height: int) -> None:
        self.width, self.height = width, height
        self._glyphs = [[" "] * width for _ in range(height)]
        self._styles: list[list[Style | None]] = [[None] * width for _ in range(height)]
        self._costs = [[GUIDE] * width for _ in range(height)]

    def copy(self) -> "Canvas":
        twin = Canvas(self.width, self.height)
        twin._glyphs = [row.copy() for row in self._glyphs]
        twin._styles = [row.copy() for row in self._styles]
        twin._costs = [row.copy() for row in self._costs]
        return twin

    def put(self, column: int, row: int, glyph: str, style: Style, cost: int = MARK) -> None:
        self._glyphs[row][column] = glyph
        self._styles[row][column] = style
        self._costs[row][column] = cost

    def guide(self, cells: Iterable[tuple[int, int]], glyph: str, style: Style) -> None:
        """Draw behind the data: only in those (column, row) cells that hold none."""
        for column, row in cells:
            if self._costs[row][column] == GUIDE:
                self._glyphs[row][column] = glyph
                self._styles[row][column] = style

    def is_blank(self, column: int, row: int) -> bool:
        return self._glyphs[row][column] == " "

    def tint(self, column: int, row: int, background: Style) -> None:
        """Colour a cell's background, and keep what it holds."""
        self._styles[row][column] = background + self._styles[row][column]

    def stroke(self, x: int, top: int, bottom: int, style: Style) -> None:
        """Draw a vertical run of braille dots, including both ends. Strokes must come before any other drawing."""
        column, bits = x // DOTS_ACROSS, _DOT_BITS[x % DOTS_ACROSS]
        for row in range(top // DOTS_DOWN, bottom // DOTS_DOWN + 1):
            first, glyphs = row * DOTS_DOWN, self._glyphs[row]
            dots = sum(bits[top - first if top > first else 0 : bottom - first + 1])
            glyphs[column] = chr((_BRAILLE if glyphs[column] == " " else ord(glyphs[column])) | dots)
            self._styles[row][column], self._costs[row][column] = style, DATA

    def fill_column(self, column: int, inks: Sequence[Ink | None]) -> None:
        """Fill a column from the top with one ink for each row, or with two if they are solid colours."""
        halves = len(inks) // self.height
        for row in range(self.height):
            upper, lower = inks[row * halves], inks[(row + 1) * halves - 1]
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
            costs = [0, *accumulate(self._costs[row])]
            places += [(costs[start + size] - costs[start], rank, abs(start - ideal), start, row) for start in starts]
        if not size or not places:
            return
        cost, _, _, start, row = min(places)
        if cost < (LABEL if reach is None else MARK):
            # The first cell holds the whole text, so wide and combining characters need no care.
            for offset in range(size):
                self.put(start + offset, row, "" if offset else text, style, LABEL)

    def lines(self) -> list[Text]:
        return [_line(glyphs, styles) for glyphs, styles in zip(self._glyphs, self._styles, strict=True)]


@lru_cache(maxsize=512)
def _halved(upper: Ink | None, lower: Ink | None) -> Ink | None:
    if upper is None:
        return lower and Ink("▄", lower.style)
    if lower is None:
        return Ink("▀", upper.style)
    # The background is set even under a full block, since many fonts leave a seam between rows.
    return Ink("█" if upper == lower else "▀", upper.style + Style(bgcolor=lower.style.color))


def _line(glyphs: list[str], styles: list[Style | None]) -> Text:
    spans, column, offset = [], 0, 0
    for _, run in groupby(styles, key=id):
        end = column + len(list(run))
        length = len("".join(glyphs[column:end]))
        if style := styles[column]:
            spans.append(Span(offset, offset + length, style))
        column, offset = end, offset + length
    return Text("".join(glyphs), spans=spans)
