"""Shows Rich text without interpreting markup, and converts its lines to Textual strips."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import pairwise
from weakref import WeakKeyDictionary

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

_TITLES: WeakKeyDictionary[Widget, tuple[Text, Text]] = WeakKeyDictionary()


class Paragraphs(Widget):
    """A widget of wrapped paragraphs. Unlike Static, it triggers a layout only when its number of lines changes."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Paragraphs { height: auto; }"

    _paragraphs: tuple[Text, ...] = ()
    _wrap = True
    _wrapped: tuple[int, list[Text]] = (-1, [])

    def show(self, *texts: Text | None, wrap: bool = True) -> None:
        paragraphs = tuple(Text().append_text(text) for text in texts if text is not None)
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


def strip_of(widget: Widget, line: Text, width: int, start: int = 0) -> Strip:
    console, base = widget.app.console, widget.visual_style.rich_style
    base += console.get_style(line.style) if line.style else None
    return _strip(console, line.plain, tuple(line.spans), base, start, width)


@lru_cache(maxsize=512)
def _strip(console: Console, plain: str, spans: tuple[Span, ...], base: Style, start: int, width: int) -> Strip:
    if any(earlier.end > later.start for earlier, later in pairwise(spans)):
        strip = Strip(Text(plain, spans=list(spans)).render(console)).apply_style(base)
    else:
        strip = Strip(_side_by_side(console, plain, spans, base))
    return strip.crop_extend(start, start + width, base)


def _side_by_side(console: Console, plain: str, spans: tuple[Span, ...], base: Style) -> Iterator[Segment]:
    """Render spans that do not overlap, as in every chart. `Text.render` takes several times as long for these."""
    done = 0
    for start, end, style in _bridged(plain, spans):
        if start > done:
            yield Segment(plain[done:start], base)
        yield Segment(plain[start:end], base + console.get_style(style))
        done = end
    yield Segment(plain[done:], base)


def _bridged(plain: str, spans: tuple[Span, ...]) -> list[Span]:
    """Merge spans across blanks, where colour does not show, so that a dotted line is one segment and not a hundred."""
    joined = list(spans[:1])
    for span in spans[1:]:
        last, style = joined[-1], span.style
        unseen = isinstance(style, Style) and not (style.bgcolor or style.reverse or style.underline or style.meta)
        if style is last.style and unseen and not plain[last.end : span.start].strip(" "):
            joined[-1] = Span(last.start, span.end, style)
        else:
            joined.append(span)
    return joined
