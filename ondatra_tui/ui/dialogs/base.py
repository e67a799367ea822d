"""The base classes of screens and dialogs, and the small dialogs that ask a question."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Input, Label

from ondatra_tui.checks.syntax.grammar import parse_duration
from ondatra_tui.errors import UnavailableError, UserError
from ondatra_tui.measure.backtest import BacktestRange
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.text import safe
from ondatra_tui.ui.formatting import cell
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.bars import KeyBar
from ondatra_tui.ui.widgets.lines import Paragraphs, VirtualList, set_border_titles

R = TypeVar("R")

_NUMBER_CHARACTERS = "0123456789.+_e%smhdwo-"


class View(Screen[R]):
    """A screen or a dialog with a key bar. It is painted again whenever its size or its focus changes."""

    @cached_property
    def keybar(self) -> KeyBar:
        return KeyBar()

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    def paint(self) -> None:
        """Bring the widgets up to date."""

    def repaint(self) -> None:
        """A result or a callback can arrive while the widgets are being composed, or after they were removed."""
        if self.is_mounted and self.app.is_running and self in self.app.screen_stack:
            self.paint()

    def on_resize(self) -> None:
        self.call_after_refresh(self.repaint)

    def on_descendant_focus(self) -> None:
        self.repaint()


class Dialog(ModalScreen[R | None], View[R | None]):
    """A framed modal box above its key hints. It returns None if it is closed without an answer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close", "cancel", tooltip="close it")]

    @dataclass
    class Failed(Message):
        """A dialog has raised an error, and has to be closed."""

        error: Exception

    def __init__(self, title: str, *body: Widget) -> None:
        super().__init__()
        self.frame = Vertical(*body, self.keybar, classes="frame")
        set_border_titles(self.frame, title)

    async def _dispatch_message(self, message: Message) -> None:
        """Keep an error in a handler from Textual, which would end the app."""
        try:
            await super()._dispatch_message(message)
        except Exception as error:  # noqa: BLE001
            self.app.post_message(self.Failed(error))

    def compose(self) -> ComposeResult:
        yield self.frame

    def on_mount(self) -> None:
        self.paint()

    def answer(self, result: R | None) -> None:
        if self.app.screen is self:  # a key that repeats must not close the screen beneath
            self.dismiss(result)

    def after_typing(self, then: Callable[[], None]) -> None:
        """Run `then` after pending input, or a priority key would overtake digits that a field has not yet read."""
        (self.focused or self).call_later(then)

    def action_close(self, result: R | None = None) -> None:
        self.answer(result)


class Field(Input):
    """A one-line input. Its cursor does not blink, so that an idle screen is never repainted."""

    def __init__(self, value: str = "", placeholder: str = "") -> None:
        super().__init__(value, placeholder, compact=True)
        self.cursor_blink = False


class NumberField(Field):
    """An input that accepts only the characters of a number or a duration, so other letters remain commands."""

    def __init__(self, value: str) -> None:
        super().__init__(value)
        self.restrict = f"[{_NUMBER_CHARACTERS}]{{,40}}"

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character is not None and character in _NUMBER_CHARACTERS

    def propose(self, value: str) -> None:
        with self.prevent(Input.Changed):
            self.value = value
        self.select_all()


class ConfirmDialog(Dialog[bool]):
    """A yes-or-no dialog. Only `y` confirms, so that a stray enter cannot discard rows."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "close(True)", "yes", tooltip="go ahead")]

    def __init__(self, title: str, paragraphs: Sequence[Text]) -> None:
        super().__init__(title, Paragraphs(*paragraphs))
        self.keybar.offer(["yes", "cancel"], highlighted=["yes"])


class NoteDialog(Dialog[str]):
    """Edits one line of text."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "save", "save", key_display="enter", priority=True)]

    def __init__(self, title: str, note: str) -> None:
        self.field = Field(note, "What happened?")
        super().__init__(title, self.field)
        self.keybar.offer(["save", "cancel"], highlighted=["save"])

    def action_save(self) -> None:
        self.after_typing(lambda: self.answer(self.field.value.strip()))


class BacktestDialog(Dialog[BacktestRange]):
    """Asks for a backtest's time column, step and number of periods."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "start", "backtest", key_display="enter", priority=True, tooltip="start it"),
        Binding("tab", "app.focus_next", "next field"),
    ]

    def __init__(self, title: str, columns: Sequence[str]) -> None:
        self.listing, self.remark = VirtualList[str](self.repaint), Paragraphs()
        self.listing.styles.height = min(6, len(columns))
        self.columns, self.step, self.last = columns, NumberField("1d"), NumberField(str(BacktestRange().last))
        steps = Horizontal(Label("in steps of"), self.step, Label("at most"), self.last, Label("times"))
        super().__init__(title, Label("Step back by this column:"), self.listing, steps, self.remark)
        self.keybar.offer(["backtest", "next field", "cancel"], highlighted=["backtest"])

    def on_mount(self) -> None:
        self.listing.show(self.columns, lambda name, width: Text(cell(name, width)))
        self.remark.show(Text("A check with a window steps by its own window.", self.palette.muted))

    def action_start(self) -> None:
        self.after_typing(self._start)

    def _start(self) -> None:
        try:
            if not self.last.value.isdecimal():
                raise UnavailableError("the number of steps has to be a whole number, such as 365")
            span = BacktestRange(self.listing.chosen, parse_duration(self.step.value), int(self.last.value))
            self.answer(span.checked())
        except UserError as error:
            self.remark.show(Text(safe(str(error)), self.palette.bad))
