"""Scrolling widgets that draw only the visible lines, so that a thousand lines cost no more than a screenful."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import ClassVar, Generic, TypeVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.text import strip_of

T = TypeVar("T")

_SIDEWAYS = 12


class Lines(ScrollView, can_focus=True, inherit_bindings=False):
    """The base of the text view and the list, with their shared scrolling keys."""

    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move(1)", "down"),
        Binding("k,up", "move(-1)", "up"),
        Binding("ctrl+d,pagedown", "page(1)", "a page down"),
        Binding("ctrl+u,pageup", "page(-1)", "a page up"),
        Binding("g,home", "edge(-1)", "to the top"),
        Binding("G,end", "edge(1)", "to the bottom"),
    ]

    @property
    def _page(self) -> int:
        return max(1, self.size.height - 2)

    def action_move(self, by: int) -> None:
        self.scroll_to(y=self.scroll_y + by, animate=False, immediate=True)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._page)

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * self.virtual_size.height)


class TextView(Lines):
    """A scrolling text view under a fixed header."""

    count = 0
    _header: Text | None = None
    _topic: Hashable = None

    def show(self, topic: Hashable, lines: Sequence[Text]) -> None:
        """Set the lines. The scroll position is kept while the topic stays the same."""
        width = max((line.cell_len for line in lines), default=0)
        self.show_lazily(topic, Size(width, len(lines)), lines.__getitem__)

    def show_lazily(self, topic: Hashable, size: Size, line: Callable[[int], Text], header: Text | None = None) -> None:
        self.count, self._line, self._header = size.height, line, header
        self.virtual_size = Size(size.width, size.height + (header is not None))
        if topic != self._topic:
            self._topic = topic
            self.scroll_to(0, 0, animate=False, immediate=True, force=True)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y - (self._header is not None)
        line = self._header if self._header and not y else self._line(index) if 0 <= index < self.count else Text()
        width, start = self.scrollable_content_region.width, self.scroll_offset.x
        if line.cell_len > start + width > 0:
            line = line.copy()
            line.truncate(start + width, overflow="ellipsis")
        return strip_of(self, line, width, start)

    def pan(self, direction: int) -> None:
        self.scroll_to(x=self.scroll_x + direction * _SIDEWAYS, animate=False, immediate=True, force=True)


class VirtualList(Lines, Generic[T]):
    """A virtual list whose cursor stays on the same item as others come and go."""

    _items: Sequence[T] = ()
    _keys: Sequence[object] = ()
    _index = 0
    _empty = ""

    def __init__(self, moved: Callable[[], None], *, classes: str | None = None) -> None:
        """`moved` is called directly, not posted, so that the row and its dependent panes update in one frame."""
        super().__init__(classes=classes)
        self._moved = moved

    @property
    def chosen(self) -> T | None:
        return self._items[self._index] if self._items else None

    @property
    def neighbours(self) -> Sequence[T]:
        """Return the items that the next key press could select, the likeliest last."""
        steps = (-self._page, self._page, -1, 2, 1) if self._items else ()
        return [self._items[max(0, min(self._index + by, len(self._items) - 1))] for by in steps]

    def show(
        self, items: Sequence[T], row: Callable[[T, int], Text], empty: str = "", keys: Sequence[object] | None = None
    ) -> None:
        """`row` draws an item at a width, and `empty` is the hint for none. Items that change need lasting `keys`."""
        chosen = self._keys[self._index] if self._keys else None
        self._items, self._keys, self._empty = items, keys or items, empty
        self._row = cache(lambda index, width: Text.assemble(" ", row(items[index], width - 2)))
        self.virtual_size = Size(0, len(items))
        if chosen in self._keys:
            before, self._index = self._index, self._keys.index(chosen)
            if self._index != before:  # rows came or went above it, and it keeps its place on screen
                self.scroll_to(y=self.scroll_y + self._index - before, animate=False, immediate=True, force=True)
        else:
            self.go_to(self._index)
        self.refresh()

    def choose(self, wanted: Callable[[T], object]) -> None:
        """Go to the first such item, if there is one."""
        self.go_to(next((index for index, item in enumerate(self._items) if wanted(item)), self._index))

    def render_line(self, y: int) -> Strip:
        width, index = self.scrollable_content_region.width, self.scroll_offset.y + y
        if not self._items:
            lines = with_key_hints(self._empty, palette_of(self.app)).wrap(self.app.console, max(1, width - 2))
            return strip_of(self, Text(" ") + lines[y] if y < len(lines) else Text(), width)
        line = self._row(index, width) if index < len(self._items) else Text()
        if index == self._index:
            palette = palette_of(self.app)
            line = Text.assemble(("▸", palette.accent), line[1:])
            line.truncate(width, pad=True)
            line.stylize(palette.selected if self.has_focus else palette.resting)
        return strip_of(self, line, width)

    def action_move(self, by: int) -> None:
        before = self._index
        self.go_to(before + by)
        if self._index != before:
            self._moved()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < len(self._keys):
            # Run from the app, like a key's action. Otherwise this list would be painted a frame before the rest.
            self.app.call_later(lambda: self.action_move(index - self._index))

    def on_resize(self) -> None:
        self.go_to(self._index)

    def go_to(self, index: int) -> None:
        self.refresh_line(self._index)
        self._index = max(0, min(index, len(self._keys) - 1))
        self.refresh_line(self._index)
        if self.size.height:
            self.scroll_to_region(Region(0, self._index, 1, 1), animate=False, immediate=True, force=True)
