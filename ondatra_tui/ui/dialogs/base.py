"""The base class of dialogs, and the two simplest: a confirmation and a line of text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.screen import ModalScreen, Screen
from textual.widgets import Input

from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.bars import KeyBar
from ondatra_tui.ui.widgets.text import Paragraphs, set_border_titles

R = TypeVar("R")


class Dialog(ModalScreen[R | None]):
    """A framed modal box above its key hints. It returns None if it is closed without an answer."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close", "cancel", tooltip="close it")]

    @dataclass
    class Failed(Message):
        """A dialog has raised an error, and has to be closed."""

        error: Exception

    def __init__(self, title: str) -> None:
        super().__init__()
        self.frame, self.keybar = Vertical(classes="frame"), KeyBar()
        set_border_titles(self.frame, title)

    async def _dispatch_message(self, message: Message) -> None:
        """Keep an error in a handler from Textual, which would end the app."""
        try:
            await super()._dispatch_message(message)
        except Exception as error:  # noqa: BLE001
            self.app.post_message(self.Failed(error))

    @property
    def palette(self) -> Palette:
        return palette_of(self.app)

    def compose(self) -> ComposeResult:
        with self.frame:
            yield from self.body()
            yield self.keybar

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def paint(self) -> None:
        raise NotImplementedError

    def repaint(self) -> None:
        if is_open(self):
            self.paint()

    def on_mount(self) -> None:
        self.paint()

    def answer(self, result: R | None) -> None:
        if self.app.screen is self:  # a key that repeats must not close the screen beneath
            self.dismiss(result)

    def after_typing(self, then: Callable[[], None]) -> None:
        """Run `then` after pending input, or a priority key would overtake digits that a field has not yet read."""
        (self.focused or self).call_later(then)

    def action_close(self) -> None:
        self.answer(None)


class ConfirmDialog(Dialog[bool]):
    """A yes-or-no dialog. Only `y` confirms, so that a stray enter cannot discard rows."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "confirm", "yes", tooltip="go ahead")]

    def __init__(self, title: str, paragraphs: Sequence[Text]) -> None:
        super().__init__(title)
        self.paragraphs = paragraphs

    def body(self) -> ComposeResult:
        yield Paragraphs()

    def paint(self) -> None:
        self.query_one(Paragraphs).show(*self.paragraphs)
        self.keybar.offer(["confirm", "close"], highlighted=["confirm"])

    def action_confirm(self) -> None:
        self.answer(True)


class NoteDialog(Dialog[str]):
    """Edits one line of text."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "save", "save", key_display="enter", priority=True)]

    def __init__(self, title: str, note: str) -> None:
        super().__init__(title)
        self.field = Input(note, placeholder="What happened?", compact=True)
        self.field.cursor_blink = False

    def body(self) -> ComposeResult:
        yield self.field

    def paint(self) -> None:
        self.keybar.offer(["save", "close"], highlighted=["save"])

    def action_save(self) -> None:
        self.after_typing(lambda: self.answer(self.field.value.strip()))


def is_open(screen: Screen[Any]) -> bool:
    """A result or a callback can arrive while the widgets are still being composed, or after they were removed."""
    return screen.is_mounted and screen.app.is_running and screen in screen.app.screen_stack
