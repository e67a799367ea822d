"""Widgets that show lines of Rich text. They interpret no markup, and draw only the lines that are visible."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import ClassVar, Generic, TypeVar
from weakref import WeakKeyDictionary

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from ondatra_tui.ui.formatting import with_key_hints
from ondatra_tui.ui.themes import palette_of

T = TypeVar("T")

_SIDEWAYS = 12
_TITLES: WeakKeyDictionary[Widget, tuple[Text, Text]] = WeakKeyDictionary()


class Paragraphs(Widget):
    """A widget of wrapped paragraphs. Unlike Static, it triggers a layout only when its number of lines changes."""

    DEFAULT_CSS = "Paragraphs { height: auto; }"

    def __init__(self, *texts: Text, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._paragraphs, self._wrap, self._wrapped = texts, True, (-1, list[Text]())

    def show(self, *texts: Text | None, wrap: bool = True) -> None:
        paragraphs = tuple(Text().append_text(text) for text in texts if text is not None)
        if (paragraphs, wrap) != (self._paragraphs, self._wrap):
            before = len(self._lines(self.size.width))
            self._paragraphs, self._wrap, self._wrapped = paragraphs, wrap, (-1, [])
            grows = self.styles.height is None or self.styles.height.is_auto
            self.refresh(layout=grows and (not self.size.width or len(self._lines(self.size.width)) != before))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def height_at(self, width: int) -> int:
        """How many lines it would show at that width."""
        lines, most = len(self._lines(max(0, width))), self.styles.max_height
        return min(lines, int(most.value)) if most else lines

    def render_line(self, y: int) -> Strip:
        width, height = self.size
        lines = self._lines(width)
        line = lines[y] if y < len(lines) else Text()
        if y == height - 1 < len(lines) - 1:
            line = line + " …"
            line.truncate(width, overflow="ellipsis")
        return strip_of(self, line, width)

    def _lines(self, width: int) -> list[Text]:
        if self._wrapped[0] != width:
            wrap = partial(Text.wrap, overflow="fold" if self._wrap else "ellipsis", no_wrap=not self._wrap)
            paragraphs = self._paragraphs if width else ()
            self._wrapped = width, [line for text in paragraphs for line in wrap(text, self.app.console, width)]
        return self._wrapped[1]


class TextView(ScrollView, can_focus=True, inherit_bindings=False):
    """A scrolling view of lines, under a fixed header if it has one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move(1)", "down"),
        Binding("k,up", "move(-1)", "up"),
        Binding("ctrl+d,pagedown", "page(1)", "a page down"),
        Binding("ctrl+u,pageup", "page(-1)", "a page up"),
        Binding("g,home", "edge(-1)", "to the top"),
        Binding("G,end", "edge(1)", "to the bottom"),
    ]

    count = 0
    _header: Sequence[Text] = ()
    _topic: Hashable = None

    def show_page(self, topic: Hashable, lines: Sequence[Text]) -> None:
        """Set the lines. The scroll position is kept while the topic stays the same."""
        width = max((line.cell_len for line in lines), default=0)
        self.show_lazily(topic, Size(width, len(lines)), lines.__getitem__)

    def show_lazily(self, topic: Hashable, size: Size, line: Callable[[int], Text], *header: Text) -> None:
        self.count, self._line, self._header = size.height, line, header
        self.virtual_size = Size(size.width, size.height + len(header))
        if topic != self._topic:
            self._topic = topic
            self._jump(0, 0)
        self.refresh()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y - len(self._header)
        line = self._header[y] if y < len(self._header) else self._line(index) if index < self.count else Text()
        width, start = self.scrollable_content_region.width, self.scroll_offset.x
        if line.cell_len > start + width > 0:
            line = line.copy()
            line.truncate(start + width, overflow="ellipsis")
        return strip_of(self, line, width, start)

    def pan(self, direction: int) -> None:
        self._jump(x=self.scroll_x + direction * _SIDEWAYS)

    def action_move(self, by: int) -> None:
        self._jump(y=self.scroll_y + by)

    def action_page(self, direction: int) -> None:
        self.action_move(direction * self._page)

    def action_edge(self, direction: int) -> None:
        self.action_move(direction * self.count)

    @property
    def _page(self) -> int:
        return max(1, self.size.height - 2)

    def _jump(self, x: float | None = None, y: float | None = None) -> None:
        self.scroll_to(x, y, animate=False, immediate=True, force=True)


