"""The dialog that shows one row whole."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ondatra_tui.redaction import redact
from ondatra_tui.text import printable
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import cell, widest, with_key_hints
from ondatra_tui.ui.widgets.lines import TextView
from ondatra_tui.ui.widgets.text import set_border_titles

_WIDEST_NAME = 28
_LONGEST_VALUE = 20_000  # wrapping more would hold up the screen


class RecordDialog(Dialog[None]):
    """Lists a row's columns one under another, with long values wrapped."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("h,left", "step(-1)", "previous row", key_display="←"),
        Binding("l,right", "step(1)", "next row", key_display="→"),
        Binding("escape,q,enter", "close", "close"),
    ]

    def __init__(
        self, record: Callable[[int], Mapping[str, str | None]], position: int, count: int, marked: Collection[str]
    ) -> None:
        super().__init__("")
        self.record, self.position, self.count, self.marked = record, position, count, marked
        self.page = TextView()

    def body(self) -> ComposeResult:
        yield self.page

    def on_resize(self) -> None:
        self.call_after_refresh(self.repaint)

    def paint(self) -> None:
        self.page.show(None, list(self._lines(self.record(self.position))))
        title = f"Row {self.position + 1:,} of {self.count:,}"
        set_border_titles(self.frame, title, with_key_hints("`j` `k` scroll", self.palette))
        self.keybar.offer(["step(-1)", "step(1)", "close"])

    def action_step(self, by: int) -> None:
        self.position = max(0, min(self.position + by, self.count - 1))
        self.repaint()

    def _lines(self, record: Mapping[str, str | None]) -> Iterator[Text]:
        palette, width = self.palette, widest(record, _WIDEST_NAME)
        for name, value in record.items():
            text = Text("NULL", palette.muted) if value is None else Text(printable(redact(value)[:_LONGEST_VALUE]))
            if value and len(value) > _LONGEST_VALUE:
                text.append(f" … {len(value):,} characters in all", palette.muted)
            label, style = cell(name, width), palette.warning if name in self.marked else palette.accent
            for line in text.wrap(self.app.console, max(20, self.page.size.width - width - 2), overflow="fold"):
                yield Text.assemble((label, style), "  ", line)
                label = " " * width
