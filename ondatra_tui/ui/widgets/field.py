"""The number and filter inputs. Their cursors do not blink, so that an idle screen is never repainted."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

_CHARACTERS = "0123456789.-+_e%smhdwo"


class FilterField(Input):
    """The input that filters a list."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "submit", "keep the filter", key_display="enter")]

    def __init__(self) -> None:
        super().__init__(placeholder="type to filter", compact=True)
        self.cursor_blink = self.display = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return key == "slash" or super().check_consume_key(key, character)


class NumberField(Input):
    """An input that accepts only the characters of a number or a duration, so other letters remain commands."""

    def __init__(self, value: str) -> None:
        super().__init__(value, restrict=f"[{_CHARACTERS.replace('-', '')}-]*", max_length=40, compact=True)
        self.cursor_blink = False

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character is not None and character in _CHARACTERS

    def propose(self, value: str) -> None:
        with self.prevent(Input.Changed):
            self.value = value
        self.select_all()
