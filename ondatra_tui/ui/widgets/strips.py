"""Converts lines of Rich text to Textual strips, with a cache: this dominates a frame, and most lines are unchanged."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip
from textual.widget import Widget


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
