"""The dialog that asks for a note on an incident."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input

from ondatra_tui.ui.dialogs.base import Dialog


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
