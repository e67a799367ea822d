"""The backtest dialog."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Label

from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.errors import UnavailableError, UserError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.text import safe
from ondatra_tui.ui.dialogs.base import Dialog
from ondatra_tui.ui.formatting import cell
from ondatra_tui.ui.widgets.field import NumberField
from ondatra_tui.ui.widgets.lines import VirtualList
from ondatra_tui.ui.widgets.text import Paragraphs


class BacktestDialog(Dialog[BacktestRange]):
    """Asks for a backtest's time column, step and number of periods."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "start", "backtest", key_display="enter", priority=True, tooltip="start it"),
        Binding("tab", "app.focus_next", "next field"),
    ]

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        super().__init__(title)
        self.columns = columns
        self.listing = VirtualList[str](self.repaint)
        self.step, self.last = NumberField("1d"), NumberField(str(BacktestRange().last))
        self.problem: str | None = None

    def body(self) -> ComposeResult:
        self.listing.styles.height = min(6, len(self.columns))
        yield Label("Step back by this column:")
        yield self.listing
        yield Horizontal(Label("in steps of"), self.step, Label("at most"), self.last, Label("times"))
        yield Paragraphs()

    def paint(self) -> None:
        self.listing.show(self.columns, lambda name, width: Text(cell(name, width)))
        remark = Text("A check with a window steps by its own window.", self.palette.muted)
        self.query_one(Paragraphs).show(Text(safe(self.problem), self.palette.bad) if self.problem else remark)
        self.keybar.offer(["start", "app.focus_next", "close"], highlighted=["start"])

    def action_start(self) -> None:
        self.after_typing(self._start)

    def _start(self) -> None:
        try:
            if not self.last.value.isdecimal():
                raise UnavailableError("the number of steps has to be a whole number, such as 365")
            span = BacktestRange(self.listing.chosen, parse_duration(self.step.value), int(self.last.value))
            self.answer(span.checked())
        except UserError as error:
            self.problem = str(error)
            self.repaint()