class CursorView(TextView):
    """A view in which keys and clicks move a cursor from line to line."""

    cursor = 0

    def __init__(self, moved: Callable[[], None], *, classes: str | None = None) -> None:
        """`moved` is called directly, not posted, so that the row and its dependent panes update in one frame."""
        super().__init__(classes=classes)
        self._moved = moved

    def go_to(self, index: int) -> None:
        self.refresh_line(self.cursor + len(self._header))
        self.cursor = max(0, min(index, self.count - 1))
        self.refresh_line(self.cursor + len(self._header))
        if (shown := self.scrollable_content_region.height - len(self._header)) > 0:
            self._jump(y=min(max(self.scroll_y, self.cursor - shown + 1), self.cursor))

    def action_move(self, by: int) -> None:
        before = self.cursor
        self.go_to(before + by)
        if self.cursor != before:
            self._moved()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and 0 <= (y := offset.y - len(self._header)) < self.count - self.scroll_offset.y:
            index = y + self.scroll_offset.y
            # Run from the app, like a key's action. Otherwise this view would be painted a frame before the rest.
            self.app.call_later(lambda: self.action_move(index - self.cursor))

    def on_resize(self) -> None:
        self.go_to(self.cursor)


class VirtualList(CursorView, Generic[T]):
    """A list whose cursor stays on the same item as others come and go."""

    _items: Sequence[T] = ()
    _keys: Sequence[object] = ()
    _empty = ""

    @property
    def chosen(self) -> T | None:
        return self._items[self.cursor] if self._items else None

    @property
    def neighbours(self) -> Sequence[T]:
        """Return the items that the next key press could select, the likeliest last."""
        steps = (-self._page, self._page, -1, 2, 1) if self._items else ()
        return [self._items[max(0, min(self.cursor + by, len(self._items) - 1))] for by in steps]

    def show(
        self, items: Sequence[T], row: Callable[[T, int], Text], empty: str = "", keys: Sequence[object] | None = None
    ) -> None:
        """`row` draws an item at a width, and `empty` is the hint for none. Items that change need lasting `keys`."""
        before, chosen = self.cursor, self._keys[self.cursor] if self._keys else None
        self._items, self._keys, self._empty = items, keys or items, empty
        self._row = cache(lambda index, width: Text.assemble(" ", row(items[index], width - 2)))
        self.count, self.virtual_size = len(items), Size(0, len(items))
        if chosen not in self._keys:
            self.go_to(before)
        elif (now := self._keys.index(chosen)) != before:
            # It keeps its place on screen, unless that hides new rows at the top.
            self._jump(y=self.scroll_y + now - before if self.scroll_y else 0)
            self.go_to(now)
        self.refresh()

    def begin(self, topic: Hashable, wanted: Callable[[T], object] = bool) -> None:
        """If the topic is new, go to the first wanted item, or else to the top."""
        if topic != self._topic:
            self._topic, self.cursor = topic, 0
            self.choose(wanted)

    def choose(self, wanted: Callable[[T], object]) -> None:
        """Go to the first such item, if there is one."""
        self.go_to(next((index for index, item in enumerate(self._items) if wanted(item)), self.cursor))

    def render_line(self, y: int) -> Strip:
        width, index = self.scrollable_content_region.width, self.scroll_offset.y + y
        if not self._items:
            lines = with_key_hints(self._empty, palette_of(self.app)).wrap(self.app.console, max(1, width - 2))
            return strip_of(self, Text(" ") + lines[y] if y < len(lines) else Text(), width)
        line = self._row(index, width) if index < len(self._items) else Text()
        if index == self.cursor:
            palette = palette_of(self.app)
            line = Text.assemble(("▸", palette.accent), line[1:])
            line.truncate(width, pad=True)
            line.stylize(palette.selected if self.has_focus else palette.resting)
        return strip_of(self, line, width)


def set_border_titles(panel: Widget, title: Text | str, subtitle: Text | str = "") -> None:
    """Set a panel's border titles, but only if they changed, since setting one repaints the whole panel."""
    titles = Text.assemble(title), Text.assemble(subtitle)
    if _TITLES.get(panel) != titles:
        _TITLES[panel] = titles
        panel.border_title, panel.border_subtitle = (text or None for text in titles)


def strip_of(widget: Widget, line: Text, width: int, start: int = 0) -> Strip:
    console, base = widget.app.console, widget.visual_style.rich_style
    base += console.get_style(line.style) if line.style else None
    return _strip(console, line.plain, tuple(line.spans), base, start, width)


@lru_cache(maxsize=512)
def _strip(console: Console, plain: str, spans: tuple[Span, ...], base: Style, start: int, width: int) -> Strip:
    segments = Text(plain, spans=list(spans)).render(console)
    return Strip(Segment.apply_style(segments, base)).crop_extend(start, start + width, base)
