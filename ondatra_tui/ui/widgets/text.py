"""Widgets that show Rich text without interpreting markup."""

from functools import partial
from weakref import WeakKeyDictionary

from rich.text import Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from ondatra_tui.ui.widgets.strips import strip_of

_TITLES: WeakKeyDictionary[Widget, tuple[Text, Text]] = WeakKeyDictionary()


class Paragraphs(Widget):
    """A widget of wrapped paragraphs. Unlike Static, it triggers a layout only when its number of lines changes."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Paragraphs { height: auto; }"

    _paragraphs: tuple[Text, ...] = ()
    _wrap = True
    _wrapped: tuple[int, list[Text]] = (-1, [])

    def show(self, *paragraphs: Text, wrap: bool = True) -> None:
        paragraphs = tuple(Text().append_text(text) for text in paragraphs)
        if (paragraphs, wrap) != (self._paragraphs, self._wrap):
            before = len(self._lines(self.size.width))
            self._paragraphs, self._wrap, self._wrapped = paragraphs, wrap, (-1, [])
            grows = self.styles.height is None or self.styles.height.is_auto
            self.refresh(layout=grows and (not self.size.width or len(self._lines(self.size.width)) != before))

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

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


def set_border_titles(panel: Widget, title: Text | str, subtitle: Text | str = "") -> None:
    """Set a panel's border titles, but only if they changed, since setting one repaints the whole panel."""
    titles = Text.assemble(title), Text.assemble(subtitle)
    if _TITLES.get(panel) != titles:
        _TITLES[panel] = titles
        panel.border_title, panel.border_subtitle = (text or None for text in titles)
