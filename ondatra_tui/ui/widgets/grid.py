"""A table of data rows with a cursor. It reads only the pages on screen, so a million rows cost no more than a few."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.geometry import Size

from ondatra_tui.compare.export import PAGE_ROWS, RowPages
from ondatra_tui.compare.preview import CELL_CHARACTERS
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.results import RowSet
from ondatra_tui.text import sanitized
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import cell, labelled, widest, with_key_hints
from ondatra_tui.ui.widgets.lines import CursorView, TextView, set_border_titles

_WIDEST = 40
_ALIGNED_DECIMALS = 6
_GAP = "  "
_KEPT_PAGES = 8
_WIDEST_NAME = 28
_LONGEST_VALUE = 20_000  # wrapping more would hold up the screen
NO_ROWS = RowSet((), ())


class _Column:
    """The layout of a column. Numbers align on their decimal points, unless that would need too many trailing zeros."""

    def __init__(self, page: RowSet, name: str, longest: int) -> None:
        self.name, self.position = name, page.columns.index(name)
        values = [row[self.position] for row in page.rows]
        most = max((len(repr(value).partition(".")[2]) for value in values if isinstance(value, float)), default=0)
        self._decimals = most if most <= _ALIGNED_DECIMALS else 0
        self._numeric = any(type(value) in {int, float} for value in values)
        elsewhere = longest and max(len("NULL"), longest + max(0, self._decimals - 1))
        here = widest([name, *(_spelled(value, self._decimals) for value in values)], _WIDEST)
        self.width = max(here, min(elsewhere, _WIDEST))

    def cell(self, value: object) -> str:
        return cell(_spelled(value, self._decimals), self.width, right=self._numeric)


class RowGrid(CursorView):
    """Shows rows under their column names. `enter` opens the row under the cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "record", "record", key_display="enter", tooltip="show the row under the cursor whole")
    ]

    rows: RowSet | RowPages = NO_ROWS
    marked: Sequence[str] = ()
    _seen: object = None

    def fill(self, topic: object, rows: RowSet | RowPages, marked: Sequence[str], palette: Palette) -> None:
        """Set the rows. The `marked` columns are highlighted and come first, so that they show without scrolling."""
        if self._seen == (seen := (topic, rows, marked, id(palette))):
            return
        if isinstance(rows, RowPages):
            page, count, longest = lru_cache(_KEPT_PAGES)(rows.page), rows.count, rows.longest
            first = page(0)
        else:
            first, count, longest = rows, len(rows.rows), {}
        names = dict.fromkeys([*(name for name in marked if name in first.columns), *first.columns])
        columns = [_Column(first, name, longest.get(name, 0) if count > len(first.rows) else 0) for name in names]

        def line(values: Sequence[object], emphasis: Style | None = None) -> Text:
            def style(column: _Column) -> Style:
                plain = palette.warning if column.name in marked else palette.text
                return (palette.muted if values[column.position] is None else plain) + emphasis

            return Text(_GAP).join(Text(column.cell(values[column.position]), style(column)) for column in columns)

        def row(index: int) -> Text:
            values = first.rows[index] if index < len(first.rows) else page(index // PAGE_ROWS).rows[index % PAGE_ROWS]
            return line(values, palette.selected if index == self.cursor and self.has_focus else None)

        self.cursor = max(0, min(self.cursor, count - 1)) if topic == self._topic else 0
        self._seen, self.rows, self.marked = seen, rows, marked
        width = max(0, sum(column.width + len(_GAP) for column in columns) - len(_GAP))
        self.show_lazily(topic, Size(width, count), row, line(first.columns, Style(bold=True, underline=True)))

    @property
    def position(self) -> str:
        return f"row {self.cursor + 1:,} of {self.count:,}" if self.count else ""

    def action_record(self) -> None:
        if self.count:
            self.app.push_screen(RecordDialog(self))


class RecordDialog(Dialog[None]):
    """Lists a row's columns one under another, with long values wrapped."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h,left", "step(-1)", "previous row", key_display="←"),
        Binding("l,right", "step(1)", "next row", key_display="→"),
        Binding("escape,q,enter", "close", "close"),
    ]

    def __init__(self, grid: RowGrid) -> None:
        self.grid, self.rows, self.position, self.page = grid, grid.rows, grid.cursor, TextView()
        self.count = grid.count
        super().__init__("", self.page)

    def paint(self) -> None:
        self.page.show_page(None, list(self._lines(_record(self.rows, self.position))))
        title = f"Row {self.position + 1:,} of {self.count:,}"
        set_border_titles(self.frame, title, with_key_hints("`j` `k` scroll", self.palette))
        self.keybar.offer(["previous row", "next row", "close"])

    def action_step(self, by: int) -> None:
        self.position = max(0, min(self.position + by, self.count - 1))
        self.grid.action_move(self.position - self.grid.cursor)
        self.repaint()

    def _lines(self, record: Mapping[str, str | None]) -> Iterator[Text]:
        palette, width = self.palette, widest(record, _WIDEST_NAME)
        for name, value in record.items():
            text = Text("NULL", palette.muted) if value is None else Text(sanitized(value)[:_LONGEST_VALUE])
            if value and len(value) > _LONGEST_VALUE:
                text.append(f" … {len(value):,} characters in all", palette.muted)
            label = Text(f"{cell(name, width)}  ", palette.warning if name in self.grid.marked else palette.accent)
            yield from labelled(label, text, self.app.console, self.page.size.width)


def _record(rows: RowSet | RowPages, index: int) -> dict[str, str | None]:
    if isinstance(rows, RowPages):
        return dict(zip(rows.columns, rows.record(index), strict=True))
    texts = (None if value is None else _spelled(value, 0) for value in rows.rows[index])
    marked = (f"{text}…" if text and len(text) == CELL_CHARACTERS else text for text in texts)  # an excerpt cuts there
    return dict(zip(rows.columns, marked, strict=True))


def _spelled(value: object, decimals: int) -> str:
    if isinstance(value, float) and "e" not in repr(value):
        whole, _, fraction = repr(value).partition(".")
        return f"{whole}.{fraction:0<{decimals}}"
    return "NULL" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
